"""Until the trainer asks for its second batch, a loader fetches only what the first one needs."""

import time

import pytest

import shardfeed
from shardfeed import Loader
from tests.support.pictures import encoded, picture
from tests.support.processes import wait_until

pytestmark = pytest.mark.release_only

SHARDS = 400
FIRST_BATCH_BYTES = 200_000_000


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """4 GB of samples of 100 kB, as links to one shard."""
    folder = tmp_path_factory.mktemp("photos")
    jpeg = encoded(picture(16, 16)).ljust(100_000, b"\1")
    shardfeed.write(({"jpg": jpeg, "cls": i} for i in range(100)), folder / "one-%d.tar")
    for i in range(SHARDS):
        (folder / f"{i}.tar").symlink_to(folder / "one-0.tar")
    return folder


def class_of(sample):
    return {"cls": int(sample["cls"])}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"decode": True},
        {"transform": class_of, "num_workers": 2},
        {"transform": class_of, "num_workers": 2, "persistent_workers": True, "prefetch_factor": 8},
        {"image": shardfeed.Image("jpg", 8)},
        {"image": shardfeed.Image("jpg", 8), "num_workers": 2},
    ],
    ids=["plain", "decode", "workers", "persistent", "image", "image_threads"],
)
@pytest.mark.halved
def test_a_first_batch_and_a_peek_read_nothing_ahead(photos, nginx, settings):
    def fetched_bytes():
        time.sleep(0.2)  # in which any read-ahead would show
        return loader.stats()["bytes_fetched"]

    with Loader(f"{nginx(photos).url}/{{0..{SHARDS - 1}}}.tar", 64, order=2, **settings) as loader:
        next(iter(loader))
        assert fetched_bytes() < FIRST_BATCH_BYTES
        batches = iter(loader)
        next(batches)
        loader.state_dict()
        assert fetched_bytes() < FIRST_BATCH_BYTES
        next(batches)
        wait_until(lambda: loader.stats()["bytes_fetched"] > 2 * FIRST_BATCH_BYTES)
