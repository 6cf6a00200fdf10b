"""One run of a script, simulated or on a real library."""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ranksim import _core
from ranksim._launch import preload, watchdog
from ranksim._launch.forker import NO_RANK, Forker
from ranksim._launch.tasks import Script, ScriptTask
from ranksim._options import Options
from ranksim._rank import session
from ranksim._report import undecided


@dataclass(frozen=True)
class ScriptCase:
    script: Script
    ranks: int | None  # None for a script that starts its own
    nodes: int
    seed: int
    hash_seeds: tuple[int, ...]
    compares_hash_seeds: bool = False


@dataclass
class ScriptRun:
    outcome: _core.Outcome
    server: _core.Server
    sent: list[Any]  # by rank, if it was asked for


def search_path(script: Script) -> list[str]:
    """sys.path as Python would set it for the script."""
    first = os.getcwd() if script.is_module else os.path.dirname(os.path.realpath(script.name))
    return [first, *sys.path[0 if getattr(sys.flags, "safe_path", False) else 1 :]]


def file_of(script: Script) -> str | None:
    return preload.locate(script.name, search_path(script)) if script.is_module else script.name


class ScriptRunner(Forker):
    def __init__(self, script: Script, options: Options) -> None:
        super().__init__(search_path(script))
        self.options = options
        file = file_of(script)
        self._imports = preload.imports_of(file, self.path) if file else []

    def __enter__(self) -> "ScriptRunner":
        return self

    def warm(self, hash_seeds: tuple[int, ...]) -> None:
        self.prepare(hash_seeds, self._imports)

    @contextmanager
    def _started(
        self, case: ScriptCase, address: str, host: object, logs: bool = False
    ) -> Iterator[None]:
        try:
            port = _core.free_port()
            for rank in range(case.ranks) if case.ranks else (NO_RANK,):
                variables = (
                    _core.torchrun_variables(rank, case.ranks, case.nodes, port)
                    if case.ranks
                    else {}
                )
                task = ScriptTask(case.script, rank, case.ranks or 0, case.seed, host, logs)
                hash_seed = case.hash_seeds[max(rank, 0) % len(case.hash_seeds)]
                self.fork(hash_seed, address, rank, variables, task)
            yield
        finally:
            self.end(address)

    @contextmanager
    def simulate(
        self, case: ScriptCase, prints: bool = True, debugged: int | None = None, logs: bool = False
    ) -> Iterator[ScriptRun]:
        """The ranks that are stuck stay alive within the context."""
        server = _core.Server()
        settings = session.Settings(server.address, case.seed, self.options.rules, prints, debugged)
        with self._started(case, server.address, settings, logs):
            trial = self._run(server, case.ranks or 0, case.seed)
            outcome = trial.outcome if case.ranks else self._follow(server, case, trial.outcome)
            outcome.subject = case.script.name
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
            return undecided(
                "no process called init_process_group; for a script that is made for torchrun, give --ranks"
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
            watchdog.Ending("skipped", message=obstacle).add_to(outcome, backend)
            # What was asked for could not be done, whatever was simulated.
            outcome.verdict, outcome.reason = "undecided", obstacle
            return
        with watchdog.Watchdog(backend, self.options.timeout_s) as watch:
            with self._started(case, watch.settings.address, watch.settings):
                ending = watch.follow(case.ranks or 1)
            ending.add_to(outcome, backend)
