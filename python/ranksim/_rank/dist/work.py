"""The handles of asynchronous calls."""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ranksim import _stacks
from ranksim._core import Waiter
from ranksim._rank import pending, runtime, session
from ranksim._rank.device import streams
from ranksim._rank.state import Launch, Loan


class Work(dist.Work):
    def __init__(self, loans: list[Loan], outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self._loans, self._outputs = loans, outputs

    def kept_for_torch(self) -> "Work":
        """For a caller in C++, which holds only that half of it."""
        session.active().works.append(self)
        return self

    @staticmethod
    def of_all(works: list["Work"]) -> "Work":
        loans = [loan for each in works for loan in each._loans]
        return Work(loans, [output for each in works for output in each._outputs])

    def _let_go(self) -> None:
        if self in (works := session.active().works):
            works.remove(self)

    def wait(self, timeout: object = None) -> bool:
        self._let_go()
        for loan in self._loans:
            if loan.launch is not None:
                streams.wait_for(loan.launch, blocks_host=bool(timeout))
            elif not loan.settled:
                pending.wait(loan.ticket)
        return True

    def is_completed(self) -> bool:
        return all(
            runtime.device().wait(loan.launch.mark, True)
            if loan.launch is not None
            else loan.settled or pending.wait(loan.ticket, Waiter.POLL)
            for loan in self._loans
        )

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_success(self) -> bool:
        return True

    def exception(self) -> None:
        return None

    def result(self) -> list[torch.Tensor]:
        if all(loan.launch is None for loan in self._loans):
            self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        return self._loans[0].sender

    source_rank = _source_rank

    def get_future(self) -> "torch.futures.Future[Any]":
        launch = self._loans[-1].launch if self._loans else None
        if launch is not None and not launch.blocks_host:
            self._let_go()
            return _future_on_stream(launch, self._outputs)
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


def _future_on_stream(launch: Launch, outputs: list[torch.Tensor]) -> "torch.futures.Future[Any]":
    """It is complete at once, and torch has each stream that uses it wait for the call's."""
    future: Any = torch.futures.Future(devices=[launch.device])
    with torch.cuda.stream(torch.cuda.ExternalStream(launch.stream, launch.device)):
        future.set_result(outputs)
    return future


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
