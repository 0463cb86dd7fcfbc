"""Those values of a row that need a class from a library. They are the ones that pyarrow gives.

The extension calls each function with a value's payload, detail and scale, which
io/formats/values/value.h describes.
"""

import datetime
import decimal
import functools
import re
import struct
import uuid
import zoneinfo
from typing import Any

from shardfeed._base.optional import installed

_ELEMENT_CODES = "bhiqBHIQefd"  # for struct, in the order of sf_element
_ELEMENT_TYPES = "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()  # noqa: SIM905
_UNITS = {0: "s", 3: "ms", 6: "us", 9: "ns"}
_EPOCH = datetime.datetime(1970, 1, 1)
_INT64 = struct.Struct("=q")

_library = functools.cache(installed)


def to_array(payload: bytearray, element: int, _: int) -> Any:
    if numpy := _library("numpy"):
        return numpy.frombuffer(payload, _ELEMENT_TYPES[element])
    return [number for (number,) in struct.iter_unpack("=" + _ELEMENT_CODES[element], payload)]


def _split(payload: bytearray, decimals: int) -> tuple[int, int, int]:
    """The stored count, and the same as microseconds and further nanoseconds."""
    (count,) = _INT64.unpack_from(payload)
    return count, *divmod(count * 10 ** (9 - decimals), 1000)


def _beyond_datetime(kind: str, count: int, unit: str) -> Any:
    """Databases write dates such as "infinity", which should not end a run."""
    if not (numpy := _library("numpy")):
        raise OverflowError(f"{count} {unit} is beyond the range of datetime; pip install numpy")
    return getattr(numpy, kind)(count, unit)


def to_date(payload: bytearray, *_: int) -> Any:
    (days,) = _INT64.unpack(payload)
    try:
        return _EPOCH.date() + datetime.timedelta(days)
    except OverflowError:
        return _beyond_datetime("datetime64", days, "D")


def to_time(payload: bytearray, decimals: int, _: int) -> datetime.time:
    return (_EPOCH + datetime.timedelta(microseconds=_split(payload, decimals)[1])).time()


def to_duration(payload: bytearray, decimals: int, _: int) -> Any:
    count, microseconds, nanoseconds = _split(payload, decimals)
    if nanoseconds and (pandas := _library("pandas")):
        return pandas.Timedelta(count)
    try:
        return datetime.timedelta(microseconds=microseconds)
    except OverflowError:
        return _beyond_datetime("timedelta64", count, _UNITS[decimals])


@functools.lru_cache
def _zone(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.timezone.utc
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name):
        size = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-size if offset[1] == "-" else size)
    return zoneinfo.ZoneInfo(name)


def to_timestamp(payload: bytearray, decimals: int, _: int) -> Any:
    count, microseconds, nanoseconds = _split(payload, decimals)
    zone = _zone(payload[8:].decode()) if len(payload) > 8 else None
    if nanoseconds and (pandas := _library("pandas")):
        return pandas.Timestamp(count, tz=zone)
    try:
        moment = _EPOCH + datetime.timedelta(microseconds=microseconds)
        return moment.replace(tzinfo=datetime.timezone.utc).astimezone(zone) if zone else moment
    except OverflowError:
        return _beyond_datetime("datetime64", count, _UNITS[decimals])


def to_decimal(payload: bytearray, _: int, scale: int) -> decimal.Decimal:
    # Arithmetic would round to the precision of the thread's context.
    return decimal.Decimal(f"{int.from_bytes(payload, 'big', signed=True)}E{-scale}")


def to_uuid(payload: bytearray, *_: int) -> uuid.UUID:
    return uuid.UUID(bytes=bytes(payload))


def to_big_int(payload: bytearray, *_: int) -> int:
    return int(payload)
