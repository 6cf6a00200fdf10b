"""One run of a script, simulated or on a real library."""

import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ranksim import _core, _stacks
from ranksim._pool import preload, watchdog
from ranksim._pool.pool import gpu_variables, own_pool
from ranksim._protocol import NO_RANK, Form, RealSettings, Script, ScriptTask, SimSettings


@dataclass(frozen=True)
class ScriptCase:
    script: Script
    ranks: int | None  # None for a script that starts its own
    nodes: int
    seed: int
    hash_seeds: tuple[int, ...]
    compares_hash_seeds: bool = False

    def __str__(self) -> str:
        ranks = f"{self.ranks} rank{'s' * (self.ranks != 1)}" if self.ranks else "its own ranks"
        return f"{ranks}; seed {self.seed}; hash seeds {', '.join(map(str, self.hash_seeds))}"

    @property
    def forked_ranks(self) -> int:
        """0 if one process is forked, which starts the ranks."""
        return 0 if self.script.form is Form.PROGRAM else self.ranks or 0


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


class ScriptRunner:
    def __init__(self, script: Script, options: _core.Options, time_s: float | None) -> None:
        """`time_s` limits each run."""
        self.options, self._time_s, self._pool = options, time_s, own_pool()
        self._pool.path = search_path(script)
        self._gpus = gpu_variables(options.gpus)
        self._cancelled = threading.Event()  # ends the runs that other threads are in
        file = source_of(script)
        self._imports = preload.imports_of(file, self._pool.path) if file else []

    def __enter__(self) -> "ScriptRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.trim()

    def warm(self, hash_seeds: tuple[int, ...]) -> None:
        self._pool.prepare(hash_seeds, self._imports, self._gpus)

    def _start(self, case: ScriptCase, host: SimSettings | RealSettings) -> None:
        port = _core.free_port()
        variables = tuple(
            _core.torchrun_variables(rank, case.ranks or 1, case.nodes, port)
            for rank in range(case.ranks or 0)
        )
        task = ScriptTask(case.script, case.forked_ranks, case.seed)
        for rank in range(case.forked_ranks):
            hash_seed = case.hash_seeds[rank % len(case.hash_seeds)]
            self._pool.fork(hash_seed, host, rank, {**variables[rank], **self._gpus}, task)
        if not case.forked_ranks:
            self._pool.fork(
                case.hash_seeds[0],
                host,
                NO_RANK,
                self._gpus,
                replace(task, launches=variables or ({},)),
            )

    @contextmanager
    def _simulated(
        self, case: ScriptCase, prints: bool
    ) -> Iterator[tuple[_core.Trial, _core.Server]]:
        server, options = _core.Server(self._cancelled), self.options
        if self._time_s:
            server.limit_time(self._time_s)
        try:
            self._start(
                case, SimSettings(server.address, options.rules, prints, options.debugged_rank)
            )
            yield self._run(server, case), server
        finally:
            self._pool.end(server.address)

    def _run(self, server: _core.Server, case: ScriptCase) -> _core.Trial:
        return server.run(
            self.options,
            case.forked_ranks,
            case.seed,
            self.options.strict,
            keeps_contributions=case.compares_hash_seeds,
        )

    @contextmanager
    def simulate(
        self, case: ScriptCase, prints: bool
    ) -> Iterator[tuple[_core.Outcome, _core.Server]]:
        """The ranks that are stuck stay alive within the context."""
        with self._simulated(case, prints) as (trial, server):
            outcome = (
                trial.outcome if case.forked_ranks else self._follow(server, case, trial.outcome)
            )
            outcome.subject = _stacks.text_of(case.script.name)
            if case.compares_hash_seeds and outcome.verdict == "clean":
                under_one_seed = replace(case, hash_seeds=case.hash_seeds[:1])
                with self._simulated(under_one_seed, False) as (uniform, _):
                    _core.compare_hash_seeds(outcome, trial, uniform, self.options)
            yield outcome, server

    def _follow(
        self, server: _core.Server, case: ScriptCase, outcome: _core.Outcome
    ) -> _core.Outcome:
        """A script that starts its own ranks may do so several times, and fail afterwards."""
        if outcome.verdict == "clean" and not outcome.ranks:
            advice = "" if case.ranks else "; for a script that is made for torchrun, give --ranks"
            return _core.undecided(
                f"no process called init_process_group, so nothing was checked{advice}"
            )
        while outcome.verdict == "clean":
            later = self._run(server, case).outcome
            if later.verdict == "clean" and not later.ranks:
                break
            later.follow(outcome)
            outcome = later
        return outcome

    def add_real_run(self, case: ScriptCase, outcome: _core.Outcome) -> None:
        backend = self.options.backend
        if obstacle := watchdog.obstacle(backend, case.ranks or outcome.ranks):
            ending = watchdog.Ending("skipped", message=obstacle)
        else:
            with watchdog.Watchdog(backend, self.options.timeout_s) as watch:
                self._start(case, watch.settings)
                ending = watch.follow(case.forked_ranks or 1, self._time_s)
        ending.add_to(outcome, backend)
        if ending.outcome == "skipped":
            outcome.withhold_verdict(ending.message)
