"""Parquet datasets whose rows say where they belong."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.shards import rows


class ParquetFiles:
    """Row `n` of the dataset has that number, a score, a repeating tag and `size` random bytes."""

    def __init__(self, folder, counts, *, size=(200, 3000), group_rows=40, **options):
        rng = random.Random(0)
        self.folder, self.paths, self.rows = folder, [], []
        for shard, count in enumerate(counts):
            own = [
                {
                    "n": n,
                    "blob": rng.randbytes(rng.randint(*size)),
                    "score": n * 7 % 10,
                    "tag": f"tag {n % 3}",
                }
                for n in range(len(self.rows), len(self.rows) + count)
            ]
            types = {"n": pa.int64(), "blob": pa.binary(), "score": pa.int32(), "tag": pa.string()}
            self.paths.append(folder / f"p-{shard:03d}.parquet")
            table = pa.Table.from_pylist(own, pa.schema(types))
            pq.write_table(table, self.paths[-1], row_group_size=group_rows, **options)
            self.rows += own
        self.total_bytes = sum(path.stat().st_size for path in self.paths)

    def at(self, base=None):
        return [f"{base or self.folder}/{path.name}" for path in self.paths]

    def numbers(self, batches):
        """The numbers of the rows that are no pads, after a check of all their values."""
        found = [row for row in rows(batches) if not row["__pad__"]]
        for row in found:
            fields = {name: value for name, value in row.items() if not name.startswith("__")}
            assert fields == {name: self.rows[row["n"]][name] for name in fields}
        return [row["n"] for row in found]

    def column_bytes(self, *names):
        groups = [
            metadata.row_group(i)
            for metadata in map(pq.read_metadata, self.paths)
            for i in range(metadata.num_row_groups)
        ]
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        return sum(c.total_compressed_size for c in chunks if c.path_in_schema in names)

    def footer_bytes(self):
        return sum(pq.read_metadata(path).serialized_size + 8 for path in self.paths)

    def damage(self, shard, group, column):
        """Overwrite the start of a chunk, which is a page's header."""
        metadata = pq.read_metadata(self.paths[shard])
        chunk = metadata.row_group(group).column(metadata.schema.names.index(column))
        with open(self.paths[shard], "r+b") as file:
            file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
            file.write(b"\xff" * 16)
