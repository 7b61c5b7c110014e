"""The `tabdelta` command."""

import signal
import sys

from . import _tabdelta


def main() -> None:
    # The command handles Ctrl-C itself.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _tabdelta.main(sys.argv)


if __name__ == "__main__":
    main()
