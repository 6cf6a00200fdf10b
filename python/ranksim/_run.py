"""One run of a function on every rank."""

import functools
import pickle
import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

from ranksim import _options
from ranksim._launch import functions, hash_seeds, packing
from ranksim._rank import payloads
from ranksim._rank.jobs import Job, pickled_result_of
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
    allow: Iterable[str] = (),
) -> list[T]:
    """Runs `body()` on each rank, and returns what each returned.

    Every rank is a fresh process in which the default group is ready. Raises Failure or Undecided.
    A warning of the simulator's becomes a Python warning.
    """
    __tracebackhide__ = True
    if not callable(body):
        raise TypeError(f"run takes a function for the ranks to call, not {type(body).__name__}")
    with _options.as_keywords():
        counts = _options.rank_counts(ranks)
        options = _options.Options.checked(seed, rules, "sim", strict, timeout, allow)
    if len(counts) != 1:
        raise ValueError(f"run takes one count of ranks, not {ranks!r}")
    packed, seeds = (
        packing.pack(functools.partial(pickled_result_of, body)),
        hash_seeds.derived(0, 2),
    )
    functions.prepare(seeds, packed.libraries)
    payload = payloads.write(packed.data, packed.buffers)
    with functions.Crew(counts[0], seeds, options, prints=True) as crew:
        trial = crew.run([Job(payload.path, (), options.seed)] * counts[0], options.seed)
    outcome = trial.outcome
    outcome.subject = functions.name_of(body)
    report: Report = report_or_raise(outcome)
    if report.to_dict()["findings"]:
        warnings.warn(str(report), stacklevel=2)
    return [pickle.loads(pickle.loads(result).result) for result in trial.results]
