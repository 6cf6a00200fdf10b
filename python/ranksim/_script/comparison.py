"""The runs that compare a script on many ranks with the same on one."""

import functools
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ranksim import _core
from ranksim._core import Grounds
from ranksim._pool.pool import in_parallel
from ranksim._protocol import Role
from ranksim._script.runner import Run, ScriptCase, ScriptRunner, new_spool

Answer = TypeVar("Answer")


def problem_in(outcome: _core.Outcome) -> str:
    return outcome.headline[1] if outcome.headline else outcome.reason


def on_one_rank(case: ScriptCase) -> ScriptCase:
    """A script that starts its own ranks gets one GPU."""
    return replace(case, ranks=case.ranks and 1, nodes=1, compares_hash_seeds=False)


class Comparison:
    """Two runs go side by side at a time: the many and their twin with another clock, and then the
    one rank and the many with changed results."""

    def __init__(self, runner: ScriptRunner, case: ScriptCase) -> None:
        self._runner, self._case = runner, case
        self._spool, self._ranks = "", 0
        self._needs_no_twin = threading.Event()

    def judge(self, prints: bool, conclude: Callable[[Run], Answer]) -> Answer:
        """`conclude` is called while the ranks that are stuck still live."""
        with new_spool() as self._spool:
            first = functools.partial(self._run_many, prints)
            many, reclocked = in_parallel([first, self._run_twin], daemon=False)
            if many.outcome.verdict == "clean":
                self._compare(many.outcome, many.trial, reclocked or many.trial)
                return conclude(many)
        if many.outcome.verdict == "undecided":
            return conclude(many)
        # A fault of the run counts only if it also shows as the script is, with its dropout.
        with self._runner.simulate(self._case, prints=False) as plain:
            if plain.outcome.verdict == "clean":
                problem = f"the script fails only as it is compared, with its dropout off: {problem_in(many.outcome)}"
                plain.outcome.leave_undecided(problem, Grounds.REFUSED)
            return conclude(plain)

    def _run_many(self, prints: bool) -> Run:
        needs_twin = False
        try:
            with self._runner.simulate(self._case, prints, Role.MANY, self._spool) as run:
                needs_twin = run.outcome.verdict == "clean" and _core.may_report_on_peers(run.trial)
                return run
        finally:
            if not needs_twin:
                self._needs_no_twin.set()

    def _run_twin(self) -> _core.Trial | None:
        try:
            return self._run(Role.RECLOCKED, self._needs_no_twin)[1]
        except RuntimeError:
            if not self._needs_no_twin.is_set():
                raise
            return None

    def _run(
        self, role: Role, unwanted: threading.Event | None = None
    ) -> tuple[_core.Outcome, _core.Trial]:
        case = replace(self._case, compares_hash_seeds=False)
        case = on_one_rank(case) if role.is_alone else case
        with self._runner.simulate(case, False, role, self._spool, self._ranks, unwanted) as run:
            return run.outcome, run.trial

    def _run_alone(self, many: _core.Trial) -> tuple[_core.Outcome, _core.Trial]:
        """A script may keep its global batch by accumulating more batches on fewer ranks."""
        joined = self._run(Role.ONE)
        has_fewer_steps = _core.steps_of(joined[1]) < _core.steps_of(many)
        if has_fewer_steps and not _core.compared_steps_of(joined[1]):
            accumulated = self._run(Role.ONE_ACCUMULATING)
            return accumulated if _core.compared_steps_of(accumulated[1]) else joined
        return joined

    def _run_perturbed(self, many: _core.Trial) -> list[_core.Trial]:
        """A script may refuse the changed results, or train on them. Then they are changed less."""
        if not _core.may_report_on_peers(many):
            return []
        outcome, trial = self._run(Role.PERTURBED)
        if outcome.verdict == "clean" and _core.trains_alike(many, trial):
            return [trial]
        return [trial, self._run(Role.GENTLY_PERTURBED)[1]]

    def _compare(self, outcome: _core.Outcome, many: _core.Trial, reclocked: _core.Trial) -> None:
        self._ranks = outcome.ranks
        (alone, one), perturbed = in_parallel(
            [
                functools.partial(self._run_alone, many),
                functools.partial(self._run_perturbed, many),
            ],
            daemon=False,
        )
        if alone.verdict != "clean":
            problem = f"there is nothing to compare with, since the run on one rank fails: {problem_in(alone)}"
            outcome.leave_undecided(problem, Grounds.REFUSED)
        elif alone.ranks != 1 or outcome.ranks == 1:
            outcome.leave_undecided(
                "the script starts its own ranks, and as many with one GPU as with more; start it "
                "as torchrun would, or have it count the GPUs",
                Grounds.CHECKED,
            )
        else:
            _core.compare_with_one_rank(
                outcome, many, one, reclocked, perturbed, self._runner.options
            )
