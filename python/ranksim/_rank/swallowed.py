"""Remembers the last exception that passed through the user's own code."""

import sys
from types import FrameType
from typing import Any

from ranksim._rank import stacks

_ROUTINE = (StopIteration, StopAsyncIteration, GeneratorExit, ImportError, SystemExit)

_last: tuple[str, stacks.Stack] = ("", [])
_last_id = 0


def watch() -> None:
    """Starts afresh in this thread, unless a debugger or a coverage tool is tracing it."""
    global _last
    _last = ("", [])
    if sys.gettrace() is None:
        sys.settrace(_on_call)


def last() -> tuple[str, stacks.Stack]:
    return _last


def _on_call(frame: FrameType, _event: str, _argument: object) -> Any:
    if stacks.owner_of(frame.f_code.co_filename) is not stacks.Owner.USER:
        return None
    frame.f_trace_lines = False
    return _on_event


def _on_event(frame: FrameType, event: str, argument: Any) -> Any:
    global _last, _last_id
    if event == "exception" and not issubclass(argument[0], _ROUTINE):
        # The same exception is seen again in each frame that it leaves.
        described = stacks.describe_exception(argument[1]).partition("\n")[0]
        if (id(argument[1]), described) != (_last_id, _last[0]):
            _last, _last_id = (described, stacks.stack_of(frame)), id(argument[1])
    return _on_event
