"""Raw batches that are lent with copy=False, or copied ahead of a slow trainer."""

import gc
import itertools
import os
import signal
import threading

import numpy as np
import pytest

from shardfeed import Dataset, Error, Loader
from shardfeed._loader import raw_batches
from tests.support.orders import all_of
from tests.support.shards import epoch_of, keys_of, tar_bytes

TIGHT = {"memory": "16MiB", "lanes": 8, "piece_size": "500kB"}


def is_lent(view):
    return not isinstance(view.obj, bytes)


def test_fields_are_read_only_views_that_equal_the_bytes(small):
    batches = all_of(small.at(), copy=False)
    assert batches == all_of(small.at())
    view = batches[0]["bin"][0]
    assert isinstance(view, memoryview) and view.readonly and is_lent(view)


def test_holding_every_batch_never_hangs_and_changes_no_byte(large):
    with Loader(large.at(), 8, copy=False, **TIGHT) as loader:
        batches = epoch_of(loader)
        large.check(batches)
        lent = [view for batch in batches for view in batch["bin"] if is_lent(view)]
        assert 0 < sum(map(len, lent)) <= 2**24 / 8
        assert all(isinstance(batch["bin"][0], memoryview) for batch in batches)
        del batches, lent
        assert all(is_lent(batch["bin"][0]) for batch in loader)


@pytest.mark.parametrize("end", ["close", "kill"])
@pytest.mark.kills_server
def test_one_array_keeps_its_bytes_whatever_comes_after(large, end):
    loader = Loader(large.at(), 8, copy=False, **TIGHT)
    batches = iter(loader)
    first = next(batches)
    key, array = first["__key__"][3], np.frombuffer(first["bin"][3], np.uint8)
    del first
    assert sum(1 for _ in itertools.islice(batches, 200)) == 200
    if end == "kill":
        os.kill(loader.stats()["server_pid"], signal.SIGKILL)
    assert sum(1 for _ in batches) == 199
    # Another loader keeps the stream running, and would reuse the memory.
    with Loader(large.at(), 8, **TIGHT) as other:
        next(iter(other))
        loader.close()
        del loader, batches
        gc.collect()
        large.check(epoch_of(other))
    assert array.tobytes() == large.samples[key]["bin"]


def test_lending_is_refused_where_python_makes_the_batch(tidy):
    with pytest.raises(Error, match="copy=False lends raw fields"):
        Loader(tidy.at(), 4, copy=False, decode=True)


@pytest.fixture
def slow_trainer(monkeypatch):
    monkeypatch.setattr(raw_batches, "_MIN_STEP_SECONDS", 0)


def test_copying_ahead_changes_neither_batches_nor_states(small, slow_trainer):
    with Loader(small.at(), 7, copy=False) as lender, Loader(small.at(), 7) as loader:
        for _ in range(2):
            for want, got in zip(lender, loader, strict=True):
                assert got == want and loader.state_dict() == lender.state_dict()
        assert any(thread.name.startswith("shardfeed-copy") for thread in threading.enumerate())
        for each in (lender, loader):
            assert len(list(itertools.islice(each, 5))) == 5
            each.seek(700)
        assert keys_of(epoch_of(loader)) == keys_of(epoch_of(lender))


def test_an_error_ahead_comes_after_the_batches_before_it(tmp_path, slow_trainer):
    members = [(f"{i}.{'bin' if i != 50 else 'txt'}", b"x") for i in range(99)]
    (tmp_path / "a.tar").write_bytes(tar_bytes(members))
    keys = []
    with pytest.raises(Error, match="'50'"):
        for batch in Loader(Dataset(tmp_path / "a.tar", fields=["bin"]), 10, shuffle=False):
            keys += batch["__key__"]
    assert keys == list(map(str, range(50)))
