"""JSON Lines keeps the promises that tar has."""

import itertools
import random

import pytest

from shardfeed import Curriculum, Dataset, Loader, Mix
from tests.python.test_nodes import read_with_commands
from tests.python.test_order import keys_in, section, split_and_settings, tables
from tests.support import processes, reference
from tests.support.json_lines import ENDINGS, JsonLines, compress, golden_lines
from tests.support.orders import all_of, error_of, joined, steps_of, steps_of_ranks
from tests.support.shards import epoch_of, keys_of, rows
from tests.support.substitutes import marked

KIB, MIB = 2**10, 2**20
SMALL_WINDOWS = {"lanes": 4, "piece_size": 3000}


def numbers(batches):
    return [row["n"] for row in rows(batches) if not row["__pad__"]]


def stored_rows(batches):
    own = (row for row in rows(batches) if not row["__pad__"])
    return [{k: v for k, v in row.items() if v is not None and k[0] != "_"} for row in own]


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    return JsonLines(tmp_path_factory.mktemp("messy"), [300, 0, 41, 260], messy=True)


def test_the_loader_and_the_reference_give_the_golden_orders(tmp_path):
    paths = golden_lines(tmp_path)
    (golden,) = tables(section(2, "JSON Lines"))
    assert len(golden) == 6
    for text, epoch, first in golden:
        split, settings = split_and_settings(text)
        with Loader(paths, **split, **settings) as loader:
            loader.set_epoch(int(epoch))
            batches = epoch_of(loader)
        assert numbers(batches)[:12] == list(map(int, first.split())), text
        expected = reference.Order(paths, **settings).batches(epoch=int(epoch), **split)
        assert list(map(marked, batches)) == expected


@pytest.mark.halved
@pytest.mark.parametrize("case", range(16))
def test_the_loader_agrees_with_the_reference(tmp_path, index_of, case):
    rng = random.Random(case)
    counts = [rng.choice([0, 1, 5, 40, 150]) for _ in range(rng.randint(0, 5))]
    counts.insert(rng.randint(0, len(counts)), rng.randint(3, 200))
    data = JsonLines(
        tmp_path,
        counts,
        length=lambda rng: rng.choice([0, 40, 400, 400, 5000]),
        seed=case,
        messy=True,
        tool=[None, None, "gzip"][case % 3],
    )
    urls = [f"pipe:cat {path}" for path in data.paths] if case % 8 == 7 else data.paths
    settings = {
        "seed": case,
        "shuffle": rng.choice([True, True, True, "shards", False]),
        "lanes": rng.choice([1, 2, 8, "auto"]),
        "piece_size": rng.choice(["auto", 512, 512, 5000]),
        "epoch_size": rng.choice([None, None, rng.randint(1, 500)]),
    }
    world_size = rng.randint(1, 4)
    split = {"batch_size": 16, "rank": rng.randrange(world_size), "world_size": world_size}
    required = ["Tag/s"] if rng.random() < 0.3 else []
    options = {"fields": required, "on_missing_field": "skip"} if required else {}
    expected = reference.Order(urls, required=required, **settings)
    for index in [None, *([index_of(data.at())] if case % 8 != 7 else [])]:
        dataset = Dataset(urls, index=index, **options)
        with Loader(dataset, **split, **settings, memory=rng.choice(["auto", "1MiB"])) as loader:
            for epoch in [0, 1]:
                assert list(map(marked, loader)) == expected.batches(epoch=epoch, **split)


# Each case has the lines' lengths, the rows of each file, and the piece size in KiB that follows.
SIZES = {
    "short lines": (lambda rng: 60, [9000, 3000], 512),
    "long lines": (lambda rng: 20_000, [100, 200], 1252),
    "lines of 2 MiB are not fetched singly": (lambda rng: 2 * MIB, [3], 131073),
}


@pytest.mark.parametrize("case", SIZES)
def test_the_size_of_pieces_follows_the_lines(tmp_path, case):
    length, counts, piece_kib = SIZES[case]
    data = JsonLines(tmp_path, counts, length=length)
    expected = reference.Order(data.paths)
    assert expected.piece_size // KIB == piece_kib
    assert steps_of(data.at(), 500) == expected.batches(500)


def test_the_windows_of_whole_shards_are_smaller_than_a_tars(tmp_path):
    data = JsonLines(tmp_path, [700], length=lambda rng: 3000)
    expected = reference.Order(data.paths, lanes=1, shuffle="shards")
    assert expected.piece_size == MIB
    assert steps_of(data.at(), 100, lanes=1, shuffle="shards") == expected.batches(100)


@pytest.mark.parametrize("tool", ENDINGS)
def test_every_compression_gives_the_rows_of_the_plain_files(messy, tmp_path, nginx, tool):
    for path in messy.paths:
        (tmp_path / f"{path.stem}.json{ENDINGS[tool]}").write_bytes(
            compress(tool, path.read_bytes())
        )
    url = f"{nginx(tmp_path).url}/s-{{000..003}}.json{ENDINGS[tool]}"
    batches = all_of(url, shuffle=False)
    assert stored_rows(batches) == messy.rows
    assert keys_of(batches) == keys_of(all_of(messy.at(), shuffle=False))
    expected = reference.Order(sorted(tmp_path.glob("s-*")), **SMALL_WINDOWS)
    assert steps_of(url, 16, **SMALL_WINDOWS) == expected.batches(16)


@pytest.mark.parametrize("memory", ["auto", "2MiB"])
@pytest.mark.parametrize("tool", [None, "zstd"])
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_lines_far_longer_than_a_piece(tmp_path, tool, memory, on_error):
    lengths = itertools.cycle([10, 10, 600_000, 10])
    data = JsonLines(tmp_path, [9, 8], length=lambda rng: next(lengths), tool=tool)
    batches = all_of(data.at(), 1, piece_size=20_000, lanes=4, memory=memory, on_error=on_error)
    assert sorted(stored_rows(batches), key=lambda row: row["n"]) == data.rows


@pytest.mark.parametrize("shuffle", [True, "shards", "samples", False])
def test_ranks_together_equal_one_rank(messy, shuffle):
    settings = {"shuffle": shuffle, **SMALL_WINDOWS}
    together = joined(steps_of_ranks(messy.at(), 5, 3, **settings))
    assert together == steps_of(messy.at(), 15, **settings)
    assert len(set(keys_in(together))) == len(keys_in(together)) == len(messy.rows)


@pytest.mark.parametrize("shuffle", [True, "shards", False])
def test_a_state_resumes_exactly_on_another_server(messy, shuffle, monkeypatch, server_socket):
    settings = {"shuffle": shuffle, **SMALL_WINDOWS}
    with Loader(messy.at(), 10, **settings) as loader:
        batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    monkeypatch.setenv("SHARDFEED_SERVER", f"{server_socket}2")
    for step in [7, 33, 55]:
        monkeypatch.setenv("SHARDFEED_CACHE", f"{server_socket}-cache{step}")
        with Loader(messy.at(), 10, **settings) as loader:
            loader.load_state_dict(states[step])
            assert keys_of(epoch_of(loader)) == keys_of(batches[step + 1 :])


def test_a_resume_enters_a_compressed_file_at_a_frame(tmp_path, nginx):
    plain = JsonLines(tmp_path / "plain", [4000], length=lambda rng: 3000).paths[0].read_bytes()
    frames = [compress("zstd", plain[at : at + MIB + 1]) for at in range(0, len(plain), MIB + 1)]
    (tmp_path / "a.jsonl.zst").write_bytes(b"".join(frames))
    server = nginx(tmp_path)
    settings = {"lanes": 1, "piece_size": 500_000}
    with Loader(f"{server.url}/a.jsonl.zst", 100, **settings) as loader:
        batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    other = nginx(tmp_path)
    with Loader(f"{other.url}/a.jsonl.zst", 100, **settings) as loader:
        loader.load_state_dict(states[35])
        rest = [batch["n"] for batch in itertools.islice(loader, 1)]
        assert list(rest[0]) == list(batches[36]["n"])
        assert loader.stats()["bytes_fetched"] < 0.6 * sum(map(len, frames))


@pytest.mark.parametrize("given", [True, False], ids=["given index", "index on demand"])
def test_ids_count_the_rows_in_storage_order(messy, index_of, given):
    index = index_of(messy.at()) if given else None
    dataset = Dataset(messy.at(), fields=["n", "__id__"], index=index)
    assert len(dataset) == len(messy.rows)
    assert dataset[345]["n"] == 345
    assert all(row["n"] == row["__id__"] for row in rows(all_of(dataset, **SMALL_WINDOWS)))
    for ids in [[600, 3, 3, 299, 300], list(range(50, 500))]:
        expected = reference.Order(messy.paths, ids=ids, **SMALL_WINDOWS)
        assert steps_of(dataset.subset(ids), 16, **SMALL_WINDOWS) == expected.batches(16)


def test_a_stored_index_is_what_this_release_makes_and_reads(tmp_path, index_of):
    paths = golden_lines(tmp_path)
    stored = processes.ROOT / "tests/fixtures/golden-2-jsonl.index"
    assert index_of(f"{tmp_path}/{{0..2}}.jsonl").read_bytes() == stored.read_bytes()
    assert Dataset(paths, index=stored)[59]["n"] == 59


def test_a_requirement_heeds_case_with_and_without_an_index(messy, index_of):
    for index in [None, index_of(messy.at())]:
        dataset = Dataset(messy.at(), fields=["n", "Tag/s"], on_missing_field="skip", index=index)
        assert sorted(numbers(all_of(dataset))) == [n for n in range(601) if n % 3]
        assert len(Loader(dataset, 1)) == 400
        other_case = Dataset(messy.at(), fields=["tag/s"], on_missing_field="skip", index=index)
        assert "no sample has all of the required fields" in error_of(other_case)


def test_a_curriculum(messy):
    difficulty, schedule = [n % 10 for n in range(len(messy.rows))], {0: 1, 100: 7, 400: 9}
    expected = reference.Curriculum(messy.paths, difficulty, schedule, **SMALL_WINDOWS)
    curriculum = Curriculum(Dataset(messy.at()), difficulty, schedule)
    assert steps_of(curriculum, 16, **SMALL_WINDOWS) == expected.batches(16)


@pytest.mark.parametrize("tool", [None, "zstd"])
def test_nodes_that_share_tables_fetch_about_their_share(
    tmp_path, nginx, server_socket, monkeypatch, tool
):
    data = JsonLines(tmp_path / "data", [200] * 16, length=lambda rng: 3000, tool=tool, messy=True)
    server = nginx(data.folder)
    monkeypatch.setenv("SHARDFEED_EXCHANGE", str(tmp_path / "exchange"))
    # So long a stall time-out keeps the nodes from giving up on each other.
    flags = ["--lanes=8", "--piece-size=100kB", "--stall-timeout=3000"]
    got = read_with_commands(data.at(server.url), [*flags, "--batch-size=48"], 2, 1, server_socket)
    assert sum(request.body_bytes for request in server.take_requests()) < 1.6 * data.total_bytes
    expected = reference.Order(data.paths, lanes=8, piece_size=100_000).stream(0)
    assert [key for _, key in got] == [key for _, key in expected]


def test_a_mix_with_tar(messy, tidy):
    settings = {"epoch_size": 700, **SMALL_WINDOWS}
    expected = reference.Mix(
        [{"paths": messy.paths}, {"paths": tidy.paths}], {0: [2, 1]}, **settings
    )
    assert steps_of(Mix([messy.at(), tidy.at()], [2, 1]), 16, **settings) == expected.batches(16)


@pytest.mark.parametrize(
    ("shuffle", "indexed"), [(True, False), (True, True), (False, False), ("samples", True)]
)
def test_a_second_run_reads_only_the_disk_cache(tmp_path, nginx, index_of, shuffle, indexed):
    data = JsonLines(tmp_path / "data", [45, 15], length=lambda rng: rng.randint(0, 30_000))
    server = nginx(data.folder)
    flags = [data.at(server.url), f"--shuffle={str(shuffle).lower()}", "--cache-size=1GiB"]
    flags += [f"--index={index_of(data.at())}"] if indexed else []
    for seed in range(2):
        server.take_requests()
        processes.run("bench", *flags, f"--seed={seed}")
    # These two tell each file's size and version.
    assert [request.body_bytes for request in server.take_requests()] == [512, 512]
    batches = all_of(flags[0], shuffle=shuffle, cache_size="1GiB")
    assert sorted(stored_rows(batches), key=lambda row: row["n"]) == data.rows


def test_little_more_than_the_files_is_fetched(tmp_path, nginx):
    data = JsonLines(tmp_path, [2500] * 2, length=lambda rng: int(rng.lognormvariate(7.8, 1)))
    server = nginx(tmp_path)
    keys = processes.run("ls", data.at(server.url)).split()
    assert len(set(keys)) == len(keys) == 5000
    assert sum(request.body_bytes for request in server.take_requests()) < 1.05 * data.total_bytes
