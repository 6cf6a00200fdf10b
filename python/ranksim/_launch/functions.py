"""Ranks that run the user's functions, from zygotes that last as long as this process."""

import atexit
import contextlib
import dataclasses
import functools
import hashlib
import io
import marshal
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle

from ranksim import _core
from ranksim._launch import hash_seeds, preload
from ranksim._launch.forker import Forker, Unavailable
from ranksim._launch.tasks import WorkerTask
from ranksim._options import Options
from ranksim._rank import session, stacks
from ranksim._rank.jobs import Job, Payload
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


class _Packer(cloudpickle.Pickler):
    """Notes which modules a pickle needs."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: dict[str, None] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle's own way may drop the file's name
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, types.ModuleType):
            self.modules[value.__name__] = None
        elif isinstance(value, type | types.FunctionType):
            self.modules[value.__module__] = None
        return super().reducer_override(value)


def _own_file(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file if file and stacks.owner_of(file) is stacks.Owner.USER else None


def _travels_by_value(name: str) -> bool:
    """A rank imports the user's other modules, but should not have to import their tests."""
    if not _own_file(name):
        return False
    last = name.rpartition(".")[2]
    is_test = last.startswith("test_") or last.endswith("_test") or last == "conftest"
    return is_test or preload.locate(name, sys.path) != _own_file(name)


def pack(value: object) -> Payload:
    """Makes a function, with all that it refers to, ready for the ranks, and them for it."""
    by_value: list[types.ModuleType] = []
    try:
        while True:
            file = io.BytesIO()
            packer = _Packer(file)
            try:
                packer.dump(value)
            except Exception as error:
                raise TypeError(
                    f"the function or its data cannot be sent to the ranks: {error}"
                ) from error
            known = cloudpickle.list_registry_pickle_by_value()
            more = [
                n
                for n in packer.modules
                if n not in known and n != "__main__" and _travels_by_value(n)
            ]
            if not more:
                break
            for name in more:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                by_value.append(sys.modules[name])
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)

    libraries = []
    for name in packer.modules:
        if own := _own_file(name):
            libraries += [
                each for each in preload.imports_of(own, sys.path) if "pytest" not in each
            ]
        elif name in sys.modules and name != "__main__":
            libraries.append(name)
    with undecided_if_unavailable():
        forker().prepare(hash_seeds.derived(0, 2), libraries)
    return Payload(hashlib.blake2b(file.getvalue(), digest_size=16).digest(), file.getvalue())


def fork_workers(address: str, ranks: int, host: object) -> None:
    seeds = hash_seeds.derived(0, 2)
    for rank in range(ranks):
        variables = _core.torchrun_variables(rank, ranks, 1, 0)
        forker().fork(seeds[rank % len(seeds)], address, rank, variables, WorkerTask(rank, host))


class Crew:
    """Simulated ranks that can serve one run after another. They start on the first."""

    def __init__(self, size: int, rules: str | None, prints: bool) -> None:
        self.size, self.rules, self._prints = size, rules, prints
        self._server: _core.Server | None = None
        self._holds: dict[int, bytes] = {}  # the digest of each rank's payload

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def dismiss(self) -> None:
        if self._server is not None:
            with contextlib.suppress(Unavailable):
                forker().end(self._server.address)
        self._server, self._holds = None, {}

    def run(self, jobs: Sequence[Job], options: Options, seed: int, **plan: Any) -> _core.Trial:
        fit_for_more = False
        try:
            if self._server is None:
                self._server = _core.Server()
                settings = session.Settings(self._server.address, 0, self.rules, self._prints)
                with undecided_if_unavailable():
                    fork_workers(self._server.address, self.size, settings)
            sent = [self._encode(rank, len(jobs), job) for rank, job in enumerate(jobs)]
            trial = self._server.run(
                len(jobs), seed, options.strict, options.timeout_s, sent, **plan
            )
            fit_for_more = self._server.abort_paused()
            return trial
        finally:
            if not fit_for_more:
                self.dismiss()

    def _encode(self, rank: int, ranks: int, job: Job) -> bytes:
        if self._holds.get(rank) == job.payload.digest:
            job = dataclasses.replace(job, payload=Payload(job.payload.digest, b""))
        self._holds[rank] = job.payload.digest
        return pickle.dumps((ranks, job))


_MOST_WARM_CREWS = 2

_warm: dict[tuple[int, str | None], tuple[object, list[Crew]]] = {}  # by process and rules


def warm_crews(size: int, rules: str | None) -> list[Crew]:
    """The ranks that all searches share, for as long as fresh ones would start the same.

    A crew keeps one core busy, since its ranks take turns.
    """
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    circumstances = variables, os.getcwd(), list(sys.path), forker().imports_made
    count = min(_MOST_WARM_CREWS, len(os.sched_getaffinity(0)))
    before, crews = _warm.get(
        (os.getpid(), rules), (None, [Crew(size, rules, False) for _ in range(count)])
    )
    for crew in crews:
        if before != circumstances or crew.size < size:
            crew.dismiss()
            crew.size = max(crew.size, size)
    _warm[os.getpid(), rules] = circumstances, crews
    return crews


def forget_warm_crews() -> None:
    while _warm:
        for crew in _warm.popitem()[1][1]:
            crew.dismiss()


def fresh_runs(rules: str | None, prints: bool) -> Callable[..., _core.Trial]:
    """Like Crew.run, with new processes for each run. Only the first run prints."""
    printing = iter([prints])

    def run(jobs: Sequence[Job], *args: Any, **plan: Any) -> _core.Trial:
        with Crew(len(jobs), rules, next(printing, False)) as crew:
            return crew.run(jobs, *args, **plan)

    return run
