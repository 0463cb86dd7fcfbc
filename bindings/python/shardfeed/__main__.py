"""The shardfeed command: runs the executable that lies inside the package."""

import os
import sys

from shardfeed._settings import PROGRAM


def main() -> None:
    os.execv(PROGRAM, ["shardfeed", *sys.argv[1:]])


if __name__ == "__main__":
    main()
