"""Packed sequences: what they hold, and that no number of ranks or workers changes them."""

import collections
import itertools
import os
import random
import signal

import pytest

from shardfeed import Dataset, Error, Loader, Mix, Tokens
from tests.support.documents import EOS, FORMS, SPAN, Documents, global_batches, runs_of
from tests.support.shards import flat

COUNTS = [150, 0, 7, 260, 40]


def settings_for(documents, length=64, *, split=True, **settings):
    tokens = Tokens(documents.field, length, tokenizer=documents.tokenizer, eos=EOS, split=split)
    return {"tokens": tokens, "epoch_size": 100, "lanes": 8, "piece_size": 4096, **settings}


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    return Documents(tmp_path_factory.mktemp("documents"), COUNTS)


@pytest.mark.parametrize("form", FORMS)
def test_one_lane_in_storage_order_is_the_documents_end_to_end(tmp_path, form):
    documents = Documents(tmp_path, COUNTS, form)
    settings = settings_for(documents, shuffle=False, epoch_size=200)
    rows = flat(global_batches(documents.dataset, 1, **settings)[0])
    stream = flat([*ids, EOS] for ids in documents.ids.values() if ids)
    assert len(stream) < 400 * 64
    assert flat(ids for ids, _, _ in rows) == (stream * 2)[: 400 * 64]
    for ids, labels, positions in rows:
        starts = [i == 0 or ids[i - 1] == EOS for i in range(64)]
        assert list(labels) == [-100 if s else id for s, id in zip(starts, ids, strict=True)]
        assert list(positions) == [0 if s else positions[i - 1] + 1 for i, s in enumerate(starts)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.halved
def test_no_token_is_lost_or_repeated_within_a_lanes_pass(tmp_path, form):
    documents = Documents(tmp_path, [60] * 8, form)
    per_pass = documents.token_count // 64
    rows = flat(global_batches(documents.dataset, 8, **settings_for(documents, epoch_size=800))[0])
    tokens = [token for ids, _, _ in rows for token in ids if token != EOS]
    early = tokens[: len(tokens) * per_pass // 1600 // 2]
    assert len(set(early)) == len(early)
    counts = collections.Counter(tokens)
    for ids in filter(None, documents.ids.values()):
        seen = [counts[token] for token in ids]
        assert seen == sorted(seen, reverse=True) and 1 <= seen[-1] >= seen[0] - 2
    assert len(counts) == sum(map(len, documents.ids.values()))


@pytest.mark.parametrize(
    ("form", "world_size", "more"),
    [
        ("ids.parquet", 4, {}),
        ("ids.parquet", 3, {"split": False, "length": 128}),
        ("ids.tar", 12, {"lanes": "auto", "piece_size": "auto"}),
        ("ids.jsonl", 2, {"shuffle": "shards", "tail": "drop"}),
        ("text.parquet", 2, {"num_workers": 3}),
        ("text.jsonl.gz", 3, {"num_workers": 1}),
        ("text.tar", 2, {"shuffle": "samples"}),
    ],
)
def test_any_ranks_give_the_same_batches_and_resume_from_any_state(
    tmp_path, form, world_size, more
):
    documents = Documents(tmp_path, COUNTS, form)
    source, settings = documents.dataset, settings_for(documents, **more)
    expected, _ = global_batches(source, 12, **{**settings, "num_workers": 0})
    assert list(map(len, expected)) == ([12] * 8 + ([] if "tail" in more else [4])) * 2
    for steps in (3, 11):
        before, states = global_batches(source, 12, world_size, steps=steps, **settings)
        assert before == expected[:steps]
        for state, ranks in [(states[-1], 2), (states, 1)]:
            assert global_batches(source, 12, ranks, state=state, **settings)[0] == expected[steps:]


def test_a_transforms_random_numbers_are_the_same_on_any_ranks(documents):
    def transform(sample):
        return sample["x"][: random.randrange(90)]

    settings = settings_for(documents, transform=transform, epoch_size=300)
    expected, _ = global_batches(documents.dataset, 12, **settings)
    before, states = global_batches(documents.dataset, 12, 2, steps=30, num_workers=1, **settings)
    assert before + global_batches(documents.dataset, 12, state=states, **settings)[0] == expected


def test_seek_set_epoch_len_and_the_seed(documents):
    settings = settings_for(documents)
    expected, _ = global_batches(documents.dataset, 10, **settings)
    with Loader(documents.dataset, 10, **settings) as loader:
        assert len(loader) == 10
        loader.set_epoch(1)
        assert next(iter(loader))["input_ids"].tolist() == [list(s[0]) for s in expected[10]]
        loader.set_epoch(0)
        loader.seek(70)
        assert next(iter(loader))["input_ids"].tolist() == [list(s[0]) for s in expected[7]]
    assert global_batches(documents.dataset, 10, seed=1, steps=1, **settings)[0] != expected[:1]


@pytest.mark.release_only
def test_a_rank_tokenises_its_share_and_a_gathered_state_spares_the_rest(tmp_path):
    documents, seen = Documents(tmp_path, [1500] * 4, "text.parquet", lengths=(100, 300)), []

    def tokenizer(text):
        seen.append(text.count(" ") + 2)
        return list(map(int, text.split()))

    documents.tokenizer = tokenizer
    settings = settings_for(documents, 1024, epoch_size=10**6)
    _, states = global_batches(documents.dataset, 8, 2, steps=300, **settings)
    assert 1 <= sum(seen) / (300 * 8 * 1024) < 1.2
    costs = []
    for state in (states, states[0]):
        seen.clear()
        global_batches(documents.dataset, 8, steps=1, state=state, **settings)
        costs.append(sum(seen))
    assert costs[0] < 200_000 and costs[1] > 300 * 4 * 1024


def test_whole_documents_fill_97_percent(tmp_path):
    documents = Documents(tmp_path, [500] * 4, lengths=(0, 127))
    rows = flat(
        global_batches(documents.dataset, 8, **settings_for(documents, 512, split=False))[0]
    )
    runs = [run for row in rows for run in runs_of(row) if run[0] != EOS]
    assert all(run == [*documents.ids[run[0] // SPAN], EOS] for run in runs)
    assert sum(map(len, runs)) >= 0.97 * 512 * len(rows)
    assert sum(label != -100 for row in rows for label in row[1]) == sum(len(r) - 1 for r in runs)
    early = [run[0] for run in runs[:1000]]
    assert len(set(early)) == len(early)


def test_a_mixs_weights_are_shares_of_tokens_on_any_ranks(tmp_path):
    short = Documents(tmp_path / "a", [400] * 2, lengths=(1, 9))
    long = Documents(tmp_path / "b", [40] * 3, "ids.jsonl", lengths=(300, 900), first=1000)
    mix, settings = Mix([short.dataset, long.dataset], [0.8, 0.2]), settings_for(short)
    batches, _ = global_batches(mix, 20, **settings)
    assert sum(max(ids) < 1000 * SPAN for ids, _, _ in flat(batches)) == pytest.approx(160, abs=3)
    before, states = global_batches(mix, 20, 4, steps=3, **settings)
    assert before + global_batches(mix, 20, 5, state=states[1], **settings)[0] == batches


def test_uneven_shards_of_unlike_documents_have_their_share_from_the_start(tmp_path):
    lengths = [(1, 40)] * 2 + [(500, 3000)] * 6
    documents = Documents(tmp_path, [9000, 1000, *[40] * 6], "ids.jsonl", lengths=lengths)
    share = sum(len(documents.ids[i]) + 1 for i in range(10_000)) / documents.token_count
    settings = settings_for(documents, 256, lanes="auto", epoch_size=10**6)
    steps = documents.token_count // 256 // 8 // 4
    rows = flat(global_batches(documents.dataset, 8, steps=steps, **settings)[0])
    runs = [run for row in rows for run in runs_of(row)]
    early = sum(len(run) for run in runs if run[0] < 10_000 * SPAN) / (256 * len(rows))
    assert early == pytest.approx(share, abs=0.1)


def test_a_subset_and_filters_choose_the_documents(tmp_path):
    documents = Documents(tmp_path, COUNTS, "text.parquet", lengths=(1, 90))
    chosen = Dataset(documents.paths, filters=[("x", "<", "2")])
    for source, is_wanted in [
        (documents.dataset.subset(range(0, 457, 3)), lambda number: number % 3 == 0),
        (chosen, lambda number: str(number * SPAN + 1) < "2"),
    ]:
        rows = flat(global_batches(source, 8, **settings_for(documents, epoch_size=400))[0])
        numbers = {token // SPAN for ids, _, _ in rows for token in ids if token != EOS}
        assert numbers == set(filter(is_wanted, documents.ids))


@pytest.mark.parametrize(
    "other",
    [
        Tokens("x", 65, eos=EOS),
        Tokens("x", 64, eos=1),
        Tokens("x", 64, eos=EOS, split=False),
        Tokens("x", 64, eos=EOS, tokenizer=lambda text: [1]),
        None,
    ],
)
def test_a_state_of_other_tokens_is_refused(documents, other):
    settings = settings_for(documents)
    _, (state,) = global_batches(documents.dataset, 4, steps=1, **settings)
    with pytest.raises(Error, match="token"):
        Loader(documents.dataset, 4, **{**settings, "tokens": other}).load_state_dict(state)


@pytest.mark.kills_server
def test_the_servers_death_changes_no_sequence(documents):

    settings = settings_for(documents, 4096, epoch_size=400)
    expected, _ = global_batches(documents.dataset, 4, steps=100, **settings)
    with Loader(documents.dataset, 4, **settings) as loader:
        batches = iter(loader)
        got = list(itertools.islice(batches, 3))
        os.kill(loader.stats()["server_pid"], signal.SIGKILL)
        got += batches
    assert [b["input_ids"].tolist() for b in got] == [[list(s[0]) for s in b] for b in expected]
