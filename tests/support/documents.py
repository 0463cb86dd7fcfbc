"""Documents whose every token says where it is from, in each format that can hold them."""

import gzip
import io
import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardfeed import Dataset, Loader
from tests.support.shards import tar_bytes

EOS = 0
SPAN = 10_000  # token i of document d is d * SPAN + i + 1


def ids_of_text(text):
    return list(map(int, text.split()))


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def _text(ids):
    return " ".join(map(str, ids))


def _lines(values):
    return "".join(json.dumps({"x": value}) + "\n" for value in values).encode()


def _parquet(values, kind):
    stream = io.BytesIO()
    pq.write_table(pa.table({"x": pa.array(values, kind)}), stream, row_group_size=10)
    return stream.getvalue()


def _tar(ending, values):
    return tar_bytes((f"{i}.{ending}", value) for i, value in enumerate(values))


# By the files' ending: the field, and the bytes of a file with these documents.
FORMS = {
    "ids.parquet": ("x", lambda docs: _parquet(docs, pa.list_(pa.int32()))),
    "ids.jsonl": ("x", _lines),
    "ids.tar": ("npy", lambda docs: _tar("npy", (npy(np.array(d, np.int64)) for d in docs))),
    "text.parquet": ("x", lambda docs: _parquet(list(map(_text, docs)), pa.string())),
    "text.jsonl.gz": ("x", lambda docs: gzip.compress(_lines(map(_text, docs)), 1, mtime=0)),
    "text.tar": ("txt", lambda docs: _tar("txt", (_text(d).encode() for d in docs))),
}


class Documents:
    """File i has counts[i] documents, whose lengths lie in `lengths`, or in lengths[i]."""

    def __init__(self, folder, counts, form="ids.parquet", *, lengths=(0, 90), first=0):
        rng, (self.field, write) = random.Random(first), FORMS[form]
        folder.mkdir(parents=True, exist_ok=True)
        self.tokenizer = ids_of_text if form.startswith("text") else None
        self.paths, self.ids = [], {}
        for i, count in enumerate(counts):
            numbers = range(first + len(self.ids), first + len(self.ids) + count)
            for number in numbers:
                length = rng.randint(*(lengths[i] if isinstance(lengths, list) else lengths))
                self.ids[number] = list(range(number * SPAN + 1, number * SPAN + 1 + length))
            self.paths.append(folder / f"{i}-{form}")
            self.paths[-1].write_bytes(write([self.ids[number] for number in numbers]))
        self.dataset = Dataset(self.paths)
        self.token_count = sum(len(ids) + 1 for ids in self.ids.values() if ids)


def sequences(batch):
    """Each as (ids, labels, positions)."""
    columns = (map(tuple, batch[name].tolist()) for name in ("input_ids", "labels", "position_ids"))
    return list(zip(*columns, strict=True))


def is_pad(sequence):
    return set(sequence[0]) == {EOS} and set(sequence[1]) == {-100}


def global_batches(source, size, world_size=1, *, state=None, steps=None, **settings):
    """Returns the batches of two epochs without their pads, and each rank's state after them."""
    ranks, states = [], []
    for rank in range(world_size):
        with Loader(
            source, size // world_size, rank=rank, world_size=world_size, **settings
        ) as loader:
            if state:
                loader.load_state_dict(state)
            batches = (batch for _ in range(2 - loader.epoch) for batch in loader)
            ranks.append(list(map(sequences, itertools.islice(batches, steps))))
            states.append(json.loads(json.dumps(loader.state_dict())))
    steps = zip(*ranks, strict=True)
    return [[each for own in step for each in own if not is_pad(each)] for step in steps], states


def runs_of(sequence):
    """The ids of each stretch that the positions mark off."""
    ids, _, positions = sequence
    starts = [i for i, position in enumerate(positions) if position == 0]
    return [list(ids[a:b]) for a, b in itertools.pairwise([*starts, len(ids)])]
