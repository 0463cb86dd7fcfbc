"""What people who come from DataLoader reach for first."""

import pytest

from shardfeed import Curriculum, Dataset, Error, Image, Loader, Mix
from tests.support.shards import Shards, plain, rows


def test_a_dataset_has_a_length_and_items(tidy):
    dataset = Dataset(tidy.at())
    assert len(dataset) == 203
    assert dataset[100] == {"__key__": "000100", **tidy.samples["000100"]}
    assert dataset[-1]["__key__"] == "000202"
    assert [sample["__key__"] for sample in dataset] == list(tidy.samples)
    for outside in (203, -204):
        with pytest.raises(IndexError, match="the dataset has 203 samples"):
            dataset[outside]
    with pytest.raises(TypeError, match=r"subset\(\) takes several"):
        dataset[:3]


def test_a_subset_keeps_its_datasets_ids(tidy):
    subset = Dataset(tidy.at()).subset([7, 3])
    assert len(subset) == 2 and subset[7]["__key__"] == "000007"
    assert [sample["__key__"] for sample in subset] == ["000007", "000003"]
    with pytest.raises(IndexError, match="the id 0 is not in this subset"):
        subset[0]


def test_a_large_remote_dataset_has_a_length_only_with_counts(huge, tmp_path):
    assert Dataset(huge)
    with pytest.raises(TypeError, match="shardfeed index"):
        len(Dataset(huge))
    (tmp_path / "sizes.json").write_text('{"huge.tar": 21}')
    assert len(Dataset(huge, index=tmp_path / "sizes.json")) == 21


def test_a_loader_has_the_attributes_of_a_dataloader(tidy):
    dataset = Dataset(tidy.at())
    loader = Loader(dataset, 8, collate_fn=tuple, num_workers=3, tail="drop")
    assert loader.dataset is dataset and loader.collate_fn is tuple
    assert (loader.num_workers, loader.drop_last) == (3, True)
    loader = Loader(tidy.at(), 8)
    assert (len(loader.dataset), loader.num_workers, loader.drop_last) == (203, 0, False)
    assert plain(loader.collate_fn([{"n": 1}, {"n": 2}])) == {"n": [1, 2]}


@pytest.mark.parametrize("value", ["false", "True", None, 2])
@pytest.mark.parametrize("name", ["drop_last", "shuffle", "pin_memory", "allow_pickle"])
def test_a_switch_takes_only_true_and_false(tidy, name, value):
    with pytest.raises(Error, match=f"{name} must be one of .*, not {value!r}"):
        Loader(tidy.at(), 8, **{name: value})


def test_reprs_show_the_settings_and_no_secret(tidy):
    remote = Dataset("https://u:secret@host/{0..9}.tar?key=secret", headers={"Key": "secret"})
    assert repr(remote) == "Dataset('https://host/{0..9}.tar')"
    assert repr(Mix([remote, remote], [3, 1])) == f"Mix([{remote}, {remote}], weights=[3.0, 1.0])"
    subset = Dataset(tidy.paths, fields={"y": "cls"}).subset([1, 2])
    assert repr(subset).endswith("001.tar', ... 3 in all], fields={'y': 'cls'}).subset(<2 ids>)")
    assert repr(Curriculum(subset, [1, 2], {0: 1, 9: 2})).endswith(
        "<2 difficulties>, {0: 1, 9: 2})"
    )
    assert repr(Image("jpg", 8)) == "Image('jpg', (8, 8), crop='random', flip=True, layout='NCHW')"
    with Loader(tidy.at(), 8, seed=3) as loader:
        next(iter(loader))
        assert repr(loader).startswith(f"<Loader of Dataset('{tidy.at()}'), batch_size=8, seed=3, ")
        assert repr(loader).endswith("rank=0, world_size=1; in epoch 0 after 8 samples>")
    assert repr(loader).endswith("; closed>")


@pytest.mark.release_only
@pytest.mark.parametrize("num_workers", [0, 1])
def test_wrapping_a_loader_in_a_dataloader_is_a_plain_error(tidy, num_workers):
    from torch.utils.data import DataLoader

    with pytest.raises(Error, match="it takes the DataLoader's place"):
        next(iter(DataLoader(Loader(tidy.at(), 8), num_workers=num_workers)))


@pytest.mark.parametrize("shuffle", [True, False, "shards", "samples"])
@pytest.mark.parametrize("decode", [None, True])
def test_ids_choose_the_same_samples_though_some_are_skipped(small, shuffle, decode):
    dataset = Dataset(small.at(), fields={"id": "__id__", "cls": "cls"}, on_missing_field="skip")
    seen = rows(Loader(dataset, 64, shuffle=shuffle, decode=decode, piece_size="64KiB"))
    keys = list(small.samples)
    assert len(seen) == sum("cls" in fields for fields in small.samples.values()) < len(keys)
    assert all(keys[row["id"]] == row["__key__"] for row in seen)
    chosen = dataset.subset([row["id"] for row in seen[:99]])
    assert rows(Loader(chosen, 64, shuffle=False, decode=decode)) == seen[:99]
    assert dataset[seen[0]["id"]]["id"] == seen[0]["id"]


@pytest.mark.parametrize("transform", [None, lambda sample: sample])
def test_samples_tell_their_shard_source_and_epoch(tidy, tmp_path, nginx, transform):
    other = Shards(tmp_path, [20], prefix="other")
    url = f"{nginx(tmp_path).url}/s-000.tar"
    fields = ["__url__", "__source__", "__epoch__"]
    sources = [Dataset(tidy.at(), fields=fields), Dataset(f"{url}?key=secret", fields=fields)]
    loader = Loader(Mix(sources, [1, 1]), 8, epoch_size=40, transform=transform)
    for epoch in range(2):
        got = rows(loader)
        assert {row["__source__"] for row in got} == {0, 1}
        for row in got:
            key = row["__key__"]
            origin = (
                url if key in other.samples else tidy.paths[(key >= "000090") + (key >= "000103")]
            )
            assert [row[field] for field in fields] == [str(origin), key in other.samples, epoch]


def test_ids_need_an_index(huge):
    with pytest.raises(Error, match="__id__ needs an index"):
        next(iter(Loader(Dataset(huge, fields=["__id__"]), 1)))
