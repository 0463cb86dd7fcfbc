"""The rules for folders that docs/architecture.md gives."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.release_only

PRODUCT = ("sampler", "io", "runtime", "bindings")
MAX_MODULES = 15


def layers(*folders, on=()):
    """Each folder may use those after it in the list, and those in `on`."""
    return {folder: {*folders[at + 1 :], *on} for at, folder in enumerate(folders)}


IO_NAMES = "index shard cache cloud requests transports codecs locations formats reactor base"
IO = [f"io/{name}" for name in IO_NAMES.split()]
FORMATS = ["io/formats", "io/formats/values"]
SHARED = ["runtime/ipc", "io/locations", *FORMATS, "io/reactor", "io/base", "sampler"]
CLIENT = ["runtime/client", "io/cloud", *SHARED]
SERVER_NAMES = "report shaping readahead stream lanes memory dataset exchange"
SERVER = ["runtime/server", *(f"runtime/server/{name}" for name in SERVER_NAMES.split())]
LIBRARY = ["bindings/c", "runtime/image", *CLIENT]
COMMAND = ["bindings/cli/common", *LIBRARY, *SERVER, *IO, "io/parquet"]

MAY_USE = {
    "sampler": set(),
    "sampler/tokens": {"sampler"},
    **layers(*IO),
    **layers(*IO[:2], on=[*IO[2:], *FORMATS]),  # These two pass filters on to scans.
    # Only the list of formats and the writer of shards know tar.
    "io/formats": {"io/formats/jsonl", "io/formats/tar", "io/formats/values", "io/base"},
    "io/formats/jsonl": {"io/formats", "io/formats/values", "io/base"},
    "io/formats/tar": {"io/formats", "io/formats/jsonl", "io/formats/values", "io/base"},
    "io/formats/values": {"io/formats", "io/base"},
    "io/formats/parquet": {"io/formats/jsonl", "io/formats/values", "io/base"},
    "io/formats/parquet/pages": {
        "io/formats/parquet",
        "io/formats/jsonl",
        "io/formats/values",
        "io/base",
    },
    "io/parquet": {*IO[1:], "io/formats/parquet", "io/formats/parquet/pages", "io/formats/values"},
    "runtime/ipc": {*SHARED},
    "runtime/client": {*CLIENT},
    "runtime/tokens": {"runtime/client", "sampler/tokens", *SHARED},
    "runtime/image": {"runtime/client", *SHARED},
    **layers(*SERVER, on=[*SHARED, *IO, "io/parquet"]),
    "bindings/c": {*LIBRARY},
    "bindings/python/ext": {"bindings/python/ext/tokens", *LIBRARY},
    "bindings/python/ext/tokens": {"bindings/python/ext", "runtime/tokens"},
    "bindings/cli": {"bindings/cli/commands", "bindings/cli/stats", "bindings/cli/pack", *COMMAND},
    "bindings/cli/commands": {*COMMAND},
    "bindings/cli/stats": {*COMMAND},
    "bindings/cli/pack": {"io/formats/tar", *COMMAND},
    "bindings/cli/common": {*COMMAND},
}


def product_files(pattern):
    return [path.relative_to(ROOT) for top in PRODUCT for path in (ROOT / top).rglob(pattern)]


def includes():
    """Pairs of a C file of the product and a header of the product that it includes."""
    return [
        (path, Path(header))
        for path in product_files("*.[ch]")
        for header in re.findall(r'^#include "(.+)"', (ROOT / path).read_text(), re.MULTILINE)
    ]


def find_cycle(edges):
    graph = defaultdict(set)
    for user, used in edges:
        graph[user] |= {used} - {user}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_a_cycle_would_be_found():
    assert find_cycle([("a", "a"), ("a", "b"), ("b", "c")]) is None
    assert set(find_cycle([("a", "b"), ("b", "c"), ("c", "a")])) == {"a", "b", "c"}


def test_no_c_modules_form_a_cycle():
    edges = [(path.with_suffix(""), header.with_suffix("")) for path, header in includes()]
    assert len(edges) > 300
    assert find_cycle(edges) is None


def test_no_python_modules_form_a_cycle():
    package = ROOT / "bindings/python"
    edges = [
        (".".join(path.relative_to(package).with_suffix("").parts), used)
        for path in package.rglob("*.py")
        for used in re.findall(r"^from (shardfeed\.\S+) import", path.read_text(), re.MULTILINE)
    ]
    assert len(edges) > 50
    assert find_cycle(edges) is None


def test_each_folder_includes_only_what_it_may_use():
    assert {str(path.parent) for path in product_files("*.[ch]")} == set(MAY_USE)
    assert [
        f"{path} includes {header}"
        for path, header in includes()
        if header.parent != path.parent and str(header.parent) not in MAY_USE[str(path.parent)]
    ] == []


def test_no_folder_has_too_many_modules():
    modules = defaultdict(set)
    for path in product_files("*.[ch]") + product_files("*.py"):
        modules[str(path.parent)].add(path.stem)
    assert {folder: len(own) for folder, own in modules.items() if len(own) > MAX_MODULES} == {}


def test_the_sampler_has_no_way_to_io_or_time():
    sources = "".join(path.read_text() for path in (ROOT / "sampler").rglob("*.[ch]"))
    headers = set(re.findall(r"#include <(.+)\.h>", sources))
    assert headers <= {"assert", "stdbool", "stddef", "stdint", "stdlib", "string"}
