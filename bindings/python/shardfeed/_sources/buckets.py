"""Buckets, the settings of batches whose samples have one shape or length."""

import json
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from shardfeed._base.arguments import check_int
from shardfeed._native import Error


class Buckets:
    """Gives each global batch the samples of one bucket, whose number is its "__bucket__".

    Args:
        by: A column or a path, as in filters: "duration", or "json.duration" in a tar.
        edges: Rising numbers. With n of them there are n + 1 buckets, and a value's is
            bisect_right(edges, value).
    """

    def __init__(self, by: str, edges: Iterable[float]) -> None:
        self._describe("by", by, edges=_edges(edges))

    @classmethod
    def bytes(cls, field: str, edges: Iterable[float]) -> "Buckets":
        """By the size of a field, or of the first of alternatives such as "wav;flac"."""
        self = cls.__new__(cls)
        self._describe("bytes", field, edges=_edges(edges))
        return self

    @classmethod
    def aspect(cls, field: str, sizes: Iterable[Sequence[int]]) -> "Buckets":
        """By the shape of an image, which goes to the nearest of these heights and widths. An
        Image of that field takes its bucket's size."""
        pairs = [_items("each size", size) for size in _items("sizes", sizes)]
        if any(len(pair) != 2 for pair in pairs):
            raise Error(f"each size must be a height and a width, but sizes is {sizes!r}")
        self = cls.__new__(cls)
        checked = [[check_int("a size", side, minimum=1, bits=31) for side in p] for p in pairs]
        self._describe("aspect", field, sizes=checked)
        return self

    def _describe(self, kind: str, field: Any, **numbers: list[Any]) -> None:
        if not isinstance(field, str) or not field:
            raise Error(f"buckets need the name of a field, not {field!r}")
        self._kind, self._field, self._numbers = kind, field, numbers
        self._sizes: list[list[int]] = numbers.get("sizes", [])

    def _rule(self, stored_name: str, *, skips: bool) -> str:
        """The text that the C library takes."""
        on_missing = "skip" if skips else "raise"
        return json.dumps({self._kind: stored_name, **self._numbers, "on_missing": on_missing})

    def __repr__(self) -> str:
        maker = "Buckets" if self._kind == "by" else f"Buckets.{self._kind}"
        return f"{maker}({self._field!r}, {next(iter(self._numbers.values()))!r})"


def _items(name: str, values: Any) -> list[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise Error(f"{name} must be a list, not {values!r}")
    return list(values)


def _edges(given: Any) -> list[float]:
    edges = _items("edges", given)
    if not all(isinstance(edge, numbers.Real) and math.isfinite(edge) for edge in edges):
        raise Error(f"edges must be finite numbers, not {given!r}")
    return list(map(float, edges))
