"""What a report on a failing case gains last: causes, a standalone script and a real run."""

from collections.abc import Callable
from typing import Any

from ranksim import _core
from ranksim._check import real_runs, standalone
from ranksim._check.case_runner import CaseRunner
from ranksim._check.row_cases import RowCase
from ranksim._check.trials import Trials

_CACHE_NOTE = (
    "torchmetrics caches compute, so a rank that has had no update since the last one skips the sync. "
    "Make each metric with compute_with_cache=False; the calls of this case then match."
)
_HASH_SEED_NOTE = (
    "It shows only if the ranks have different hash seeds, as real ones do. The order of a set of "
    "text follows the seed, and so does hash(). Sort the set first, or use hashlib."
)
_HARD_TO_REPEAT = ("stalled", "nondeterminism")


def add(
    outcome: _core.Outcome, case: RowCase, code: Callable[..., Any], runner: CaseRunner
) -> None:
    setup, settings = runner.setup, runner.setup.settings
    kind, message = outcome.headline or ("", "")
    if runner.is_cache_at_fault(case):
        outcome.add_note(_CACHE_NOTE)
    elif case.hash_seeds or (kind not in _HARD_TO_REPEAT and runner.are_hash_seeds_at_fault(case)):
        outcome.add_note(_HASH_SEED_NOTE)
    if "process group twice" in message:  # in torch's words
        runner.notices.append(
            "the default group is ready on every rank, so leave init_process_group out"
        )
    if outcome.case_file:
        outcome.replay_command = f"run this check again, or give it case={outcome.case_file!r}"
        with runner.supply.fresh(1, case.hash_seeds) as processes:
            expected = (
                Trials(setup, case, processes).expected() if settings.result != "none" else None
            )
        runner.notices.append(
            standalone.write(outcome, code, setup.subject, case, settings, expected)
        )
    if settings.options.backend != "sim":
        real_runs.add(outcome, setup, runner.supply, [case])
