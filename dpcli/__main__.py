"""The entry point. It loads next to nothing before Ctrl-C is taken care of."""

import os
import signal
import sys
from typing import NoReturn


def _end_quietly(*_: object) -> NoReturn:
    os._exit(130)


def _interrupt(*_: object) -> NoReturn:
    # An import may turn the interrupt into an error of its own, and a finaliser prints and goes on.
    sys.excepthook = sys.unraisablehook = _end_quietly
    raise KeyboardInterrupt


def main() -> NoReturn:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as it is for a job in the background
        signal.signal(signal.SIGINT, _interrupt)
    from dpcli.cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
