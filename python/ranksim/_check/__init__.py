"""Searches for a way of spreading a dataset over ranks that breaks a function or a metric."""

import os
import sys
from collections.abc import Callable
from typing import Any, Literal, TypedDict

from ranksim import _defaults
from ranksim._check.campaign import Campaign
from ranksim._check.settings import Settings
from ranksim._rank import stacks
from ranksim._report import Report, report_or_raise

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack  # which torch brings


class Keywords(TypedDict, total=False):
    ranks: int | tuple[int, int] | range | str
    cases: int
    seed: int
    rules: Literal["nccl", "gloo"]
    backend: Literal["sim", "gloo", "nccl"]
    rtol: float
    atol: float
    compare: Callable[[Any, Any], object]
    result: Literal["all", "root", "none"]
    strict: bool
    case: str | os.PathLike[str]
    scalars: Literal["given", "mixed"]
    shard: bool
    timeout: float
    out: str | os.PathLike[str]


def check(function: Callable[[Any], object], data: Any, **keywords: Unpack[Keywords]) -> Report:
    """Checks that `function(batches)` gives every rank what one rank gets from all the batches.

    `data` is a tensor, array or list, or a tuple or dict of them with equal length. Each batch has
    the same structure, sliced by row. Returns the report of a clean search, and otherwise raises
    Failure or Undecided.

    ranks: a count, or the fewest and the most (default 1 to 4).
    cases, seed: how many cases to try (default 100), and which.
    rules: whose contract applies (default "nccl").
    backend: "gloo" or "nccl" to run the cases on the real library too.
    rtol, atol: how far floats may differ. By default that follows from rounding.
    compare: `compare(actual, expected)` returns False or fails an assertion for a wrong result.
    result: which ranks hold the result: "all", "root", or "none" to compare nothing.
    strict: whether warnings are errors.
    case: a saved case to run in place of the search.
    scalars: "mixed" to present the values as other types, differently by rank and batch.
    shard: False for a function that shards for itself. Every rank gets `data`, cut short.
    timeout: the seconds without a call that make a stall (default 60).
    out: where failing cases are kept (default ".ranksim").
    """
    __tracebackhide__ = True
    if not callable(function):
        raise TypeError(
            f"check takes a function of a rank's batches, not {type(function).__name__}"
        )
    place = stacks.stack_of(sys._getframe())[:1]
    return _report_on(Campaign(function, False, data, Settings.checked(**keywords), place))


def check_metric(make: Callable[[], Any], data: Any, **keywords: Unpack[Keywords]) -> Report:
    """The same for the metric that `make()` returns, through several life cycles.

    It may be of torchmetrics, ignite or torcheval, or any object with `update` and a `compute` that
    reduces over the ranks. A batch that is a tuple or a dict is unpacked if `update` takes it so.
    """
    __tracebackhide__ = True
    if not callable(make) or (hasattr(make, "compute") and not isinstance(make, type)):
        raise TypeError("check_metric takes a function that makes the metric: lambda: MyMetric()")
    settings = Settings.checked(**keywords)
    if not settings.shards:
        raise ValueError("shard=False is for check: a metric gets batches")
    place = stacks.stack_of(sys._getframe())[:1]
    return _report_on(Campaign(make, True, data, settings, place))


def _report_on(campaign: Campaign) -> Report:
    __tracebackhide__ = True
    outcome = campaign.run()
    report = report_or_raise(outcome)
    if outcome.notices or report.to_dict()["findings"]:
        _defaults.remarks.append(str(report))
    return report
