"""Tries a script under many rank counts and seeds. It has no data of ours, so little to shrink."""

import dataclasses
import functools
import itertools
import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from ranksim import _core
from ranksim._cli import script_cases
from ranksim._launch import hash_seeds, scripts
from ranksim._launch.forker import in_parallel
from ranksim._launch.scripts import ScriptCase, ScriptRun, ScriptRunner
from ranksim._rank import stacks

_CASES = 100
_RANKS = (1, 2, 3, 4)
_HASH_SEEDS = 4  # each costs an import of torch
_STARTS_ITS_OWN = "a rank started ranks of its own"


def _first_crossing(mixed: list[Any], uniform: list[Any]) -> int | None:
    """The first reduction that got the same values in another order, by element or by call."""
    for index, (a, b) in enumerate(zip(mixed, uniform, strict=False)):
        if a.digest != b.digest:
            later = [{each.digest for each in log[index:]} for log in (mixed, uniform)]
            moved = a.digest in later[1] and b.digest in later[0]
            return index if moved or a.sorted_digest == b.sorted_digest else None
    return None


def with_hash_seeds_compared(
    runner: ScriptRunner, case: ScriptCase, run: ScriptRun
) -> _core.Outcome:
    """Runs a clean case again with one hash seed for all ranks, if the case asks for that."""
    outcome = run.outcome
    if not case.compares_hash_seeds or outcome.verdict != "clean":
        return outcome
    uniform = dataclasses.replace(case, hash_seeds=case.hash_seeds[:1])
    with runner.simulate(uniform, prints=False, logs=True) as twin:
        for rank, (mixed, plain) in enumerate(zip(run.sent, twin.sent, strict=False)):
            if (index := _first_crossing(mixed, plain)) is not None:
                sent = mixed[index]
                outcome.lead_with(
                    "order_mismatch",
                    f"what rank {rank} gives to {sent.call} is in an order that follows its hash seed",
                    [([rank], sent.call, f"its reduction {index + 1}", sent.stack)],
                    [
                        "Each real rank has a hash seed of its own, so a job would silently mix the values.",
                        "Sort any set of strings before you go through it.",
                    ],
                    runner.options.allow,
                )
                break
    return outcome


class Search:
    def __init__(self, runner: ScriptRunner, given: Namespace) -> None:
        self._runner, self._given, self._seed = runner, given, given.options.seed
        self._time_s = given.time_s
        default = 2**62 if self._time_s else _CASES
        self._cases = _core.parse_count("--cases", given.cases or str(default), 1, 2**63 - 1)
        self._jobs = _core.parse_count("-j", given.jobs, 1, _core.MOST_RANKS)
        self._progress = _core.Progress(2)
        self._part = _core.parse_part(given.part)
        counts = [n for n in given.rank_counts or _RANKS if n % given.nodes == 0]
        _core.check_process_ranks(max(counts, default=1), min(self._jobs, self._cases))
        self._counts: list[int | None] = [*sorted(counts, key=lambda n: n == 1)]
        chosen = hash_seeds.for_script(scripts.source_of(given.script), self._seed)
        self._hash_seeds = tuple(
            dict.fromkeys(chosen + hash_seeds.derived(self._seed, _HASH_SEEDS))
        )[:_HASH_SEEDS]

    def _case(self, index: int) -> ScriptCase:
        turn, which = divmod(index, len(self._counts))
        orders = list(itertools.permutations(self._hash_seeds))
        seed = self._seed if turn == 0 else _core.derive_seed(self._seed, index) % 2**16
        ranks = self._counts[which]
        seeds = orders[turn * 7 % len(orders)][: ranks or 1]
        compares = len(seeds) > 1 and turn < _HASH_SEEDS
        return ScriptCase(self._given.script, ranks, self._given.nodes, seed, seeds, compares)

    def _try(self, case: ScriptCase, prints: bool = False) -> _core.Outcome:
        with self._runner.simulate(case, prints, logs=case.compares_hash_seeds) as run:
            return with_hash_seeds_compared(self._runner, case, run)

    def _fresh(self) -> Iterator[tuple[ScriptCase, _core.Outcome]]:
        started = time.monotonic()
        indices = iter(range(self._part[0], self._cases, self._part[1]))
        while cases := [self._case(index) for index in itertools.islice(indices, self._jobs)]:
            tries = [functools.partial(self._try, case) for case in cases]
            outcomes = in_parallel(tries, daemon=False)
            if self._given.rank_counts is None and outcomes[0].reason.startswith(_STARTS_ITS_OWN):
                self._counts = [None]
                yield from self._fresh()
                return
            yield from zip(cases, outcomes, strict=True)
            if self._time_s and time.monotonic() - started > self._time_s:
                return

    def conclude(self) -> _core.Outcome:
        saved = script_cases.saved_for(self._given.script, self._given.out)
        saved = [(case, root) for case, root in saved if case.ranks in (None, *self._counts)]
        self._runner.warm(
            self._hash_seeds + tuple(seed for case, _ in saved for seed in case.hash_seeds)
        )
        for case, root in saved:
            if self._try(case).fails:
                return self._finish(self._try(case, prints=True), case, "saved case", root.file)

        summary, counts, discarded, allowed = _core.Outcome(), set(), 0, 0
        summary.cases = 0
        try:
            for case, outcome in self._fresh():
                summary.cases += 1
                if outcome.grounds is _core.Grounds.ALLOWED_STOP:
                    allowed += 1
                    summary.take_allowed(outcome)
                elif case.ranks == 1 and len(self._counts) > 1 and outcome.verdict != "clean":
                    discarded += 1  # it needs a peer; a fault of its own shows on more ranks too
                elif outcome.verdict != "clean":
                    return self._shrink(case, outcome, summary.cases)
                else:
                    summary.take_warnings(outcome)
                    summary.calls, summary.rules = summary.calls + outcome.calls, outcome.rules
                    summary.trace_hash = (summary.trace_hash + outcome.trace_hash) % 2**64
                    counts.add(outcome.ranks)
                self._progress.show_cases(summary.cases, 0 if self._time_s else self._cases)
        finally:
            self._progress.clear()
        summary.subject, summary.seed, summary.ranks = (
            stacks.text_of(self._given.script.name),
            self._seed,
            max(counts, default=0),
        )
        summary.cover(min(counts, default=0), summary.ranks, discarded, allowed)
        summary.count_saved_cases(len(saved))
        if max(counts, default=0) < 2:
            summary.verdict = "undecided"
            summary.reason = (
                "no case on more than one rank was run to its end; search 2 ranks or more"
            )
        return summary

    def _shrink(self, case: ScriptCase, found: _core.Outcome, cases: int) -> _core.Outcome:
        self._progress.clear()
        if found.headline is None:
            return found
        kind = found.headline[0]
        fewer = [n for n in sorted(filter(None, self._counts)) if 1 < n < (case.ranks or 0)]
        for ranks in fewer:
            smaller = dataclasses.replace(case, ranks=ranks, hash_seeds=case.hash_seeds[:ranks])
            if (tried := self._try(smaller)).fails and (tried.headline or ("",))[0] == kind:
                case = smaller
                break
        outcome = self._try(case, prints=True)
        if (outcome.headline or ("",))[0] != kind:
            now = outcome.headline[0] if outcome.headline else "no finding"
            outcome = found
            notes = [
                f"One run gave {kind}, and another {now}.",
                "Look for a clock, a file or a seed from outside.",
            ]
            outcome.lead_with(
                "nondeterminism", "the same case ran in two different ways", [], notes
            )
        outcome.cases = cases
        script_cases.save(outcome, case, self._given.options, self._given.out)
        return self._finish(
            outcome, case, f"smallest case (found at case {cases})", outcome.case_file
        )

    def _finish(
        self, outcome: _core.Outcome, case: ScriptCase, title: str, file: str
    ) -> _core.Outcome:
        outcome.case_text, outcome.case_file = f"{title}: {script_cases.describe(case)}", file
        if file:
            outcome.replay_command = script_cases.replay_command(file, case.script)
        return outcome
