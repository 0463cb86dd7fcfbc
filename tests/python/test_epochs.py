"""Where an iteration starts, after the one before it was left early."""

import itertools

import pytest

from shardfeed import Loader
from tests.support.shards import flat, keys_of

with_and_without_epoch_size = pytest.mark.parametrize("epoch_size", [None, 160])


def take(loader, count):
    return keys_of(itertools.islice(loader, count))


def epochs_of(shards, epoch_size):
    loader = Loader(shards.at(), 8, epoch_size=epoch_size)
    return [keys_of(loader) for _ in range(3)]


@pytest.mark.parametrize("settings", [{}, {"decode": True, "num_workers": 1}])
def test_a_loop_that_cuts_epochs_short_gets_the_next_epoch_each_time(tidy, settings):
    loader = Loader(tidy.at(), 8, **settings)
    got = [[batch["__key__"] for _, batch in zip(range(5), loader, strict=False)] for _ in range(3)]
    assert got == [epoch[:5] for epoch in epochs_of(tidy, None)]
    assert (loader.epoch, loader.stats()["position"]) == (2, 40)


def test_with_epoch_size_it_goes_on_where_it_stopped(tidy):
    loader = Loader(tidy.at(), 8, epoch_size=160)
    assert flat(take(loader, 5) for _ in range(12)) == flat(epochs_of(tidy, 160))


@with_and_without_epoch_size
def test_a_single_batch_is_a_peek(tidy, epoch_size):
    first, second, _ = epochs_of(tidy, epoch_size)
    loader = Loader(tidy.at(), 8, epoch_size=epoch_size)
    assert [take(loader, 1) for _ in range(3)] == [first[:1]] * 3
    assert loader.state_dict()["position"] == 8
    assert take(loader, 2) == first[:2]
    rest = first[2:] if epoch_size else second
    iter(loader)
    assert take(loader, 1) == rest[:1]
    assert keys_of(loader) == rest


@with_and_without_epoch_size
@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize("how", ["state", "seek"])
def test_a_peek_keeps_a_resumed_place(tidy, epoch_size, sets_epoch, how):
    first = epochs_of(tidy, epoch_size)[0]
    earlier, loader = (Loader(tidy.at(), 8, epoch_size=epoch_size) for _ in range(2))
    take(earlier, 7)
    take(loader, 3)
    loader.load_state_dict(earlier.state_dict()) if how == "state" else loader.seek(56)
    assert take(loader, 1) == first[7:8]
    if sets_epoch:
        loader.set_epoch(0)
    assert keys_of(loader) == first[7:]


@with_and_without_epoch_size
@pytest.mark.parametrize("epoch", [0, 2])
@pytest.mark.parametrize("owner", [lambda loader: loader, lambda loader: loader.sampler])
def test_set_epoch_overrules_a_loop_that_was_left(tidy, epoch_size, epoch, owner):
    loader = Loader(tidy.at(), 8, epoch_size=epoch_size)
    take(loader, 5)
    owner(loader).set_epoch(epoch)
    assert keys_of(loader) == epochs_of(tidy, epoch_size)[epoch]


def test_an_epochs_last_batch_advances_even_if_it_is_the_only_one(tidy):
    straight, loader = Loader(tidy.at(), 300), Loader(tidy.at(), 300)
    assert [take(loader, 1) for _ in range(3)] == [keys_of(straight) for _ in range(3)]


def test_a_state_saved_after_set_epoch_resumes_a_loop_that_cuts_epochs_short(tidy):
    loader, resumed = Loader(tidy.at(), 8), Loader(tidy.at(), 8)
    take(loader, 5)
    loader.set_epoch(1)
    resumed.load_state_dict(loader.state_dict())
    assert [take(resumed, 5) for _ in range(2)] == [take(loader, 5) for _ in range(2)]


def two_ranks(shards):
    return [Loader(shards.at(), 4, rank=rank, world_size=2) for rank in range(2)]


def train(loaders, epochs):
    """Enough epochs take the loaders further than a ring reaches, so the server hears from each."""
    for _ in range(epochs):
        assert len(list(zip(*loaders, strict=True))) == 126


def test_ranks_in_different_epochs_draw_a_warning(small, caplog):
    loaders = two_ranks(small)
    take(loaders[0], 3)
    train(loaders, 12)
    assert "rank 0 is in epoch" in caplog.text and "Call set_epoch() on all ranks" in caplog.text


def test_ranks_that_only_peek_run_ahead_or_belong_to_a_sweep_draw_none(small, caplog):
    loaders, resumed = two_ranks(small), two_ranks(small)
    take(loaders[0], 1)
    for loader in resumed:
        loader.set_epoch(5)
    train(loaders + resumed, 12)
    keys_of(loaders[0])
    train(loaders, 12)
    assert not caplog.text
