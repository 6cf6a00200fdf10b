"""The ranksim-torch command."""

import contextlib
import os
import signal
import sys
import traceback
from argparse import Namespace
from typing import NoReturn

from ranksim import _core
from ranksim._cli import arguments, commands
from ranksim._launch.forker import Unavailable
from ranksim._report import undecided

_BAD_INPUT, _UNDECIDED = 2, 3
_CANCELLING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT


class _Cancelled(BaseException):
    """Its argument is the signal."""


def _cancel(number: int, _: object) -> NoReturn:
    for each in _CANCELLING_SIGNALS:  # a second one would cut the clean-up short
        signal.signal(each, lambda *_: None)
    raise _Cancelled(number)


def _remove_reports(given: Namespace) -> None:
    """Or those of an earlier command would pass for this one's verdict."""
    for file in given.reports if getattr(given, "reports_are_ours", False) else ():
        if os.path.isfile(file) and not os.path.islink(file):
            with contextlib.suppress(OSError):
                os.remove(file)


def main(argv: list[str] | None = None) -> int:
    for number in _CANCELLING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _cancel)
    given = Namespace()
    try:
        given = arguments.parse(sys.argv[1:] if argv is None else argv)
        try:
            return int(getattr(commands, given.command)(given))
        except (Unavailable, RuntimeError, MemoryError) as problem:
            return commands.publish(undecided(str(problem)), given)
    except _core.InputError as error:
        print(f"error: {_core.printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except _Cancelled as cancelled:
        _remove_reports(given)
        return 128 + int(cancelled.args[0])
    except Exception:  # status 1 would pass for a finding
        traceback.print_exc()
        return _UNDECIDED
