"""The default collation: torch's rules, giving NumPy arrays where torch is not installed.

Where torch would give up on a value's type, such as None or a PIL image, the values stay a list.
"""

import copy
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

from shardfeed._base.optional import installed
from shardfeed._native import Error

_TENSOR_TYPES = "?bBhHiIlLqQefdFD"  # NumPy's codes for the types that torch has too


class WholeList(list[Any]):
    """A list of a row, or of a decoded document such as JSON. It is one sample's value, whose
    length and items have nothing to do with another sample's, so it is not collated item by item.
    That still holds when a transform copies it, cuts it or pads it."""

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return WholeList(item) if isinstance(index, slice) else item

    # __radd__ is left out, because it would stop `ordinary += whole` from working in place.
    def __add__(self, other: Any) -> Any:
        return WholeList([*self, *other]) if isinstance(other, list) else NotImplemented

    def copy(self) -> "WholeList":
        return WholeList(self)


_CONTAINERS = frozenset({dict, list, WholeList})


def with_lists_as(kind: type[list[Any]], value: Any, copies: dict[int, Any] | None = None) -> Any:
    """A copy of nested dicts and lists, in which every list has the type `kind`."""
    if type(value) not in _CONTAINERS:
        return value
    copies = {} if copies is None else copies  # CBOR can share a value, or put it inside itself
    if id(value) not in copies:
        is_dict = type(value) is dict
        result = copies[id(value)] = dict(value) if is_dict else kind(value)
        # This test is much faster than the loop, which a list of numbers then skips.
        if not _CONTAINERS.isdisjoint(map(type, value.values() if is_dict else value)):
            for key, item in value.items() if is_dict else enumerate(value):
                result[key] = with_lists_as(kind, item, copies)
    return copies[id(value)]


def _check_alike(what: str, values: list[Any], path: str) -> None:
    for value in values:
        if value != values[0]:
            raise Error(
                f"{path} cannot be stacked, because its {what} differ: {values[0]} and {value}; "
                "make them equal in the transform, or pass a collate_fn"
            )


def _unstacked(values: Sequence[Any]) -> Any:
    """Returns the values uncollated, with each WholeList turned into an ordinary list."""
    plain = with_lists_as(list, list(values))
    return tuple(plain) if isinstance(values, tuple) else plain


class Collator:
    def __init__(self) -> None:
        self._numpy = installed("numpy")
        self._torch = installed("torch")
        # A worker puts a function here that stacks straight into shared memory.
        self.stack_tensors: Callable[[list[Any]], Any] = stack_tensors

    def __call__(self, values: Sequence[Any], *, may_be_ragged: bool = False) -> Any:
        """A row's lists of numbers are NumPy arrays, and often differ in length. With
        `may_be_ragged`, such arrays are no error, and stay one for each sample."""
        return self._collate(values, "batch", may_be_ragged)

    def _collate(self, values: Sequence[Any], path: str, may_be_ragged: bool) -> Any:
        kinds = set(map(type, values))

        def all_are(classes: Any) -> bool:
            return all(issubclass(kind, classes) for kind in kinds)

        if any(issubclass(kind, (str, bytes, bytearray, WholeList)) for kind in kinds):
            return _unstacked(values)
        if all_are(Mapping):
            return self._mappings(values, path, may_be_ragged)
        if all_are(Sequence):
            return self._sequences(values, path, may_be_ragged)
        numpy, torch = self._numpy, self._torch
        if all_are((int, float, numpy.number, numpy.bool_) if numpy else (int, float)):
            return self._numbers(values)
        arrays = (numpy.ndarray if numpy else (), torch.Tensor if torch else ())
        if all_are(arrays):
            return self._arrays(values, path, may_be_ragged)
        return _unstacked(values)

    def _mappings(self, values: Sequence[Any], path: str, may_be_ragged: bool) -> Any:
        keys = dict.fromkeys(key for value in values for key in value)
        columns = {
            key: self._collate(
                [value.get(key) for value in values], f"{path}[{key!r}]", may_be_ragged
            )
            for key in keys
        }
        if not isinstance(values[0], MutableMapping):
            return columns
        clone = copy.copy(values[0])
        clone.update(columns)
        return clone

    def _sequences(self, values: Sequence[Any], path: str, may_be_ragged: bool) -> Any:
        _check_alike("lengths", [len(value) for value in values], path)
        columns = [
            self._collate(column, f"{path}[{i}]", may_be_ragged)
            for i, column in enumerate(zip(*values, strict=True))
        ]
        is_named_tuple = isinstance(values[0], tuple) and hasattr(values[0], "_fields")
        return type(values[0])(*columns) if is_named_tuple else columns

    def _numbers(self, values: Sequence[Any]) -> Any:
        # Hashes and ids in JSON often need more than 64 bits.
        if any(isinstance(value, int) and not -(2**63) <= value < 2**63 for value in values):
            return values
        if self._torch:
            has_float = any(isinstance(value, float) for value in values)
            return self._torch.tensor(values, dtype=self._torch.float64 if has_float else None)
        return self._numpy.array(values) if self._numpy else values

    def _arrays(self, values: Sequence[Any], path: str, may_be_ragged: bool) -> Any:
        if any(getattr(value.dtype, "char", "f") not in _TENSOR_TYPES for value in values):
            return values
        numpy, torch = self._numpy, self._torch
        shapes = [tuple(value.shape) for value in values]
        is_ragged = (
            may_be_ragged
            and len(set(shapes)) > 1
            and all(numpy and isinstance(v, numpy.ndarray) and v.ndim == 1 for v in values)
        )
        if not is_ragged:
            _check_alike("shapes", shapes, path)
        if not torch:
            assert numpy
            return values if is_ragged else numpy.stack(values)
        if numpy:
            values = [
                torch.from_numpy(_fit_for_torch(value))
                if isinstance(value, numpy.ndarray)
                else value
                for value in values
            ]
        return values if is_ragged else self.stack_tensors(list(values))


def _fit_for_torch(array: Any) -> Any:
    """torch refuses a foreign byte order and negative strides, and warns of read-only memory."""
    must_copy = not array.flags.writeable or any(stride < 0 for stride in array.strides)
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=must_copy)


def stack_tensors(tensors: list[Any]) -> Any:
    """The result is contiguous, so that a model computes the same with and without workers."""
    torch = installed("torch")
    assert torch
    return torch.stack(tensors).contiguous()
