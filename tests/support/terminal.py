"""Running the command on a terminal."""

import contextlib
import os
import pty
import subprocess

from tests.support.processes import COMMAND


def on_terminal(*arguments, until=None):
    """What it shows there, up to its end or until that function accepts the text."""
    terminal, its_end = pty.openpty()
    shown = b""
    with subprocess.Popen([COMMAND, *map(str, arguments)], stdout=its_end, stderr=its_end) as child:
        os.close(its_end)
        with contextlib.suppress(OSError):  # a terminal's way to end
            while not (until and until(shown.decode(errors="replace"))):
                shown += os.read(terminal, 9999)
            child.kill()
    os.close(terminal)
    return shown.decode(errors="replace")
