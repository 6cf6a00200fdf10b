"""The handles of asynchronous calls."""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ranksim import _stacks
from ranksim._rank import pending, session
from ranksim._rank.state import Loan


class Work(dist.Work):
    def __init__(self, loans: list[Loan], outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self._loans, self._outputs = loans, outputs
        if not self._is_settled():
            session.active().works.append(self)

    def _is_settled(self) -> bool:
        return all(loan.settled for loan in self._loans)

    def wait(self, timeout: object = None) -> bool:
        if self in (works := session.active().works):
            works.remove(self)
        for loan in self._loans:
            if not loan.settled:
                pending.wait(loan.ticket)
        return True

    def is_completed(self) -> bool:
        for loan in self._loans:
            if not loan.settled:
                pending.wait(loan.ticket, polls=True)
        return self._is_settled()

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_success(self) -> bool:
        return True

    def exception(self) -> None:
        return None

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        return self._loans[0].sender

    source_rank = _source_rank

    def get_future(self) -> "torch.futures.Future[Any]":
        future = LazyFuture(self.wait, self.is_completed)
        future.conclusion = lambda: future.set_result(self._outputs)
        if _torch_will_wait():
            future.wait()
        return future


# For every blocking call, whose handle torch only waits on. A new one is slow to make.
FINISHED = Work([], [])


class LazyFuture(torch.futures.Future):
    """A future that only its user's waiting brings to an end, as late as it may."""

    def __init__(self, wait: Callable[[], object], poll: Callable[[], bool]) -> None:
        super().__init__()
        self._wait, self._poll = wait, poll
        self.conclusion: Callable[[], None] = lambda: None

    def _conclude(self) -> None:
        conclusion, self.conclusion = self.conclusion, lambda: None
        conclusion()

    def wait(self) -> Any:
        self._wait()
        self._conclude()
        return super().wait()

    def done(self) -> bool:
        if self._poll():
            self._conclude()
        return bool(super().done())

    def value(self) -> Any:
        self.wait()
        return super().value()

    # The real library runs a callback on a thread of its own, and nobody need wait for it.

    def then(self, callback: Callable[[Any], Any]) -> "torch.futures.Future[Any]":
        self.wait()
        return super().then(callback)

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        self.wait()
        super().add_done_callback(callback)


def _torch_will_wait() -> bool:
    """Whether a future may go to C++, as in DDP, where a wait would never reach the simulator."""
    if torch._C._current_graph_task_id() != -1:
        return True
    files = (frame.f_code.co_filename for frame in _stacks.frames_from(sys._getframe()))
    return any("/torch/" in file and _stacks.owner_of(file) for file in files)


def finish_futures(futures: list[Any]) -> None:
    for future in futures:
        if isinstance(future, LazyFuture):
            future.wait()
