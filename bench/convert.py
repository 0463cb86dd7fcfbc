"""What the peers need made beforehand from a corpus's distinct shards. None of it is timed.

usage: python -m bench.convert mosaic|litdata|dali FOLDER FIELD
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def samples_of(path: Path) -> Iterator[dict[str, Any]]:
    with tarfile.open(path) as tar:
        members = tar.getmembers()
        for label, data in zip(members[::2], members[1::2], strict=True):
            field = data.name.rpartition(".")[2]
            yield {"cls": int(tar.extractfile(label).read()), field: tar.extractfile(data).read()}


def mosaic(paths: list[Path], out: Path, field: str) -> None:
    from streaming import MDSWriter

    with MDSWriter(out=str(out), columns={"cls": "int", field: "bytes"}) as writer:
        for path in paths:
            for sample in samples_of(path):
                writer.write(sample)


def litdata(paths: list[Path], out: Path, field: str) -> None:
    from litdata import optimize

    # LitData empties its two cache folders, which are otherwise /tmp/data and /tmp/chunks.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["DATA_OPTIMIZER_DATA_CACHE_FOLDER"] = f"{scratch}/data"
        os.environ["DATA_OPTIMIZER_CACHE_FOLDER"] = f"{scratch}/chunks"
        optimize(
            samples_of, paths, str(out), chunk_bytes="64MB", num_workers=1, start_method="fork"
        )


def dali(paths: list[Path], out: Path, field: str) -> None:
    for path in paths:
        subprocess.run(["wds2idx", path, f"{path}.idx"], check=True)
    out.mkdir()


def main(name: str, folder: Path, field: str) -> None:
    paths = sorted(path for path in folder.glob("*.tar") if not path.is_symlink())
    partial = folder / f"{name}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    {"mosaic": mosaic, "litdata": litdata, "dali": dali}[name](paths, partial, field)
    partial.rename(folder / name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3])
