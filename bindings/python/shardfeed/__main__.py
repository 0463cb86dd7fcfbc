"""The shardfeed command: runs the executable that lies inside the package."""

import os
import sys

from shardfeed._base.programs import KEY_COMMAND_VARIABLE, PROGRAM, key_command


def main() -> None:
    os.environ[KEY_COMMAND_VARIABLE] = key_command()
    os.execv(PROGRAM, ["shardfeed", *sys.argv[1:]])


if __name__ == "__main__":
    main()
