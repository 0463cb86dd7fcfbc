"""A leading ~ is the home directory, wherever a path is taken."""

import getpass
import os
import shutil
from pathlib import Path

import pytest

import shardfeed
from shardfeed import Dataset, Loader
from tests.support.orders import all_of, error_of
from tests.support.processes import run


@pytest.fixture
def home(tidy, tmp_path, monkeypatch):
    home = tmp_path / "100% home"
    shutil.copytree(tidy.folder, home / "data")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    return home


@pytest.mark.parametrize(
    "url",
    [
        "~/data/s-{000..002}.tar",
        "~/data/*.tar",
        Path("~/data"),
        "~/data/s-000.tar::~/data/s-00{1,2}.tar",
        "~/data/list.txt",
    ],
    ids=str,
)
def test_shards(tidy, home, url):
    (home / "data/list.txt").write_text("~/data/s-*.tar\n")
    tidy.check(all_of(url))


def test_another_users_home_and_a_name_that_is_no_user(tidy, home):
    user = f"~{getpass.getuser()}"
    tidy.check(all_of(f"{user}/{os.path.relpath(tidy.folder, os.path.expanduser(user))}"))
    shutil.copytree(tidy.folder, "~no such user")
    tidy.check(all_of("~no such user"))
    assert f"{home}/none.tar" in error_of("~/none.tar")


def test_the_index_the_cache_and_the_socket(home, monkeypatch, server_socket):
    run("index", "~/data", "--output=~/data.index")
    monkeypatch.setenv("SHARDFEED_CACHE", "~/cache")
    (home / "server").symlink_to(server_socket.parent)
    monkeypatch.setenv("SHARDFEED_SERVER", "~/server/socket")
    assert len(Loader(Dataset("~/data", index="~/data.index"), 1)) == 203
    with Loader("pipe:cat ~/data/s-000.tar", 1) as loader:
        next(iter(loader))
        assert server_socket.exists() and (home / "cache").is_dir()


def test_states_of_the_command(home):
    flags = ["cat", "~/data", "--field", "cls", "--batch-size", "1"]
    first = run(*flags, "--limit", "5", "--save-state", "~/state.json")
    assert first + run(*flags, "--state", "~/state.json") == run(*flags)
    assert (home / "state.json").exists()


def test_packing_and_writing(tidy, home):
    run("pack", "~/data/s-000.tar", "-o", "~/packed/p-%d.tar")
    assert len(Loader(home / "packed", 1)) == 90
    written = shardfeed.write([{"__key__": "a", "txt": "text"}], "~/written/w-%d.tar")
    assert written == [f"{home}/written/w-0.tar"] and Path(written[0]).exists()
