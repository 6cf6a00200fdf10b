"""One run of a script, simulated or on a real library."""

import os
import pickle
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ranksim import _core
from ranksim._launch import preload, watchdog
from ranksim._launch.forker import NO_RANK, Forker
from ranksim._launch.tasks import Form, Script, ScriptTask
from ranksim._options import Options
from ranksim._rank import session, stacks
from ranksim._report import undecided


@dataclass(frozen=True)
class ScriptCase:
    script: Script
    ranks: int | None  # None for a script that starts its own
    nodes: int
    seed: int
    hash_seeds: tuple[int, ...]
    compares_hash_seeds: bool = False

    @property
    def forked_ranks(self) -> int:
        """0 if one process is forked, which starts the ranks."""
        return 0 if self.script.form is Form.PROGRAM else self.ranks or 0


@dataclass
class ScriptRun:
    outcome: _core.Outcome
    server: _core.Server
    sent: list[Any]  # by rank, if it was asked for


def search_path(script: Script) -> list[str]:
    """sys.path as Python would set it for the script."""
    is_file = script.form is Form.FILE
    first = os.path.dirname(os.path.realpath(script.name)) if is_file else os.getcwd()
    return [first, *sys.path[0 if getattr(sys.flags, "safe_path", False) else 1 :]]


def file_of(script: Script) -> str | None:
    if script.form is Form.MODULE:
        return preload.locate(script.name + ".__main__", search_path(script))
    return shutil.which(script.name) if script.form is Form.PROGRAM else script.name


def source_of(script: Script) -> str | None:
    return None if script.form is Form.PROGRAM else file_of(script)


class ScriptRunner(Forker):
    def __init__(self, script: Script, options: Options, time_s: float | None) -> None:
        """`time_s` limits each run."""
        super().__init__(search_path(script))
        self.options, self._time_s = options, time_s
        self._cancelled = threading.Event()  # ends the runs that other threads are in
        file = source_of(script)
        self._imports = preload.imports_of(file, self.path) if file else []

    def __enter__(self) -> "ScriptRunner":
        return self

    def close(self) -> None:
        self._cancelled.set()
        super().close()

    def warm(self, hash_seeds: tuple[int, ...]) -> None:
        self.prepare(hash_seeds, self._imports)

    @contextmanager
    def _started(
        self, case: ScriptCase, address: str, host: object, logs: bool = False
    ) -> Iterator[None]:
        try:
            port = _core.free_port()
            variables = tuple(
                _core.torchrun_variables(rank, case.ranks or 1, case.nodes, port)
                for rank in range(case.ranks or 0)
            )
            for rank in range(case.forked_ranks):
                task = ScriptTask(case.script, rank, case.forked_ranks, case.seed, host, logs)
                hash_seed = case.hash_seeds[rank % len(case.hash_seeds)]
                self.fork(hash_seed, address, rank, variables[rank], task)
            if not case.forked_ranks:
                task = ScriptTask(
                    case.script, NO_RANK, 0, case.seed, host, logs, variables or ({},)
                )
                self.fork(case.hash_seeds[0], address, NO_RANK, {}, task)
            yield
        finally:
            self.end(address)

    @contextmanager
    def simulate(
        self, case: ScriptCase, prints: bool = True, debugged: int | None = None, logs: bool = False
    ) -> Iterator[ScriptRun]:
        """The ranks that are stuck stay alive within the context."""
        server = _core.Server(self._cancelled)
        if self._time_s:
            server.limit_time(self._time_s)
        settings = session.Settings(server.address, case.seed, self.options.rules, prints, debugged)
        with self._started(case, server.address, settings, logs):
            trial = self._run(server, case.forked_ranks, case.seed)
            outcome = trial.outcome
            if not case.forked_ranks:
                outcome = self._follow(server, case, outcome)
            outcome.subject = stacks.text_of(case.script.name)
            sent: list[Any] = (
                [pickle.loads(each) if each else [] for each in trial.results] if logs else []
            )
            yield ScriptRun(outcome, server, sent)

    def _run(self, server: _core.Server, ranks: int, seed: int) -> _core.Trial:
        options = self.options
        return server.run(ranks, seed, options.strict, options.timeout_s, options.allow)

    def _follow(
        self, server: _core.Server, case: ScriptCase, outcome: _core.Outcome
    ) -> _core.Outcome:
        """A script that starts its own ranks may do so several times, and fail afterwards."""
        if outcome.verdict == "clean" and not outcome.ranks:
            advice = "" if case.ranks else "; for a script that is made for torchrun, give --ranks"
            return undecided(
                f"no process called init_process_group, so nothing was checked{advice}"
            )
        while outcome.verdict == "clean":
            later = self._run(server, 0, case.seed).outcome
            if later.verdict == "clean" and not later.ranks:
                break
            later.take_warnings(outcome)
            later.calls += outcome.calls
            later.trace_hash = _core.derive_seed(outcome.trace_hash, later.trace_hash)
            if not later.ranks:
                later.ranks, later.rules = outcome.ranks, outcome.rules
            outcome = later
        return outcome

    def add_real_run(self, case: ScriptCase, outcome: _core.Outcome) -> None:
        backend = self.options.backend
        if obstacle := watchdog.obstacle(self, backend, case.ranks or outcome.ranks):
            ending = watchdog.Ending("skipped", message=obstacle)
        else:
            with (
                watchdog.Watchdog(backend, self.options.timeout_s) as watch,
                self._started(case, watch.settings.address, watch.settings),
            ):
                ending = watch.follow(case.forked_ranks or 1, self._time_s)
        ending.add_to(outcome, backend)
        if ending.outcome == "skipped":  # what was asked for was not done, whatever was simulated
            outcome.verdict, outcome.reason = "undecided", ending.message
