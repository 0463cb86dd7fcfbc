"""Batches of one bucket each: their order, on any ranks and after a resume."""

import bisect
import gzip
import itertools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardfeed import Buckets, Dataset, Error, Loader, Mix
from tests.support import processes
from tests.support.shards import epoch_of, flat, keys_of, tar_bytes

EDGES = [2, 5, 9.9]
SMALL = {"lanes": 8, "piece_size": 16384}


def _lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _tar(rows):
    return tar_bytes(
        member
        for row in rows
        for member in [
            (f"{row['n']}.bin", row["bin"].encode()),
            (f"{row['n']}.json", _lines([row])),
        ]
    )


WRITERS = {
    "tar": lambda path, rows: path.write_bytes(_tar(rows)),
    "tar.gz": lambda path, rows: path.write_bytes(gzip.compress(_tar(rows), 1, mtime=0)),
    "jsonl": lambda path, rows: path.write_bytes(_lines(rows)),
    "parquet": lambda path, rows: pq.write_table(
        pa.Table.from_pylist(rows), path, row_group_size=20
    ),
}


class Clips:
    """Sample n lasts seconds[n]. The last bucket is rare."""

    def __init__(self, folder, form="tar", counts=(300, 11, 190), size=300):
        rng = random.Random(0)
        folder.mkdir(exist_ok=True)
        self.seconds = [
            rng.choice([2, rng.uniform(0, 10), rng.uniform(0, 10)]) for _ in range(sum(counts))
        ]
        rows = (
            {"n": n, "seconds": s, "bin": rng.randbytes(size).hex()}
            for n, s in enumerate(self.seconds)
        )
        self.paths = [folder / f"{i}.{form}" for i in range(len(counts))]
        for path, count in zip(self.paths, counts, strict=True):
            WRITERS[form](path, list(itertools.islice(rows, count)))
        self.buckets = Buckets("json.seconds" if "tar" in form else "seconds", EDGES)

    def bucket_of(self, number):
        return bisect.bisect_right(EDGES, self.seconds[number])


def numbers(batch):
    found = batch["n"] if "n" in batch else [json.loads(each)["n"] for each in batch["json"]]
    return [n for n, is_pad in zip(found, batch["__pad__"], strict=True) if not is_pad]


def global_batches(source, size, world_size=1, *, state=None, steps=None, **settings):
    """Returns two epochs as (bucket, numbers without pads), and the last rank's final state."""
    ranks = []
    for rank in range(world_size):
        with Loader(
            source, size // world_size, rank=rank, world_size=world_size, **settings
        ) as one:
            if state:
                one.load_state_dict(state)
            batches = (batch for _ in range(2 - one.epoch) for batch in one)
            ranks.append(list(itertools.islice(batches, steps)))
            after = json.loads(json.dumps(one.state_dict()))
    result = []
    for step in zip(*ranks, strict=True):
        ((bucket, _),) = {(batch["__bucket__"], len(batch["__key__"])) for batch in step}
        result.append((bucket, flat(map(numbers, step))))
    return result, after


@pytest.mark.parametrize("form", WRITERS)
def test_a_bucket_gives_a_batch_once_it_has_one_and_the_rest_at_the_end(tmp_path, form):
    clips = Clips(tmp_path, form)
    with Loader(clips.paths, 1, **SMALL) as loader:
        order = flat(map(numbers, loader))
    waiting, expected = [[], [], [], []], []
    for number in order:
        queue = waiting[bucket := clips.bucket_of(number)]
        queue.append(number)
        if len(queue) == 12:
            expected.append((bucket, sorted(queue)))
            queue.clear()
    rest = [(bucket, sorted(queue)) for bucket, queue in enumerate(waiting) if queue]
    batches, _ = global_batches(clips.paths, 12, buckets=clips.buckets, **SMALL)
    got = [(bucket, sorted(each)) for bucket, each in batches]
    assert got[: len(expected)] == expected
    assert sorted(got[len(expected) :][: len(rest)]) == rest
    assert sorted(flat(each for _, each in got)) == sorted(order * 2)


@pytest.mark.parametrize(
    ("form", "world_size", "more"),
    [
        ("tar", 4, {}),
        ("tar", 3, {"tail": "drop", "shuffle": False}),
        ("tar", 2, {"epoch_size": 384, "decode": {"bin": bytes}, "num_workers": 2}),
        ("tar.gz", 3, {}),
        ("jsonl", 6, {"lanes": "auto", "piece_size": "auto"}),
        ("parquet", 4, {"shuffle": "shards"}),
    ],
)
def test_any_ranks_give_the_same_batches_and_resume_exactly(tmp_path, form, world_size, more):
    clips = Clips(tmp_path, form)
    settings = {"buckets": clips.buckets, **SMALL, **more}
    if settings.pop("decode", None):
        settings |= {"transform": dict, "collate_fn": as_columns}
    expected, _ = global_batches(clips.paths, 12, **settings)
    assert all(clips.bucket_of(n) == bucket for bucket, each in expected for n in each)
    assert "tail" not in more or {len(each) for _, each in expected} == {12}
    for steps in (1, 25, len(expected) // 2 - 2, len(expected) - 9):
        before, state = global_batches(clips.paths, 12, world_size, steps=steps, **settings)
        after, _ = global_batches(clips.paths, 12, 2, state=state, **settings)
        assert before + after == expected


def as_columns(samples):
    columns = {name: [sample[name] for sample in samples] for name in samples[0]}
    (columns["__bucket__"],) = set(columns["__bucket__"])
    return columns


def test_a_resume_with_another_global_batch_still_gives_each_sample_once(tmp_path):
    clips = Clips(tmp_path)
    settings = {"buckets": clips.buckets, **SMALL}
    before, state = global_batches(clips.paths, 16, steps=15, **settings)
    for size in (6, 40):
        after, _ = global_batches(clips.paths, size, 2, state=state, **settings)
        assert sorted(flat(each for _, each in before + after)) == sorted([*range(501)] * 2)


def test_seek_and_len(tmp_path):
    clips = Clips(tmp_path)
    with Loader(clips.paths, 10, buckets=clips.buckets, **SMALL) as loader:
        batches = list(loader)
        loader.set_epoch(0)
        loader.seek(230)
        assert keys_of(loader) == keys_of(batches[23:])
        with pytest.raises(TypeError, match="epoch_size"):
            len(loader)
    with Loader(clips.paths, 10, buckets=clips.buckets, epoch_size=700, **SMALL) as loader:
        assert len(loader) == len(epoch_of(loader)) == 70


def test_a_mix_of_a_tar_and_its_copy_resumes(tmp_path):
    a, b = Clips(tmp_path / "a"), Clips(tmp_path / "b", "tar.gz", (40, 50))
    mix, settings = Mix([a.paths, b.paths], [3, 1]), {"buckets": a.buckets, "epoch_size": 480}
    expected, _ = global_batches(mix, 12, **settings, **SMALL)
    before, state = global_batches(mix, 12, 3, steps=50, **settings, **SMALL)
    assert before + global_batches(mix, 12, 2, state=state, **settings, **SMALL)[0] == expected


def test_rare_buckets_pin_no_memory_and_a_resume_reads_little(tmp_path, nginx):
    clips = Clips(tmp_path, counts=[500] * 4, size=8000)
    server = nginx(tmp_path)
    url, total = f"{server.url}/{{0..3}}.tar", sum(path.stat().st_size for path in clips.paths)
    buckets = Buckets("json.seconds", [i / 20 for i in range(1, 30)])
    settings = {"buckets": buckets, "memory": "16MiB", "lanes": 8, "piece_size": "300kB"}
    with Loader(url, 32, **settings) as loader:
        batches = iter(loader)
        before = list(itertools.islice(batches, 45))
        state = loader.state_dict()
        after = list(batches)
        assert sorted(flat(map(numbers, before + after))) == list(range(2000))
        assert loader.stats()["bytes_fetched"] < 2 * total
    with Loader(url, 32, **settings) as loader:
        loader.load_state_dict(state)
        assert epoch_of(loader) == after


@pytest.mark.parametrize("form", ["tar", "parquet"])
def test_nodes_that_share_their_tables_give_the_same_batches(
    tmp_path, nginx, server_socket, monkeypatch, form
):
    clips = Clips(tmp_path / "data", form, size=2000)
    url = f"{nginx(tmp_path).url}/data/{{0..2}}.{form}"
    settings = {"buckets": clips.buckets, "lanes": 8, "piece_size": 65536}
    expected, _ = global_batches(url, 12, **settings)
    monkeypatch.setenv("SHARDFEED_EXCHANGE", str(tmp_path))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loaders = []
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("SHARDFEED_SERVER", f"{server_socket}-{rank}")
        monkeypatch.setenv("SHARDFEED_CACHE", str(tmp_path / f"cache-{rank}"))
        loaders.append(Loader(url, 6, **settings))
    with ThreadPoolExecutor(2) as threads:
        ranks = threads.map(lambda loader: epoch_of(loader) + epoch_of(loader), loaders)
        steps = list(zip(*ranks, strict=True))
    assert [(step[1]["__bucket__"], flat(map(numbers, step))) for step in steps] == expected


def test_a_state_of_other_buckets_is_refused(tmp_path):
    clips = Clips(tmp_path)
    _, state = global_batches(clips.paths, 8, steps=3, buckets=clips.buckets)
    for other in (None, Buckets("json.seconds", [2, 5, 9]), Buckets.bytes("bin", EDGES)):
        with pytest.raises(Error, match="buckets"):
            Loader(clips.paths, 8, buckets=other).load_state_dict(state)


def test_the_command_takes_the_same_rule(tmp_path):
    clips = Clips(tmp_path)
    rule = json.dumps({"by": "json.seconds", "edges": EDGES})
    result = processes.run("ls", f"{tmp_path}/{{0..2}}.tar", "--batch-size=8", f"--buckets={rule}")
    assert result.decode().split() == flat(keys_of(Loader(clips.paths, 8, buckets=clips.buckets)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"shuffle": "samples"}, "samples"), ({"order": 1}, "order"), ({"tail": "exact"}, "tail")],
)
def test_settings_that_do_not_go_with_buckets(tmp_path, settings, message):
    clips = Clips(tmp_path)
    with pytest.raises(Error, match=message):
        epoch_of(Loader(clips.paths, 8, buckets=clips.buckets, **settings))
    with pytest.raises(Error, match="subset"):
        epoch_of(Loader(Dataset(clips.paths).subset([1, 2]), 8, buckets=clips.buckets))
