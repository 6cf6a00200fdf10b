"""The calls that a rank has made and not yet waited for, and the tensors that they hold."""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from ranksim._core import Use
from ranksim._rank import buffers, session, stacks


@dataclass(eq=False, slots=True)
class Loan:
    """One call. It keeps its tensors alive, as the real library does."""

    # Each of the user's tensors, with the range that stands for it in the call.
    watched: list[tuple[torch.Tensor, buffers.Range]] = field(default_factory=list)
    staged: list[torch.Tensor] = field(default_factory=list)
    outputs: list[torch.Tensor] = field(default_factory=list)
    on_settled: Callable[[], None] | None = None
    storages: dict[int, torch.UntypedStorage] = field(default_factory=dict)  # by address
    on_device: bool = False
    ticket: int = 0
    settled: bool = False
    blocked: bool = False  # its caller, until it was settled
    sender: int = -1


_by_ticket: dict[int, list[Loan]] = {}
by_storage: dict[int, list[tuple[Loan, torch.Tensor, buffers.Range]]] = defaultdict(list)


def add(loan: Loan) -> None:
    _by_ticket.setdefault(loan.ticket, []).append(loan)
    for tensor, lent in loan.watched:
        storage = tensor.untyped_storage()
        loan.storages[storage.data_ptr()] = storage
        by_storage[storage.data_ptr()].append((loan, tensor, lent))


def settle(settled: list[tuple[int, int]]) -> None:
    for ticket, sender in settled:
        for loan in _by_ticket.pop(ticket, ()):
            for storage in loan.storages:
                by_storage[storage] = [each for each in by_storage[storage] if each[0] is not loan]
                if not by_storage[storage]:
                    del by_storage[storage]
            conclude(loan, sender)


def conclude(loan: Loan, sender: int) -> None:
    loan.settled, loan.sender = True, sender
    if loan.on_settled is not None:
        loan.on_settled()


def wait(ticket: int, polls: bool = False) -> None:
    if ticket in _by_ticket:
        for loan in _by_ticket[ticket]:
            for address, storage in loan.storages.items():
                if storage.data_ptr() != address:  # by C++ code, which nothing here sees
                    note_release(address)
        settle(session.active().client.wait(ticket, polls))


def loans_of(ticket: int) -> list[Loan]:
    return list(_by_ticket.get(ticket, ()))


def wait_for_device() -> None:
    """What synchronising with the GPU does."""
    wait(max((t for t, loans in _by_ticket.items() if loans[0].on_device), default=0))


def clear() -> None:
    _by_ticket.clear()
    by_storage.clear()


def note_access(tensor: torch.Tensor, writes: bool, index: Any = ...) -> None:
    """Tells the simulator if `tensor[index]` shares an element with a pending call."""
    start, end = buffers.extent_of(tensor)
    for _, lent_tensor, lent in by_storage.get(tensor.untyped_storage().data_ptr(), ()):
        lent_start, lent_end = buffers.extent_of(lent_tensor)
        if max(start, lent_start) >= min(end, lent_end):
            continue
        plain = index is ... and buffers.is_dense(tensor) and buffers.is_dense(lent_tensor)
        if plain or torch.isin(_addresses(tensor)[index], _addresses(lent_tensor)).any():
            _tell(lent, Use.WRITE if writes else Use.READ)


def note_release(storage: int) -> None:
    for _, _, lent in by_storage.get(storage, ()):
        _tell(lent, Use.RELEASE)


def _tell(lent: buffers.Range, use: Use) -> None:
    session.active().client.access(lent, use, stacks.stack_of(sys._getframe()))


def _addresses(tensor: torch.Tensor) -> torch.Tensor:
    every = torch.arange(*buffers.extent_of(tensor), tensor.element_size(), device="cpu")
    return every.as_strided(tensor.shape, tensor.stride())
