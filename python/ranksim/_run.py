"""One run of a function on every rank."""

import pickle
import warnings
from collections.abc import Callable
from typing import TypeVar

from ranksim import _options
from ranksim._launch import functions
from ranksim._rank.jobs import Job
from ranksim._report import Report, report_or_raise

T = TypeVar("T")


def run(
    body: Callable[[], T],
    ranks: int = 2,
    *,
    seed: int = 0,
    rules: str = "nccl",
    strict: bool = False,
    timeout: float = 60,
) -> list[T]:
    """Runs `body()` on each rank, and returns what each returned.

    Every rank is a fresh process in which the default group is ready. Raises Failure or Undecided.
    A warning of the simulator's becomes a Python warning.
    """
    __tracebackhide__ = True
    if not callable(body):
        raise TypeError(f"run takes a function for the ranks to call, not {type(body).__name__}")
    with _options.as_keywords():
        fewest, most = _options.rank_range(ranks)
        options = _options.Options.checked(seed=seed, rules=rules, strict=strict, timeout=timeout)
    if fewest != most:
        raise ValueError(f"run takes one count of ranks, not {ranks!r}")
    payload = functions.pack(body)
    with functions.Crew(most, options.rules, prints=True) as crew:
        trial = crew.run([Job(payload, (), options.seed)] * most, options, options.seed)
    outcome = trial.outcome
    outcome.subject = functions.name_of(body)
    report: Report = report_or_raise(outcome)
    if report.to_dict()["findings"]:
        warnings.warn(str(report), stacklevel=2)
    return [pickle.loads(result)[0] for result in trial.results]
