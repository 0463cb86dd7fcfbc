import os
from collections.abc import Iterable, Mapping, Set

from shardfeed._native import Error
from shardfeed._settings import c_string

Url = str | os.PathLike[str]
Urls = Url | Iterable[Url]


class Dataset:
    """WebDataset tar shards, and how to reach them.

    Args:
        urls: A URL, a path or a brace pattern, or a list of them. Their order matters.
        headers: Sent with each request to the shards' own hosts, and to no other.
    """

    def __init__(self, urls: Urls, *, headers: Mapping[str, str] | None = None) -> None:
        if isinstance(urls, Set):
            raise Error("urls is a set, whose order differs between processes; pass sorted(urls)")
        if isinstance(urls, str | bytes) or not isinstance(urls, Iterable):
            urls = [urls]
        self._urls = tuple(c_string("urls", url) for url in urls)
        self._headers = _header_lines({} if headers is None else headers)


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
