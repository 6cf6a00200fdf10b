"""A log of what a rank gives to its reductions, for comparing runs under different hash seeds."""

import hashlib
from dataclasses import dataclass

import torch

from ranksim._rank import stacks

_MOST_CALLS = 10_000


@dataclass(frozen=True)
class Sent:
    call: str
    stack: stacks.Stack
    digest: bytes
    sorted_digest: bytes  # the same for the same elements in any order


log: list[Sent] | None = None


def record(call: str, stack: stacks.Stack, tensor: torch.Tensor) -> None:
    if log is not None and len(log) < _MOST_CALLS:
        values = tensor.detach().flatten().double()
        log.append(Sent(call, stack, _digest(values), _digest(values.sort().values)))


def _digest(values: torch.Tensor) -> bytes:
    return hashlib.blake2b(values.numpy().tobytes(), digest_size=8).digest()
