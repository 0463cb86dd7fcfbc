"""One interface to the tokenizers of `tokenizers` and `transformers`, and to plain functions."""

import copy
import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from shardfeed._native import Error

# Its ids tell apart tokenizers that have no vocabulary to show, or the same one.
_PROBE = (
    "The quick brown fox doesn't jump over 1,234,567.89 lazy dogs.\n\n"
    "\tdef f(x):  return x ** 2\r\n"
    "\u00c9t\u00e9 \u4e2d\u6587 \u043c\u0438\u0440 \U0001f642 "
)


class Tokenizer:
    def __init__(self, given: Any) -> None:
        self.eos: int | None = getattr(given, "eos_token_id", None)
        self._given = given
        self._encode: Callable[[list[str]], Iterable[Sequence[int]]]
        backend = getattr(given, "backend_tokenizer", given)
        if hasattr(backend, "encode_batch") and hasattr(backend, "no_truncation"):
            self._encode = _without_limits(backend)
        elif hasattr(given, "convert_tokens_to_ids"):
            self._encode = lambda texts: given(texts, verbose=False)["input_ids"]
        elif callable(given):
            self._encode = lambda texts: map(given, texts)
        else:
            raise Error(
                "tokenizer must be one of `tokenizers` or `transformers`, or a function from str "
                f"to ids, not {given!r}"
            )

    def encode(self, texts: list[str]) -> list[Sequence[int]]:
        return list(self._encode(texts)) if texts else []

    def digest(self) -> str:
        """It follows from what the tokenizer does, so it outlasts releases of its library."""
        vocabulary = self._given.get_vocab() if hasattr(self._given, "get_vocab") else {}
        words = [self._ids_of(text) for text in (_PROBE, *_PROBE.split())]
        return hashlib.sha256(json.dumps([words, sorted(vocabulary.items())]).encode()).hexdigest()

    def _ids_of(self, text: str) -> list[int] | None:
        try:
            return list(map(int, self.encode([text])[0]))
        except Exception:  # a small vocabulary may lack some of the characters
            return None


def _without_limits(tokenizer: Any) -> Callable[[list[str]], Iterable[Sequence[int]]]:
    """Truncation would lose tokens. It is a setting of the object, so this works on a copy."""
    own = copy.deepcopy(tokenizer)
    own.no_truncation()
    own.no_padding()
    own.encode_special_tokens = tokenizer.encode_special_tokens
    return lambda texts: (encoding.ids for encoding in own.encode_batch_fast(texts))
