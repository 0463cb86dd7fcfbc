"""Transforms that raise or return None."""

import logging
import random

import pytest

from shardfeed import Error, Loader
from tests.support.augmenting import augment
from tests.support.shards import Shards, flat, keys_of, plain, rows

pytestmark = pytest.mark.release_only
with_and_without_workers = pytest.mark.parametrize("num_workers", [0, 2])


def fail_on_100(sample):
    if sample["cls"] == b"100":
        raise KeyError("no such thing")
    return sample


@with_and_without_workers
def test_an_exception_comes_in_its_turn_with_traceback_shard_and_key(tidy, num_workers):
    loader = Loader(tidy.at(), 8, shuffle=False, transform=fail_on_100, num_workers=num_workers)
    batches = iter(loader)
    assert flat(next(batches)["__key__"] for _ in range(12)) == list(tidy.samples)[:96]
    for _ in range(2):  # not taken for the end of the epoch
        with pytest.raises(Error) as caught:
            next(batches)
        text = str(caught.value)
        assert text.startswith(f"{tidy.paths[1]}, sample '000100': the transform raised KeyError")
        assert "in fail_on_100\n" in text and 'raise KeyError("no such thing")' in text
        assert isinstance(caught.value.__cause__, KeyError)

    mended = Loader(tidy.at(), 8, shuffle=False)
    mended.load_state_dict(loader.state_dict())
    assert flat(keys_of(mended)) == list(tidy.samples)[96:]


class TwoArgumentsError(Exception):
    def __init__(self, a, b):
        super().__init__(a + b)


@with_and_without_workers
@pytest.mark.parametrize("error", [StopIteration("odd"), TwoArgumentsError("o", "dd")])
@pytest.mark.parametrize("stage", ["transform", "collate_fn"])
def test_awkward_exceptions_arrive_too(tidy, num_workers, error, stage):
    def fail(value):
        raise error

    with pytest.raises(Error, match=rf"sample '0.*raised .*{type(error).__name__}: odd"):
        list(Loader(tidy.at(), 8, num_workers=num_workers, **{stage: fail}))


def test_skipping_does_not_hide_faults_that_are_not_the_datas(tidy):
    with pytest.raises(Error, match="ModuleNotFoundError"):
        list(Loader(tidy.at(), 8, on_error="skip", transform=lambda s: __import__("not_there")))
    with pytest.raises(Error, match="collation raised ZeroDivisionError"):
        list(Loader(tidy.at(), 8, on_error="skip", collate_fn=lambda samples: 1 / 0))


@with_and_without_workers
@pytest.mark.parametrize("how", ["raise", "return None"])
def test_a_dropped_sample_leaves_a_marked_repeat_in_its_slot(tidy, caplog, num_workers, how):
    bad = {key for key in tidy.samples if int(key) % 20 == 3}

    def transform(sample):
        if sample["__key__"] in bad:
            return 1 / 0 if how == "raise" else None
        return augment(sample)

    skipped = 0
    for rank in range(2):
        split = {"rank": rank, "world_size": 2}
        on_error = "skip" if how == "raise" else "raise"
        loader = Loader(
            tidy.at(), 8, transform=transform, on_error=on_error, num_workers=num_workers, **split
        )
        for got, whole in zip(
            loader, Loader(tidy.at(), 8, transform=augment, **split), strict=True
        ):
            for row, original in zip(rows([got]), rows([whole]), strict=True):
                if original["__key__"] in bad:
                    assert row["__pad__"] and row["__key__"] not in {*bad, *whole["__key__"]}
                else:
                    assert row == original
        skipped += loader.stats()["skipped"]
    assert skipped == len(bad)
    assert all(f"sample '{key}'" in caplog.text for key in bad)
    assert ("ZeroDivisionError" if how == "raise" else "returned None") in caplog.text
    assert "subset" not in caplog.text


def test_a_tuple_can_carry_the_mark(tidy):
    def transform(sample):
        return (int(sample["cls"]), sample["__pad__"]) if sample["cls"] != b"1" else None

    batch = next(iter(Loader(tidy.at(), 3, shuffle=False, transform=transform)))
    assert plain(batch) == [[0, 4, 2], [False, True, False]]


def test_a_transform_cannot_drop_the_pads(tidy):
    def transform(sample):
        return None if sample["__pad__"] or sample["cls"] == b"1" else {"n": int(sample["cls"])}

    batch = next(iter(Loader(tidy.at(), 3, shuffle=False, transform=transform)))
    assert plain(batch) == {"n": [0, 4, 2], "__pad__": [False, True, False]}


def test_a_filter_that_draws_lots_still_marks_its_tuples(tidy):
    def transform(sample):
        return (int(sample["cls"]), sample["__pad__"]) if random.random() < 0.7 else None

    loader = Loader(tidy.at(), 8, transform=transform, tail="drop")
    batches = plain(list(loader))
    assert all(len(set(classes)) == 8 for classes, _ in batches)
    assert sum(sum(pads) for _, pads in batches) == loader.stats()["skipped"] > 30


def keep_a_third(sample):
    return augment(sample) if random.random() < 1 / 3 else None


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.halved
def test_batches_without_a_good_sample_are_the_same_with_workers_and_after_a_resume(
    tidy, batch_size
):
    loader = Loader(tidy.at(), batch_size, transform=keep_a_third)
    states, batches = [loader.state_dict()], []
    for batch in loader:
        batches.append(plain(batch))
        states.append(loader.state_dict())
    assert len(rows(batches)) == 203 and sum(all(batch["__pad__"]) for batch in batches) > 10
    assert loader.stats()["skipped"] == sum(row["__pad__"] for row in rows(batches))

    other = Loader(tidy.at(), batch_size, transform=keep_a_third, num_workers=2)
    assert plain(list(other)) == batches
    for step in range(0, len(batches), 2):
        other.load_state_dict(states[step])
        assert plain(next(iter(other))) == batches[step]


@with_and_without_workers
def test_dropping_nearly_everything_warns_and_keeps_the_steps(tmp_path, caplog, num_workers):
    shards = Shards(tmp_path, [300], sizes=(0, 9))
    loader = Loader(
        shards.at(),
        10,
        shuffle=False,
        transform=lambda sample: sample if sample["cls"] == b"25" else None,
        num_workers=num_workers,
    )
    got = rows(loader)
    assert [row["__key__"] for row in got] == ["000025"] * 300
    assert [row["__pad__"] for row in got] == [i != 25 for i in range(300)]
    assert loader.stats()["skipped"] == 299
    warnings = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert sum("subset" in warning for warning in warnings) == 1 and len(warnings) < 30


@pytest.mark.parametrize(("samples", "tried"), [(200, 191), (20_000, 16_384)])
def test_dropping_everything_is_an_error(tmp_path, samples, tried):
    url = Shards(tmp_path, [samples], sizes=(0, 1), with_class=False).at()
    with pytest.raises(
        Error, match=rf"all {tried} samples .* dropped too, as was .*TypeError.*subset"
    ):
        next(iter(Loader(url, 64, transform=lambda sample: sample + 1, on_error="skip")))
