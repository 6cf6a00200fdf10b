"""What a rank holds during one run. It imports no torch, since a session begins before that."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from ranksim import _core

Range = tuple[int, int, int, int, str]  # storage, its bytes, address, bytes and dtype


@dataclass(eq=False, slots=True)
class Launch:
    """A call's place on a stream of a virtual GPU."""

    mark: _core.Mark
    device: torch.device
    stream: int
    held: list[torch.Tensor]  # from the allocator, until a stream has waited for the call
    blocks_host: bool = True  # a wait for it does, and does not only order the current stream
    follows: list[int] | None = None  # tickets; None if it takes its turn in a queue


@dataclass(eq=False, slots=True)
class Loan:
    """One call. It keeps its tensors alive, as the real library does."""

    # Each of the user's tensors, with the range that stands for it in the call.
    watched: list[tuple[torch.Tensor, Range]] = field(default_factory=list)
    staged: list[torch.Tensor] = field(default_factory=list)
    outputs: list[torch.Tensor] = field(default_factory=list)
    on_settled: Callable[[], None] | None = None
    storages: dict[int, torch.UntypedStorage] = field(default_factory=dict)  # by address
    on_device: bool = False  # in the one queue of the nccl rules
    launch: Launch | None = None
    ticket: int = 0
    settled: bool = False
    blocked: bool = False  # its caller, who need not wait for it again
    sender: int = -1


@dataclass
class DefaultGroup:
    generation: int = 0  # how many came before it in this run
    backend: str = ""
    ranks: tuple[int, ...] = ()  # the simulator's, by rank
    began_on_gpu: bool = False  # one had been used or asked for when it was made
    has_device: bool = False  # from the user
    is_bound: bool = False  # to a device, so that NCCL makes each sub-group by splitting it
    splits: Counter[str] = field(default_factory=Counter)  # by parent
    device_is_given: bool = False  # to the call that is making a group


@dataclass
class RunState:
    world: DefaultGroup = field(default_factory=DefaultGroup)
    loans_by_ticket: dict[int, list[Loan]] = field(default_factory=dict)
    loans_by_storage: dict[int, list[tuple[Loan, torch.Tensor, Range]]] = field(
        default_factory=dict
    )
    launches: deque[Launch] = field(default_factory=deque)  # that may still hold tensors
    ranks_by_group: dict[int, tuple[int, ...]] = field(default_factory=dict)
    open_batches: int = 0
    batch_ticket: int = 0  # of the calls in those
