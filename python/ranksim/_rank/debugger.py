"""Opens pdb on a rank whose own output goes through the server."""

import os
import sys
from types import FrameType, TracebackType

from ranksim import _stacks


class Debugger:
    def __init__(self) -> None:
        self.failure: TracebackType | None = None  # of the exception that ended the rank
        self._terminal: list[int] = []

    def keep_terminal(self) -> None:
        self._terminal = [os.dup(1), os.dup(2)]

    def interact(self, frame: FrameType) -> None:
        import pdb

        for stream, kept in enumerate(self._terminal, start=1):
            os.dup2(kept, stream)
        sys.settrace(None)
        debugger = pdb.Pdb(nosigint=True)
        debugger.reset()
        if self.failure is not None:
            debugger.interaction(None, self.failure)
            return
        owners = {f: _stacks.owner_of(f.f_code.co_filename) for f in _stacks.frames_from(frame)}
        debugger.interaction(max(owners, key=owners.__getitem__), None)
        sys.settrace(None)
