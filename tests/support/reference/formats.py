"""Chooses the reader of a dataset's shards, by their names."""

from tests.support.reference import lines, parquet
from tests.support.reference.shards import Shard


def is_parquet(paths):
    return str(paths[0]).endswith(".parquet")


def open_shards(paths):
    if is_parquet(paths):
        return [parquet.Parquet(path, number) for number, path in enumerate(paths)]
    if lines.NAME.search(str(paths[0])):
        return [lines.Lines(path, number) for number, path in enumerate(paths)]
    return [Shard(path) for path in paths]


def is_enough_to_be_dense(paths, ids):
    return is_parquet(paths) or 2 * len(ids) >= sum(len(s.samples) for s in open_shards(paths))
