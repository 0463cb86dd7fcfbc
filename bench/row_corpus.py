"""Parquet and JSON Lines as their usual writers lay them out: a few real files, and links."""

import functools
import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from bench.corpus import vocabulary

IMAGE_TYPE = pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()})
IMAGE_FEATURES = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}
DISTINCT_DOCUMENTS = 40_000


def images(rows: int, number: int, mean_bytes: int = 100_000) -> pyarrow.Table:
    """The images are random bytes, which compress as little as JPEG and PNG do."""
    rng = np.random.default_rng(number)
    sizes = rng.integers(mean_bytes // 2, 3 * mean_bytes // 2, rows)
    files = [{"bytes": rng.bytes(size), "path": f"{i}.jpg"} for i, size in enumerate(sizes)]
    columns = {"image": pyarrow.array(files, IMAGE_TYPE), "label": rng.integers(0, 1000, rows)}
    return pyarrow.table(columns, metadata=IMAGE_FEATURES)


def galaxies(rows: int, number: int) -> pyarrow.Table:
    table, rng = images(rows, number, 90_000), np.random.default_rng(number)
    for i in range(148):
        table = table.append_column(f"measurement_of_the_galaxy_{i}", [rng.normal(size=rows)])
    return table


@functools.cache
def distinct_documents(number: int) -> pyarrow.Table:
    rng = np.random.default_rng(number)
    words, weights = vocabulary()
    choices = np.array([word.decode() for word in words], object)
    draws = np.searchsorted(weights, rng.uniform(0, weights[-1], 2**22))
    text = " ".join(choices[draws])
    sizes = rng.integers(2_000, 6_000, DISTINCT_DOCUMENTS)
    # The text comes again only after some 20 MB, which is beyond what the compressors remember.
    starts = np.cumsum(sizes) % (len(text) - 6_000)
    return pyarrow.table(
        {
            "text": [text[start : start + size] for start, size in zip(starts, sizes, strict=True)],
            "id": [rng.bytes(16).hex() for _ in sizes],
            "score": rng.uniform(0, 5, len(sizes)),
            "token_count": sizes // 4,
        }
    )


def documents(rows: int, number: int) -> pyarrow.Table:
    """Of 4 kB each, in words whose frequencies follow Zipf's law."""
    copies = -(-rows // DISTINCT_DOCUMENTS)
    return pyarrow.concat_tables(
        [distinct_documents(number + 2 * (i % 4)) for i in range(copies)]
    ).slice(0, rows)


def by_pyarrow(**options: object) -> Callable[[pyarrow.Table, Path], None]:
    return functools.partial(pyarrow.parquet.write_table, **options)


def by_datasets(table: pyarrow.Table, path: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    datasets.Dataset(table, fingerprint="bench").to_parquet(path)


def by_duckdb(table: pyarrow.Table, path: Path) -> None:
    import duckdb

    duckdb.from_arrow(table).write_parquet(str(path))


def by_polars(table: pyarrow.Table, path: Path) -> None:
    import polars

    polars.from_arrow(table).write_parquet(path, row_group_size=100_000)


def as_compressed_lines(table: pyarrow.Table, path: Path) -> None:
    lines = "".join(json.dumps(row) + "\n" for row in table.to_pylist())
    with open(path, "wb") as file:
        subprocess.run(["zstd", "-c"], input=lines.encode(), stdout=file, check=True)


@dataclass(frozen=True)
class Layout:
    name: str
    label: str
    make: Callable[[int, int], pyarrow.Table]
    write: Callable[[pyarrow.Table, Path], None]
    rows: int  # of each file
    ending: str = ".parquet"
    distinct_files: int = 1

    @property
    def row_bytes(self) -> int:
        return 4_000 if self.make is documents else 100_000

    def build(self, folder: Path, gigabytes: float) -> "Files":
        """At least two files, whose rows have about so many gigabytes before compression."""
        count = max(2, round(gigabytes * 1e9 / (self.rows * self.row_bytes)))
        paths = [folder / "rows" / self.name / f"{i:05d}{self.ending}" for i in range(count)]
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for number, path in enumerate(paths):
            if not path.exists() and number < self.distinct_files:
                self.write(self.make(self.rows, number), path.with_suffix(".partial"))
                path.with_suffix(".partial").rename(path)
            elif not path.exists():
                path.symlink_to(paths[number % self.distinct_files].name)
        return Files(self, paths)


@functools.cache
def footer_of(path: Path) -> pyarrow.parquet.FileMetaData:
    return pyarrow.parquet.read_metadata(path)


@functools.cache
def needed_bytes_of(path: Path, fields: tuple[str, ...]) -> int:
    if path.suffix != ".parquet":
        return path.stat().st_size
    footer = footer_of(path)
    groups = map(footer.row_group, range(footer.num_row_groups))
    return footer.serialized_size + sum(
        chunk.total_compressed_size
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if not fields or chunk.path_in_schema.split(".")[0] in fields
    )


@dataclass(frozen=True)
class Files:
    layout: Layout
    paths: list[Path]

    @property
    def rows(self) -> int:
        return len(self.paths) * self.layout.rows

    def urls(self, base: str) -> list[str]:
        return [f"{base}/rows/{self.layout.name}/{path.name}" for path in self.paths]

    def needed_bytes(self, *fields: str) -> int:
        """The bytes of the footers and of these columns, or of all columns."""
        return sum(needed_bytes_of(path.resolve(), fields) for path in self.paths)


SMALL_GROUPS = Layout(
    "images-100-rows",
    "100 kB images, 100-row groups",
    images,
    by_pyarrow(row_group_size=100),
    rows=3_000,
    distinct_files=2,
)
LARGE_GROUPS = Layout(
    "images-100-mb",
    "100 kB images, 100 MB groups with a page index",
    images,
    by_datasets,
    rows=3_000,
    distinct_files=2,
)
DOCUMENTS = Layout(
    "documents",
    "4 kB documents, 1,000-row groups",
    documents,
    by_pyarrow(row_group_size=1_000),
    rows=40_000,
    distinct_files=2,
)
LINES = Layout(
    "lines",
    "4 kB documents as .jsonl.zst",
    documents,
    as_compressed_lines,
    rows=40_000,
    ending=".jsonl.zst",
    distinct_files=2,
)
OTHER_WRITERS = [
    Layout("pyarrow", "4 kB documents, pyarrow's defaults", documents, by_pyarrow(), 2**20),
    Layout("duckdb", "4 kB documents, DuckDB's single pages", documents, by_duckdb, 122_880),
    Layout("polars", "4 kB documents, Polars's groups", documents, by_polars, 100_000),
    Layout(
        "spark",
        "4 kB documents, 128 MB groups with CRCs, like Spark's",
        documents,
        by_pyarrow(
            row_group_size=50_000,
            data_page_version="1.0",
            write_batch_size=100,
            write_page_checksum=True,
        ),
        rows=100_000,
    ),
]
GALAXIES = Layout(
    "galaxies", "90 kB images among 150 columns", galaxies, by_pyarrow(row_group_size=100), 5_400
)
