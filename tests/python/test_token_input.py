"""Tokenizers, and the documents and settings that tokens= meets."""

import json

import numpy as np
import pytest
import tokenizers
import torch
import transformers

from shardfeed import Curriculum, Dataset, Error, Loader, Tokens
from shardfeed._tokens import builder
from tests.support.documents import npy
from tests.support.shards import tar_bytes


def lines(folder, *values):
    (folder / "a.jsonl").write_text("".join(json.dumps({"x": value}) + "\n" for value in values))
    return folder / "a.jsonl"


def members(folder, ending, *values):
    (folder / "a.tar").write_bytes(tar_bytes((f"k{i}.{ending}", v) for i, v in enumerate(values)))
    return folder / "a.tar"


def first(source, tokens, **settings):
    with Loader(source, 1, tokens=tokens, epoch_size=1, shuffle=False, **settings) as loader:
        return next(iter(loader))


def ids(source, tokens, **settings):
    return first(source, tokens, **settings)["input_ids"][0].tolist()


def words(vocabulary="abc"):
    model = tokenizers.models.WordLevel(
        {"?": 0, **{w: i + 1 for i, w in enumerate(vocabulary)}}, "?"
    )
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return tokenizer


@pytest.mark.parametrize("workers", [0, 1])
def test_a_tokenizers_limits_are_ignored_and_its_eos_is_not_doubled(tmp_path, workers):
    bare = words()
    bare.enable_truncation(2)
    bare.enable_padding(length=5)
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=bare, eos_token="c")
    source = lines(tmp_path, "a b a", "", None, "b c")
    assert ids(source, Tokens("x", 7, tokenizer=bare), num_workers=workers) == [1, 2, 1, 2, 3, 1, 2]
    assert ids(source, Tokens("x", 7, tokenizer=wrapped)) == [1, 2, 1, 3, 2, 3, 1]
    assert ids(source, Tokens("x", 4, tokenizer=wrapped, eos=False)) == [1, 2, 1, 2]
    assert bare.truncation["max_length"] == 2


def test_a_state_fits_an_equal_tokenizer_only(tmp_path):
    def loader(vocabulary):
        tokens = Tokens("x", 4, tokenizer=words(vocabulary))
        return Loader(tmp_path / "a.jsonl", 1, tokens=tokens, epoch_size=9)

    lines(tmp_path, "a b")
    state = loader("abc").state_dict()
    loader("abc").load_state_dict(state)
    with pytest.raises(Error, match="tokenizer"):
        loader("acb").load_state_dict(state)


def test_a_transformers_model_sees_each_document_by_itself(tmp_path):
    documents = [[5, 6, 7], [8, 9], [3, 4, 5]]
    config = transformers.LlamaConfig(
        vocab_size=10, hidden_size=8, intermediate_size=8, num_hidden_layers=1,
        num_attention_heads=2, use_cache=False,
    )  # fmt: skip
    model = transformers.LlamaForCausalLM(config)
    packed = model(**first(lines(tmp_path, *documents), Tokens("x", 8), device="cpu"))
    alone = [model(each, labels=each) for each in (torch.tensor([d]) for d in documents)]
    torch.testing.assert_close(packed.logits, torch.cat([each.logits for each in alone], 1))
    torch.testing.assert_close(
        packed.loss, (2 * alone[0].loss + alone[1].loss + 2 * alone[2].loss) / 5
    )


@pytest.mark.parametrize("kind", ["u1", "<u2", ">u2", "<i4", "<u4", "<i8", ">i8"])
@pytest.mark.parametrize("decode", [None, True])
def test_npy_members_of_any_integers(tmp_path, kind, decode):
    source = members(tmp_path, "npy", *(npy(np.array(a, kind)) for a in ([1, 200], [], [3])))
    assert ids(source, Tokens("npy", 5, eos=9), decode=decode) == [1, 200, 9, 3, 9]


def test_a_transform_makes_the_text_or_drops_the_document(tmp_path):
    def transform(sample):
        return None if sample["x"] == "c" else {"text": f"a {sample['x']}"}

    tokens = Tokens("text", 4, tokenizer=words())
    assert ids(lines(tmp_path, "b", "c", "a"), tokens, transform=transform) == [1, 2, 1, 1]


def test_a_text_members_byte_order_mark_is_no_token(tmp_path):
    source = members(tmp_path, "txt", "a b".encode("utf-8-sig"))
    assert ids(source, Tokens("txt", 3, tokenizer=words())) == [1, 2, 1]


BAD = {
    "too long": ("npy", npy(np.arange(9)), {"split": False}, "9 tokens"),
    "floats": ("npy", npy(np.ones(2)), {}, "integers"),
    "a matrix": ("npy", npy(np.ones((2, 2), int)), {}, "dimension|integers"),
    "cut short": ("npy", npy(np.arange(4))[:-3], {}, "npy"),
    "a huge id": ("npy", npy(np.array([2**40])), {}, "above 2,147,483,647"),
    "UTF-16": ("txt", "a b".encode("utf-16"), {"tokenizer": words()}, "not UTF-8"),
    "past the limit": ("txt", b"a " * 501, {"tokenizer": words()}, "the limit is 1,000"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_document_is_named_or_skipped(tmp_path, monkeypatch, case):
    monkeypatch.setattr(builder, "MAX_CHARACTERS", 1000)
    ending, bad, options, message = BAD[case]
    good = b"a b" if ending == "txt" else npy(np.array([1, 2]))
    source, tokens = members(tmp_path, ending, good, bad), Tokens(ending, 4, **options)
    with pytest.raises(Error, match=message) as caught:
        first(source, tokens)
    assert "k1" in str(caught.value) and "a.tar" in str(caught.value)
    if case not in ("floats", "a matrix"):
        assert ids(source, tokens, on_error="skip") == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("values", "tokens", "message"),
    [
        (["a"], Tokens("x", 4), "tokenizer"),
        ([[1]], Tokens("x", 4, tokenizer=words()), "needs text"),
        ([[1]], Tokens("y", 4), "'y'|\"y\""),
        (["a"], Tokens("y", 4, tokenizer=words()), "'y'|\"y\""),
        ([[], None], Tokens("x", 4), "no token"),
        (["a"], Tokens("x", 4, tokenizer=lambda text: 1 / 0), "ZeroDivisionError"),
    ],
)
def test_documents_that_do_not_suit_the_settings(tmp_path, values, tokens, message):
    with pytest.raises(Error, match=message):
        first(lines(tmp_path, *values), tokens)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch_size": None}, "epoch_size"),
        ({"tail": "exact"}, "tail must be"),
        ({"order": 1}, "order"),
        ({"collate_fn": list}, "collate_fn"),
        ({"copy": False}, "copy=False"),
        ({"tokens": "npy"}, "shardfeed.Tokens"),
    ],
)
def test_settings_that_do_not_go_with_tokens(tmp_path, settings, message):
    source = members(tmp_path, "npy", npy(np.arange(3)))
    with pytest.raises(Error, match=message):
        next(iter(Loader(source, 1, **{"tokens": Tokens("npy", 4), "epoch_size": 9, **settings})))


def test_a_curriculum_is_refused(tmp_path):
    source = Dataset(members(tmp_path, "npy", *[npy(np.arange(3))] * 2))
    with pytest.raises(Error, match="urriculum"):
        first(Curriculum(source, [0, 2], {0: 1.0, 5: 2.0}), Tokens("npy", 4))
