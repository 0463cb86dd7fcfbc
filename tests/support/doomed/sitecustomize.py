"""On PYTHONPATH, this has a trainer killed when it asks for more than MOST_BATCHES batches."""

import itertools
import os
import signal

from shardfeed._loader.loader import _Batches

take, calls = _Batches.__next__, itertools.count()


def take_or_die(batches):
    if not batches.ended and next(calls) == int(os.environ["MOST_BATCHES"]):
        os.kill(os.getpid(), signal.SIGKILL)
    return take(batches)


_Batches.__next__ = take_or_die
