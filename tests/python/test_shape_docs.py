"""The docs' examples of tokens and buckets run, and give what they say."""

import io
import json
import re

import av
import numpy as np
import pytest
import soundfile
import torch

import shardfeed
from tests.support.documents import Documents, ids_of_text
from tests.support.pictures import encoded, picture
from tests.support.processes import ROOT

pytestmark = pytest.mark.release_only


def run_block(page, words, **names):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    (code,) = (block for block in blocks if words in block)
    names |= {"shardfeed": shardfeed, "torch": torch}
    exec(code, names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/tokens.md"])
def test_a_mix_of_texts(tmp_path, page):
    paths = Documents(tmp_path, [300, 300], "text.parquet").paths
    fineweb, code = (shardfeed.Dataset(path, fields={"text": "x"}) for path in paths)
    names = run_block(page, "shardfeed.Tokens(", fineweb=fineweb, code=code, tokenizer=ids_of_text)
    assert next(iter(names["loader"]))["input_ids"].shape == (8, 4096)


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"x": [1, 9, 2]}\n{"x": [3, 4, 9, 5, 6]}\n')
    tokens = shardfeed.Tokens("x", 8)
    with shardfeed.Loader(
        tmp_path / "a.jsonl", 1, tokens=tokens, epoch_size=1, shuffle=False
    ) as loader:
        return next(iter(loader))


def test_shifted_labels(batch):
    names = run_block("docs/tokens.md", "megatron =", batch=batch)
    assert names["titan"][1].tolist() == [[9, 2, -100, 4, 9, 5, 6]]
    assert names["megatron"]["cu_seqlens"].tolist() == [0, 3, 7]


def test_masking_prompts(batch):
    run_block("docs/tokens.md", "in_prompt", batch=batch, marker_id=9)
    assert batch["labels"].tolist() == [[-100, -100, 2, -100, -100, -100, 5, 6]]


def batches_of(folder, words, samples):
    shardfeed.write(samples, str(folder / "%d.tar"))
    with run_block("docs/buckets.md", words, urls=folder / "0.tar")["loader"] as loader:
        return list(iter(loader))


def test_images(tmp_path):
    samples = ({"jpg": encoded(picture(*shape))} for shape in [(40, 30), (30, 40)] * 8)
    shapes = [batch["jpg"].shape for batch in batches_of(tmp_path, ".aspect(", samples)]
    assert sorted(shapes) == [(8, 3, 448, 576), (8, 3, 576, 448)]


def test_audio(tmp_path):
    def sample(seconds):
        stream = io.BytesIO()
        soundfile.write(stream, np.zeros(int(100 * seconds)), 100, format="wav")
        return {"wav": stream.getvalue(), "json": json.dumps({"seconds": seconds}).encode()}

    batches = batches_of(tmp_path, "def padded", map(sample, [1, 9, 1.5, 10] * 4))
    assert sorted(waves.shape for waves, _, _ in batches) == [(8, 150), (8, 1000)]


def test_video(tmp_path):
    def sample(frames):
        stream = io.BytesIO()
        with av.open(stream, "w", format="mp4") as file:
            video = file.add_stream("mpeg4", 8, width=32, height=32)
            for i in range(frames):
                file.mux(video.encode(av.VideoFrame.from_image(picture(32, 32, seed=i))))
            file.mux(video.encode())
        return {"mp4": stream.getvalue(), "json": {"frames": frames}}

    batches = batches_of(tmp_path, "def clip", [sample(9), sample(20)] * 8)
    assert sorted(batch["video"].shape for batch in batches) == [(8, n, 64, 64, 3) for n in (8, 16)]
