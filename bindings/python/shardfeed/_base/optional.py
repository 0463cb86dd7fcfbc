"""Packages that shardfeed uses if they are installed, and imports only when it needs them."""

import importlib
from types import ModuleType

from shardfeed._native import Error


def installed(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def require_module(name: str, purpose: str, package: str = "") -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Error(f"{purpose} needs a package: pip install {package or name}") from error
