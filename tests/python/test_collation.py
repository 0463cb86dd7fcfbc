import collections
import dataclasses
import sys
import threading

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.pin_memory import pin_memory

from shardfeed import Error, Loader
from shardfeed._pipeline.delivery import pinned
from tests.support.shards import plain

pytestmark = pytest.mark.release_only
with_and_without_workers = pytest.mark.parametrize("num_workers", [0, 1])

Pair = collections.namedtuple("Pair", ["left", "right"])


def first_batch(shards, **settings):
    with Loader(shards.at(), 5, shuffle=False, **settings) as loader:
        return next(iter(loader))


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    elif isinstance(ours, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif isinstance(ours, dict):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        assert ours == theirs


def assorted(n):
    large = torch.arange(3 * 80 * 90).view(3, 80, 90) + n
    return (
        [n, n / 2, n > 2, str(n), bytes(n), np.float32(n), np.uint8(n), np.bool_(n)],
        collections.OrderedDict(small=torch.full((2,), n), scalar=torch.tensor(n), empty=large[:0]),
        {"large": large, "turned": large.permute(2, 0, 1), "gaps": large[:, ::2]},
        {"half": large.bfloat16(), "mask": large > 99, "complex": (large * 1j).conj()},
        Pair(large.numpy().astype(np.uint8), np.array(n)),
    )


@with_and_without_workers
def test_the_default_is_torchs(tidy, num_workers):
    batch = first_batch(tidy, transform=lambda s: assorted(int(s["cls"])), num_workers=num_workers)
    assert_same(batch, default_collate([assorted(n) for n in range(5)]))


@with_and_without_workers
def test_without_torch_it_gives_arrays(tidy, monkeypatch, num_workers):
    monkeypatch.setitem(sys.modules, "torch", None)

    def transform(sample):
        return {"y": sample["cls"], "x": np.full((200, 200), sample["cls"], np.float32)}

    batch = first_batch(tidy, decode=True, transform=transform, num_workers=num_workers)
    x = np.arange(5, dtype=np.float32).repeat(200 * 200).reshape(5, 200, 200)
    assert_same(batch, {"y": np.arange(5), "x": x, "__pad__": np.zeros(5, bool)})
    assert batch["x"].flags.writeable


def test_what_torch_would_refuse_stays_a_list(tidy):
    def transform(sample):
        n = int(sample["cls"])
        values = {"set": {n}, "huge": 2**64 + n, "flipped": np.arange(n, n + 2)[::-1]}
        values |= {"wide": np.ones(2, np.longdouble), "one channel": np.full((2, 1), n)[:, ::-1]}
        values |= {"list or text": "xy" if n else ["a", "b"]}
        return values | ({"odd": n} if n % 2 else {})

    batch = first_batch(tidy, transform=transform)
    assert batch["odd"] == [None, 1, None, 3, None]
    assert [array.dtype for array in batch["wide"]] == [np.longdouble] * 5
    assert batch["one channel"].tolist() == [[[n], [n]] for n in range(5)]
    assert batch["list or text"] == [["a", "b"], *["xy"] * 4]
    assert batch["set"] == [{n} for n in range(5)]
    assert batch["huge"] == [2**64 + n for n in range(5)]
    assert batch["flipped"].tolist() == [[n + 1, n] for n in range(5)]


@with_and_without_workers
@pytest.mark.parametrize(("make", "what"), [(torch.zeros, "shapes"), (range, "lengths")])
def test_unequal_sizes_name_the_field_and_the_remedy(tidy, num_workers, make, what):
    message = rf"s-000.tar, sample '000000'.*batch\['x'\].*{what} differ.*2000.*2001.*collate_fn"
    with pytest.raises(Error, match=message):
        first_batch(
            tidy, transform=lambda s: {"x": make(2000 + int(s["cls"]))}, num_workers=num_workers
        )


def test_a_collate_fns_result_crosses_from_a_worker_unchanged(tidy):
    def collate(samples):
        images = torch.arange(5 * 3 * 64 * 64.0).view(5, 3, 64, 64)
        return [
            [sample["cls"] for sample in samples],
            images.contiguous(memory_format=torch.channels_last),
            images[0, 0, 0].expand(7, 64),
            np.asfortranarray(images.numpy()),
            images.numpy()[:, ::2],
            torch.eye(3).to_sparse(),
            torch.ones(2, requires_grad=True),
            None,
        ]

    here, there = (first_batch(tidy, collate_fn=collate, num_workers=n) for n in (0, 1))
    assert_same(there, here)
    assert there[1].stride() == here[1].stride() and there[6].requires_grad


def test_a_result_that_cannot_leave_a_worker_is_an_error(tidy):
    with pytest.raises(Error, match=r"sample '000000': sending it from a worker.*cannot pickle"):
        first_batch(tidy, collate_fn=lambda samples: threading.Lock(), num_workers=1)


def test_a_collate_fn_may_return_none(tidy):
    assert list(Loader(tidy.at(), 100, collate_fn=lambda samples: None)) == [None] * 3


@with_and_without_workers
def test_pinning_copies_each_tensor_in_a_thread_on_the_trainers_device(
    tidy, monkeypatch, num_workers
):
    """With a stand-in for the GPU's allocator, which negates what it pins."""
    devices = {}
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda d: devices.update({threading.get_ident(): d})
    )
    monkeypatch.setattr(
        torch.Tensor, "pin_memory", lambda t: -t if devices[threading.get_ident()] == 3 else None
    )
    threads = torch.get_num_threads()
    loader = Loader(
        tidy.at(),
        7,
        shuffle=False,
        transform=lambda sample: Pair([int(sample["cls"])], sample["__key__"]),
        num_workers=num_workers,
        pin_memory=True,
    )
    batches = list(loader)
    assert [n for batch in batches for n in plain(batch.left[0])] == [-n for n in range(203)]
    assert threading.get_ident() not in devices and torch.get_num_threads() == threads


@dataclasses.dataclass
class Pinnable:
    number: int
    is_pinned: bool = False

    def pin_memory(self):
        return Pinnable(self.number, True)


def test_pinning_reaches_all_that_torchs_own_does():
    """This needs no GPU and no patches, since torch pins anything that has a pin_memory()."""

    def batch():
        inner = collections.OrderedDict(pair=Pair(Pinnable(1), "key"), data=b"raw")
        return {"list": [Pinnable(2), None, [Pinnable(3)]], "inner": inner, "x": Pinnable(4)}

    given = batch()
    ours = pinned(given)
    assert ours == pin_memory(batch()) != given == batch()
    assert type(ours["inner"]) is collections.OrderedDict and type(ours["inner"]["pair"]) is Pair


def test_pinning_on_this_machine(tidy, caplog):
    batch = first_batch(tidy, decode=True, num_workers=1, pin_memory=True)
    assert batch["cls"].tolist() == list(range(5))
    assert batch["cls"].is_pinned() == torch.cuda.is_available()
    assert ("torch finds no GPU" in caplog.text) != torch.cuda.is_available()
