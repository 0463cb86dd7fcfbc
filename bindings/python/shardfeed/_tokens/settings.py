"""Tokens, the settings of packed sequences."""

import hashlib
from typing import Any

from shardfeed._base.arguments import check_bool, check_int
from shardfeed._native import Error
from shardfeed._tokens.tokenizers import Tokenizer


class Tokens:
    """Documents packed into sequences of one length, for a language model.

    A batch has "input_ids", "labels" and "position_ids", as a Transformers model takes them.
    The loader's batch_size and epoch_size count sequences.

    Args:
        field: The name of the field that has a document's text or its ids.
        length: Tokens in a sequence.
        tokenizer: One of `tokenizers` or `transformers`, or a function from str to ids. With None,
            the field holds ids: a list of a row, or an .npy file.
        eos: The id that ends each document, and pads. By default the tokenizer's eos_token_id, if
            it has one. False adds none.
        split: With False, each document stays whole, and the rest of a sequence is padded.
    """

    def __init__(
        self,
        field: str,
        length: int,
        *,
        tokenizer: Any = None,
        eos: int | None = None,
        split: bool = True,
    ) -> None:
        if not isinstance(field, str) or field in ("", "__key__", "__pad__"):
            raise Error(f"the tokens' field must be a name such as 'text', not {field!r}")
        self._field, self._length = field, check_int("length", length, minimum=1, bits=25)
        self._splits = check_bool("split", split)
        self._tokenizer = None if tokenizer is None else Tokenizer(tokenizer)
        if eos is None and self._tokenizer:
            eos = self._tokenizer.eos
        self._eos = -1 if eos is None or eos is False else check_int("eos", eos, minimum=0, bits=31)
        facts = (field, self._eos, self._splits, self._tokenizer and self._tokenizer.digest())
        self._key = int.from_bytes(hashlib.sha256(ascii(facts).encode()).digest()[:8], "little")

    def __repr__(self) -> str:
        eos = False if self._eos < 0 else self._eos
        return f"Tokens({self._field!r}, {self._length}, eos={eos}, split={self._splits})"
