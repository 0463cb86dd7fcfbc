import itertools
import json
import os
import signal
import threading
import time
from pathlib import Path

import pytest

from shardfeed import Dataset, Error, Loader
from tests.support.orders import all_of, error_of
from tests.support.parquet_files import ParquetFiles
from tests.support.processes import reports, run, start_trainer, wait_until
from tests.support.shards import Shards, epoch_of, flat
from tests.support.stand_ins import Hub, files_of

SET = "hf://datasets/me/set"
SLOW = {"lanes": 2, "piece_size": "64KiB", "memory": "1MiB"}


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
        "hf://buckets/me/set/a b+é",
        "hf://buckets/me/set/*/s-00?.tar",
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


def test_the_hubs_client_agrees_with_the_stand_in(tidy, hub, tmp_path, no_internet, monkeypatch):
    from huggingface_hub import HfApi, constants, errors

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    files = files_of(tidy.folder, "a b/")
    server = hub(files, page=2)
    api, options = HfApi(server.url, token=False), {"repo_type": "dataset"}
    tree = api.list_repo_tree("me/set", recursive=True, **options)
    assert {entry.path for entry in tree} == {"a b", *files}
    assert {entry.path for entry in api.list_bucket_tree("me/set", "a b", recursive=True)} == set(
        files
    )
    options["cache_dir"] = tmp_path
    path = api.hf_hub_download("me/set", "a b/s-001.tar", **options)
    assert Path(path).read_bytes() == files["a b/s-001.tar"]
    server.is_over_allowance = True
    with pytest.raises(errors.EgressLimitError):
        api.hf_hub_download("me/set", "a b/s-000.tar", **options)
    message = error_of(SET)
    assert '402 (payment required, EgressLimitReached): "No egress is left."' in message
    assert "allowance" in message


def log_in(token, **fields):
    home = Path(os.environ["HF_HOME"])
    home.mkdir(exist_ok=True)
    (home / "token").write_text(token)
    lines = [f"{name} = {value}" for name, value in {"hf_token": token, **fields}.items()]
    (home / "stored_tokens").write_text("\n".join(["[mine]", *lines]))


def test_a_token_that_expires_is_refreshed_by_the_hubs_library(small, hub, no_internet):
    server = hub(files_of(small.folder), token="hf_first")
    server.refresh_tokens["again"] = "hf_second"
    log_in("hf_first", refresh_token="again", expires_at=int(time.time()))
    with Loader(SET, 16, **SLOW) as loader:
        batches = iter(loader)
        first = next(batches)
        server.valid_tokens.clear()
        server.expire_signatures()
        small.check([first, *batches])
    assert server.valid_tokens == {"hf_second"}


def test_a_run_waits_for_a_new_login(small, hub, monkeypatch):
    def log_in_again():
        wait_until(lambda: server.origin.statuses[401] > 12)
        server.valid_tokens.add("hf_second")
        log_in("hf_second")

    monkeypatch.setenv("SHARDFEED_KEY_COMMAND", "false")
    server = hub(files_of(small.folder), token="hf_first")
    log_in("hf_first")
    with Loader(SET, 16, **SLOW) as loader:
        loader.state_dict()
        server.valid_tokens.clear()
        server.expire_signatures()
        threading.Thread(target=log_in_again, daemon=True).start()
        small.check(loader)


def test_a_stale_token_does_not_break_a_public_dataset(tidy, hub, monkeypatch, caplog):
    server = hub(files_of(tidy.folder))
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    tidy.check(all_of(SET))
    assert "the Hub refuses your token" in caplog.text and server.origin.statuses.pop(401) > 0
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    tidy.check(all_of(SET))
    assert server.origin.statuses[401] == 0


def test_a_cdn_that_refuses_fresh_urls_is_waited_for_on_few_resolves(tidy, hub):
    server = hub(files_of(tidy.folder))
    server.cdn_refusals = 18
    tidy.check(all_of(SET))
    assert server.cdn.statuses[403] == 18 and server.resolves.total() <= 9
    server.cdn_refusals = 10**6
    assert "redirected to refuses it" in error_of(SET, retry_timeout=0.2)


def test_a_file_in_a_bucket_may_not_change(small, hub):
    files = files_of(small.folder)
    server = hub(files)
    with Loader("hf://buckets/me/set", 16, **SLOW) as loader:
        loader.state_dict()
        server.commit(files | {"s-003.tar": files["s-003.tar"].replace(b"\xfe", b"\xfd")})
        server.expire_signatures()
        with pytest.raises(Error, match=r"s-003\.tar.*changed during the run"):
            epoch_of(loader)


@pytest.mark.parametrize("kind", ["tar", "parquet"])
def test_offline_it_runs_from_the_disk_cache(small, hub, tmp_path, monkeypatch, kind):
    folder = small.folder if kind == "tar" else ParquetFiles(tmp_path, [90, 200]).folder
    server = hub(files_of(folder, "data/") | {"README.md": b"# Data"})
    online = [all_of(SET, cache_size="20MB"), all_of(SET, seed=1)]
    server.origin.statuses.clear()
    server.cdn.statuses.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert [all_of(SET, cache_size="20MB", seed=seed) for seed in range(2)] == online
    assert "HF_HUB_OFFLINE is set, and cache_size is not" in error_of(SET)
    assert "the disk cache does not hold this" in error_of(f"{SET}@v2", cache_size="20MB")
    assert not server.origin.statuses and not server.cdn.statuses


@pytest.mark.release_only
@pytest.mark.parametrize(("kind", "token"), [("tar", None), ("index", "hf_1"), ("parquet", "hf_1")])
def test_nodes_share_their_signed_urls(tmp_path, hub, index_of, monkeypatch, kind, token):
    data, exchange = tmp_path / "data", tmp_path / "exchange"
    data.mkdir()
    if kind == "parquet":
        ParquetFiles(data, [10] * 120, size=(900, 1100))
    else:
        Shards(data, [10] * 120, sizes=(400, 500))
    server = hub(files_of(data), token=token)
    monkeypatch.setenv("HF_TOKEN", token or "")
    monkeypatch.setenv("SHARDFEED_EXCHANGE", str(exchange))
    source = Dataset(SET, index=index_of(data) if kind == "index" else None)
    settings = {"world_size": 2, "lanes": 1, "piece_size": "32KiB", "memory": "1MiB"}
    loaders, sockets = [], [f"{os.environ['SHARDFEED_SERVER']}{rank}" for rank in range(2)]
    for rank, socket in enumerate(sockets):
        monkeypatch.setenv("SHARDFEED_SERVER", socket)
        loaders.append(Loader(source, 16, rank=rank, **settings))
        loaders[-1].state_dict()

    # One node after the other, so that what a node can have received does not depend on timing.
    def received(socket):
        status = json.loads(run("stats", "--json", env=os.environ | {"SHARDFEED_SERVER": socket}))
        return status["streams"][0]["exchange"]["signed_urls_received"]

    steps = [epoch_of(loaders[0])]
    wait_until(lambda: received(sockets[1]) > 80)
    steps.append(epoch_of(loaders[1]))
    assert len({key for batch in itertools.chain(*steps) for key in batch["__key__"]}) == 1200
    assert server.resolves.total() < 120 + 60
    assert not any(
        b"Signature" in path.read_bytes() for path in exchange.rglob("*") if path.is_file()
    )
    for loader in loaders:
        loader.close()


def test_plan_counts_resolves(tmp_path, hub):
    data = Shards(tmp_path, [200], sizes=(10, 20)).paths[0].read_bytes()
    hub({f"{i}.tar": data for i in range(100)})
    flags = ["--json", "--nodes=64", "--piece-size=512", "--batch-size=4"]
    plan = json.loads(run("plan", SET, *flags))
    assert plan["resolves_of_all_nodes"] in range(6300, 6401)
    assert plan["resolves_of_all_nodes_with_exchange"] in range(64 * 16, 64 * 30 + 100)
    assert any("quota of resolves" in warning for warning in plan["warnings"])
