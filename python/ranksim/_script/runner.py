"""One run of a script, simulated or on a real library."""

import functools
import os
import shutil
import sys
import tempfile
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from ranksim import _core, _stacks
from ranksim._pool import preload, watchdog
from ranksim._pool.pool import LateImports, Unavailable, chooses_threads, gpu_variables, own_pool
from ranksim._protocol import (
    NO_RANK,
    Dataset,
    Form,
    RealSettings,
    Role,
    Script,
    ScriptTask,
    SimSettings,
)

COMPARED_RANKS = 2  # unless the user gives a number

_MOST_RANKS_ON_ALL_CORES = 16  # each has threads of its own


@dataclass(frozen=True)
class ScriptCase:
    script: Script
    ranks: int | None  # None for a script that starts its own
    nodes: int
    seed: int
    hash_seeds: tuple[int, ...]
    compares_hash_seeds: bool = False
    datasets: tuple[Dataset, ...] = ()  # that are shortened

    def __str__(self) -> str:
        ranks = f"{self.ranks} rank{'s' * (self.ranks != 1)}" if self.ranks else "its own ranks"
        seeds = f"seed {self.seed}; hash seeds {', '.join(map(str, self.hash_seeds))}"
        return "; ".join([ranks, *map(str, self.datasets), seeds])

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


@contextmanager
def new_spool() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="ranksim-") as folder:
        yield os.path.realpath(folder)


def _new_layer(spool: str) -> _core.ScratchLayer:
    busy = (os.getcwd(), os.path.expanduser("~"), tempfile.gettempdir(), "/var/tmp")
    shared = [os.fsencode(spool)] if spool else []
    try:
        return _core.ScratchLayer(shared, [os.fsencode(os.path.realpath(each)) for each in busy])
    except RuntimeError as problem:
        raise Unavailable(
            f"the script would run several times, and its files cannot be kept safe here ({problem}). "
            "Allow user namespaces, or give --in-place if the script may change its files"
        ) from None


@contextmanager
def _layer_if(is_wanted: bool, spool: str) -> Iterator[int | None]:
    layer = _new_layer(spool) if is_wanted else None
    try:
        yield layer.holder if layer else None
    finally:
        if layer:
            layer.close()


def _machine_has_layers() -> bool:
    try:
        _new_layer("")
    except Unavailable:
        return False
    return True


class Run(NamedTuple):
    outcome: _core.Outcome
    trial: _core.Trial  # the last, of a script that starts ranks several times
    server: _core.Server
    file_left_behind: str  # by a rank, in any of them


class ScriptRunner:
    def __init__(
        self, script: Script, options: _core.Options, time_s: float | None, repeats: bool
    ) -> None:
        """`time_s` limits each run. If the script `repeats`, each gets a scratch layer."""
        self._has_layers = repeats and not options.in_place
        if self._has_layers:
            _new_layer("")  # so that a machine that has none refuses at once
        # Or else the real run would find the simulated one's checkpoint, and resume from it.
        self._must_spare_files = options.backend != "sim" and not options.in_place
        self._simulates_in_layer = self._has_layers or (
            self._must_spare_files and _machine_has_layers()
        )
        self.options, self._time_s, self._pool = options, time_s, own_pool()
        self._pool.path = search_path(script)
        self._gpus = gpu_variables(options.gpus)
        self._cancelled = threading.Event()  # ends the runs that other threads are in
        # A search and the replay of its case must round alike, on whatever machine.
        self._has_all_cores = options.command is _core.Command.RUN and not chooses_threads()
        self._seen_imports: LateImports = [], []  # in the first run
        self._late_imports: LateImports = [], []
        file = source_of(script)
        self._imports = preload.imports_of(file, self._pool.path) if file else []

    def __enter__(self) -> "ScriptRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        self._pool.trim()

    def warm(self, hash_seeds: tuple[int, ...]) -> None:
        self._pool.prepare(hash_seeds, self._imports, self._gpus, self._late_imports)

    def learn_imports(
        self, hash_seeds: tuple[int, ...], runs_as_before: Callable[[], bool]
    ) -> None:
        """Spares later ranks what the first run imported, if that run then goes the same way."""
        if not self._seen_imports[0]:
            return
        self._late_imports = self._seen_imports
        self.warm(hash_seeds)
        if not runs_as_before():
            self._late_imports = [], []
            self._pool.trim(0)
            self.warm(hash_seeds)

    def _start(self, case: ScriptCase, host: SimSettings | RealSettings) -> None:
        port = _core.free_port()
        variables = tuple(
            _core.torchrun_variables(rank, case.ranks or 1, case.nodes, port)
            for rank in range(case.ranks or 0)
        )
        task = ScriptTask(case.script, case.forked_ranks, case.seed)
        is_alone = isinstance(host, SimSettings) and host.role.is_alone
        gpus = gpu_variables(1) if is_alone and self.options.gpus != 0 else self._gpus
        if not case.ranks and isinstance(host, SimSettings) and host.role.is_compared:
            gpus = gpus or gpu_variables(COMPARED_RANKS)
        for rank in range(case.forked_ranks):
            hash_seed = case.hash_seeds[rank % len(case.hash_seeds)]
            self._pool.fork(hash_seed, host, rank, {**variables[rank], **gpus}, task)
        if not case.forked_ranks:
            self._pool.fork(
                case.hash_seeds[0],
                host,
                NO_RANK,
                gpus,
                replace(task, launches=variables or ({},)),
            )

    @contextmanager
    def _simulated(
        self, case: ScriptCase, settings: SimSettings, unwanted: threading.Event | None
    ) -> Iterator[Run]:
        def is_set() -> bool:
            return self._cancelled.is_set() or (unwanted is not None and unwanted.is_set())

        server = _core.Server(types.SimpleNamespace(is_set=is_set))
        if self._time_s:
            server.limit_time(self._time_s)
        run = functools.partial(
            server.run,
            self.options,
            case.forked_ranks,
            case.seed,
            strict=self.options.strict and not (settings.role.is_alone or settings.role.is_probe),
            keeps_contributions=case.compares_hash_seeds,
            keeps_transcript=settings.role.is_compared,
        )
        with _layer_if(self._simulates_in_layer, settings.spool) as layer:
            try:
                self._start(case, replace(settings, address=server.address, layer=layer))
                trials = [run()]
                outcome = trials[0].outcome if case.forked_ranks else _follow(case, trials, run)
                if not self._seen_imports[0] and case.forked_ranks:
                    self._seen_imports = server.late_imports
                yield Run(outcome, trials[-1], server, max(t.file_left_behind for t in trials))
            finally:
                self._pool.end(server.address)

    @contextmanager
    def simulate(
        self,
        case: ScriptCase,
        prints: bool,
        role: Role = Role.PLAIN,
        spool: str = "",
        compared_ranks: int = 0,
        unwanted: threading.Event | None = None,
    ) -> Iterator[Run]:
        """The ranks that are stuck stay alive within the context. Setting `unwanted` ends the run."""
        options = self.options
        settings = SimSettings(
            address="",
            rules=options.rules,
            prints=prints,
            debugged_rank=None if role.is_compared else options.debugged_rank,
            datasets=case.datasets,
            role=role,
            has_all_cores=self._has_all_cores and (case.ranks or 1) <= _MOST_RANKS_ON_ALL_CORES,
            spool=spool,
            compared_ranks=compared_ranks,
            expected=options.expected,
            skipped=options.skipped,
        )
        with self._simulated(case, settings, unwanted) as run:
            run.outcome.subject = _stacks.text_of(case.script.name)
            if case.compares_hash_seeds and run.outcome.verdict == "clean":
                under_one_seed = replace(case, hash_seeds=case.hash_seeds[:1])
                # Both must be alike in all else, as in their dropout.
                quiet = replace(
                    settings, prints=False, role=Role.RECLOCKED if role.is_compared else role
                )
                with self._simulated(under_one_seed, quiet, unwanted) as uniform:
                    _core.compare_hash_seeds(run.outcome, run.trial, uniform.trial, options)
            yield run

    def _obstacle_after(self, simulated: Run) -> str | None:
        if self._simulates_in_layer or not (self._must_spare_files and simulated.file_left_behind):
            return None
        return (
            f"the real run would find {simulated.file_left_behind} as the simulated one left it. "
            "Allow user namespaces, or give --in-place if that does not matter"
        )

    def add_real_run(self, case: ScriptCase, simulated: Run) -> None:
        backend, outcome = self.options.backend, simulated.outcome
        obstacle = watchdog.obstacle(backend, case.ranks or outcome.ranks)
        if obstacle := obstacle or self._obstacle_after(simulated):
            ending = watchdog.Ending("skipped", message=obstacle)
        else:
            with (
                watchdog.Watchdog(backend, self.options.timeout_s) as watch,
                _layer_if(self._has_layers, os.path.realpath(watch.settings.folder)) as layer,
            ):
                self._start(case, replace(watch.settings, layer=layer, datasets=case.datasets))
                ending = watch.follow(case.forked_ranks or 1, self._time_s)
        ending.add_to(outcome, backend)
        if ending.outcome == "skipped" and outcome.verdict == "clean":
            outcome.withhold_verdict(ending.message)


def _follow(
    case: ScriptCase, trials: list[_core.Trial], run: Callable[[], _core.Trial]
) -> _core.Outcome:
    """A script that starts its own ranks may do so several times, and fail afterwards.

    Each further time is added to the trials.
    """
    outcome = trials[0].outcome
    if outcome.verdict == "clean" and not outcome.ranks:
        advice = "" if case.ranks else "; for a script that is made for torchrun, give --ranks"
        problem = f"no process called init_process_group, so nothing was checked{advice}"
        return _core.undecided(problem)
    while outcome.verdict == "clean":
        later = (following := run()).outcome
        if later.verdict == "clean" and not later.ranks:
            break
        later.follow(outcome)
        outcome = later
        trials.append(following)
    return outcome
