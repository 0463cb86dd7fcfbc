"""The programs inside the package: the shardfeed command, and the one that prints AWS keys."""

import importlib.util
import os
import shlex
import sys
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
PROGRAM = os.path.join(_PACKAGE, "bin", "shardfeed")
KEY_COMMAND_VARIABLE = "SHARDFEED_AWS_KEY_COMMAND"


def aws_key_command() -> str:
    if given := os.environ.get(KEY_COMMAND_VARIABLE):
        return given
    if "botocore" not in sys.modules and importlib.util.find_spec("botocore") is None:
        return ""
    return shlex.join([sys.executable, os.path.join(_PACKAGE, "_integrations", "aws_keys.py")])


def feed_settings() -> dict[str, Any]:
    """The arguments of Feed() that name these programs."""
    return {
        "server_program": os.fsencode(PROGRAM),
        "aws_key_command": os.fsencode(aws_key_command()),
    }
