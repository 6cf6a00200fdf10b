"""Ranks that run the user's functions, from zygotes that last as long as this process."""

import atexit
import contextlib
import functools
import os
import pickle
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ranksim import _core
from ranksim._launch.forker import Forker, Unavailable
from ranksim._launch.tasks import WorkerTask
from ranksim._options import Options
from ranksim._rank import session
from ranksim._rank.jobs import Job
from ranksim._report import Report, Undecided, undecided

_forkers: dict[int, Forker] = {}  # by process, since a forked child cannot use its parent's


def name_of(function: object) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def forker() -> Forker:
    if os.getpid() not in _forkers:
        _forkers[os.getpid()] = Forker(sys.path)
        atexit.register(_forkers[os.getpid()].close)
    _forkers[os.getpid()].path = [os.path.abspath(each) for each in sys.path]
    return _forkers[os.getpid()]


@contextlib.contextmanager
def undecided_if_unavailable() -> Iterator[None]:
    try:
        yield
    except Unavailable as problem:
        raise Undecided(Report(undecided(str(problem)))) from None


def prepare(hash_seeds: Iterable[int], libraries: Sequence[str]) -> None:
    with undecided_if_unavailable():
        forker().prepare(hash_seeds, libraries)


def fork_workers(address: str, ranks: int, hash_seeds: Sequence[int], host: object) -> None:
    for rank in range(ranks):
        variables = _core.torchrun_variables(rank, ranks, 1, 0)
        seed = hash_seeds[rank % len(hash_seeds)]
        forker().fork(seed, address, rank, variables, WorkerTask(rank, host))


class Crew:
    """Simulated ranks that can serve one run after another. They start on the first."""

    def __init__(
        self, size: int, hash_seeds: Sequence[int], options: Options, prints: bool
    ) -> None:
        self.size, self._hash_seeds, self._options, self._prints = (
            size,
            hash_seeds,
            options,
            prints,
        )
        self._server: _core.Server | None = None
        self.cancelled = threading.Event()  # ends a run that another thread is in, and all later

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def start(self) -> _core.Server:
        if self.cancelled.is_set():
            raise RuntimeError("the run was cancelled")
        if self._server is None:
            self._server = _core.Server(self.cancelled)
            address = self._server.address
            settings = session.Settings(address, 0, self._options.rules, self._prints)
            with undecided_if_unavailable():
                fork_workers(address, self.size, self._hash_seeds, settings)
        return self._server

    def dismiss(self) -> None:
        dismiss([self])

    def give_up_server(self) -> _core.Server | None:
        server, self._server = self._server, None
        return server

    def run(self, jobs: Sequence[Job], seed: int, **plan: Any) -> _core.Trial:
        fit_for_more, options = False, self._options
        try:
            server = self.start()
            sent = [pickle.dumps((len(jobs), job)) for job in jobs]
            trial = server.run(
                len(jobs), seed, options.strict, options.timeout_s, options.allow, sent, **plan
            )
            fit_for_more = server.abort_paused()
            return trial
        finally:
            if not fit_for_more:
                self.dismiss()


def dismiss(crews: Iterable[Crew]) -> None:
    """All at once, since ending a process takes as long as forking it."""
    servers = [server for crew in crews if (server := crew.give_up_server()) is not None]
    if servers:
        with contextlib.suppress(Unavailable):
            forker().end(*(server.address for server in servers))
