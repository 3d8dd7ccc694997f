"""The `trainrt` command, which replaces this process with the program itself."""

import os
import signal
import sys

from ._command import prefer_this_interpreter
from ._library import installed_path


def main() -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    prefer_this_interpreter()
    os.execv(installed_path("command"), ["trainrt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
