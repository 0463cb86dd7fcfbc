"""Writes pyarrow's form of filters as the JSON text that the C library reads."""

import datetime
import decimal
import json
import math
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardfeed._base.arguments import c_string
from shardfeed._native import Error, canonical_filters

Condition = tuple[str | tuple[str, ...], str, Any]
Filters = Sequence[Condition] | Sequence[Sequence[Condition]] | str


def filters_text(filters: Filters | None) -> str | None:
    """The canonical text, or None if all samples are kept."""
    if filters is None:
        return None
    if not isinstance(filters, str | list | tuple):
        raise Error(
            f"filters must be a list such as [('score', '>=', 3)], not a {type(filters).__name__}"
        )
    text = filters if isinstance(filters, str) else json.dumps(_nested(filters))
    return canonical_filters(c_string("filters", text)) or None


def _nested(item: Any, depth: int = 0) -> Any:
    """Convert the conditions in a list. The C library reports whatever has the wrong shape."""
    if not isinstance(item, list | tuple) or depth > 2:
        return _literal(item)
    if len(item) != 3 or not isinstance(item[1], str):
        return [_nested(part, depth + 1) for part in item]
    path, operator, value = item
    if isinstance(path, tuple) and all(isinstance(name, str) for name in path):
        path = ".".join(path)
    value = _unboxed(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | bytearray | Mapping):
        return [_literal(path), operator, [_literal(each) for each in value]]
    return [_literal(path), operator, _literal(value)]


def _unboxed(value: Any) -> Any:
    """Python's value for a scalar of NumPy, torch or pyarrow."""
    if hasattr(value, "as_py"):
        return value.as_py()
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return value  # item() would give a bare number of nanoseconds
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _literal(value: Any) -> Any:
    value = _unboxed(value)
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else {"decimal": str(value)}
    if isinstance(value, decimal.Decimal) and value.is_finite():
        return {"decimal": str(value)}
    if isinstance(value, float | decimal.Decimal):
        return value if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, bytes | bytearray):
        return {"bytes": value.hex()}
    if isinstance(value, uuid.UUID):
        return {"bytes": value.hex}
    return _time_literal(value)


def _time_literal(value: Any) -> dict[str, str]:
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.datetime64):
        if isinstance(value.item(), int):
            return {"timestamp": numpy.datetime_as_string(value, unit="ns")}
        return _literal(value.item())  # type: ignore[no-any-return]
    if numpy and isinstance(value, numpy.timedelta64):
        return _duration(int(value.astype("timedelta64[ns]").astype("int64")))
    if isinstance(value, datetime.datetime):
        return {"timestamp": value.isoformat()}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    if isinstance(value, datetime.time):
        return {"time": value.isoformat()}
    if isinstance(value, datetime.timedelta):
        microseconds = (value.days * 86400 + value.seconds) * 10**6 + value.microseconds
        return _duration(microseconds * 1000 + getattr(value, "nanoseconds", 0))  # as pandas has
    raise Error(f"filters cannot compare with a {type(value).__name__}: {value!r:.100}")


def _duration(nanoseconds: int) -> dict[str, str]:
    seconds, rest = divmod(abs(nanoseconds), 10**9)
    return {"duration": f"{'-' if nanoseconds < 0 else ''}{seconds}.{rest:09}"}
