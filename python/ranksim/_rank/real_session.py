"""A process on the real library, which leaves word for the watchdog in a folder."""

import faulthandler
import os
import signal
import time
from pathlib import Path

from ranksim import _core
from ranksim._protocol import NO_RANK, RealSettings
from ranksim._rank import session
from ranksim._rank.imports import ImportWatch


class RealSession:
    def __init__(self, settings: RealSettings) -> None:
        self.settings, self.folder = settings, Path(settings.folder)
        self.imports = ImportWatch(settings.address)
        self._rank, self._pid = NO_RANK, 0

    @property
    def rank(self) -> int:
        return self._rank if self._pid == os.getpid() else NO_RANK

    @property
    def has_been_rank(self) -> bool:
        return self.rank != NO_RANK

    def pulse(self) -> None:
        os.utime(self.folder / "pulse")

    def become(self, rank: int) -> None:
        if self.has_been_rank or rank == NO_RANK:
            return
        self._rank, self._pid = rank, os.getpid()
        self.pulse()
        session.relay_output(_core.Client(self.settings.address, print), rank, self.settings.prints)
        dump = os.open(self.folder / f"stack-{rank}-{self._pid}", os.O_WRONLY | os.O_CREAT)
        faulthandler.register(signal.SIGURG, dump, all_threads=False)

    def meet_outside(self, name: str, ranks: int) -> None:
        """A barrier that no stray call on the group can pair with."""
        (self.folder / f"{name}-{self.rank}").touch()
        self.pulse()
        while not all((self.folder / f"{name}-{rank}").exists() for rank in range(ranks)):
            time.sleep(0.002)

    def finish(self) -> None:
        """Its exit says all."""


AnySession = session.Session | RealSession
