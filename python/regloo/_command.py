"""The `regloo` command, which is a program inside this package."""

import os
import signal
import sys

from . import prefix


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and so would the ranks.
        signal.signal(number, signal.SIG_DFL)
    program = str(prefix() / "bin/regloo")
    os.execv(program, [program, *sys.argv[1:]])
