"""The runs of one case, made as the judgement in C++ asks for them."""

import dataclasses
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ranksim import _core
from ranksim._check.data import leaves
from ranksim._check.results import Flat, Flattened
from ranksim._check.row_cases import RowCase
from ranksim._check.settings import Settings
from ranksim._check.subject import Share
from ranksim._rank import stacks
from ranksim._rank.jobs import Job, Payload

RunJobs = Callable[..., _core.Trial]  # as Crew.run
Jitter = tuple[int, float, float]
Answer = tuple[_core.Trial, list[Flat], bool, float]


class NotModelled(Exception):
    """A run ended as undecided, and so does the whole check."""

    def __init__(self, outcome: _core.Outcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Bench:
    """What the cases of one check share."""

    payload: Payload
    settings: Settings
    epsilon: float
    largest_float: float
    place: stacks.Stack  # of the call of the check
    needs_group: bool = True


class Trials:
    def __init__(self, bench: Bench, case: RowCase, run: RunJobs, thorough: bool = False) -> None:
        self._bench, self._case, self._run_jobs, self._thorough = bench, case, run, thorough
        self._raw = bench.settings.compare is not None
        self._texts: dict[int, str] = {}
        self._expected: tuple[_core.Trial, Any] | None = None
        self.place = bench.place
        self.runs_of_ranks = 0
        self.returned_something = False

    def judge(self, compares: bool = True) -> _core.Outcome:
        outcome = _core.judge(self, self._standard(compares))
        outcome.shards = self._case.layout()
        return outcome

    def judge_real(self, results: list[bytes]) -> str | None:
        """What is wrong with the results of a real run, if anything."""
        answers = [pickle.loads(each) for each in results]
        if self._bench.settings.result == "none" or any(used_rng for _, used_rng in answers):
            return None
        return _core.judge_results(
            self, self._standard(True), [self._flat(result) for result, _ in answers]
        )

    def _standard(self, compares: bool) -> _core.Standard:
        settings = self._bench.settings
        tolerance = (0.0, 0.0) if self._raw else settings.tolerance
        return _core.standard(
            settings.result if compares else "none",
            tolerance,
            self._case.seed,
            settings.options.strict,
            self._bench.largest_float,
        )

    def jobs(self, seed: int, **options: Any) -> list[Job]:
        shares = [
            self._case.share(shard, **{"raw": self._raw, **options}) for shard in self._case.shards
        ]
        return [
            Job(
                self._bench.payload,
                (share,),
                seed,
                thorough=self._thorough or self._bench.settings.result == "none",
            )
            for share in shares
        ]

    def expected(self) -> tuple[_core.Trial, Any]:
        """The reference's trial, and what each of its computes returned; None if it failed."""
        if self._expected is None:
            trial = self._run_alone(
                self._case.share(self._case.batches, raw=True), self._case.seed, None
            )
            self._expected = trial, pickle.loads(trial.results[0])[0] if trial.results[0] else None
        return self._expected

    # ---- For the judgement ----

    def layout(self) -> list[list[int]]:
        """Rows that the code shards for itself may come back in any order, so each counts as a batch."""
        if self._case.is_sharded:
            return self._case.layout()
        return [[1] * len(self._case.batches[0].rows)] + [[]] * (len(self._case.shards) - 1)

    def text_of(self, number: int) -> str:
        return self._texts.get(number, str(number))

    def run_ranks(self, seed: int) -> Answer:
        self.runs_of_ranks += 1
        return self._answer(self._run(self.jobs(seed), sum_order=self._case.sum_order))

    def run_reference(self, order: Sequence[int], seed: int, jitter: Jitter | None) -> Answer:
        if self._raw:  # the user's own comparison has the last word, so nothing is varied
            trial, expected = self.expected()
            return trial, [self._flat(expected)] if expected else [], False, 0.0
        batches = self._case.batches
        if order and self._case.is_sharded:
            batches = [batches[index] for index in order]
        elif order:
            batches = [
                dataclasses.replace(batches[0], rows=tuple(batches[0].rows[i] for i in order))
            ]
        share = self._case.share(batches, reordered=bool(order), jitter=jitter and jitter[0])
        return self._answer(self._run_alone(share, seed, jitter))

    def _run_alone(self, share: Share, seed: int, jitter: Jitter | None) -> _core.Trial:
        """In a group of one, or in a plain process, whichever works. The likelier is tried first.

        Code that fails in the group alone fails in its syncing, which is a finding.
        """
        for in_group in (self._bench.needs_group, not self._bench.needs_group):
            job = Job(self._bench.payload, (share,), seed, in_group, thorough=False)
            trial = self._run([job], jitter=jitter)
            if trial.results[0]:
                return trial
            if in_group:
                failed = trial
        return failed

    def _run(self, jobs: list[Job], **plan: Any) -> _core.Trial:
        options = dataclasses.replace(self._bench.settings.options, strict=False)
        trial = self._run_jobs(jobs, options, self._case.seed, **plan)
        if trial.is_undecided and not jobs[0].thorough:  # only a thorough rank maps CUDA to the CPU
            return self._run([dataclasses.replace(job, thorough=True) for job in jobs], **plan)
        if trial.is_undecided:
            raise NotModelled(trial.outcome)
        return trial

    def _answer(self, trial: _core.Trial) -> Answer:
        results = trial.results
        answers = [pickle.loads(each) for each in results] if all(results) else []
        used_rng = not self._raw and any(used for _, used in answers)
        return trial, [self._flat(result) for result, _ in answers], used_rng, self._bench.epsilon

    def _flat(self, result: Any) -> Flat:
        self.returned_something |= (
            any(each is not None for each in leaves(result))
            if self._raw
            else not result.holds_nothing()
        )
        if self._raw:
            expected = self.expected()[1]
            right = (
                expected is None or result is expected or all(map(self._accepts, result, expected))
            )
            shown = expected if right and expected else result
            result = Flattened().add_text("", ", then ".join(map(repr, shown)) + " " * (not right))
        self._texts.update(result.texts)
        return list(result.arrays)

    def _accepts(self, actual: Any, expected: Any) -> bool:
        assert self._bench.settings.compare is not None
        try:
            verdict = self._bench.settings.compare(actual, expected)
        except AssertionError:
            return False
        return verdict is None or bool(verdict.all() if hasattr(verdict, "all") else verdict)
