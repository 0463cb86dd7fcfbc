"""Two trainer processes and a single one read the same shards, and get the same global batches.

Run it with scripts/demo.
"""

import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import shardfeed
from bench.corpus import Corpus, random_bytes
from tests.support.nginx import Nginx

GLOBAL_BATCH = 64
Steps = list[list[tuple[str, int]]]


def train(url: str, rank: int, world_size: int) -> Steps:
    """A stand-in for a trainer: each step's keys, with a checksum of their images."""
    batch_size = GLOBAL_BATCH // world_size
    with shardfeed.Loader(url, batch_size, seed=1337, rank=rank, world_size=world_size) as loader:
        return [
            list(zip(batch["__key__"], map(zlib.crc32, batch["jpg"]), strict=True))
            for batch in loader
        ]


def run_job(url: str, world_size: int) -> list[Steps]:
    began = time.monotonic()
    with ProcessPoolExecutor(world_size) as processes:
        jobs = [processes.submit(train, url, rank, world_size) for rank in range(world_size)]
        ranks = [job.result() for job in jobs]
    seconds = time.monotonic() - began
    samples = sum(len(step) for steps in ranks for step in steps)
    print(
        f"\n{world_size} trainer(s): {samples:,} samples in {seconds:.2f} s, start-up included:",
        f"{samples / seconds:,.0f} samples/s",
    )
    for rank, steps in enumerate(ranks):
        first = " ".join(key for key, _ in steps[0][:4])
        print(f"  rank {rank}: {len(steps)} steps, starting with {first} ...")
    return ranks


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        corpus = Corpus(
            "demo", "jpg", random_bytes(10_000), samples_per_shard=1_000, distinct_shards=16
        )
        shards = corpus.build(Path(folder), gigabytes=0.2)
        with Nginx(folder) as server:
            url = shards.pattern(server.url)
            print(f"{shards.samples:,} samples ({shards.total_bytes / 1e6:.0f} MB) at {url}")
            first, second = run_job(url, 2)
            (single,) = run_job(url, 1)
    if [a + b for a, b in zip(first, second, strict=True)] != single:
        raise SystemExit("The batches differ.")
    print("\nAt every step, the two trainers' batches joined equal the single trainer's.")


if __name__ == "__main__":
    main()
