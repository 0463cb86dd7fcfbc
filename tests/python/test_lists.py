"""Folders, globs, and files that name shards."""

import json
import os
import shutil

import pytest

from shardfeed import Dataset, Loader
from tests.support.orders import all_of, error_of
from tests.support.processes import run
from tests.support.stand_ins import Server, ranged


@pytest.fixture
def tree(tidy, tmp_path):
    folder = tmp_path / "my [set] é"
    shutil.copytree(tidy.folder, folder / "train")
    for name in ["train/._s-000.tar", "train/stats.json", "train/old/s-009.tar", ".git/s-009.tar"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("not one of them")
    return folder


@pytest.mark.parametrize(
    "name",
    [
        "train",
        "train/",
        "./train/*.tar",
        "train/s-00?.tar",
        "t*/s-00[0-2].tar",
        "**/s-00[!9].tar",
        "*/",
        "train/s-00{0,[12]}.tar",
    ],
)
def test_folders_and_globs(tidy, tree, monkeypatch, name):
    monkeypatch.chdir(tree)
    assert all_of(name) == all_of(tidy.at())


def test_a_folder_as_a_path_and_as_a_url(tidy, tree):
    assert all_of(tree / "train") == all_of((tree / "train").as_uri()) == all_of(tidy.at())
    assert run("ls", tree / "train") == run("ls", tidy.at())


def test_a_folder_that_is_named_like_a_glob_is_itself(tidy, tmp_path, monkeypatch):
    shutil.copytree(tidy.folder, tmp_path / "run[1]")
    (tmp_path / "run1").mkdir()
    for name in ["s-003.tar", "list.txt"]:
        shutil.copy(tidy.paths[0], tmp_path / "run1" / name)
    monkeypatch.chdir(tmp_path / "run[1]")
    assert all_of("*.tar") == all_of(tidy.at())
    assert "run[1]/s-003.tar: No such file" in error_of("s-003.tar")
    assert "run[1]/list.txt: No such file" in error_of("list.txt")


def test_any_depth_goes_through_links_and_finds_each_shard_once(tidy, tmp_path):
    (tmp_path / "a/a").mkdir(parents=True)
    (tmp_path / "a/a/data").symlink_to(tidy.folder)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    for glob in ["**/*.tar", "**/**/data/", "**/a/**/*.tar"]:
        assert all_of(f"{tmp_path}/{glob}") == all_of(tidy.at())


def test_nothing_matches(tree):
    (tree / "empty/too").mkdir(parents=True)
    assert "*.tgz: no file matches" in error_of(tree / "train/*.tgz")
    assert "the folder has no shard" in error_of(tree / "empty")


LINES = """# my shards

  train/s-000.tar\t
./train/s-{001..001}.tar # the second
\t
../my [set] é/train/s-002.tar"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_text_file_as_editors_save_it(tidy, tree, nginx, encoding, line_end):
    (tree / "shards.txt").write_bytes(LINES.replace("\n", line_end).encode(encoding))
    remote = f"{nginx(tree.parent).url}/{tree.name}/shards.txt?v=1"
    assert all_of(tree / "shards.txt") == all_of(remote) == all_of(tidy.at())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"])
@pytest.mark.parametrize("name", ["shards.txt", "shards.json"])
def test_a_list_that_is_not_utf8_is_refused(tmp_path, encoding, name):
    (tmp_path / name).write_text("\ncafé.tar\n", encoding)
    message = error_of(tmp_path / name)
    line = 2 if encoding in ("latin-1", "utf-16-le") else 1
    assert f"{name}: line {line} is not UTF-8 text" in message and "iconv" in message


def wids_of(shards, prefix):
    counts = [90, 13, 100]
    return {
        "wids_version": 1,
        "shardlist": [
            {"url": prefix + path.name, "nsamples": count, "filesize": path.stat().st_size}
            for path, count in zip(shards.paths, counts, strict=True)
        ],
    }


def test_a_wids_file_gives_the_shards_and_the_length(tidy, tree, nginx):
    (tree / "a.json").write_text(json.dumps(wids_of(tidy, "train/")), encoding="utf-8-sig")
    (tree / "b.json").write_text(json.dumps(wids_of(tidy, "") | {"base": "train/"}))
    server = nginx(tree)
    with Loader(f"{server.url}/a.json", 16, piece_size="1MiB") as loader:  # without probes
        assert len(loader) == 13 and loader.stats()["bytes_fetched"] < tidy.total_bytes / 3
    for source in [tree / "a.json", tree / "b.json", f"{server.url}/b.json"]:
        assert all_of(source) == all_of(tidy.at())
    assert json.loads(run("plan", f"{server.url}/a.json", "--json"))["shards"] == 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "a.tar\npipe:touch RAN", "line 2: a list may not name a pipe:"),
        ("a.txt", "{pi,}pe:touch RAN", "may not name a pipe:"),
        ("a.txt", "a.tar::pipe:touch RAN", "No such file"),
        ("a.json", '{"shardlist": [{"url": "pipe:touch RAN"}]}', "may not name a pipe:"),
        (
            "a.json",
            '{"base": "pipe:touch RAN #/", "shardlist": [{"url": "a"}]}',
            "may not name a pipe:",
        ),
        ("a.txt", "${SECRET}.tar", "${SECRET}.tar: No such file"),
        ("a.txt", "# nothing\n", "names no shard"),
        ("a.txt", "b.txt", "may not name another list"),
        ("a.txt", "<html>\n", "an HTML or XML page"),
        ("a.json", '{"a.tar": 3}', "a file with counts goes to index"),
        ("a.json", '{"shardlist": [{}]}', "entry 1 of the shardlist: it has no url"),
        ("a.json", '{"shardlist": [', "malformed JSON in line 1"),
        ("a.json", '{"datasets": [{"source_url": "b.json"}]}', "further wids files"),
        ("a.json", '{"wids_version": 2, "shardlist": []}', "only wids_version 1"),
        ("a.csv", "a.tar\nb.tar\n", "has to end in .txt or .json"),
    ],
)
def test_a_list_that_cannot_be_followed(tmp_path, monkeypatch, name, text, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WDS_SECRET", "hunter2")
    (tmp_path / name).write_text(text)
    assert cause in error_of(name)
    assert os.listdir(tmp_path) == [name]


def test_a_file_named_like_a_pipe_is_a_file(tidy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(tidy.paths[0], tmp_path / "pipe:touch RAN; a.tar")
    assert all_of("*.tar") == all_of(".") == all_of(tidy.paths[0])
    assert len(os.listdir(tmp_path)) == 1


def test_a_remote_list_cannot_send_headers_elsewhere_or_read_local_files(tidy, stand_in):
    seen = {}

    def serve(path, query, headers):
        seen[headers["Host"], path] = headers["X-Key"]
        lists = {
            "/a.txt": f"s-000.tar\n{other.url}/s-001.tar\n/s-002.tar",
            "/b.txt": tidy.paths[0].as_uri(),
        }
        return ranged(
            lists[path].encode() if path in lists else (tidy.folder / path[1:]).read_bytes(),
            headers,
        )

    own, other = stand_in(Server(serve)), stand_in(Server(serve))
    tidy.check(all_of(Dataset(f"{own.url}/a.txt", headers={"X-Key": "k"})))
    assert {path: key for (_, path), key in seen.items()} == {
        "/a.txt": "k",
        "/s-000.tar": "k",
        "/s-001.tar": None,
        "/s-002.tar": "k",
    }
    assert "may not name local files" in error_of(f"{own.url}/b.txt")


def test_a_list_that_is_missing(tmp_path, nginx):
    assert "a.txt: No such file" in error_of(tmp_path / "a.txt")
    assert "a.txt: HTTP 404" in error_of(f"{nginx(tmp_path).url}/a.txt?token=hunter2")
