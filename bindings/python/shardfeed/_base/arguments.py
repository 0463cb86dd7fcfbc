"""Checks arguments' types, and converts them for the C library, which checks its own limits."""

import array
import numbers
import operator
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, Literal

from shardfeed._native import Error, parse_size


def check_int(name: str, value: Any, *, minimum: int, bits: int = 32) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise Error(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if number < minimum:
        raise Error(f"{name} must be at least {minimum}, not {number}")
    if number >> bits:
        raise Error(f"{name} must be below 2**{bits}, not {number}")
    return number


def size(name: str, value: Any, *, minimum: int = 1) -> int:
    """Returns a number of bytes, or 0 for "auto"."""
    if value == "auto" and minimum > 0:
        return 0
    if isinstance(value, str):
        try:
            value = parse_size(value)
        except (Error, ValueError) as error:
            raise Error(f"{name}: {error}") from None
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return check_int(name, value, minimum=minimum, bits=64)


def milliseconds(name: str, seconds: Any, *, may_be_zero: bool = False) -> int:
    is_number = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
    if not is_number or not (seconds > 0 or (may_be_zero and seconds == 0)):
        raise Error(f"{name} must be a positive number of seconds, not {seconds!r}")
    return int(min(max(seconds * 1000, 1), 2**32 - 1))


def choice(name: str, value: object, choices: Sequence[object]) -> int:
    """The index of `value` in `choices`, which stand in the order of the C enum."""
    if value not in choices:
        raise Error(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def c_string(name: str, value: Any) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike):
        raise Error(f"{name} must be strings, not {type(value).__name__}")
    try:
        text = os.fsencode(value)
    except UnicodeEncodeError as error:
        raise Error(f"{name} must be valid Unicode: {error.reason}") from None
    if b"\0" in text:
        raise Error(f"{name} must not hold a NUL character")
    return text


def function(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise Error(f"{name} must be a function or None, not {value!r}")
    return value


def check_bool(name: str, value: Any) -> bool:
    """Refuses strings, because the "false" of a configuration file would count as true."""
    return bool(choice(name, value, (False, True)))


def c_array(name: str, values: Any, code: Literal["Q", "d"]) -> bytes:
    """Numbers from a list, an array or a tensor, as a C array of uint64_t or double."""
    if isinstance(values, Set | Mapping | str | bytes) or not isinstance(values, Iterable):
        raise Error(f"{name} must be a sequence of numbers, not a {type(values).__name__}")
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    if code == "Q" and items and isinstance(items[0], bool):
        raise Error(f"{name} must be the numbers of samples, not a mask")
    try:
        return array.array(code, items).tobytes()
    except OverflowError:
        raise Error(f"{name} are out of range: from {min(items)} to {max(items)}") from None
    except TypeError as error:
        kind = "whole numbers" if code == "Q" else "numbers"
        raise Error(f"{name} must be a flat sequence of {kind}: {error}") from None
