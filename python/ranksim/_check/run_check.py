"""One check, from its code and data to its outcome."""

from collections.abc import Callable
from typing import Any

from ranksim import _core, _stacks
from ranksim._check import real_runs
from ranksim._check.case_runner import CaseRunner
from ranksim._check.data import Dataset
from ranksim._check.own_comparison import OwnComparison
from ranksim._check.processes import ProcessSupply
from ranksim._check.settings import Settings
from ranksim._check.subject import Subject
from ranksim._check.target import RowTarget
from ranksim._check.trials import Setup
from ranksim._pool import packing, workers
from ranksim._protocol import write_payload
from ranksim._target import NoVerdict


def run_check(
    code: Callable[..., Any], is_metric: bool, data: Any, settings: Settings, place: _stacks.Stack
) -> _core.Outcome:
    dataset = Dataset(data)
    if settings.options.layouts != "any" and dataset.rows < settings.ranks[0]:
        raise ValueError(
            f"{settings.options.layouts} on {settings.ranks[0]} ranks need as many rows, not {dataset.rows}"
        )
    packed_code = packing.pack(code)
    subject = Subject(packed_code.data, is_metric, settings.shards, dataset)
    packed = packing.pack(subject, is_data=True)
    payload = write_payload(packed.data, packed.buffers)
    compare = settings.compare and OwnComparison(settings.compare)
    setup = Setup(subject, payload.path, settings, settings.standard(), compare, place)
    notices: list[str] = []
    with ProcessSupply(
        settings.ranks, settings.options, packed_code.libraries + packed.libraries
    ) as supply:
        try:
            outcome = _replay_or_search(code, CaseRunner(setup, supply, notices))
        except NoVerdict as stop:
            outcome = stop.outcome
    outcome.subject, outcome.rules = workers.name_of(code), settings.options.rules or "nccl"
    for notice in notices:
        outcome.add_notice(notice)
    return outcome


def _replay_or_search(code: Callable[..., Any], runner: CaseRunner) -> _core.Outcome:
    settings, target = runner.setup.settings, RowTarget(code, runner)
    saved = _core.read_case_file(settings.case, _core.CaseKind.FUNCTION) if settings.case else None
    if saved is not None and (case := target.fitting(saved)):
        outcome, passed = runner.confirm(case), [case]
        outcome.compare_with_saved(saved)
        outcome.case_text = f"saved case: {case.describe()}"
        if outcome.verdict == "finding":
            return target.annotated(outcome, case)
    else:
        outcome, passed = target.search(), list(target.passed)
        if outcome.verdict == "undecided" and not target.has_run_to_an_end:
            runner.notices.append(_usage_of(runner.setup.subject))
    is_for_real = settings.options.backend != "sim" and outcome.verdict == "clean"
    if is_for_real and (failing := real_runs.add(outcome, runner.setup, runner.supply, passed)):
        outcome.case_text, outcome.shards = f"case: {failing.describe()}", failing.layout()
        _core.save_case(outcome, settings.options.out, target.files.name, target.file_of(failing))
    return outcome


def _usage_of(subject: Subject) -> str:
    if subject.is_metric:
        return "update gets one batch at a time: a slice of the data, unpacked if it is a tuple or a dict"
    if not subject.shards:
        return "the function gets one argument: the data, cut to some of its rows"
    return (
        "the function gets one argument: a list of batches, each a slice of the data; "
        "for a metric object, use check_metric"
    )
