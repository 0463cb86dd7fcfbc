"""Parquet keeps the promises that tar has."""

import itertools
import json
import os
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Curriculum, Dataset, Error, Loader, Mix
from tests.support.orders import all_of, error_of, joined, steps_of, steps_of_ranks
from tests.support.parquet_files import ParquetFiles
from tests.support.processes import run
from tests.support.shards import epoch_of, flat, keys_of, rows

SMALL_PIECES = {"lanes": 8, "piece_size": 64_000}
ORDERS = [{}, SMALL_PIECES, {"shuffle": "shards", **SMALL_PIECES}, {"shuffle": False}]
START_BYTES = 512 + 20 * 1024  # a file's size and format, and its fingerprint
KEEP_HALF = [("score", ">=", 5)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """About 3 MB in uneven files, one of them without rows."""
    return ParquetFiles(tmp_path_factory.mktemp("parquet"), [700, 0, 13, 900, 410])


@pytest.fixture(scope="module")
def paged(tmp_path_factory):
    """Two row groups of 24 MB with a page index, which are split."""
    return ParquetFiles(
        tmp_path_factory.mktemp("paged"),
        [1600],
        size=(20_000, 40_000),
        group_rows=800,
        write_page_index=True,
        write_batch_size=8,
        data_page_size=200_000,
        dictionary_pagesize_limit=100_000,
    )


def sent(server):
    return sum(request.body_bytes for request in server.take_requests())


def every_number(files):
    return list(range(len(files.rows)))


@pytest.mark.parametrize("settings", ORDERS, ids=str)
def test_each_row_comes_once_in_one_order_on_any_number_of_ranks(data, nginx, settings):
    batches = all_of(data.at(nginx(data.folder).url), 24, **settings)
    numbers = data.numbers(batches)
    assert sorted(numbers) == every_number(data)
    assert (numbers == every_number(data)) == (settings.get("shuffle") is False)
    assert len(set(flat(keys_of(batches)))) == len(data.rows)
    ranks = joined(steps_of_ranks(data.at(), 8, 3, **settings))
    assert [[key for key, _ in step] for step in ranks] == keys_of(batches)


@pytest.mark.halved
@pytest.mark.parametrize("filters", [None, KEEP_HALF])
@pytest.mark.parametrize("settings", [*ORDERS, {"epoch_size": 700, **SMALL_PIECES}], ids=str)
def test_a_state_and_a_seek_continue_exactly(data, settings, filters):
    dataset = Dataset(data.at(), filters=filters)
    with Loader(dataset, 20, order=2, **settings) as loader:
        expected, states = [], []
        for batch in itertools.chain.from_iterable([loader, loader]):
            expected.append(batch["__key__"])
            states.append(json.dumps(loader.state_dict()))
    for step in random.Random(0).sample(range(len(expected) - 1), 4):
        # Another `memory` gives another stream, which knows nothing yet.
        with Loader(dataset, 20, order=2, memory=f"{64 + step}MiB", **settings) as loader:
            loader.load_state_dict(json.loads(states[step]))
            assert next(iter(loader))["__key__"] == expected[step + 1]
        with Loader(dataset, 20, order=2, memory=f"{564 + step}MiB", **settings) as loader:
            loader.seek(len(flat(expected[: step + 1])))
            assert next(iter(loader))["__key__"] == expected[step + 1]


def test_only_the_selected_columns_are_fetched(data, nginx):
    server = nginx(data.folder)
    dataset = Dataset(data.at(server.url), fields=["n", "tag"])
    assert sorted(data.numbers(all_of(dataset))) == every_number(data)
    needed = data.column_bytes("n", "tag") + data.footer_bytes()
    assert sent(server) < 1.05 * needed + START_BYTES * len(data.paths)


def test_groups_with_a_page_index_are_split_and_fetched_once(paged, nginx):
    server = nginx(paged.folder)
    with Loader(paged.at(server.url), 32, lanes=4) as loader:
        numbers = paged.numbers(epoch_of(loader))
    assert sorted(numbers) == every_number(paged)
    # Four pieces make the first batch, and none has a whole group.
    assert max(request.body_bytes for request in server.take_requests()) < paged.total_bytes / 6


def test_each_node_fetches_its_share_without_an_exchange(tmp_path, nginx):
    files = ParquetFiles(tmp_path, [4000] * 4, size=(2000, 2000), group_rows=25)
    server = nginx(tmp_path)
    for rank in range(4):
        # Feeds with different `memory` share no reads, as if they were on different machines.
        flags = f"--rank={rank} --world-size=4 --memory={100 + rank}MiB --lanes=64"
        run("bench", *files.at(server.url), *flags.split())
    assert files.column_bytes("blob") < sent(server) < 1.6 * files.total_bytes


def test_len_reads_the_footers_once_and_no_pages(data, nginx):
    server = nginx(data.folder)
    with Loader(data.at(server.url), 100) as loader:
        assert len(loader) == 21
    first = sent(server)
    assert first < 1.2 * data.footer_bytes() + START_BYTES * len(data.paths)
    with Loader(data.at(server.url), 100, memory="99MiB") as loader:
        assert len(loader) == 21
    assert sent(server) <= first - data.footer_bytes()
    assert len(Dataset(data.at(), filters=KEEP_HALF)) == len(data.rows)
    with Loader(Dataset(data.at(), filters=KEEP_HALF), 1) as loader:
        assert len(loader) == sum(row["score"] >= 5 for row in data.rows)


@pytest.mark.parametrize("memory", ["1MiB", "3MiB"])
def test_rows_that_do_not_fit_go_through_a_spool(paged, memory):
    expected = keys_of(all_of(paged.at(), 4))
    batches = all_of(paged.at(), 4, memory=memory)
    assert keys_of(batches) == expected
    assert sorted(paged.numbers(batches)) == every_number(paged)


def test_values_that_a_dictionary_repeats_may_outgrow_every_estimate(tmp_path):
    texts = [letter * 20_000 for letter in "abc"]
    table = pa.table({"n": range(3000), "text": [texts[n % 3] for n in range(3000)]})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=500, write_statistics=False)
    found = rows(all_of(tmp_path / "a.parquet", 50))
    assert sorted(row["n"] for row in found) == list(range(3000))
    assert all(row["text"] == texts[row["n"] % 3] for row in found)


def test_rows_that_the_next_epoch_needs_do_not_push_others_to_the_disk(tmp_path):
    files = ParquetFiles(tmp_path, [1000] * 4, size=(20_000, 20_000), group_rows=10)
    with Loader(files.at(), 8, lanes=128, piece_size=200_000, memory="64MiB") as loader:
        for _ in range(2):
            assert sorted(files.numbers(epoch_of(loader))) == every_number(files)
        counters = Path(f"/proc/{loader.stats()['server_pid']}/io").read_text()
    written_bytes = int(counters.partition("wchar:")[2].split()[0])
    assert written_bytes < 0.02 * files.total_bytes


@pytest.mark.release_only
def test_a_very_large_group_is_streamed(tmp_path, nginx):
    files = ParquetFiles(
        tmp_path, [1800], size=(100_000, 100_000), group_rows=1800, write_batch_size=10
    )
    server = nginx(tmp_path)
    with Loader(files.at(server.url), 100, memory="64MiB") as loader:
        assert sorted(files.numbers(epoch_of(loader))) == every_number(files)
    assert sent(server) < 1.01 * files.total_bytes


@pytest.mark.parametrize("filters", [None, KEEP_HALF])
@pytest.mark.parametrize("shuffle", [True, "shards", "samples", False])
def test_a_subset_gives_its_rows_and_their_ids(data, shuffle, filters):
    ids = random.Random(1).sample(every_number(data), 150)
    dataset = Dataset(data.at(), fields=["n", "blob", "__id__"], filters=filters)
    batches = all_of(dataset.subset(ids), shuffle=shuffle)
    kept = [n for n in ids if not filters or data.rows[n]["score"] >= 5]
    numbers = data.numbers(batches)
    assert numbers == kept if shuffle is False else sorted(numbers) == sorted(kept)
    assert all(row["__id__"] == row["n"] for row in rows(batches))


def test_a_subset_fetches_only_the_groups_that_have_its_rows(data, nginx):
    server = nginx(data.folder)
    subset = Dataset(data.at(server.url)).subset(range(720, 750))
    server.take_requests()
    assert sorted(data.numbers(all_of(subset))) == list(range(720, 750))
    assert sent(server) < 0.1 * data.total_bytes


def test_single_rows_and_repeated_ids(data, paged):
    for files in (data, paged):
        dataset = Dataset(files.at())
        for n in (0, 699, 700, 713, len(files.rows) - 1):
            assert {name: dataset[n][name] for name in files.rows[n]} == files.rows[n]
        assert sorted(files.numbers(all_of(dataset.subset([5, 900, 5])))) == [5, 5, 900]


def test_a_curriculum_admits_by_its_schedule(data):
    curriculum = Curriculum(data.at(), [row["score"] for row in data.rows], {0: 1, 800: 9})
    numbers = data.numbers(all_of(curriculum, 20, **SMALL_PIECES))
    assert max(data.rows[n]["score"] for n in numbers[:800]) == 1
    assert max(data.rows[n]["score"] for n in numbers[800:]) == 9


def test_a_mix_of_parquet_and_tar(data, tidy):
    mix = Mix(
        [Dataset(data.at(), fields={"x": "blob"}), Dataset(tidy.at(), fields={"x": "bin"})], [1, 1]
    )
    settings = {"epoch_size": 406, "seed": 3}
    steps = steps_of(mix, 14, **settings)
    assert joined(steps_of_ranks(mix, 7, 2, **settings)) == steps
    keys = [key for key, _ in flat(steps)]
    assert len(set(keys)) == 406 and sum(key in tidy.samples for key in keys) == 203


def test_passing_faults_change_nothing(data, paged, faulty):
    for files, piece_size in ((data, "512KiB"), (paged, "16MiB")):
        server = faulty(files.folder, "--any-rate 0.2 --pause-share 0.05 --redirect --expire 0.5")
        batches = all_of(files.at(server.url), stall_timeout=0.3, piece_size=piece_size)
        assert keys_of(batches) == keys_of(all_of(files.at(), piece_size=piece_size))
        assert sorted(files.numbers(batches)) == every_number(files)


def test_a_server_that_ignores_ranges(data, nginx):
    server = nginx(data.folder, directives="max_ranges 0;")
    assert keys_of(all_of(data.at(server.url))) == keys_of(all_of(data.at()))


def test_the_disk_cache_serves_a_later_run(data, nginx):
    server = nginx(data.folder)
    expected = keys_of(all_of(data.at()))

    def bytes_from_cache(memory):
        with Loader(data.at(server.url), 16, cache_size="1GB", memory=memory) as loader:
            assert keys_of(epoch_of(loader)) == expected
            return loader.stats()["bytes_from_cache"]

    # Writes that lag are dropped, so it may take several runs to fill the cache.
    assert any(bytes_from_cache(f"{100 + run}MiB") > 0.9 * data.total_bytes for run in range(20))


def test_a_file_without_a_column_is_skipped_or_an_error(tmp_path):
    pq.write_table(pa.table({"n": [0, 1, 2], "x": list("abc")}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"n": [3, 4]}), tmp_path / "b.parquet")
    assert "b.parquet" in error_of(Dataset(tmp_path / "*.parquet", fields=["n", "x"]))
    dataset = Dataset(tmp_path / "*.parquet", fields=["n", "x"], on_missing_field="skip")
    for shuffle in (True, "samples"):
        with Loader(dataset, 1, shuffle=shuffle) as loader:
            assert sorted(row["n"] for row in rows(epoch_of(loader))) == [0, 1, 2]
            assert len(loader) == 3 and loader.stats()["skipped"] == 2


@pytest.fixture
def damaged(tmp_path):
    """Rows 440 to 479 lie in a damaged chunk, and 800 to 1199 in a file that is cut short."""
    files = ParquetFiles(tmp_path, [400] * 4)
    files.damage(1, 1, "blob")
    os.truncate(files.paths[2], 100_000)
    return files


def test_damage_is_an_error_that_names_the_file(damaged):
    assert "p-002.parquet" in error_of(damaged.at()[2:])
    message = error_of(damaged.at()[:2])
    assert "p-001.parquet" in message and "blob" in message
    sound = Dataset(damaged.at()[:2], fields=["n", "tag"])
    assert sorted(damaged.numbers(all_of(sound))) == list(range(800))


@pytest.mark.parametrize("settings", [*ORDERS, {"shuffle": "samples"}], ids=str)
def test_skipped_damage_loses_the_same_rows_on_every_rank(damaged, caplog, settings):
    settings = {"on_error": "skip", **settings}
    kept = [n for n in range(1600) if not (440 <= n < 480 or 800 <= n < 1200)]
    with Loader(damaged.at(), 10, **settings) as loader:
        batches = epoch_of(loader)
        assert len(loader) == len(kept) / 10
    assert sorted(damaged.numbers(batches)) == kept
    assert "p-001.parquet" in caplog.text and "p-002.parquet" in caplog.text
    ranks = joined(steps_of_ranks(damaged.at(), 5, 2, memory="77MiB", **settings))
    assert [[key for key, _ in step] for step in ranks] == keys_of(batches)


def test_a_file_that_changes_during_the_run_is_an_error(tmp_path, nginx):
    files = ParquetFiles(tmp_path, [2000])
    tight = {"lanes": 1, "piece_size": 64_000, "memory": "1MiB"}
    with Loader(files.at(nginx(tmp_path).url), 10, **tight) as loader:
        batches = iter(loader)
        next(batches)
        ParquetFiles(tmp_path, [2100])
        with pytest.raises(Error, match=r"p-000\.parquet.*: changed during the run"):
            list(batches)


def test_what_cannot_be_read_is_named(tmp_path, data, tidy, index_of):
    pq.write_table(pa.table({"n": pa.array([], pa.int64())}), tmp_path / "none.parquet")
    assert "the dataset is empty" in error_of(tmp_path / "none.parquet")
    (tmp_path / "zero.parquet").touch()
    assert "zero.parquet" in error_of(tmp_path / "zero.parquet")
    (tmp_path / "lfs.parquet").write_text("version https://git-lfs.github.com/spec/v1\nsize 1\n")
    assert "Git LFS pointer" in error_of(tmp_path / "lfs.parquet")
    assert "leave index out" in error_of(Dataset(data.at(), index=index_of(tidy.at())))
