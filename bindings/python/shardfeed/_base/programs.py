"""The programs inside the package: the shardfeed command, and the one that prints credentials."""

import os
import shlex
import sys
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
PROGRAM = os.path.join(_PACKAGE, "bin", "shardfeed")
KEY_COMMAND_VARIABLE = "SHARDFEED_KEY_COMMAND"


def key_command() -> str:
    script = os.path.join(_PACKAGE, "_integrations", "keys.py")
    return os.environ.get(KEY_COMMAND_VARIABLE) or shlex.join([sys.executable, script])


def feed_settings() -> dict[str, Any]:
    """The arguments of Feed() that name these programs."""
    return {"server_program": os.fsencode(PROGRAM), "key_command": os.fsencode(key_command())}
