"""A trainer whose steps take 50 ms. Prints, as JSON, its seconds after the first batch:
waiting for the server, in next(), and in all.

usage: python -m bench.waiting URL SETTINGS_JSON
"""

import itertools
import json
import sys
import time
from typing import Any

import shardfeed

STEP_SECONDS = 0.05
STEPS_OF_THE_SECOND_EPOCH = 200


def main(url: str, settings: dict[str, Any]) -> tuple[float, float, float]:
    size = settings.pop("size", None)
    with shardfeed.Loader(url, image=size and shardfeed.Image("jpg", size), **settings) as loader:
        first = iter(loader)
        next(first)
        began, waited = time.monotonic(), 0.0
        time.sleep(STEP_SECONDS)
        asked = time.monotonic()
        second = (batch for _ in [1] for batch in loader)  # begun when the first has ended
        for _ in itertools.chain(first, itertools.islice(second, STEPS_OF_THE_SECOND_EPOCH)):
            waited += time.monotonic() - asked
            time.sleep(STEP_SECONDS)
            asked = time.monotonic()
        return loader.stats()["network_seconds"], waited, time.monotonic() - began


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], json.loads(sys.argv[2]))))
