"""Makes packed sequences with one of the compared readers, and prints how fast.

usage: python -m bench.token_readers READER TOKENS URL...

The rate counts from the first batch on, so that loading a tokenizer is no part of it.
"""

import itertools
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.parquet

import shardfeed

BATCH_SIZE, LENGTH, CORES = 8, 4096, len(os.sched_getaffinity(0))
TOKENIZER = "openai-community/gpt2"
Counts = Iterator[int]


def tokenizer() -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(TOKENIZER, model_max_length=2**30)


def loader_of(urls: list[str], tokens: shardfeed.Tokens, **settings: Any) -> shardfeed.Loader:
    return shardfeed.Loader(urls, BATCH_SIZE, tokens=tokens, epoch_size=10**9, **settings)


def text(urls: list[str]) -> Counts:
    tokens = shardfeed.Tokens("text", LENGTH, tokenizer=tokenizer())
    return (batch["input_ids"].numel() for batch in loader_of(urls, tokens, num_workers=CORES))


def ids(urls: list[str]) -> Counts:
    return (
        batch["input_ids"].numel() for batch in loader_of(urls, shardfeed.Tokens("ids", LENGTH))
    )


def bare_copy(paths: list[str]) -> Counts:
    """Widens ids that are in memory into the three arrays of a batch."""
    column = pyarrow.parquet.read_table(paths[0])["ids"].combine_chunks().values.to_numpy()
    size = BATCH_SIZE * LENGTH
    for start in itertools.cycle(range(0, len(column) - size, size)):
        batch = [column[start : start + size].astype(np.int64) for _ in range(3)]
        yield batch[0].size


def _tokenise(backend: Any, texts: list[str], counts: Any) -> None:
    for start in itertools.cycle(range(0, len(texts), 64)):
        counts.put(sum(len(each.ids) for each in backend.encode_batch_fast(texts[start:][:64])))


def tokenizer_alone(paths: list[str]) -> Counts:
    """A process on each core tokenises text that is in memory."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = pyarrow.parquet.read_table(paths[0])["text"].to_pylist()
    context, backend = multiprocessing.get_context("fork"), tokenizer().backend_tokenizer
    counts = context.SimpleQueue()
    for core in range(CORES):
        arguments = (backend, texts[core::CORES], counts)
        context.Process(target=_tokenise, args=arguments, daemon=True).start()
    return iter(counts.get, None)


def with_datasets(urls: list[str]) -> Counts:
    """As in Transformers' run_clm.py, which drops what is left of each 1,000 documents."""
    import datasets
    import torch

    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    encode = tokenizer()

    def pack(rows: dict[str, Any]) -> dict[str, Any]:
        stream = list(itertools.chain.from_iterable(encode(rows["text"])["input_ids"]))
        starts = range(0, len(stream) - LENGTH + 1, LENGTH)
        return {"input_ids": [stream[start : start + LENGTH] for start in starts]}

    def stack(rows: list[dict[str, Any]]) -> Any:
        return torch.from_numpy(np.array([row["input_ids"] for row in rows]))

    data = datasets.load_dataset(
        "parquet", data_files=urls, split="train", streaming=True, columns=["text"]
    )
    data = data.map(pack, batched=True, remove_columns=["text"])
    loader = torch.utils.data.DataLoader(data, BATCH_SIZE, num_workers=CORES, collate_fn=stack)
    return (batch.numel() for batch in loader)


def with_zephon(paths: list[str]) -> Counts:
    import zephon

    data = zephon.Dataset.from_path("train", os.path.dirname(paths[0]))
    work = zephon.StaticMixtureWorkSource([data], zephon.MixtureSpec({"train": 1.0}), seed=0)
    pipeline = zephon.Pipeline(work).tokenize(tokenizer(), field="text", add_attention_mask=False)
    batches = pipeline.pack_flat(LENGTH, algorithm="wrap").batch(microbatch_size=BATCH_SIZE)
    return (batch.to_training()["input_ids"].numel() for batch in batches)


READERS = (text, ids, bare_copy, tokenizer_alone, with_datasets, with_zephon)


def main() -> None:
    counts = {each.__name__: each for each in READERS}[sys.argv[1]](sys.argv[3:])
    next(counts)
    start, tokens = time.perf_counter(), 0
    while tokens < int(sys.argv[2]):
        tokens += next(counts)
    print(json.dumps(tokens / (time.perf_counter() - start)))


if __name__ == "__main__":
    main()
