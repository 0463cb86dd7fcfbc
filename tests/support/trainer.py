"""usage: trainer URL SETTINGS [FOLDER]. Reads one epoch, and prints or saves what it got as JSON.

With a folder it joins a gloo process group, and reduces at every step as a real trainer does.
"""

import json
import sys
from pathlib import Path

import shardfeed
from tests.support.processes import use_test_server


def main(url, settings, folder=None):
    use_test_server()
    if folder:
        import torch
        import torch.distributed as dist

        dist.init_process_group("gloo")
    steps = []
    with shardfeed.Loader(url, **json.loads(settings)) as loader:
        for batch in loader:
            steps.append(list(zip(batch["__key__"], batch["__pad__"], strict=True)))
            if folder:
                dist.all_reduce(torch.ones(1))
        report = json.dumps({"steps": steps, "torch": "torch" in sys.modules, **loader.stats()})
    if folder:
        Path(folder, f"{loader.rank}.json").write_text(report)
        dist.destroy_process_group()
    else:
        print(report)


if __name__ == "__main__":
    main(*sys.argv[1:])
