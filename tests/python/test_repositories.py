"""Configs and splits of repositories and folders, for which `datasets` is the oracle."""

import gzip
import json
import os
import random
import re

import pyarrow
import pyarrow.parquet
import pytest

from shardfeed import Dataset, Loader
from tests.support.buckets import Gcs
from tests.support.orders import error_of
from tests.support.processes import run
from tests.support.shards import tar_bytes
from tests.support.stand_ins import Hub, tree_of

SET = "hf://datasets/me/set"


def content_of(name):
    """A shard has one sample, whose field "txt" is the shard's name."""
    if name.endswith(".gz"):
        return gzip.compress(content_of(name[:-3]).replace(name[:-3].encode(), name.encode()))
    if name == "dataset_infos.json":
        return b"{}"
    if name.endswith(".tar"):
        return tar_bytes([("0.txt", name.encode())])
    if name.endswith(".parquet"):
        stream = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(pyarrow.table({"txt": [name]}), stream)
        return stream.getvalue().to_pybytes()
    if name.endswith((".json", ".jsonl")):
        return json.dumps({"txt": name}, ensure_ascii=False).encode() + b"\n"
    return b"no shard\n"


def make(folder, names, card=None):
    files = {name: content_of(name) for name in names.replace("\n", ",").split(",") if name}
    if card is not None:
        files["README.md"] = (
            card if isinstance(card, bytes) else f"---\n{card}\n---\n# A\n".encode()
        )
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def names_of(url, **settings):
    with Loader(Dataset(url, fields=["txt"], **settings), 1, shuffle=False, decode=True) as loader:
        return [name for batch in loader for name in batch["txt"]]


def listed_in(message):
    return set(re.findall(r'"(.*?)"', re.split(r"setting \w+: |; it has ", message)[1]))


@pytest.fixture
def on_hub(stand_in, monkeypatch):
    def start(files, **options):
        server = stand_in(Hub(files, **options))
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        return server

    return start


@pytest.fixture
def oracle(monkeypatch, tmp_path_factory):
    """Gives the files of each split of a local folder's config."""
    import datasets

    # The variable would also keep shardfeed from the Hub's stand-in.
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    cache = str(tmp_path_factory.mktemp("datasets"))

    def splits_of(folder, config=None):
        builder = datasets.load_dataset_builder(str(folder), config, cache_dir=cache)
        return {
            str(split): list(dict.fromkeys(os.path.relpath(path, folder) for path in paths))
            for split, paths in builder.config.data_files.items()
        }

    return splits_of


def compare(url, splits, config=None):
    for split, names in splits.items():
        assert names_of(url, config=config, split=split) == names
    assert listed_in(error_of(Dataset(url, config=config, split="other"))) == set(splits)
    if list(splits) == ["train"]:
        assert names_of(url, config=config) == splits["train"]


LAYOUTS = {
    "push_to_hub": (
        "data/train-00000-of-00002.parquet,data/train-00001-of-00002-8fe1.parquet\n"
        "data/test-00000-of-00001.parquet,data/hard.v2-00000-of-00001.parquet\n"
        "raw/train.jsonl,dataset_infos.json,.gitattributes"
    ),
    "folders": "train/a.jsonl,en/training_2/b.jsonl,x-dev/c.jsonl,test.jsonl,2eval/y/d.jsonl",
    "files": "c4-train.0.json.gz,a b/my val 1.json.gz,étest.json.gz,test é.json.gz,latest.json.gz",
    "partitions": "y=1/part-0.parquet,y=2/part-0.parquet,z.parquet,_SUCCESS,y=1/.part-0.parquet",
    "special folders": "a.jsonl,__MACOSX/b.jsonl,.cache/train.jsonl,__c.jsonl,config.json",
    "the most common format": "a.jsonl,b.jsonl,c.parquet,d.json",
    "tars": "train-0.tar,train-1.tar,validation-0.tar,_info.yaml",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_splits_come_from_names(tmp_path, oracle, on_hub, layout):
    splits = oracle(make(tmp_path, LAYOUTS[layout], "license: mit"))
    on_hub(tree_of(tmp_path), page=3)
    for url in (tmp_path, SET):
        compare(url, splits)
        assert len(splits) == 1 or listed_in(error_of(url)) == set(splits)


@pytest.mark.release_only
@pytest.mark.parametrize("seed", range(12))
def test_random_names(tmp_path, oracle, seed):
    rng = random.Random(seed)
    words = ["train", "training", "val", "valid", "dev", "test", "eval", "Train", "pretrain", "7"]

    def name():
        return rng.choice(["", *"-._ 3"]).join(rng.sample(words, rng.randint(1, 2)))

    depths = [rng.randint(1, 1 + seed % 3) for _ in range(6)]
    names = ["/".join(name() for _ in range(depth)) + ".jsonl" for depth in depths]
    compare(tmp_path, oracle(make(tmp_path, ",".join(names))))


FILES = "en/a.parquet,en/b.parquet,en/x/c.parquet,de/train.parquet,de/test.parquet,en/d.jsonl"
CARD = """\
common: &common
  data_dir: en
configs:
- config_name: english
  default: true
  data_files:
  - split: train
    path: [en/b.parquet, missing/*.parquet, "en/**/*.parquet"]
  - split: held_out
    path: ./en/x/[a-c].parquet
- config_name: german
  data_dir: de
- config_name: one glob
  <<: *common
  data_files: "*.parquet"
- config_name: several globs
  data_files:
  - de/t?st.*
  - en/x/**
"""


@pytest.mark.parametrize("config", [None, "english", "german", "one glob", "several globs"])
def test_configs_come_from_the_readme(tmp_path, oracle, on_hub, config):
    splits = oracle(make(tmp_path, FILES, CARD), config)
    server = on_hub({})
    server.commit(tree_of(tmp_path), "v2.0")
    for url in (tmp_path, f"{SET}@v2.0"):
        compare(url, splits, config)


TWO = "configs:\n- {config_name: a, data_files: a.jsonl}\n- {config_name: %s, data_files: b.jsonl}"


@pytest.mark.parametrize(
    "card",
    [
        TWO % "default",
        TWO % "b, default: Yes",
        TWO % "b" + "\ndataset_info: {config_name: b}",
        "configs:\n- {config_name: b, default: false, data_files: b.jsonl}",
    ],
)
def test_the_default_config(tmp_path, oracle, card):
    make(tmp_path, "a.jsonl,b.jsonl", card)
    assert names_of(tmp_path) == oracle(tmp_path)["train"] == ["b.jsonl"]


def test_a_file_of_yaml_overrides_the_readme(tmp_path, oracle):
    make(tmp_path, "a.jsonl,b.jsonl", TWO % "b")
    (tmp_path / ".huggingface.yaml").write_text(TWO % "default")
    assert names_of(tmp_path) == oracle(tmp_path)["train"] == ["b.jsonl"]


def test_a_choice_that_is_missing_or_wrong_lists_the_choices(tmp_path):
    make(tmp_path, "a.jsonl,b.jsonl", TWO % "b, default: false")
    assert 'several configs; choose one with the setting config: "a", "b"' in error_of(tmp_path)
    assert 'no config "c"; it has "a", "b"' in error_of(Dataset(tmp_path, config="c"))
    make(tmp_path, FILES, CARD)
    assert re.search(
        'config "english" of .* several splits.*"train", "held_out"', error_of(tmp_path)
    )
    assert 'it has "default"' in error_of(Dataset(tmp_path / "de", config="german"))
    make(tmp_path, "", "configs:" + "".join(f"\n- config_name: c{i}" for i in range(2000)))
    assert re.search(r'"c0", "c1", .* and 19\d\d more$', error_of(tmp_path))


def test_a_split_needs_a_folder(tmp_path, on_hub):
    on_hub(tree_of(make(tmp_path, "train.tar")))
    for url in (f"{tmp_path}/train.tar", f"{tmp_path}/*.tar", "pipe:true", f"{SET}/none"):
        assert "split needs a repository or a folder" in error_of(Dataset(url, split="train"))
    assert "config needs a repository" in error_of(Dataset(f"{SET}/*.tar", config="default"))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("0.tar,0.parquet,0_stats.json,1.parquet,test.jsonl", "0.tar"),
        ("b.tar,train-0.tar,val/c.tar,old/d.tar", "b.tar,train-0.tar"),
        ("train-dev-0.tar,train-dev-1.tar", "train-dev-0.tar,train-dev-1.tar"),
        ("test-0.tar,test-1.tar", "test-0.tar,test-1.tar"),
    ],
)
def test_a_folder_of_tars_gives_its_own_tars(tmp_path, on_hub, names, expected):
    server = on_hub(tree_of(make(tmp_path, names, b"---\n\xe9 is no UTF-8, and this no YAML: [")))
    assert names_of(tmp_path) == names_of(SET) == expected.split(",")
    assert server.api_calls == 2


def test_test_data_is_never_taken_unasked(tmp_path):
    for ending in ("tar", "jsonl"):
        folder = make(tmp_path / ending, f"part-0.{ending},test-0.{ending}")
        assert 'the split "test" beside shards of no split' in error_of(folder)
        assert names_of(folder, split="test") == [f"test-0.{ending}"]


def test_what_lies_beside_the_shards_is_left_out(tmp_path, stand_in, monkeypatch):
    clutter = "README.md,_SUCCESS,_metadata,dataset_infos.json,metadata.jsonl,.0.parquet"
    make(tmp_path / "t.parquet", f"0.parquet,1.parquet,sizes.json,{clutter}")
    make(tmp_path / "lines", f"0.jsonl,1.json.gz,stats.json,{clutter}")
    make(tmp_path / "images/train", "0.tar,0.parquet,0_stats.json")
    make(tmp_path / "images", "test.json")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", stand_in(Gcs(tree_of(tmp_path), page=5)).url)
    for base in (tmp_path, "gs://bucket"):
        for rest in ("", "/*"):
            assert names_of(f"{base}/t.parquet{rest}") == ["0.parquet", "1.parquet"]
            assert names_of(f"{base}/lines{rest}") == ["0.jsonl", "1.json.gz"]
            assert names_of(f"{base}/images/train{rest}") == ["0.tar"]
            assert names_of(f"{base}/images/train{rest}", format="parquet") == ["0.parquet"]
        assert names_of(f"{base}/images", split="train") == ["0.tar"]
        assert names_of(f"{base}/l*/metadata.*") == ["metadata.jsonl"]
        assert names_of(f"{base}/t.parquet/s*.json") == ["sizes.json"]
        assert "no shard matches" in error_of(f"{base}/lines/_*")


def test_a_snapshot_in_the_hubs_cache(tmp_path):
    files = tree_of(make(tmp_path / "plain", FILES, CARD))
    cache = tmp_path / ".cache/hub/datasets--me--set"
    (cache / "blobs").mkdir(parents=True)
    for number, (name, data) in enumerate(files.items()):
        (cache / f"blobs/{number}").write_bytes(data)
        link = cache / "snapshots/abc" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to("../" * (2 + name.count("/")) + f"blobs/{number}")
    assert names_of(cache / "snapshots/abc", split="held_out") == ["en/x/c.parquet"]
    assert names_of(cache / "snapshots/abc", config="german", split="test") == ["de/test.parquet"]


def test_only_the_splits_folder_is_listed(on_hub):
    names = [
        f"data/{split}-{i:05}-of-01500.tar" for split in ("train", "test") for i in range(1500)
    ]
    card = b"---\nconfigs:\n- config_name: a\n  data_files: data/test-*\n---\n"
    others = dict.fromkeys((f"other/{i}.tar" for i in range(5000)), b"x")
    shards = dict.fromkeys(names, tar_bytes([("0.txt", b"a")]))
    server = on_hub(shards | others | {"README.md": card})
    Loader(SET, 4, lanes=4).close()
    assert server.api_calls == 1 + 1 + 3  # the revision, the root, and 3,000 files
    assert all(name.startswith("data/test") for name in set(server.resolves) - {"README.md"})


def test_a_foreign_repository_gets_no_headers(tmp_path, on_hub, nginx):
    server = on_hub(tree_of(make(tmp_path, "a.tar", "license: mit")), redirects=False)
    answer, seen = server.origin.answer, set()
    server.origin.answer = lambda *request: seen.add(request[2]["X-Secret"]) or answer(*request)
    (tmp_path / "list.txt").write_text(SET)
    assert names_of(f"{nginx(tmp_path).url}/list.txt", headers={"X-Secret": "1"}) == ["a.tar"]
    assert seen == {None} and server.resolves["README.md"] == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\n \t\n  " + text.replace(b"\n", b" \n"),
        lambda text: b"---\r\n" + text,
        lambda text: text + b"\n\xff\0" + bytes(9 << 20),
    ],
    ids=["mark", "CRLF", "CR", "spaces", "two fences", "long body"],
)
def test_a_readme_as_editors_save_it(tmp_path, change):
    make(tmp_path, "a.jsonl,b.jsonl", change(f"---\n{TWO % 'default'}\n---".encode()))
    assert names_of(tmp_path) == ["b.jsonl"]


def with_files(files):
    return f"configs:\n- config_name: a\n  data_files: {files}"


MERGES = "".join(f"m{i + 1}: &m{i + 1} {{<<: [{f'*m{i}, ' * 9}]}}\n" for i in range(20))
BAD_CARDS = {
    "line 3: not valid YAML": "a: 1\nb: c: d",
    "line 2: configs must be a list": "configs: {a: 1}",
    "line 3: each config needs a config_name": "configs:\n- data_files: a.jsonl",
    "needs a split and a path": with_files("[{split: train}]"),
    "must not lead out": with_files("x/../../a.jsonl"),
    "must be relative": with_files("/a.jsonl"),
    "relative to the repository": with_files("http://127.0.0.1:1/a.jsonl"),
    "must be text": with_files("[[a.jsonl]]"),
    "** must stand alone": with_files("x/**.jsonl"),
    "** at most three times": with_files("x" + "/**/*" * 4),
    'names the folder "x"': with_files("x"),
    'file matches the split\'s data_files: "*.csv"': with_files("'*.csv'"),
    "gone.jsonl: No such file": with_files("[a.jsonl, gone.jsonl]"),
    "nests deeper": "a: " + "[" * 1_000_000,
    "more anchors": "".join(f"k{i}: &a{i} 1\n" for i in range(20_000)),
    "more values": "a: [" + "1," * 1_000_000 + "]",
    "aliases in its YAML stand for more": f"m0: &m0 {{a: 1}}\n{MERGES}<<: *m20",
    "larger than the limit": "# ...\n" * 1_500_000,
    "no UTF-8": b"---\na: \xe9\n---\n",
    "UTF-16": "---\na: 1\n---\n".encode("utf-16"),
}


@pytest.mark.parametrize("message", BAD_CARDS)
def test_a_bad_readme(tmp_path, message):
    make(tmp_path, "a.jsonl,x/b.jsonl,c.csv", BAD_CARDS[message])
    assert message in run("ls", tmp_path, status=1)


def test_the_command(tmp_path):
    make(tmp_path, "x/train.tar,x/test.tar", TWO % "b}\n- {config_name: x, data_dir: x}\n#")
    for command in ("ls", "verify"):
        named = run(command, tmp_path, "--config", "x", "--split", "test")
        assert named == run(command, tmp_path / "x/test.tar")
