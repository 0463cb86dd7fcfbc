import os
from collections.abc import Iterable, Mapping, Set
from typing import Literal

from shardfeed._native import Error, check_field
from shardfeed._settings import c_string, choice

Url = str | os.PathLike[str]
Urls = Url | Iterable[Url]
Fields = Mapping[str, str] | Iterable[str] | str


class Dataset:
    """WebDataset tar shards, and how to reach them.

    Args:
        urls: A URL, a path or a brace pattern, or a list of them. Their order matters.
        fields: Selects and renames fields, as in {"image": "jpg;png"}, where the first alternative
            that a sample has counts. A list only selects. By default a sample has all its fields.
        on_missing_field: For a sample that lacks one of them. "skip" leaves it out of the order.
        headers: Sent with each request to the shards' own hosts, and to no other.
    """

    def __init__(
        self,
        urls: Urls,
        *,
        fields: Fields | None = None,
        on_missing_field: Literal["raise", "skip"] = "raise",
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if isinstance(urls, Set):
            raise Error("urls is a set, whose order differs between processes; pass sorted(urls)")
        if isinstance(urls, str | bytes) or not isinstance(urls, Iterable):
            urls = [urls]
        self._urls = tuple(c_string("urls", url) for url in urls)
        self._headers = _header_lines({} if headers is None else headers)
        self._fields = {} if fields is None else _selection(fields)
        self._skips = bool(choice("on_missing_field", on_missing_field, ("raise", "skip")))
        if self._skips and not self._fields:
            raise Error('on_missing_field="skip" needs fields, to know what a sample must have')


def _selection(fields: Fields) -> dict[str, bytes]:
    if not isinstance(fields, Mapping):
        if isinstance(fields, str) or not isinstance(fields, Iterable):
            fields = [fields]
        fields = {field: field for field in fields}
    if not fields:
        raise Error("fields is empty; pass None for all fields")
    selection = {}
    for name, alternatives in fields.items():
        if not isinstance(name, str) or not isinstance(alternatives, str):
            raise Error(f"fields must be strings such as 'jpg;png', not {name!r}: {alternatives!r}")
        if {name, alternatives} & {"__key__", "__pad__"}:
            raise Error("fields must not name __key__ or __pad__, which every sample has")
        selection[name] = c_string("fields", alternatives)
        check_field(selection[name])
    return selection


def _header_lines(headers: Mapping[str, str]) -> tuple[bytes, ...]:
    if not isinstance(headers, Mapping):
        raise Error(f"headers must map names to values, not be a {type(headers).__name__}")
    lines = []
    for name, value in headers.items():
        encoded = c_string("headers", name)
        if b":" in encoded:
            raise Error("headers: a name must not hold a colon")
        lines.append(encoded + b": " + c_string("headers", value))
    return tuple(sorted(lines))  # so that equal headers share reads, in whatever order they came
