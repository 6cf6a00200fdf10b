"""One check, from its saved cases to its report."""

import dataclasses
import functools
import itertools
import os
import pickle
from collections.abc import Callable
from typing import Any

from ranksim import _cases, _core
from ranksim._check import real_runs, row_cases, standalone
from ranksim._check.data import PRESENTATIONS, Dataset
from ranksim._check.life_cycle import LIFE_CYCLES
from ranksim._check.row_cases import Owner, RowCase
from ranksim._check.settings import Settings
from ranksim._check.subject import Batch, Subject
from ranksim._check.trials import Bench, NotModelled, RunJobs, Trials
from ranksim._launch import functions
from ranksim._launch.forker import in_parallel
from ranksim._rank import stacks
from ranksim._rank.jobs import Job

_PROBED_ROWS = 8

# Telling chance from a fault takes 64 more runs of a case, so it is done only this often.
_MOST_CHANCE_TESTS = 4

# By words of a finding's message.
_HINTS = {
    '["second compute"]': (
        "the first compute is right, so look for state that compute changes in place, or that reset leaves"
    ),
    "process group twice": "the default group is ready on every rank, so leave init_process_group out",
}


class Campaign:
    def __init__(
        self,
        code: Callable[..., Any],
        is_metric: bool,
        data: Any,
        settings: Settings,
        place: stacks.Stack,
    ) -> None:
        self._code, self._settings = code, settings
        dataset = Dataset(data)
        self._subject = Subject(functions.pack(code).data, is_metric, settings.shards, dataset)
        self._bench = Bench(
            functions.pack(self._subject),
            settings,
            dataset.epsilon(),
            dataset.largest_float(),
            place,
        )
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
        self._owner = Owner(functions.name_of(code), test or None, dataset.digest())
        crews = functions.warm_crews(settings.ranks[1], settings.options.rules)
        self._runs: list[RunJobs] = [crew.run for crew in crews]
        self._passed: dict[RowCase, None] = {}
        self._chance_tests = 0
        self._returned_something = False
        self._notices: list[str] = []

    def run(self) -> _core.Outcome:
        try:
            outcome = self._replay(self._settings.case) if self._settings.case else None
            outcome = outcome or self._try_saved_then_search()
        except NotModelled as stop:
            outcome = stop.outcome
        except BaseException:
            functions.forget_warm_crews()  # a thread may still be running one
            raise
        outcome.subject, outcome.rules = (
            self._owner.function,
            self._settings.options.rules or "nccl",
        )
        outcome.notices = list(dict.fromkeys([*outcome.notices, *self._notices]))
        return outcome

    @property
    def _run(self) -> RunJobs:
        return self._runs[0]

    def _judge(self, cases: list[RowCase]) -> list[_core.Outcome]:
        compares = self._chance_tests < _MOST_CHANCE_TESTS
        trials = [
            Trials(self._bench, case, run) for case, run in zip(cases, itertools.cycle(self._runs))
        ]

        def judge(each: Trials) -> _core.Outcome:
            outcome = each.judge(compares)
            # Without a comparison, it is not yet known whether the case also fails on one rank.
            return each.judge() if outcome.verdict == "finding" and not compares else outcome

        lanes = [
            trials[lane :: len(self._runs)] for lane in range(min(len(self._runs), len(cases)))
        ]
        judged = in_parallel([functools.partial(list, map(judge, lane)) for lane in lanes])
        outcomes = [judged[index % len(lanes)][index // len(lanes)] for index in range(len(cases))]
        for case, each, outcome in zip(cases, trials, outcomes, strict=True):
            if outcome.verdict == "clean":
                self._passed[case] = None
                self._returned_something |= each.returned_something
                self._chance_tests += each.runs_of_ranks > 2
        return outcomes

    def _confirm(self, case: RowCase) -> _core.Outcome:
        """In processes that have run nothing else."""
        return Trials(
            self._bench,
            case,
            functions.fresh_runs(self._settings.options.rules, prints=True),
            thorough=True,
        ).judge()

    def _fitting(self, root: _cases.Field) -> RowCase | None:
        if not row_cases.is_for_this_data(root, self._owner):
            self._notices.append(f"{root.file} is skipped: the data has changed since it was saved")
            return None
        case = row_cases.read(root, self._subject.dataset.rows)
        fits = case.is_sharded == self._settings.shards and (
            self._subject.is_metric or case.life_cycle == "once"
        )
        if not fits:
            self._notices.append(f"{root.file} is skipped: it is for another kind of check")
        return case if fits else None

    def _replay(self, file: str) -> _core.Outcome | None:
        root = row_cases.open_file(file)
        if (case := self._fitting(root)) is None:
            return None
        outcome = self._confirm(case)
        _cases.note_replay(outcome, root)
        if outcome.verdict == "clean":
            outcome.case_text = f"saved case: {case.describe()}"
            self._passed[case] = None
            return self._with_real_runs(outcome)
        return (
            self._dressed(outcome, case, "saved case") if outcome.verdict == "finding" else outcome
        )

    def _try_saved_then_search(self) -> _core.Outcome:
        fewest, most = self._settings.ranks
        tried = 0
        for root in row_cases.saved_for(self._owner, self._settings.out):
            case = None if root.file == self._settings.case else self._fitting(root)
            if case is None or not fewest <= len(case.shards) <= most:
                continue
            if not self._settings.mixed and any(
                batch.presentation != "given" for batch in case.batches
            ):
                continue
            tried += 1
            if (
                self._judge([case])[0].verdict == "finding"
                and (outcome := self._confirm(case)).verdict == "finding"
            ):
                outcome.case_file, outcome.cases = root.file, tried
                return self._dressed(outcome, case, "saved case")
        outcome = self._search(warm=True)
        outcome.count_saved_cases(tried)
        return outcome

    def _presentations(self) -> list[str]:
        """Those that the code takes on one rank."""
        rows = tuple(range(min(self._subject.dataset.rows, _PROBED_ROWS)))
        probes = {
            name: RowCase(((Batch(rows, name),),), is_sharded=self._settings.shards)
            for name in PRESENTATIONS
        }
        if not self._settings.mixed:
            return ["given"]
        taken = [
            n
            for n, case in probes.items()
            if Trials(self._bench, case, self._run).judge(False).verdict == "clean"
        ]
        return taken if "given" in taken else list(PRESENTATIONS)

    def _is_of_torchmetrics(self) -> bool:
        job = Job(self._bench.payload, (None,), 0, thorough=False)
        answer = self._run([job], self._settings.options, 0).results[0]
        return bool(answer and pickle.loads(answer)[0])

    def _search(self, warm: bool) -> _core.Outcome:
        settings, presentations = self._settings, self._presentations()
        caches = self._subject.is_metric and self._is_of_torchmetrics()
        if caches:
            self._bench = dataclasses.replace(self._bench, needs_group=False)

        def case_of(drawn: Any) -> RowCase:
            case = RowCase.drawn(drawn, presentations, settings.shards)
            return case.with_even_rounds() if caches else case

        lives = len(LIFE_CYCLES) if self._subject.is_metric else 1
        found, failures = _core.search_rows(
            settings.ranks,
            self._subject.dataset.rows,
            len(presentations),
            lives,
            settings.options.seed,
            settings.cases,
            lambda drawn: self._judge([case_of(each) for each in drawn]),
        )
        if not failures:
            found.seed = settings.options.seed
            self._qualify(found)
            return self._with_real_runs(found) if found.verdict == "clean" else found

        for case in dict.fromkeys(map(case_of, failures)):
            if (outcome := self._confirm(case)).verdict == "finding":
                break
        else:
            if warm:
                self._notices.append(
                    "state outlives a run of this code, so each case was run in fresh processes"
                )
                functions.forget_warm_crews()
                self._runs = [functions.fresh_runs(settings.options.rules, prints=False)] * len(
                    self._runs
                )
                return self._search(warm=False)
            outcome, case = found, case_of(failures[0])
            notes = ["Look for a clock, a file, or a generator that is seeded from outside."]
            outcome.lead_with(
                "nondeterminism", "the same case failed once, and then passed", [], notes
            )
        outcome.cases = found.cases
        row_cases.save(outcome, case, self._owner, settings.options, settings.out)
        return self._dressed(outcome, case, f"smallest case (found at case {found.cases})")

    def _qualify(self, outcome: _core.Outcome) -> None:
        """Says what a search that found nothing has left unchecked."""
        if not self._passed:
            self._notices.append(self._usage())
        elif not self._returned_something and self._settings.result != "none":
            nothing = 'returned only None or empty results, so none was compared; if that is meant, give result="none"'
            if self._subject.is_metric:
                outcome.verdict, outcome.reason = "undecided", f"compute {nothing}"
            else:
                self._notices.append(f"the code {nothing}")
        if self._chance_tests >= _MOST_CHANCE_TESTS:
            self._notices.append(
                "the code draws random numbers, so only the first cases' results were compared"
            )

    def _usage(self) -> str:
        if self._subject.is_metric:
            return "update gets one batch at a time: a slice of the data, unpacked if it is a tuple or a dict"
        if not self._settings.shards:
            return "the function gets one argument: the data, cut to some of its rows"
        return (
            "the function gets one argument: a list of batches, each a slice of the data; "
            "for a metric object, use check_metric"
        )

    def _with_real_runs(self, outcome: _core.Outcome) -> _core.Outcome:
        if self._settings.options.backend == "sim":
            return outcome
        failing = real_runs.add(outcome, self._bench, list(self._passed), self._run)
        if failing is not None:
            outcome.case_text, outcome.shards = f"case: {failing.describe()}", failing.layout()
            row_cases.save(
                outcome, failing, self._owner, self._settings.options, self._settings.out
            )
        return outcome

    def _dressed(self, outcome: _core.Outcome, case: RowCase, title: str) -> _core.Outcome:
        outcome.case_text = f"{title}: {case.describe()}"
        message = outcome.headline[1] if outcome.headline else ""
        self._notices += [hint for words, hint in _HINTS.items() if words in message]
        if outcome.case_file:
            outcome.replay_command = f"run this check again, or give it case={outcome.case_file!r}"
            expected = Trials(
                self._bench, case, functions.fresh_runs(self._settings.options.rules, prints=False)
            ).expected()[1]
            compared = expected if self._settings.result != "none" else None
            self._notices.append(
                standalone.write(outcome, self._code, self._subject, case, self._settings, compared)
            )
        if self._settings.options.backend != "sim":
            real_runs.add(
                outcome,
                self._bench,
                [case],
                functions.fresh_runs(self._settings.options.rules, prints=False),
            )
        return outcome
