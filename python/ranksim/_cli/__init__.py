"""The ranksim-torch command."""

import signal
import sys
import traceback

from ranksim import _core
from ranksim._cli import arguments, commands
from ranksim._launch.forker import Unavailable
from ranksim._report import undecided

_BAD_INPUT, _UNDECIDED = 2, 3


def main(argv: list[str] | None = None) -> int:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        given = arguments.parse(sys.argv[1:] if argv is None else argv)
        try:
            return int(getattr(commands, given.command)(given))
        except (Unavailable, RuntimeError, MemoryError) as problem:
            return commands.publish(undecided(str(problem)), given)
    except _core.InputError as error:
        print(f"error: {_core.printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:  # status 1 would pass for a finding
        traceback.print_exc()
        return _UNDECIDED
