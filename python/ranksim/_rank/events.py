"""What happens in a rank, for those who listen. A list that is empty costs next to nothing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import torch

    from ranksim import _stacks
    from ranksim._rank.state import Loan


class Operation(NamedTuple):
    """One of torch's functions, as the program called it."""

    function: Any
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any


class Call(NamedTuple):
    """A collective or a message."""

    kind: str
    name: str  # as it was written
    stack: _stacks.Stack
    ranks: tuple[int, ...]  # of its group
    like: torch.Tensor | None  # the program's own tensor
    send: Any  # on the host: a tensor, a list of them, or none
    arguments: dict[str, Any]
    loan: Loan
    is_sharding: bool  # FSDP makes it


# Just after each. Their own operations are not seen.
operations: list[Callable[[Operation], None]] = []

# While an optimizer's or a loader's many operations go by, none is heard.
is_busy = False

# By the id of a tensor. Each entry holds a weak reference, which must go before the tensor is swapped.
tensor_notes: list[dict[int, Any]] = []

# By name: takes the function and its arguments, and is called in its place.
stand_ins: dict[str, Callable[..., Any]] = {}

# Just before each.
calls: list[Callable[[Call], None]] = []
file_calls: list[Callable[[str, tuple[Any, ...], dict[str, Any]], None]] = []  # as "os.stat"
endings: list[Callable[[], None]] = []  # of the rank's run
