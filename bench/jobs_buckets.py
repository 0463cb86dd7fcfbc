"""Buckets: what they cost, and the padding that they save."""

import io
import json
import random
from collections.abc import Iterator

import numpy as np
import soundfile

import shardfeed
from bench.cluster import cost_of
from bench.corpus import LARGE, Shards
from bench.harness import Harness, Row, size_of
from tests.support.shards import tar_bytes

NODES, RATE = 8, 1000


def flag_for(harness: Harness, shards: Shards) -> str:
    """Eight buckets by size. The last is rare, and has a hundredth of the samples."""
    with shardfeed.Loader(shards.pattern(harness.server.url), 1000) as loader:
        batch = next(iter(loader))
    field = max((name for name in batch if name[0] != "_"), key=lambda name: len(batch[name][0]))
    edges = np.quantile([len(value) for value in batch[field]], [*np.arange(1, 7) / 7, 0.99])
    return "--buckets=" + json.dumps({"bytes": field, "edges": edges.tolist()})


def costs(harness: Harness) -> Iterator[Row]:
    shards = harness.shards(LARGE, min(harness.options.gigabytes))
    flag, url = flag_for(harness, shards), shards.pattern(harness.server.url)
    ours, plain = harness.medians(
        shards, lambda s: harness.command_rate(s, "", "", flag), harness.command_rate
    )
    job = f"105 kB samples in 8 buckets, {size_of(shards)}"
    yield job, f"{ours / 1e9:.2f} GB/s", f"without: {plain / 1e9:.2f} GB/s", f"{ours / plain:.0%}"
    for nodes in (1, NODES):
        ours, plain = (
            cost_of(harness.server, url, *flags, nodes=nodes).sent_bytes for flags in ([flag], [])
        )
        job = f"bytes with buckets, {nodes} node{'s' * (nodes > 1)}"
        yield job, f"{ours / 1e9:.2f} GB", f"without: {plain / 1e9:.2f} GB", f"{ours / plain:.2f}x"


def padding(harness: Harness) -> Iterator[Row]:
    rng, path = random.Random(0), harness.options.folder / "clips.tar"

    def clip() -> bytes:
        stream = io.BytesIO()
        soundfile.write(stream, np.zeros(round(RATE * rng.uniform(0.5, 10))), RATE, format="wav")
        return stream.getvalue()

    def padded_share(buckets: shardfeed.Buckets | None) -> float:
        with shardfeed.Loader(path, 16, decode="audio", collate_fn=list, buckets=buckets) as loader:
            lengths = [[len(sample["wav"][0]) for sample in batch] for batch in loader]
        return 1 - sum(map(sum, lengths)) / sum(max(each) * len(each) for each in lengths)

    path.write_bytes(tar_bytes((f"{i}.wav", clip()) for i in range(4000)))
    edges = 2 * RATE * np.linspace(0.5, 10, 9)[1:-1]
    ours, plain = padded_share(shardfeed.Buckets.bytes("wav", edges)), padded_share(None)
    yield "padding of 0.5 to 10 s of audio in 8 buckets", f"{ours:.1%}", f"without: {plain:.1%}", ""
