"""One check, from its saved cases to its report."""

from collections.abc import Callable
from typing import Any

from ranksim import _cases, _core
from ranksim._check import case_files, real_runs, standalone
from ranksim._check.data import Dataset
from ranksim._check.hosts import Hosts
from ranksim._check.own_comparison import OwnComparison
from ranksim._check.row_cases import RowCase
from ranksim._check.search import Search
from ranksim._check.settings import Settings, standard_of
from ranksim._check.subject import Subject
from ranksim._check.trials import Bench, NotModelled, Trials
from ranksim._launch import functions, packing
from ranksim._rank import payloads, stacks

_CACHE_NOTE = (
    "torchmetrics caches compute, so a rank that has had no update since the last one skips the sync. "
    "Make each metric with compute_with_cache=False; the calls of this case then match."
)
_HASH_SEED_NOTE = (
    "It shows only if the ranks have different hash seeds, as real ones do. The order of a set of "
    "text follows the seed, and so does hash(). Sort the set first, or use hashlib."
)
_HARD_TO_REPEAT = ("stalled", "nondeterminism")


def run_check(
    code: Callable[..., Any], is_metric: bool, data: Any, settings: Settings, place: stacks.Stack
) -> _core.Outcome:
    dataset = Dataset(data)
    if settings.layouts != "any" and dataset.rows < settings.ranks[0]:
        raise ValueError(
            f"{settings.layouts} on {settings.ranks[0]} ranks need as many rows, not {dataset.rows}"
        )
    packed_code = packing.pack(code)
    subject = Subject(packed_code.data, is_metric, settings.shards, dataset)
    packed = packing.pack(subject, is_data=True)
    payload = payloads.write(packed.data, packed.buffers)
    compare = settings.compare and OwnComparison(settings.compare)
    bench = Bench(subject, payload.path, settings, standard_of(settings), compare, place)
    notices: list[str] = []
    with Hosts(settings.ranks, settings.options, packed_code.libraries + packed.libraries) as hosts:
        try:
            outcome = _Campaign(code, hosts, Search(bench, hosts, notices), notices).run()
        except NotModelled as stop:
            outcome = stop.outcome
    outcome.subject, outcome.rules = functions.name_of(code), settings.options.rules or "nccl"
    outcome.notices = list(dict.fromkeys([*outcome.notices, *notices]))
    return outcome


class _Campaign:
    def __init__(
        self, code: Callable[..., Any], hosts: Hosts, search: Search, notices: list[str]
    ) -> None:
        self._code, self._hosts, self._search, self._notices = code, hosts, search, notices
        self._settings, self._subject = search.bench.settings, search.bench.subject
        self._files = case_files.CaseFiles(
            functions.name_of(code), self._subject.dataset, self._settings
        )

    def run(self) -> _core.Outcome:
        outcome = self._replay(self._settings.case) if self._settings.case else None
        return outcome or self._try_saved_then_search()

    def _fitting(self, root: _cases.Field) -> RowCase | None:
        if not self._files.is_for_this_data(root):
            self._notices.append(f"{root.file} is skipped: the data has changed since it was saved")
            return None
        case = self._files.read(root)
        fits = case.is_sharded == self._settings.shards and (
            self._subject.is_metric or case.life_cycle == "once"
        )
        if not fits:
            self._notices.append(f"{root.file} is skipped: it is for another kind of check")
        return case if fits else None

    def _replay(self, file: str) -> _core.Outcome | None:
        root = case_files.open_file(file)
        if (case := self._fitting(root)) is None:
            return None
        outcome = self._search.confirm(case)
        _cases.note_replay(outcome, root)
        if outcome.verdict == "finding":
            return self._dressed(outcome, case, "saved case")
        outcome.case_text = f"saved case: {case.describe()}"
        return self._with_real_runs(outcome, [case])

    def _could_be_drawn(self, case: RowCase) -> bool:
        return (
            len(case.shards) in self._settings.ranks
            and _core.fits(case.layout(), self._settings.layouts)
            and (self._settings.layouts == "any" or case.is_in_step)
            and all(batch.presentation in self._search.presentations for batch in case.batches)
            and (all(batch.rows for batch in case.batches) or self._search.has_empty_batches)
        )

    def _try_saved_then_search(self) -> _core.Outcome:
        search, tried = self._search, 0
        for root in self._files.saved():
            case = None if root.file == self._settings.case else self._fitting(root)
            if case is None or not self._could_be_drawn(case):
                continue
            tried += 1
            if not search.fails(case):
                search.passed[case] = None
            # The cache's hang is left to the search, which puts a metric's own faults first.
            elif not search.is_cache_at_fault(case) and (outcome := search.confirm(case)).fails:
                outcome.case_file, outcome.cases = root.file, tried
                outcome.also_with = search.also_with(case)
                return self._dressed(outcome, case, "saved case")

        found = search.run()
        outcome = found.outcome
        if found.case is not None:
            self._files.save(outcome, found.case)
            outcome.also_with = search.also_with(found.case)
            return self._dressed(
                outcome, found.case, f"smallest case (found at case {outcome.cases})"
            )
        outcome.seed = self._settings.options.seed
        outcome.count_saved_cases(tried)
        if outcome.verdict == "undecided" and not search.has_run_to_an_end:
            self._notices.append(self._usage())
        return self._with_real_runs(outcome, list(search.passed))

    def _usage(self) -> str:
        if self._subject.is_metric:
            return "update gets one batch at a time: a slice of the data, unpacked if it is a tuple or a dict"
        if not self._settings.shards:
            return "the function gets one argument: the data, cut to some of its rows"
        return (
            "the function gets one argument: a list of batches, each a slice of the data; "
            "for a metric object, use check_metric"
        )

    def _with_real_runs(self, outcome: _core.Outcome, cases: list[RowCase]) -> _core.Outcome:
        if self._settings.options.backend == "sim" or outcome.verdict != "clean":
            return outcome
        failing = real_runs.add(outcome, self._search.bench, self._hosts, cases)
        if failing is not None:
            outcome.case_text, outcome.shards = f"case: {failing.describe()}", failing.layout()
            self._files.save(outcome, failing)
        return outcome

    def _dressed(self, outcome: _core.Outcome, case: RowCase, title: str) -> _core.Outcome:
        self._search.progress.clear()
        outcome.case_text = f"{title}: {case.describe()}"
        can_try_again = outcome.headline and outcome.headline[0] not in _HARD_TO_REPEAT
        if self._search.is_cache_at_fault(case):
            outcome.add_note(_CACHE_NOTE)
        elif case.hash_seeds or (can_try_again and self._search.are_hash_seeds_at_fault(case)):
            outcome.add_note(_HASH_SEED_NOTE)
        if outcome.headline and "process group twice" in outcome.headline[1]:  # in torch's words
            self._notices.append(
                "the default group is ready on every rank, so leave init_process_group out"
            )
        if outcome.case_file:
            outcome.replay_command = f"run this check again, or give it case={outcome.case_file!r}"
            with self._hosts.fresh(1, case.hash_seeds) as processes:
                compares = self._settings.result != "none"
                expected = (
                    Trials(self._search.bench, case, processes).expected() if compares else None
                )
            self._notices.append(
                standalone.write(outcome, self._code, self._subject, case, self._settings, expected)
            )
        if self._settings.options.backend != "sim":
            real_runs.add(outcome, self._search.bench, self._hosts, [case])
        return outcome
