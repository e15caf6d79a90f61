"""`python -m coresample` is the command line. Scripts then run under this very interpreter."""

import os
import signal
import sys

from ._command import Error, find


def main() -> None:
    try:
        command = find()
        # Python ignores these for itself, and the program would inherit that.
        for number in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        os.execv(command, [command, f"--python={sys.executable}", *sys.argv[1:]])
    except (Error, OSError) as error:
        print(f"coresample: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
