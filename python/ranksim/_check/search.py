"""The search for a failing case, on the processes of one check."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ranksim import _core, _defaults
from ranksim._check import forms
from ranksim._check.hosts import Hosts
from ranksim._check.life_cycle import LIFE_CYCLES
from ranksim._check.row_cases import RowCase
from ranksim._check.settings import standard_of
from ranksim._check.subject import Batch
from ranksim._check.trials import Bench, Trials
from ranksim._core import Effort, Grounds, Purpose
from ranksim._launch import hash_seeds
from ranksim._launch.forker import in_parallel
from ranksim._rank.payloads import MemoryFile
from ranksim._report import undecided

_CASES_AT_ONCE = 4  # enough to keep the crews and the reference busy
_PROBED_ROWS = 8
_MOST_ROWS_IN_SMALL_CASE = 256

# Telling chance from a fault takes 64 more runs of a case, so it is done only this often.
_MOST_CHANCE_TESTS = 4

# Of the cases that passed, so many are run again with sets in opposite orders, and in fresh
# processes if the code keeps state.
_CASES_WITH_OPPOSED_SETS = 3
_CASES_IN_FRESH_PROCESSES = 10

_CASES_WITH_UNEVEN_ROUNDS = 30


@dataclasses.dataclass
class Found:
    outcome: _core.Outcome
    case: RowCase | None = None  # the smallest that fails


class Search:
    def __init__(self, bench: Bench, hosts: Hosts, notices: list[str]) -> None:
        self.bench, self._hosts, self._notices = bench, hosts, notices
        self._settings, self._subject = bench.settings, bench.subject
        self.passed: dict[RowCase, None] = {}
        self.has_run_to_an_end = False
        self.progress = _core.Progress(_defaults.progress_descriptor)
        self._deadline = time.monotonic() + (self._settings.time_s or float("inf"))
        self._begun = self._chance_tests = 0
        self._is_undecided = False  # unless a fault is found
        self._keeps_state = self._caches = False
        self._learn_habits()

    # ---- What the code takes ----

    def _on_one_rank(self, *batches: Batch) -> Trials:
        case = RowCase((batches,), is_sharded=self._subject.shards)
        return Trials(self.bench, case, self._hosts.warm)

    @property
    def _first_rows(self) -> range:
        return range(min(self._subject.dataset.rows, _PROBED_ROWS))

    def _learn_habits(self) -> None:
        probe = self._on_one_rank(Batch((self._first_rows,))).habits
        searches = self._settings.case is None
        tasks = [probe, *[self._hosts.warm.start_ranks] * searches]
        if habits := in_parallel(tasks, daemon=False)[0]:
            self._hosts.preload(habits.leftovers.libraries)
            self._keeps_state, self._caches = habits.leftovers.keeps_state, habits.caches
            self.bench = dataclasses.replace(self.bench, needs_group=not habits.is_of_torchmetrics)

    @functools.cached_property
    def presentations(self) -> Sequence[str]:
        """Those that the code takes on one rank."""
        wanted: Sequence[str] = ["given"]
        if self._settings.scalars == "mixed":
            wanted = forms.MIXED
        elif self._settings.scalars == "auto" and self._subject.dataset.has_python_numbers():
            wanted = ["given", "numpy_scalars"]
        if len(wanted) == 1:
            return wanted
        taken = [
            name for name in wanted if self._on_one_rank(Batch((self._first_rows,), name)).works()
        ]
        return taken if "given" in taken else wanted

    @functools.cached_property
    def has_empty_batches(self) -> bool:
        if not self._subject.shards or self._settings.layouts != "any":
            return False
        if not all(column.has_empty_batches for column in self._subject.dataset.columns):
            return False
        rows = self._first_rows
        halves = [
            Batch((half,)) for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if half
        ]
        trials = self._on_one_rank(
            *(each for half in halves for each in (Batch(()), half)), Batch(())
        )
        if refuses := _core.refuses_empty_batches(trials):
            self._notices.append(_core.NO_EMPTY_BATCHES_NOTICE)
        return not refuses

    def _space(self) -> _core.RowSpace:
        return _core.RowSpace(
            ranks=self._settings.ranks,
            rows=self._subject.dataset.rows,
            layouts=self._settings.layouts,
            empty_batches=self.has_empty_batches,
            presentations=len(self.presentations),
            presents_by_rank=self._settings.scalars != "mixed",
            life_cycles=len(LIFE_CYCLES) if self._subject.is_metric else 1,
            seed=self._settings.options.seed,
        )

    def _case_of(self, drawn: Any, lives: Sequence[str] = LIFE_CYCLES) -> RowCase:
        return RowCase.drawn(drawn, self.presentations, lives, self._subject.shards)

    # ---- Judging cases ----

    def _side_by_side(
        self, bench: Bench, cases: list[RowCase], effort: Effort, tell: Callable[[], bool]
    ) -> list[tuple[Trials, _core.Outcome]]:
        """Up to the first that fails. `tell` is called before each, and says whether to go on."""
        judged: dict[int, tuple[Trials, _core.Outcome]] = {}
        indices, ends = iter(range(len(cases))), [len(cases)]

        def work() -> None:
            try:
                for index in indices:
                    if index >= min(ends) or not tell():
                        return ends.append(index)
                    trials = Trials(bench, cases[index], self._hosts.warm)
                    judged[index] = trials, trials.judge(effort)
                    if judged[index][1].fails:
                        ends.append(index + 1)
            except BaseException:
                ends.append(0)
                raise

        in_parallel([work] * min(len(cases), _CASES_AT_ONCE), daemon=False)
        return [judged[index] for index in range(min(ends))]

    def _tell_of_search(self) -> bool:
        self._begun += 1
        self.progress.show_cases(self._begun, 0 if self._settings.time_s else self._settings.cases)
        return self._begun == 1 or time.monotonic() < self._deadline

    def _tell_of_failure(self) -> bool:
        self.progress.show("looking into a case that has failed")
        return True

    def _judge(self, bench: Bench, cases: list[RowCase], purpose: Purpose) -> list[_core.Outcome]:
        if purpose is Purpose.RECALL:
            return [each for _, each in self._side_by_side(bench, cases, Effort.FULL, lambda: True)]
        if purpose is Purpose.SHRINK:
            judged = self._side_by_side(bench, cases, Effort.HURRIED, self._tell_of_failure)
            return [outcome for _, outcome in judged]

        compares = self._chance_tests < _MOST_CHANCE_TESTS
        first_look = bench if compares else self._for_calls_alone(bench)
        judged = self._side_by_side(first_look, cases, Effort.HURRIED, self._tell_of_search)
        outcomes = []
        for case, (trials, outcome) in zip(cases, judged, strict=False):
            is_open = outcome.grounds is Grounds.INCONCLUSIVE
            if outcome.fails or (is_open and not self._is_undecided):
                outcome = Trials(bench, case, self._hosts.warm).judge(Effort.FULL)
            self._is_undecided |= outcome.grounds is Grounds.INCONCLUSIVE
            self._chance_tests += is_open and trials.drew_again
            self.has_run_to_an_end |= outcome.grounds is not Grounds.REFUSED
            if outcome.verdict == "clean" and compares:
                self.passed[case] = None
            outcomes.append(outcome)
        return outcomes

    def _for_calls_alone(self, bench: Bench) -> Bench:
        return dataclasses.replace(bench, standard=standard_of(self._settings, "none"))

    def _judge_afresh(self, bench: Bench, case: RowCase, effort: Effort) -> _core.Outcome:
        """In processes that have run nothing else."""
        for_report = effort is Effort.EXPLAINED
        with self._hosts.fresh(len(case.shards), case.hash_seeds, prints=for_report) as fresh:
            fresh.forks_for_each_run = self._keeps_state
            return Trials(bench, case, fresh, thorough=for_report).judge(effort)

    def confirm(self, case: RowCase) -> _core.Outcome:
        return self._judge_afresh(self.bench, case, Effort.EXPLAINED)

    def fails(self, case: RowCase) -> bool:
        """On ranks that are at hand, where the case can run on those."""
        if case.hash_seeds:
            return self._judge_afresh(self.bench, case, Effort.HURRIED).fails
        return Trials(self.bench, case, self._hosts.warm).judge(Effort.HURRIED).fails

    def is_cache_at_fault(self, case: RowCase) -> bool:
        """Whether the case's calls go wrong, and go right once torchmetrics no longer caches."""
        if not self._caches or case.life_cycle != "continue":
            return False
        cached = self._for_calls_alone(self.bench)
        return [
            self._judge_afresh(bench, case, Effort.HURRIED).verdict == "finding"
            for bench in (cached, dataclasses.replace(cached, without_cache=True))
        ] == [True, False]

    def are_hash_seeds_at_fault(self, case: RowCase) -> bool:
        """Whether a failing case passes once all ranks have the same one, whichever that is."""
        return len(case.shards) > 1 and not any(
            self.fails(dataclasses.replace(case, hash_seeds=(seed,)))
            for seed in self._hosts.hash_seeds
        )

    def also_with(self, case: RowCase) -> tuple[bool, bool] | None:
        """Whether a failing case's fault also shows with equal steps, and with equal batches."""
        log = MemoryFile()
        bench = dataclasses.replace(self.bench, set_log=log.path if case.hash_seeds else None)
        trials = Trials(bench, case, self._hosts.warm)
        failing = trials.judge(Effort.HURRIED) if self._subject.shards else None
        if failing is None or not failing.fails or trials.drew_again:
            return None
        return _core.try_narrower_layouts(
            self._space(), failing, case.is_in_step, self._judge_of(bench, self._case_of)
        )

    def _judge_of(self, bench: Bench, case_of: Callable[[Any], RowCase]) -> Any:
        return lambda drawn, purpose: self._judge(bench, list(map(case_of, drawn)), purpose)

    # ---- The stages ----

    def run(self) -> Found:
        """Each stage looks for what those before it leave out, if they have found nothing."""
        found = self._stage(self.bench, self._with_even_rounds, self._settings.cases)
        for later in (self._in_fresh_processes, self._with_opposed_sets, self._with_uneven_rounds):
            if found.case is None and (more := later()) and more.case is not None:
                found = more
        self.progress.clear()
        return found

    def _with_even_rounds(self, drawn: Any) -> RowCase:
        """torchmetrics' cache hangs on uneven rounds, which would hide a metric's own faults."""
        case = self._case_of(drawn)
        return case.with_even_rounds() if self._caches else case

    def _with_uneven_rounds(self) -> Found | None:
        if not self._caches or self._settings.layouts != "any":
            return None
        lives = ["continue"] * len(LIFE_CYCLES)
        self._deadline, self._begun = float("inf"), 0
        return self._stage(
            self.bench, lambda drawn: self._case_of(drawn, lives), _CASES_WITH_UNEVEN_ROUNDS
        )

    def _small_passed_cases(self) -> list[RowCase]:
        return [c for c in self.passed if len(c.shards) > 1 and c.rows <= _MOST_ROWS_IN_SMALL_CASE]

    def _in_fresh_processes(self) -> Found | None:
        """State from an earlier run can also hide a fault, such as a dtype that is set by a first batch."""
        if not self._keeps_state or self._hosts.warm.forks_for_each_run:
            return None
        cases = sorted(self._small_passed_cases(), key=lambda case: all(case.shards))
        chosen = cases[: _CASES_IN_FRESH_PROCESSES // 2] + cases[-_CASES_IN_FRESH_PROCESSES // 2 :]
        if not any(
            self._judge_afresh(self.bench, case, Effort.FULL).fails
            for case in dict.fromkeys(chosen)
        ):
            return None
        self._fork_for_each_run()
        return self._stage(self.bench, self._with_even_rounds, self._settings.cases)

    def _fork_for_each_run(self) -> None:
        self._notices.append(
            "state outlives a run of this code, so each case was run in fresh processes"
        )
        self._keeps_state, self._begun = True, 0
        self._hosts.warm.close()
        self._hosts.warm.forks_for_each_run = True

    def _with_opposed_sets(self) -> Found | None:
        """Two hash seeds give a set of two names one order half of the time.

        So a few cases are run with the orders forced apart. What that finds counts only if real
        seeds, which are chosen for the sets that were seen, show it too.
        """
        if len(self._hosts.hash_seeds) == 1:
            return None
        log = MemoryFile()
        bench = dataclasses.replace(self.bench, set_log=log.path)
        fullest = sorted(self._small_passed_cases(), key=lambda case: (all(case.shards), case.rows))
        cases = fullest[-_CASES_WITH_OPPOSED_SETS:]
        outcomes = self._judge(bench, cases, Purpose.RECALL)
        if not (outcomes and outcomes[-1].fails and os.path.getsize(log.path)):
            return None
        self._deadline, self._begun = float("inf"), 0
        judge = self._judge_of(bench, self._with_even_rounds)
        outcome, drawn = _core.search_rows(self._space(), max(len(self.passed), 1), judge)
        seeds = tuple(hash_seeds.crossing(Path(log.path).read_text().splitlines(), 0))
        failures = [cases[len(outcomes) - 1], *map(self._with_even_rounds, drawn)]
        return self._confirmed(
            outcome, [dataclasses.replace(c, hash_seeds=seeds) for c in failures]
        )

    def _confirmed(self, first: _core.Outcome, failures: list[RowCase]) -> Found | None:
        """The last of them, which is the smallest, that fails in fresh processes too."""
        self.progress.clear()
        for case in dict.fromkeys([*failures[:-4:-1], *failures[:1]]):
            if (outcome := self.confirm(case)).fails:
                outcome.cases = first.cases
                return Found(outcome, case)
        return None

    def _stage(self, bench: Bench, case_of: Callable[[Any], RowCase], cases: int) -> Found:
        outcome, drawn = _core.search_rows(self._space(), cases, self._judge_of(bench, case_of))
        failures = list(map(case_of, drawn))
        if not failures:
            return Found(outcome)
        stalled = outcome.headline and outcome.headline[0] == "stalled"
        if stalled and failures[0].rows > _MOST_ROWS_IN_SMALL_CASE:
            timeout_s = self._settings.options.timeout_s
            return Found(
                undecided(
                    f"a case with all {failures[0].rows} rows ran for {timeout_s:g} s without a "
                    "call, and may be only slow; give fewer rows, or raise timeout"
                )
            )
        if found := self._confirmed(outcome, failures):
            return found
        if not self._hosts.warm.forks_for_each_run:
            self._fork_for_each_run()
            return self._stage(bench, case_of, cases)
        notes = ["Look for a clock, a file, or a generator that is seeded from outside."]
        outcome.lead_with("nondeterminism", "the same case failed once, and then passed", [], notes)
        return Found(outcome, failures[0])
