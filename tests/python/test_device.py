"""device=, with a stand-in for a GPU's streams, and on a GPU if there is one."""

import contextlib
import dataclasses
import threading
import types

import pytest
import torch

from shardfeed import Error, Image, Loader
from tests.support.orders import all_of
from tests.support.pictures import encoded, picture
from tests.support.shards import plain, tar_bytes

pytestmark = pytest.mark.release_only

NORMAL = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


@dataclasses.dataclass
class Boxed:
    labels: torch.Tensor
    name: str


KINDS = {
    "decoded": {"decode": True},
    "images": {"decode": True, "image": Image("jpg", 8, **NORMAL), "num_workers": 2},
    "workers": {
        "decode": True,
        "image": Image("jpg", 8, **NORMAL),
        "transform": dict,
        "num_workers": 1,
    },
    "own": {"collate_fn": lambda rows: [Boxed(torch.tensor([int(r["cls"]) for r in rows]), "x")]},
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "a.tar"
    pairs = [
        [(f"{i}.jpg", encoded(picture(30, 20, i))), (f"{i}.cls", b"%d" % i)] for i in range(22)
    ]
    path.write_bytes(tar_bytes(member for pair in pairs for member in pair))
    return path


def tensors_of(batch):
    if isinstance(batch, list):
        return [batch[0].labels]
    return [value for value in batch.values() if isinstance(value, torch.Tensor)]


@pytest.fixture
def gpu(monkeypatch):
    """Gives torch's "meta" device streams, and returns a record of what happens on them."""
    record = types.SimpleNamespace(copies=[], waited=[], kept=[], events=[])
    local = threading.local()

    class Stream:
        def __init__(self, index):
            self.index = index

        def record_event(self):
            record.events.append(len(record.copies))
            return record.events[-1]

        def wait_event(self, event):
            assert self is trainers and threading.current_thread() is threading.main_thread()
            record.waited.append(event)

    @contextlib.contextmanager
    def use(stream):
        local.stream = stream
        yield
        del local.stream

    trainers, to, empty = Stream(3), torch.Tensor.to, torch.empty

    def move(tensor, device, non_blocking=False):
        if tensor.device.type == "cpu":
            assert local.stream is not trainers and local.index == local.stream.index == 3
            assert non_blocking and tensor.was_pinned
            assert threading.current_thread() is not threading.main_thread()
            record.copies.append(tensor.dtype)
        return to(tensor, device)

    def pin(tensor):
        tensor.was_pinned = True
        return tensor

    api = types.SimpleNamespace(
        Stream=Stream,
        stream=use,
        is_available=lambda: True,
        current_device=lambda: 3,
        current_stream=lambda device: trainers,
        set_device=lambda index: setattr(local, "index", index),
    )
    monkeypatch.setattr(torch, "meta", api, raising=False)
    monkeypatch.setattr(torch, "empty", lambda *a, pin_memory=False, **k: empty(*a, **k))
    monkeypatch.setattr(torch.Tensor, "to", move)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda t, s: record.kept.append(id(t)))
    return record


@pytest.mark.parametrize("kind", KINDS)
def test_tensors_cross_on_a_side_stream_that_the_trainers_waits_for(photos, gpu, kind):
    with Loader(photos, 4, device="meta", **KINDS[kind]) as loader:
        for step, batch in enumerate(loader):
            tensors = tensors_of(batch)
            assert tensors and all(tensor.is_meta and id(tensor) in gpu.kept for tensor in tensors)
            assert gpu.waited[step:] == [(step + 1) * len(tensors)]
            assert "image" not in KINDS[kind] or batch["jpg"].dtype == torch.float32
    assert step == 5
    assert (torch.uint8 in gpu.copies) == (kind == "images")
    assert (torch.float32 in gpu.copies) == (kind == "workers")


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_normalising_on_the_device_gives_the_same_floats(photos, layout):
    views = [Image("jpg", 8, layout=layout, **NORMAL), Image("jpg", 5, name="bytes")]
    there = all_of(photos, 4, image=views, decode=True, device="cpu")
    assert plain(there) == plain(all_of(photos, 4, image=views, decode=True))


def test_a_device_that_is_not_there_is_refused_at_once(photos):
    with pytest.raises(Error, match=r"device must be a torch\.device"):
        Loader(photos, 4, device="gpu")
    if not torch.cuda.is_available():
        with pytest.raises(Error, match="torch finds no such device"):
            Loader(photos, 4, device="cuda")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("kind", KINDS)
def test_a_busy_gpu_still_gets_each_batch_whole(photos, kind):
    copies = []
    for batch in Loader(photos, 2, device="cuda", **KINDS[kind]):
        torch.cuda._sleep(10**8)
        copies.append([tensor.clone() for tensor in tensors_of(batch)])
    expected = list(map(tensors_of, all_of(photos, 2, **KINDS[kind])))
    torch.testing.assert_close(copies, expected, check_device=False)
