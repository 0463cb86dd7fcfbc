import io
import re

import numpy as np
import PIL.Image
import pytest
import torch

from tests.support.processes import ROOT
from tests.support.shards import tar_bytes

pytestmark = pytest.mark.release_only


def test_both_pipelines_of_the_webdataset_page_give_the_same_samples(tmp_path):
    def members(numbers):
        for n in numbers:
            stream = io.BytesIO()
            PIL.Image.new("RGB", (4, 4), (n, n, n)).save(stream, ["JPEG", "PNG"][n % 2])
            yield from [
                (f"{n}.{['jpg', 'png'][n % 2]}", stream.getvalue()),
                (f"{n}.cls", b"%d" % n),
            ]

    for shard in range(2):
        (tmp_path / f"{shard}.tar").write_bytes(tar_bytes(members(range(shard, 150, 2))))
    results = []
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/webdataset.md").read_text(), re.S):
        names = {
            "torch": torch,
            "urls": f"{tmp_path}/{{0..1}}.tar",
            "augment": lambda image: torch.from_numpy(np.array(image)),
        }
        exec(code, names)
        batches = list(names["loader"])
        assert batches[0][0].shape == (64, 4, 4, 3)
        results.append({int(y): x.tolist() for b in batches for x, y in zip(*b, strict=True)})
    theirs, ours = results
    assert ours == theirs and len(ours) == 150
