"""Opens pdb on a rank whose own output goes through the server."""

import os
import sys
from types import FrameType, TracebackType

from ranksim._rank import stacks

failure: TracebackType | None = None  # of the exception that ended the rank
_terminal: list[int] = []


def keep_terminal() -> None:
    _terminal[:] = [os.dup(1), os.dup(2)]


def interact(frame: FrameType) -> None:
    import pdb

    for stream, kept in enumerate(_terminal, start=1):
        os.dup2(kept, stream)
    sys.settrace(None)
    debugger = pdb.Pdb(nosigint=True)
    debugger.reset()
    if failure is not None:
        debugger.interaction(None, failure)
        return
    owners = {each: stacks.owner_of(each.f_code.co_filename) for each in stacks.frames_from(frame)}
    debugger.interaction(max(owners, key=owners.__getitem__), None)
    sys.settrace(None)
