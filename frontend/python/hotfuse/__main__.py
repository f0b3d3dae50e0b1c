"""The `hotfuse` command, which is a program inside the package."""

import os
import signal
import sys

from ._process import packaged_openblas


def main() -> None:
    if (library := packaged_openblas()) and not os.environ.get("HOTFUSE_OPENBLAS"):
        os.environ["HOTFUSE_OPENBLAS"] = library
    # Python ignores these, and a program that replaces it would go on doing so.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "bin", "hotfuse"), ["hotfuse", *sys.argv[1:]])


if __name__ == "__main__":
    main()
