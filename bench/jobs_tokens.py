"""Packed sequences: rates, the start, each rank's work, and fairness."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

import shardfeed
from bench.harness import Harness, Row, bring_into_page_cache
from bench.row_corpus import DOCUMENTS, Files, Layout, by_pyarrow, documents
from bench.token_readers import BATCH_SIZE, CORES, LENGTH, loader_of, tokenizer

TEXT_TOKENS, STORED_TOKENS = 30_000_000, 1_000_000_000
RANKS, SEEDS = 8, 8


def id_lists(rows: int, number: int, mean: int = 1000, first_id: int = 0) -> pyarrow.Table:
    rng = np.random.default_rng(number)
    ends = np.cumsum([0, *rng.integers(mean // 2, 3 * mean // 2, rows)])
    values = first_id + (rng.zipf(1.2, ends[-1]) % 50_000).astype(np.int32)
    return pyarrow.table({"ids": pyarrow.ListArray.from_arrays(ends.astype(np.int32), values)})


IDS = Layout("ids", "lists of 1,000 ids", id_lists, by_pyarrow(row_group_size=1000), 40_000)
FEW_DOCUMENTS = Layout("few-documents", "", documents, by_pyarrow(row_group_size=1000), 40_000)


def rate_of(harness: Harness, reader: str, files: Files, tokens: int) -> float:
    bring_into_page_cache(files.paths)
    is_local = reader in ("bare_copy", "tokenizer_alone", "with_zephon")
    places = files.paths if is_local else files.urls(harness.server.url)
    (output,) = harness.run([sys.executable, "-m", "bench.token_readers", reader, tokens, *places])
    return json.loads(output.splitlines()[-1]) / 1e6


def medians(harness: Harness, readers: list[str], files: Files, tokens: int) -> list[float]:
    rounds = [
        [rate_of(harness, reader, files, tokens) for reader in readers]
        for _ in range(harness.options.repeats)
    ]
    return [statistics.median(rates) for rates in zip(*rounds, strict=True)]


def rates(harness: Harness) -> Iterator[Row]:
    folder, gigabytes = harness.options.folder, min(harness.options.gigabytes)
    files = DOCUMENTS.build(folder, gigabytes)
    ours, alone = medians(harness, ["text", "tokenizer_alone"], files, TEXT_TOKENS)
    job, rate = f"raw text to sequences of {LENGTH:,}, GPT-2's tokenizer", f"{ours:.2f} M tokens/s"
    yield job, rate, f"the tokenizer alone: {alone:.2f}", f"{ours / alone:.0%}"
    files = IDS.build(folder, gigabytes)
    packed, bare = medians(harness, ["ids", "bare_copy"], files, STORED_TOKENS)
    beside = f"numpy, from memory into three int64 arrays: {bare:,.0f}"
    yield "ids in Parquet to sequences", f"{packed:,.0f} M tokens/s", beside, f"{packed / bare:.0%}"


def peers(harness: Harness) -> Iterator[Row]:
    files = FEW_DOCUMENTS.build(harness.options.folder, 0)
    ours = rate_of(harness, "text", files, TEXT_TOKENS // 3)
    for name, reader in [("`datasets` with a packer", "with_datasets"), ("Zephon", "with_zephon")]:
        rate = rate_of(harness, reader, files, TEXT_TOKENS // 3)
        yield (
            "raw text to sequences",
            f"{ours:.2f} M tokens/s",
            f"{name}: {rate:.2f}",
            f"{ours / rate:.1f}x",
        )


def start(harness: Harness) -> Iterator[Row]:
    files = DOCUMENTS.build(harness.options.folder, min(harness.options.gigabytes))
    urls, tokens = (
        files.urls(harness.server.url),
        shardfeed.Tokens("text", LENGTH, tokenizer=tokenizer()),
    )

    def run(steps: int, state: Any = None, **ranks: int) -> tuple[float, Any]:
        harness.await_new_server()
        began = time.perf_counter()
        with loader_of(urls, tokens, num_workers=CORES, **ranks) as loader:
            if state:
                loader.load_state_dict(state)
            for _ in itertools.islice(loader, steps):
                pass
            return time.perf_counter() - began, loader.state_dict()

    yield "the first batch of sequences", f"{run(1)[0]:.1f} s", "", ""
    states = [run(150, rank=rank, world_size=2)[1] for rank in range(2)]
    beside = f"from the other rank's own state: {run(1, states[1], rank=0, world_size=2)[0]:.1f} s"
    job = f"the first after a resume at {300 * BATCH_SIZE * LENGTH / 1e6:.0f} M tokens, gathered"
    yield job, f"{run(1, states, rank=0, world_size=2)[0]:.1f} s", beside, ""


def tokenised(harness: Harness) -> Iterator[Row]:
    """A token is three characters here, which takes no time to find."""
    files = DOCUMENTS.build(harness.options.folder, min(harness.options.gigabytes))
    mix = shardfeed.Mix([files.urls(harness.server.url)[i::2] for i in range(2)], [0.8, 0.2])
    made, steps = 0, 400

    def counting(text: str) -> list[int]:
        nonlocal made
        made += len(text) // 3
        return [1] * (len(text) // 3)

    tokens = shardfeed.Tokens("text", LENGTH, tokenizer=counting)
    for label, source in [("one dataset", files.urls(harness.server.url)), ("a mix of two", mix)]:
        made = 0
        for rank in range(RANKS):
            with loader_of(source, tokens, rank=rank, world_size=RANKS) as loader:
                delivered = RANKS * sum(
                    b["labels"].numel() for b in itertools.islice(loader, steps)
                )
        job = f"tokens that {RANKS} ranks tokenise, {label}"
        beside = f"delivered: {delivered / 1e6:.0f} M"
        yield job, f"{made / 1e6:.0f} M", beside, f"{made / delivered:.2f}x"


def uneven_files(folder: Path, label: str) -> tuple[list[Path], float]:
    """Returns the files, and the share of the ids from 100,000 on, which long documents have."""
    kinds = {
        "documents at 100:1": [(50_000, 50, 0)] * 4 + [(500, 5000, 100_000)] * 4,
        "files at 15:1": [(15_000, 500, 0)] * 2 + [(100, 5000, 100_000)] * 20,
    }[label]
    paths, counts = [], {0: 0, 100_000: 0}
    for number, (rows, mean, first_id) in enumerate(kinds):
        table = id_lists(rows, number, mean, first_id)
        paths.append(folder / f"uneven-ids-{len(kinds)}-{number}.parquet")
        by_pyarrow(row_group_size=50_000 // mean)(table, paths[-1])
        counts[first_id] += len(table["ids"].combine_chunks().values)
    return paths, counts[100_000] / sum(counts.values())


def fairness(harness: Harness) -> Iterator[Row]:
    tokens = shardfeed.Tokens("ids", LENGTH)
    for label in ("documents at 100:1", "files at 15:1"):
        paths, share = uneven_files(harness.options.folder, label)
        shares = []
        for seed in range(SEEDS):
            with loader_of(paths, tokens, seed=seed) as loader:
                steps = itertools.islice(loader, 600)  # about a pass
                shares.append([(b["input_ids"] >= 100_000).float().mean().item() for b in steps])
        tenths = 100 * (np.reshape(shares, (SEEDS, 10, -1)).mean(2) - share)
        job = f"the long documents' share of the worst tenth of the tokens: {label}"
        single = f"of a single seed: {np.abs(tenths).max():.1f} points"
        yield (
            job,
            f"{np.abs(tenths.mean(0)).max():.1f} points off",
            f"their share: {share:.1%}",
            single,
        )
