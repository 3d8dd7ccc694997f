"""The `trainrt` command, which replaces this process with the program itself."""

import os
import signal
import sys

from ._library import installed_path


def main() -> None:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Jinja2 and pyarrow are then found in the environment into which pip installed this package.
    if not os.environ.get("TRAINRT_PYTHON") and sys.executable:
        os.environ["TRAINRT_PYTHON"] = sys.executable
    os.execv(installed_path("command"), ["trainrt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
