"""The ranksim-torch command."""

import signal
import sys
import traceback
from typing import NoReturn

from ranksim import _core
from ranksim._pool.pool import Unavailable
from ranksim._script import arguments
from ranksim._script.commands import Commands

_BAD_INPUT, _UNDECIDED = 2, 3


class _Cancelled(BaseException):
    """Its argument is the signal."""


def _cancel(number: int, _: object) -> NoReturn:
    for each in _core.CANCELLING_SIGNALS:  # a second one would cut the clean-up short
        signal.signal(each, lambda *_: None)
    raise _Cancelled(number)


def main(argv: list[str] | None = None) -> int:
    handlers = {number: signal.getsignal(number) for number in _core.CANCELLING_SIGNALS}
    commands = None
    try:
        for number, handler in handlers.items():
            signal.signal(number, handler if handler == signal.SIG_IGN else _cancel)
        given = arguments.parse(sys.argv[1:] if argv is None else argv)
        commands = Commands(given)
        try:
            return int(getattr(commands, given.command.name.lower())())
        except (Unavailable, RuntimeError, MemoryError) as problem:
            return _core.undecided(str(problem)).publish(given.options)
    except _core.InputError as error:
        print(f"error: {_core.printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except _Cancelled as cancelled:
        handlers.clear()
        if commands and commands.older_reports:
            commands.older_reports.remove()
        return 128 + int(cancelled.args[0])
    except Exception:  # status 1 would pass for a finding
        traceback.print_exc()
        return _UNDECIDED
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
