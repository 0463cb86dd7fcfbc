"""Dataset: shards, the fields to take from them, and access to single samples."""

import copy
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, Literal

from shardfeed._base import programs
from shardfeed._base.arguments import c_array, c_string, check_int, choice
from shardfeed._feed.connection import Connection, ResumePoint
from shardfeed._native import SHUFFLE_LOOKUP, Error, Feed, check_field, names_tar, redact
from shardfeed._sources.buckets import Buckets
from shardfeed._sources.filters import Filters, filters_text

Url = str | os.PathLike[str]
Urls = Url | Iterable[Url]
Fields = Mapping[str, str] | Iterable[str] | str

_SHOWN_URLS = 2


class Dataset:
    """Shards of WebDataset tar, Parquet or JSON Lines, and how to reach them.

    Args:
        urls: A URL (http, https, hf, s3, gs, file or pipe), a path, a pattern, a glob, a folder
            or a file that lists shards; or a list of those. Their order matters.
        index: A path or URL: the file from `shardfeed index`, or a JSON file with counts. Without
            one, local shards and remote ones under 1 GiB are indexed when that is needed.
        fields: Selects and renames fields, as in {"image": "jpg;png"}, where the first alternative
            that a sample has counts. A list only selects. By default a sample has all its fields.
            "__id__", "__url__", "__source__" and "__epoch__" say where a sample comes from.
        on_missing_field: What to do with a sample that lacks a selected field, or the value for
            its bucket. "skip" leaves it out of the order.
        headers: Sent with each request to the shards' own hosts, and to no other.
        format: "tar", "parquet" or "jsonl". By default the shards' names and contents tell.
        config: Of a Hub repository or a local copy of one, as in `datasets`.
        split: The same.
        filters: Keeps only the samples that meet all of these conditions, written as in pyarrow:
            [("score", ">=", 3), ("json.width", ">", 64)]. A list of such lists is an "or".
    """

    def __init__(
        self,
        urls: Urls,
        *,
        index: Url | None = None,
        fields: Fields | None = None,
        on_missing_field: Literal["raise", "skip"] = "raise",
        headers: Mapping[str, str] | None = None,
        format: Literal["tar", "parquet", "jsonl"] | None = None,
        config: str | None = None,
        split: str | None = None,
        filters: Filters | None = None,
    ) -> None:
        if isinstance(urls, Set):
            raise Error("urls is a set, whose order differs between processes; pass sorted(urls)")
        if isinstance(urls, str | bytes | Dataset) or not isinstance(urls, Iterable):
            urls = [urls]
        self._urls = tuple(c_string("urls", url) for url in urls)
        self._headers = _header_lines({} if headers is None else headers)
        choice("format", format, (None, "tar", "parquet", "jsonl"))
        self._format = format
        self._config, self._split = _optional_name("config", config), _optional_name("split", split)
        self._filters = filters_text(filters)
        self._fields = {} if fields is None else _selection(fields)
        if format == "tar" or (format is None and any(map(names_tar, self._urls[:1]))):
            for alternatives in self._fields.values():
                check_field(alternatives)
        self._skips = bool(choice("on_missing_field", on_missing_field, ("raise", "skip")))
        self._buckets: str | None = None  # a loader sets this on a copy
        self._index = None if index is None else c_string("index", index)
        self._ids: bytes | None = None
        self._stored_samples: int | None = None
        self._lookup: _Lookup | None = None

    def subset(self, ids: Iterable[int]) -> "Dataset":
        """A dataset of only these samples. An id is an index into all samples, in storage order.

        With shuffle=False they come in the order of `ids`, and otherwise shuffled: uniformly, or
        as the whole dataset is if they are at least half of it and no id repeats.
        """
        chosen = memoryview(c_array("ids", ids, "Q")).cast("Q")
        if not chosen:
            raise Error("the subset is empty")
        self._check_id(max(chosen))
        if self._ids and (others := set(chosen) - set(self._members())):
            raise Error(f"the id {min(others)} is not in this subset; ids count all samples")
        subset = copy.copy(self)
        subset._ids = chosen.tobytes()
        return subset

    def sample(self, id: int) -> dict[str, Any]:
        """The sample with that id: "__key__", and its fields, which are not decoded."""
        id = check_int("id", id, minimum=0, bits=62)
        if self._lookup is None or self._lookup.owner != os.getpid():
            self._lookup = _Lookup(self)
        self._stored_samples = self._lookup.samples
        self._check_id(id)
        return self._lookup.sample(id)

    def __len__(self) -> int:
        """The number of ids, which counts samples that are filtered out or lack a field too. This
        may index the shards first."""
        if self._ids:
            return len(self._members())
        if self._stored_samples is None:
            connection = Connection(
                Feed(datasets=(self._feed_dataset(whole_dataset=True),), **programs.feed_settings())
            )
            self._stored_samples, reason = connection.wait(connection.feed.count)
            if self._stored_samples is None:
                raise TypeError(reason)
        return self._stored_samples

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, id: int) -> dict[str, Any]:
        """As sample(), for the ids that this dataset has. Negative ones count from the end."""
        if isinstance(id, bool) or not hasattr(id, "__index__"):
            raise TypeError(f"an id must be a whole number, not {id!r}; subset() takes several")
        id = operator.index(id)
        if self._ids and id not in self._members():
            raise IndexError(f"the id {id} is not in this subset; ids count all samples")
        if not self._ids and not -len(self) <= id < len(self):
            raise IndexError(f"the id {id} is out of range: the dataset has {len(self)} samples")
        return self.sample(id if id >= 0 else id + len(self))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """This makes a request for each sample. A Loader is far faster."""
        return map(self.sample, self._members() if self._ids else range(len(self)))

    def __repr__(self) -> str:
        urls = [redact(url) for url in self._urls[:_SHOWN_URLS]]
        more = f", ... {len(self._urls)} in all" if len(self._urls) > _SHOWN_URLS else ""
        parts = [repr(urls[0]) if len(urls) == 1 else f"[{', '.join(map(repr, urls))}{more}]"]
        if self._index:
            parts.append(f"index={redact(self._index)!r}")
        if self._fields:
            fields = {name: os.fsdecode(field) for name, field in self._fields.items()}
            parts.append(f"fields={fields!r}")
        if self._skips:
            parts.append("on_missing_field='skip'")
        named = {"format": self._format, "config": self._config, "split": self._split}
        parts += [f"{name}={value!r}" for name, value in named.items() if value is not None]
        if self._filters:
            parts.append(f"filters={self._filters!r}")
        subset = f".subset(<{len(self)} ids>)" if self._ids else ""
        return f"Dataset({', '.join(parts)}){subset}"

    def _members(self) -> Sequence[int]:
        return memoryview(self._ids or b"").cast("Q")

    def _count_stored(self) -> int:
        if self._stored_samples is None:
            self._stored_samples = _Lookup(self).samples
        return self._stored_samples

    def _check_id(self, id: int) -> None:
        if id >= self._count_stored():
            raise Error(
                f"the id {id} is out of range: the dataset has {self._count_stored()} samples"
            )

    def _feed_dataset(self, *, whole_dataset: bool = False) -> Any:
        """One entry of the `datasets` argument of Feed()."""
        narrowing = (
            (False, self._index, None) if whole_dataset else (self._skips, self._index, self._ids)
        )
        return (
            self._urls,
            self._headers,
            tuple(self._fields),
            tuple(self._fields.values()),
            *narrowing,
            self._format,
            self._config,
            self._split,
            None if whole_dataset else self._filters,
            self._buckets,
        )

    def _feed_settings(self, adapt: "Adapt | None" = None) -> dict[str, Any]:
        return {"datasets": ((adapt(self) if adapt else self)._feed_dataset(),)}

    def _checked(self) -> "Dataset":
        """Tokens and buckets name a field themselves, so only a loader can tell this."""
        if self._skips and not self._fields:
            raise Error('on_missing_field="skip" needs fields, to know what a sample must have')
        return self

    def _with_buckets(self, buckets: Buckets) -> "Dataset":
        own = copy.copy(self)
        stored_name = os.fsdecode(self._fields.get(buckets._field, buckets._field))
        own._buckets = buckets._rule(stored_name, skips=self._skips)
        return own

    def _with_first_field(self, name: str) -> "Dataset":
        """If no fields were selected, that one is the only one."""
        if self._fields and name not in self._fields:
            given = ", ".join(map(repr, self._fields))
            raise Error(f"the tokens' field is {name!r}, but fields gives only {given}")
        own = copy.copy(self)
        own._fields = _selection(name) | self._fields
        return own

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_lookup": None}


Adapt = Callable[[Dataset], Dataset]


class _Lookup:
    """A feed that stays open for single samples."""

    def __init__(self, dataset: Dataset) -> None:
        self.owner = os.getpid()
        self._lock = threading.Lock()
        feed = Feed(
            datasets=(dataset._feed_dataset(whole_dataset=True),),
            shuffle=SHUFFLE_LOOKUP,
            **programs.feed_settings(),
        )
        self._connection, self._start = Connection(feed), ResumePoint(*feed.point())
        self.samples: int = self._connection.wait(feed.count)[0] or 0

    def sample(self, id: int) -> dict[str, Any]:
        with self._lock:
            point = self._start._replace(position=id)
            batch = self._connection.wait(self._connection.feed.copy, point, None)[0]
        assert batch is not None  # every id below the count has a sample
        return {name: values[0] for name, values in batch.items() if name != "__pad__"}


def _optional_name(setting: str, value: str | None) -> str | None:
    if value is not None and (not isinstance(value, str) or not value):
        raise Error(f"{setting} must be a name or None, not {value!r}")
    return None if value is None else c_string(setting, value).decode(errors="replace")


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
            raise Error(
                "fields must not name __key__ or __pad__, which every sample has; a column of such "
                "a name is __stored_key__ or __stored_pad__"
            )
        selection[name] = c_string("fields", alternatives)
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
