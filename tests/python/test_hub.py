import os
import signal
import threading

import pytest

from shardfeed import Dataset, Loader
from tests.support.orders import all_of, error_of
from tests.support.processes import reports, start_trainer
from tests.support.shards import Shards, flat
from tests.support.stand_ins import Hub, files_of

SET = "hf://datasets/me/set"


@pytest.fixture
def hub(stand_in, monkeypatch):
    def start(files, **options):
        server = stand_in(Hub(files, **options))
        monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
        return server

    return start


@pytest.mark.parametrize(
    "url",
    [
        f"{SET}/a b+é/s-{{000..004}}.tar",
        f"{SET}@main/a b+é/*.tar",
        f"{SET}@refs/pr/7/**/s-00?.tar",
        f"{SET}@fix%2Fit/a b+é",
        f"{SET}/a b+é/",
        f"{SET}/a*/",
        "ENDPOINT/datasets/me/set/resolve/main/a%20b+é/s-{000..004}.tar?download=true",
    ],
)
def test_each_way_to_name_it_takes_one_resolve_a_shard(small, hub, url):
    files = files_of(small.folder, "a b+é/") | {"README.md": b"#", "a b+é/old/x.tar": b"x"}
    server = hub(files, page=2)
    server.refs["refs/pr/7"] = server.refs["fix/it"] = server.refs["main"]
    assert all_of(url.replace("ENDPOINT", server.url)) == all_of(small.at())
    assert sorted(server.resolves.values()) == [1] * 5
    assert set(server.cdn.statuses) == {206}


def test_sizes_come_from_the_listing(tmp_path, hub):
    shards = Shards(tmp_path, [20] * 50)
    server = hub(files_of(shards.folder))
    assert Loader(f"{SET}/*.tar", 4).state_dict() == Loader(shards.at(), 4).state_dict()
    # Only the shards that are fingerprinted or inspected are asked for at all.
    assert 16 <= len(server.resolves) < 25


@pytest.mark.parametrize(
    "variable",
    ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HOME", "XDG_CACHE_HOME", "HOME"],
)
def test_the_token_is_found_and_goes_to_the_hub_alone(
    tidy, hub, nginx, tmp_path, monkeypatch, variable
):
    server = hub(files_of(tidy.folder), token="hf_hunter2")
    below = {
        "HF_HOME": "token",
        "XDG_CACHE_HOME": "huggingface/token",
        "HOME": ".cache/huggingface/token",
    }
    path = tmp_path / below.get(variable, "file")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\xef\xbb\xbfhf_hunter2\r\n")
    monkeypatch.delenv("HF_HOME")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv(
        variable,
        str(tmp_path if variable in below else path if "PATH" in variable else "hf_hunter2\n"),
    )
    other = nginx(tidy.folder, directives="if ($http_authorization) { return 400; }")
    tidy.check(all_of([f"{SET}/s-00[01].tar", f"{other.url}/s-002.tar"]))
    assert server.tokens_at_cdn == 0


def test_refusals_name_the_remedy_and_not_the_token(tidy, hub, monkeypatch):
    hub(files_of(tidy.folder), token="right")
    for url in [f"{SET}/*.tar", f"{SET}/s-000.tar"]:
        assert "HTTP 401 (unauthorized, GatedRepo)" in error_of(url) and "HF_TOKEN" in error_of(url)
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    assert "accepted its terms" in error_of(SET) and "hunter2" not in error_of(SET)
    tidy.check(all_of(Dataset(SET, headers={"authorization": "Bearer right"})))
    monkeypatch.setenv("HF_TOKEN", "right\r\nX: hunter2")
    assert "line break" in error_of(SET) and "hunter2" not in error_of(SET)
    monkeypatch.setenv("HF_TOKEN", "right")
    assert "s-003.tar: HTTP 404 (not found, EntryNotFound)" in error_of(f"{SET}/s-00{{0..3}}.tar")
    assert "no file matches" in error_of(f"{SET}/*.tgz")
    assert "RevisionNotFound" in error_of(f"{SET}@other/*.tar")


@pytest.mark.kills_server
@pytest.mark.parametrize("lacks", [(), ["revision"], ["revision", "tree"]], ids=str)
def test_the_commit_stays_pinned_while_signatures_expire(large, tidy, hub, lacks):
    server = hub(files_of(large.folder), lacks=lacks)
    settings = {"lanes": 4, "piece_size": "1MiB", "memory": "12MiB"}
    batches = []
    with Loader(large.at(SET), 32, **settings) as loader:
        server.commit(files_of(tidy.folder))
        for batch in loader:
            batches.append(batch)
            if len(batches) == 30:
                server.expire_signatures()
            if len(batches) == 60:
                assert server.cdn.statuses[403] > 0 and max(server.resolves.values()) == 2 + bool(
                    lacks
                )
                os.kill(loader.stats()["server_pid"], signal.SIGKILL)
    assert batches == all_of(large.at(), 32, **settings)


def test_a_mirror_that_serves_files_itself(small, hub):
    server = hub(files_of(small.folder), redirects=False)
    assert all_of(SET) == all_of(small.at())
    assert server.origin.statuses[206] > 5


@pytest.mark.kills_server
def test_an_index_and_a_list_on_the_hub(tidy, hub, index_of):
    listed = {"shards.txt": b"s-00[0-2].tar", "set.index": index_of(tidy.at()).read_bytes()}
    server = hub(files_of(tidy.folder) | listed)
    dataset = Dataset(f"{SET}/shards.txt", index=f"{SET}/set.index")
    assert all_of(dataset) == all_of(tidy.at())
    assert index_of(SET).read_bytes() == listed["set.index"]
    with Loader(dataset, 16) as loader:
        server.commit({})
        os.kill(loader.stats()["server_pid"], signal.SIGKILL)
        assert list(loader) == all_of(tidy.at())


def test_folders_are_listed_without_what_lies_between_them(tidy, hub):
    between = {f"b/{i}.jpg": b"x" for i in range(100)}
    server = hub(files_of(tidy.folder, "a/") | between | files_of(tidy.folder, "c/"), page=5)
    assert all_of([f"{SET}/a/*.tar", f"{SET}/c"]) == all_of([tidy.at()] * 2)
    assert server.api_calls == 3


def test_a_new_loader_sees_a_new_commit(tidy, small, hub):
    server = hub(files_of(tidy.folder))
    with Loader(SET, 4):
        server.commit(files_of(small.folder))
        small.check(all_of(SET))


@pytest.mark.release_only
def test_1024_shards_on_four_ranks_fit_the_anonymous_quota(tmp_path, hub):
    shards = Shards(tmp_path, [40] * 1024, sizes=(10, 20))
    server = hub(files_of(tmp_path))
    url, settings = f"{SET}/*.tar", {"batch_size": 64, "world_size": 4}
    # It keeps the reads alive, however far apart the trainers' starts are.
    with Loader(url, rank=0, **settings):
        trainers = [start_trainer(url, rank=rank, **settings) for rank in range(4)]
        steps = [step for trainer in trainers for step in reports(trainer)[0]["steps"]]
    assert sorted(key for key, _ in flat(steps)) == sorted(shards.samples)
    assert server.origin.statuses[429] == 0 and server.api_calls <= 5 * 3
    assert sum(server.resolves.values()) == 1024


def test_it_slows_down_before_the_quota_runs_out(tmp_path, hub, caplog):
    shards = Shards(tmp_path, [3] * 120)
    server = hub(files_of(tmp_path), quota=50, window=1)
    shards.check(all_of(SET))
    assert server.origin.statuses[429] == 0 and "quota" in caplog.text


def test_a_listing_can_be_interrupted(tidy, hub):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    server = hub(files_of(tidy.folder))
    earlier = signal.signal(signal.SIGUSR1, interrupt)
    with server.origin.lock, pytest.raises(KeyboardInterrupt):
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGUSR1)).start()
        Loader(SET, 4)
    signal.signal(signal.SIGUSR1, earlier)
