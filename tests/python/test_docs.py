"""The docs' examples run, and their links lead somewhere."""

import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import shardfeed
from examples.galaxies import look_alike
from tests.support.buckets import Gcs
from tests.support.pictures import encoded, picture
from tests.support.processes import ROOT
from tests.support.shards import tar_bytes
from tests.support.stand_ins import Hub, files_of, tree_of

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


PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# What these blocks show is too slow or too large to repeat here.
RUN_ELSEWHERE = {
    "scripts/demo": ".ci/run",
    "sudo apt install": "test_install.py",
    "scripts/wheel": "test_install.py",
    "meson setup": "test_install.py",
    "torchrun --n": "test_examples.py and test_nodes.py",
    "shardfeed.Tokens(": "test_shape_docs.py",
    'batch["position_ids"]': "test_shape_docs.py",
    "shardfeed.Buckets": "test_shape_docs.py",
    "TrainerMixin": "test_examples.py",
    "datasets.load_dataset": "the test of both pipelines, on a local copy",
}


def examples_of(page):
    blocks = re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.S)
    return [block for block in blocks if not any(words in block[1] for words in RUN_ELSEWHERE)]


@pytest.fixture(scope="module")
def galaxies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("galaxies")
    look_alike.write(folder)
    return tree_of(folder)


def test_both_pipelines_of_the_datasets_page_give_the_same_images(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    look_alike.write(tmp_path)
    features = "dataset_info:\n  features:\n  - {name: image, dtype: image}\n"
    features += "".join(f"  - {{name: measurement_{i}, dtype: float64}}\n" for i in range(20))
    (tmp_path / "README.md").write_text(look_alike.README.replace("\n", f"\n{features}", 1))
    results = []
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/datasets.md").read_text(), re.S):
        names = {"torch": torch, "rank": 0, "world_size": 1, "augment": np.array}
        exec(re.sub(r"(hf://datasets/)?Smith42/galaxies(@v2.0)?", str(tmp_path), code), names)
        images = torch.cat([batch["image"] for batch in names["loader"]])
        results.append(sorted(image.numpy().tobytes() for image in images))
    theirs, ours = results
    assert ours == theirs and len(set(ours)) == 650


@pytest.fixture
def workplace(tmp_path, monkeypatch, nginx, stand_in, galaxies):
    """A folder with all that the examples name. Returns the server that stands for "host"."""
    monkeypatch.chdir(tmp_path)
    jpeg = encoded(picture(12, 9))
    samples = [{"jpg": jpeg, "cls": i} for i in range(1100)]
    shardfeed.write(samples, "train-%04d.tar", shard_samples=550)
    files = {name: data for name, data in files_of(tmp_path).items() if name.endswith(".tar")}
    hub = stand_in(Hub({f"imagenet1k-{name}": data for name, data in files.items()}))
    hub.commit(galaxies, "v2.0")
    bucket = stand_in(Gcs({f"train/{name}": data for name, data in files.items()}))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    for variable in ("STORAGE_EMULATOR_HOST", "AWS_ENDPOINT_URL"):
        monkeypatch.setenv(variable, bucket.url)
    scores = [{"similarity": n // 2, "width": 256 * (n % 2)} for n in range(4)]
    shardfeed.write(({"n": str(n), "json": row} for n, row in enumerate(scores)), "scored-%d.tar")
    rows = [{"n": n, "lang": lang, "score": n} for n, lang in enumerate(["en", "de", "it", "en"])]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for folder in [Path("photos/cat"), Path("photos/dog")]:
        folder.mkdir(parents=True)
        (folder / "1.jpg").write_bytes(jpeg)
    for name, member in [("unsorted-1.tar", "a.jpg"), ("unsorted-2.tar.gz", "a.cls")]:
        Path(name).write_bytes(tar_bytes([(member, b"1")]))
    for name, script in [("gcloud", "echo token"), ("srun", 'shift 2; exec "$@"')]:
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    return nginx(tmp_path).url


def to_scale(code, host):
    for pattern, ours in [
        (r"https?://host", host),
        (r"\{0+\.\.\d+\}\.tar", "{0000..0001}.tar"),
        (r"timm/imagenet-1k-wds|Smith42/galaxies", "me/set"),
        (r"\b90\b", "1"),
        (r"(urls|'\S+')(?=, filters| --filters)", '"scored-0.tar"'),
    ]:
        code = re.sub(pattern, ours, code)
    return code


def kept(dataset):
    return [int(n) for batch in shardfeed.Loader(dataset, 8, shuffle=False) for n in batch["n"]]


# A block that makes a loader has to give a full batch. Every other block needs a check here.
OUTCOMES = {
    'index="train.index"': lambda names: names["dataset"][1099]["cls"] == b"1099",
    "shardfeed.write(": lambda names: names["dataset"][1]["txt"] == b"b",
    "json.similarity": lambda names: kept(names["dataset"]) == [3],
    "filters = [[": lambda names: (
        kept(shardfeed.Dataset("rows.jsonl", filters=names["filters"])) == [1, 3]
    ),
    "load_state_dict(": lambda names: names["loader"].epoch == 1,
    "set_epoch(epoch + 1)": lambda names: (
        (names["state"]["epoch"], names["state"]["position"]) == (3, 0)
    ),
    "loader.stats()": lambda names: names["stats"]["server_pid"] > 0,
}


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, workplace):
    urls = f"{workplace}/train-{{0000..0001}}.tar"
    dataset, loader = shardfeed.Dataset(urls), shardfeed.Loader(urls, 64)
    given = {
        **dict.fromkeys(["dataset", "web", "books"], dataset),
        "shardfeed": shardfeed,
        "torch": torch,
        "urls": urls,
        "loader": loader,
        "augment": lambda image: torch.from_numpy(np.array(image)),
        "train": lambda images, labels: images[len(labels) - 1],
        "model": torch.nn.Linear(1, 1),
        "path": "checkpoint.pt",
        "lengths": range(1100),
        "texts": ["a", "b"],
    }
    for language, code in examples_of(page):
        code = to_scale(code, workplace)
        if language == "sh":
            result = subprocess.run(["bash", "-ec", code], capture_output=True)
            assert result.returncode == 0, (code, result.stderr)
            continue
        names = dict(given)
        exec(f"loader = {code}" if code.startswith("shardfeed.Loader") else code, names)
        if names["loader"] is loader:
            (outcome,) = (check for words, check in OUTCOMES.items() if words in code)
            assert outcome(names), code
        else:
            batch = next(iter(names["loader"]))
            columns = batch.values() if isinstance(batch, dict) else batch
            assert {len(column) for column in columns} == {64}, code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text(), re.M)
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))
