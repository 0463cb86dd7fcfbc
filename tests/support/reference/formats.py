"""Chooses the reader of a dataset's shards, by their names."""

from tests.support.reference import lines
from tests.support.reference.shards import Shard


def open_shards(paths):
    if lines.NAME.search(str(paths[0])):
        return [lines.Lines(path, number) for number, path in enumerate(paths)]
    return [Shard(path) for path in paths]


def count_samples(paths):
    return sum(len(shard.samples) for shard in open_shards(paths))
