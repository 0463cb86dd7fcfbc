import gc
import gzip
import inspect
import os
import tarfile
import threading
from itertools import islice

import numpy as np
import PIL.Image
import pytest
import webdataset

import shardfeed
from shardfeed import Dataset, Loader, _native
from tests.support.processes import reports, start_trainer
from tests.support.shards import epoch_of, flat, keys_of, tar_bytes


def test_a_batch_has_keys_pads_and_bytes(tmp_path):
    members = [
        ("d.v1/a.seg.PNG", b"1"),
        ("README", b"skipped, and no end of a sample"),
        ("d.v1/a.cls", b""),
        ("./b.cls", b"2"),
        ("./b.cls", b"3"),
        (os.fsdecode(b"caf\xe9.txt.gz"), gzip.compress(b"raw", mtime=0)),
    ]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    assert epoch_of(Loader(tmp_path / "a.tar", 8, shuffle=False)) == [
        {
            "__key__": ["d.v1/a", "./b", "./b", "caf\udce9"],
            "__pad__": [False] * 4,
            "seg.png": [b"1", None, None, None],
            "cls": [b"", b"2", b"3", None],
            "txt.gz": [None, None, None, members[-1][1]],
        }
    ]


def test_a_name_ends_at_a_nul_even_in_a_pax_header(tmp_path):
    members = [("é.x\0a", b"a" * 20_000), ("é.x\0b", b"b" * 20_000)]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members, tarfile.PAX_FORMAT))
    (batch,) = Loader(tmp_path / "a.tar", 8, shuffle=False)
    assert batch["x"] == [data for _, data in members]


def test_shards_from_webdatasets_writer_read_as_with_its_reader(tmp_path):
    path = str(tmp_path / "written.tar")
    with webdataset.TarWriter(path) as writer:
        for i in range(200):
            writer.write({"__key__": f"{'long/' * 30}{i}", "cls": i, "left.txt": "é" * i})
    theirs = list(webdataset.WebDataset(path, shardshuffle=False))
    (ours,) = Loader(path, 200, shuffle=False)
    for field in ("__key__", "cls", "left.txt"):
        assert ours[field] == [sample[field] for sample in theirs]


def as_array(sample):
    """Large enough to come from a worker in a shared buffer, and not as a copy."""
    return np.full(2**16, int(sample["cls"]), np.uint8)


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("settings", "pixels_of"),
    [
        ({"transform": as_array, "num_workers": 1}, lambda batch: batch),
        ({"image": shardfeed.Image("png", 8), "num_workers": 1}, lambda batch: batch["png"]),
    ],
    ids=["workers' buffers", "images' pages"],
)
def test_batches_outlive_their_loader(tmp_path, settings, pixels_of):
    """Both kinds of memory are reused. Only a view of every third batch is kept, so that the
    others' memory is reused while the views live."""
    samples = ({"png": PIL.Image.new("L", (8, 8), n), "cls": n} for n in range(60))
    paths = shardfeed.write(samples, tmp_path / "%d.tar")
    with Loader(paths, 2, shuffle=False, **settings) as loader:
        views = [np.asarray(pixels_of(batch))[1] for batch in islice(loader, 0, None, 3)]
        assert sum(1 for _ in loader) == 30
    del loader
    gc.collect()
    assert [np.unique(view).tolist() for view in views] == [[n] for n in range(1, 60, 6)]


def test_the_signatures_show_the_c_librarys_defaults():
    shown = {
        name: parameter.default
        for kind in (Loader, shardfeed.Image)
        for name, parameter in inspect.signature(kind).parameters.items()
    }
    defaults = _native.defaults()
    assert {name: shown[name] for name in defaults} == defaults


def test_every_way_to_name_the_shards_gives_the_same_batches(small, monkeypatch):
    monkeypatch.chdir(small.folder)
    monkeypatch.setenv("WDS_DATA", str(small.folder))
    expected = keys_of(Loader(small.at(), 32))
    for source in [
        small.paths,
        iter(small.paths),
        Dataset(small.at()),
        small.at(small.folder.as_uri()),
        "s-00{0,1,{2..4}}.tar",
        "s-{000..001}.tar::${DATA}/s-{002..004}.tar",
    ]:
        assert keys_of(Loader(source, 32)) == expected


@pytest.mark.parametrize("epoch_size", [None, 500])
def test_epochs_advance_and_set_epoch_starts_an_abandoned_one_over(small, epoch_size):
    straight = Loader(small.at(), 32, epoch_size=epoch_size, lanes=4)
    epochs = [keys_of(straight) for _ in range(3)]
    assert epochs[0] != epochs[1]

    loader = Loader(small.at(), 32, epoch_size=epoch_size, lanes=4)
    for epoch in range(3):
        abandoned = iter(loader)
        assert [next(abandoned)["__key__"] for _ in range(5)] == epochs[epoch][:5]
        loader.set_epoch(epoch)  # the running iteration may go on
        assert next(abandoned)["__key__"] == epochs[epoch][5]
        loader.set_epoch(epoch)
        batches = iter(loader)
        assert [next(batches)["__key__"] for _ in epochs[epoch]] == epochs[epoch]
        assert loader.epoch == epoch + 1  # with the last batch, before the iterator ends
        assert list(batches) == []
        with pytest.raises(shardfeed.Error, match="replaced"):
            next(abandoned)


def test_epoch_size_cuts_one_endless_stream(small):
    halves = Loader(small.at(), 1, epoch_size=900)
    assert flat(keys_of(halves) + keys_of(halves)) == flat(
        keys_of(Loader(small.at(), 1, epoch_size=1800))
    )


def test_a_new_loader_sees_rewritten_shards_while_an_old_one_is_open(tmp_path):
    path = tmp_path / "a.tar"
    path.write_bytes(tar_bytes([("old.txt", b"1")]))
    os.utime(path, (1, 1))
    old = Loader(path, 1)
    assert keys_of(old) == [["old"]]
    path.write_bytes(tar_bytes([("new.txt", b"1")]))
    assert keys_of(Loader(path, 1)) == [["new"]]


def test_other_threads_run_while_it_waits_and_can_close_it(small, faulty):
    server = faulty(small.folder, "--latency 100000")
    loader = Loader(small.at(server.url), 8)
    threading.Timer(0.3, loader.close).start()
    with pytest.raises(shardfeed.Error, match="closed"):
        next(iter(loader))


@pytest.mark.parametrize(("seeds", "warns"), [([(0, 1)], True), ([(0, 0), (1, 1)], False)])
def test_a_seed_for_each_rank_draws_a_warning_and_a_sweep_none(small, caplog, seeds, warns):
    jobs = [(rank, seed) for job in seeds for rank, seed in enumerate(job)]
    loaders = [Loader(small.at(), 64, rank=rank, world_size=2, seed=seed) for rank, seed in jobs]
    for _ in range(20):  # further than a ring reaches, so that the server has heard from each
        assert len(list(zip(*loaders, strict=True))) == 8
    assert ("with different seeds" in caplog.text) == warns


def test_torch_is_not_imported(small):
    (report,) = reports(start_trainer(small.at(), batch_size=500))
    assert len(report["steps"]) == 3
    assert not report["torch"]


@pytest.mark.release_only
def test_use_in_a_dataloader_worker_is_refused(small):
    from torch.utils.data import DataLoader, IterableDataset

    loader = Loader(small.at(), 8)

    class Wrapped(IterableDataset):
        def __iter__(self):
            return iter(loader)

    with pytest.raises(shardfeed.Error, match="DataLoader worker"):
        list(DataLoader(Wrapped(), num_workers=1, multiprocessing_context="fork"))


@pytest.mark.parametrize(
    ("variables", "settings", "expected"),
    [
        ("", {}, (0, 1)),
        ("RANK=2 WORLD_SIZE=4", {}, (2, 4)),
        ("RANK=2 WORLD_SIZE=4", {"rank": 1, "world_size": 2}, (1, 2)),
        ("RANK=2 WORLD_SIZE=4", {"world_size": 1}, (0, 1)),
        ("RANK=2 WORLD_SIZE=4", {"world_size": 2}, "pass rank too"),
        ("RANK=4 WORLD_SIZE=4", {}, "RANK must be less than WORLD_SIZE"),
        ("RANK=x WORLD_SIZE=4", {}, "RANK must be a whole number"),
        ("SLURM_PROCID=3 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=6", {}, (3, 6)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", {}, (0, 1)),  # a batch script, without srun
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=9 WORLD_SIZE=16", {}, (9, 16)),
    ],
)
def test_rank_detection(small, monkeypatch, variables, settings, expected):
    for assignment in variables.split():
        monkeypatch.setenv(*assignment.split("="))
    if isinstance(expected, str):
        with pytest.raises(shardfeed.Error, match=expected):
            Loader(small.at(), 1, **settings)
    else:
        loader = Loader(small.at(), 1, **settings)
        assert (loader.rank, loader.world_size) == expected
