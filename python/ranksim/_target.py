"""What the search asks of a function or a script. See fuzz/search/target.hpp for each method."""

import abc
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from ranksim import _core
from ranksim._pool.pool import in_parallel

Case = TypeVar("Case")
USUAL_CASES = 100


class NoVerdict(Exception):
    """A run ended as undecided, and so does the whole search."""

    def __init__(self, outcome: _core.Outcome) -> None:
        self.outcome = outcome


class Target(abc.ABC, Generic[Case]):
    stages: Iterator[tuple[int, bool]]  # how many cases each has, and whether `time` limits it

    @abc.abstractmethod
    def load(self, file: _core.CaseFile) -> Case | None: ...

    def next_stage(self) -> tuple[int, bool] | None:
        return next(self.stages, None)

    @abc.abstractmethod
    def draw(self, tape: _core.Tape, n: int, narrower: str) -> Case: ...

    @abc.abstractmethod
    def redraw(self, tape: _core.Tape, original: Case) -> Case | None: ...

    @abc.abstractmethod
    def traits_of(self, case: Case) -> tuple[int, int, bool, bool]: ...

    @abc.abstractmethod
    def run(
        self, cases: list[Case], purpose: _core.Purpose, may_begin: Callable[[], bool]
    ) -> list[_core.Outcome]: ...

    @abc.abstractmethod
    def cases_at_once(self, n: int) -> int: ...

    @abc.abstractmethod
    def begin_shrinking(self, kind: str) -> int | None: ...

    def pinned(self, case: Case) -> Case:
        return case

    def excuses_failure(self) -> bool:
        return False

    def cases_in_narrower_layouts(self, case: Case) -> int:
        return 0

    @abc.abstractmethod
    def file_of(self, case: Case) -> _core.CaseFile: ...

    @abc.abstractmethod
    def describe(self, case: Case) -> str: ...

    @abc.abstractmethod
    def annotated(self, outcome: _core.Outcome, case: Case) -> _core.Outcome: ...


def until_failure(
    judge: Callable[[Case], _core.Outcome],
    cases: list[Case],
    threads: int,
    may_begin: Callable[[], bool],
) -> list[_core.Outcome]:
    """Judges cases side by side, up to the first that fails."""
    judged: dict[int, _core.Outcome] = {}
    indices, ends = iter(range(len(cases))), [len(cases)]

    def work() -> None:
        try:
            for index in indices:
                if index >= min(ends) or not may_begin():
                    return ends.append(index)
                judged[index] = judge(cases[index])
                if judged[index].fails:
                    ends.append(index + 1)
        except BaseException:
            ends.append(0)
            raise

    in_parallel([work] * min(len(cases), threads), daemon=False)
    return [judged[index] for index in range(min(ends))]
