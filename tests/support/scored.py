"""The same scored samples in every format, for the tests of filters."""

import gzip
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.shards import tar_bytes

FORMS = ["tar", "tar.gz", "jsonl", "jsonl.gz", "parquet"]


def write_shard(path, records, seed=0):
    """Each record has its id as "n". A tar has the record as the member "json"."""
    if path.suffix == ".parquet":
        names = dict.fromkeys(name for record in records for name in record)
        table = pa.table({name: [record.get(name) for record in records] for name in names})
        pq.write_table(table, path, row_group_size=25)
        return
    rng = random.Random(seed)
    if ".tar" in path.suffixes:
        data = tar_bytes(
            (f"{record['n']}.{field}", content)
            for record in records
            for field, content in [
                ("bin", rng.randbytes(rng.randrange(2000))),
                ("json", json.dumps(record).encode()),
                ("n", b"%d" % record["n"]),
            ]
        )
    else:
        data = "".join(json.dumps(record) + "\n" for record in records).encode()
    path.write_bytes(gzip.compress(data, 1, mtime=0) if path.suffix == ".gz" else data)


class Scored:
    """Shards with counts[i] records each, in which "score" is a digit, null or missing."""

    def __init__(self, folder, form, counts=(150, 30, 220), first=0, extra=lambda n: {}):
        rng = random.Random(first)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.form, self.records = folder, form, []
        self.paths = [folder / f"s-{i}.{form}" for i in range(len(counts))]
        for path, count in zip(self.paths, counts, strict=True):
            start = first + len(self.records)
            for n in range(start, start + count):
                score = rng.choice(
                    [*({"score": digit} for digit in range(10)), {"score": None}, {}]
                )
                text = rng.randbytes(rng.randrange(300)).hex()
                meta = {"lang": rng.choice(["de", "en", "fr"])}
                self.records.append({"n": n, **score, "meta": meta, "text": text, **extra(n)})
            write_shard(path, self.records[-count:])

    def at(self, base=None):
        return f"{base or self.folder}/s-{{0..{len(self.paths) - 1}}}.{self.form}"

    def path(self, name):
        return f"json.{name}" if "tar" in self.form else name

    def at_least(self, score):
        return [(self.path("score"), ">=", score)]

    def ids_at_least(self, score):
        return [r["n"] for r in self.records if r.get("score") is not None and r["score"] >= score]


def ids_of(batches):
    """The field "n" of each batch, without pads."""
    return [
        [int(n) for n, pad in zip(batch["n"], batch["__pad__"], strict=True) if not pad]
        for batch in batches
    ]
