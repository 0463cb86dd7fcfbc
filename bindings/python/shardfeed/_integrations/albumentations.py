"""Makes Albumentations' pipelines draw from the global generators, which are seeded per sample.

A pipeline has generators of its own. Every forked worker would start from the same state of those,
in every epoch, and a sample's augmentation would depend on which worker gets it.
"""

import contextlib
import gc
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

# The search runs for each batch, since a trainer may swap its pipeline. These limits bound it.
_MAX_OBJECTS = 2000
_MAX_ITEMS = 256  # a larger container holds data
_LIBRARIES = {"PIL", "albumentations", "cv2", "numpy", "shardfeed", "torch", "torchvision"}
_LIBRARIES |= sys.stdlib_module_names - {"__main__"}
_ATOMS = {type(None), bool, int, float, str, bytes}


@contextlib.contextmanager
def on_global_generators(functions: Sequence[object]) -> Iterator[None]:
    """Switch the pipelines that `functions` refer to, and restore their generators afterwards."""
    library = sys.modules.get("albumentations")
    names = ("BaseCompose", "BasicTransform")
    kinds = tuple(getattr(library, name) for name in names if hasattr(library, name))
    with contextlib.ExitStack() as restore:
        for pipeline in _reachable(functions, kinds) if kinds else ():
            # Versions without this method use the global generators anyway.
            if hasattr(pipeline, "set_random_state"):
                _lend_generators(pipeline, restore)
        yield


def _lend_generators(pipeline: Any, restore: contextlib.ExitStack) -> None:
    numpy = sys.modules["numpy.random"]
    before = [(part, dict(vars(part))) for part in _parts(pipeline)]
    python: Any = random.random  # a method of the global generator
    pipeline.set_random_state(numpy.Generator(numpy.get_bit_generator()), python.__self__)
    # Calling set_random_state() again would not restore the pipeline, because the call also turns
    # off its own seeding in a DataLoader's workers. So the changed attributes are put back.
    for part, old in before:
        changed = {name: value for name, value in old.items() if vars(part).get(name) is not value}
        restore.callback(vars(part).update, changed)


def _parts(pipeline: Any) -> Iterator[Any]:
    yield pipeline
    for part in getattr(pipeline, "transforms", ()):
        if hasattr(part, "set_random_state"):
            yield from _parts(part)


def _reachable(roots: Sequence[object], kinds: tuple[type, ...]) -> Iterator[Any]:
    """The instances of `kinds`, nearest first. No code of the objects on the way is run."""
    seen = {id(root): root for root in roots}
    queue = deque(seen.values())
    while queue:
        value = queue.popleft()
        if issubclass(type(value), kinds):
            yield value
        elif len(seen) < _MAX_OBJECTS:
            for other in _referred_to_by(value):
                if type(other) not in _ATOMS and id(other) not in seen:
                    seen[id(other)] = other
                    queue.append(other)


def _referred_to_by(value: Any) -> Iterable[object]:
    kind = type(value)
    if kind is FunctionType:
        own = [value.__closure__, value.__defaults__, value.__kwdefaults__]
        return own if _is_of_a_library(value) else [*own, *_globals_of(value)]
    if issubclass(kind, type):
        return () if _is_of_a_library(value) else [*vars(value).values(), *value.__bases__]
    if issubclass(kind, ModuleType):
        return ()
    for container in (dict, list, tuple, set, frozenset, deque):
        if issubclass(kind, container) and container.__len__(value) > _MAX_ITEMS:
            return ()
    return gc.get_referents(value)


def _is_of_a_library(definition: Any) -> bool:
    return str(getattr(definition, "__module__", "")).partition(".")[0] in _LIBRARIES


def _globals_of(function: FunctionType) -> list[object]:
    """The globals that the function's code names, including the members of the user's modules, as
    in `augmentations.train(image=...)`."""
    names = list(_names_in(function.__code__))
    found: list[object] = []
    spaces = [function.__globals__]
    for space in spaces:  # the list grows meanwhile
        for value in (space[name] for name in names if name in space):
            if not issubclass(type(value), ModuleType):
                found.append(value)
                continue
            inner = object.__getattribute__(value, "__dict__")  # this does not load a lazy module
            package = str(inner.get("__name__")).partition(".")[0]
            if package not in _LIBRARIES and not any(inner is known for known in spaces):
                spaces.append(inner)
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
