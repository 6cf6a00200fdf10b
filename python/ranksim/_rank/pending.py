"""The calls that a rank has made and not yet waited for, and the tensors that they hold."""

import sys
from typing import Any

import torch

from ranksim import _stacks
from ranksim._core import Use, Waiter
from ranksim._rank import buffers, runtime, session
from ranksim._rank.state import Launch, Loan, Range


def by_storage() -> dict[int, list[tuple[Loan, torch.Tensor, Range]]]:
    return {} if session.current is None else session.current.run.loans_by_storage


def _by_ticket() -> dict[int, list[Loan]]:
    return session.active().run.loans_by_ticket


def add(loan: Loan) -> None:
    _by_ticket().setdefault(loan.ticket, []).append(loan)
    if loan.launch is not None:  # its stream sees each use of its memory
        runtime.device().add_call(loan.ticket, loan.launch.mark)
        _hold_tensors(loan.launch)
        return
    for tensor, lent in loan.watched:
        storage = tensor.untyped_storage()
        loan.storages[storage.data_ptr()] = storage
        by_storage().setdefault(storage.data_ptr(), []).append((loan, tensor, lent))


def _hold_tensors(launch: Launch) -> None:
    launches = session.active().run.launches
    launches.append(launch)
    while launches and (not launches[0].held or runtime.device().knows(launches[0].mark)):
        launches.popleft().held.clear()


def settle(settled: list[tuple[int, int]]) -> None:
    for ticket, sender in settled:
        for loan in _by_ticket().pop(ticket, ()):
            for storage in loan.storages:
                if left := [each for each in by_storage().pop(storage) if each[0] is not loan]:
                    by_storage()[storage] = left
            conclude(loan, sender)


def conclude(loan: Loan, sender: int) -> None:
    loan.settled, loan.sender = True, sender
    if loan.on_settled is not None:
        loan.on_settled()
    if loan.launch is not None:
        runtime.device().settle(loan.ticket)


def wait(ticket: int, waiter: Waiter = Waiter.HOST) -> bool:
    """Returns whether the calls are settled."""
    if ticket in _by_ticket():
        for loan in _by_ticket()[ticket]:
            for address, storage in loan.storages.items():
                if storage.data_ptr() != address:  # by C++ code, which nothing here sees
                    note_release(address)
        settle(session.active().client.wait(ticket, waiter))
    return ticket not in _by_ticket()


def wait_for_kernel(ticket: int) -> None:
    run = session.active().run
    if not (run.open_batches and ticket == run.batch_ticket) and not wait(ticket, Waiter.KERNEL):
        runtime.device().forgo(ticket)


def wait_for_kernels() -> None:
    for ticket, loans in list(_by_ticket().items()) if session.current else ():
        if loans[0].launch is not None:
            wait_for_kernel(ticket)


def take_finished() -> None:
    """The results of the calls on a GPU that are done, though nothing has asked for them."""
    for ticket, loans in list(_by_ticket().items()):
        if loans[0].launch is not None:
            wait(ticket, Waiter.POLL)


def loans_of(ticket: int) -> list[Loan]:
    return list(_by_ticket().get(ticket, ()))


def wait_for_device() -> None:
    """For the calls in the one queue of the nccl rules."""
    if session.current is not None:
        wait(max((t for t, loans in _by_ticket().items() if loans[0].on_device), default=0))


def note_access(tensor: torch.Tensor, writes: bool, index: Any = ...) -> None:
    """Tells the simulator if `tensor[index]` shares an element with a pending call."""
    start, end = buffers.extent_of(tensor)
    for _, lent_tensor, lent in by_storage().get(tensor.untyped_storage().data_ptr(), ()):
        lent_start, lent_end = buffers.extent_of(lent_tensor)
        if max(start, lent_start) >= min(end, lent_end):
            continue
        plain = index is ... and buffers.is_dense(tensor) and buffers.is_dense(lent_tensor)
        if plain or torch.isin(_addresses(tensor)[index], _addresses(lent_tensor)).any():
            _tell(lent, Use.WRITE if writes else Use.READ)


def note_release(storage: int) -> None:
    for _, _, lent in by_storage().get(storage, ()):
        _tell(lent, Use.RELEASE)


def _tell(lent: Range, use: Use) -> None:
    session.active().client.access(lent, use, _stacks.stack_of(sys._getframe()))


def _addresses(tensor: torch.Tensor) -> torch.Tensor:
    every = torch.arange(*buffers.extent_of(tensor), tensor.element_size(), device="cpu")
    return every.as_strided(tensor.shape, tensor.stride())
