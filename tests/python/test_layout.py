import re

import pytest

from tests.support.processes import ROOT


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("module", "allowed"),
    [("sampler", {"sampler"}), ("io", {"io"}), ("runtime", {"runtime", "io", "sampler"})],
)
def test_modules_include_only_what_lies_below_them(module, allowed):
    sources = "".join(path.read_text() for path in (ROOT / module).rglob("*.[ch]"))
    assert set(re.findall(r'#include "(\w+)', sources)) == allowed


@pytest.mark.release_only
def test_the_sampler_has_no_way_to_io_or_time():
    sources = "".join(path.read_text() for path in (ROOT / "sampler").glob("*.[ch]"))
    headers = set(re.findall(r"#include <(.+)\.h>", sources))
    assert headers <= {"assert", "stdbool", "stdint", "stdlib", "string"}
