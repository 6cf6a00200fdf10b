"""Changes the results of calls, to see which reported numbers move.

Every rank changes a result alike, so that the ranks stay in step. Zeros, flags and sizes
stay. The gentle way changes only floats, and nothing within a training step.
"""

import copy
import functools
import random
import sys
from collections import Counter
from typing import Any

import numpy as np
import torch
import torch.distributed.distributed_c10d as c10d
from torch import Tensor

from ranksim import _stacks
from ranksim._rank import events, observations, session
from ranksim._rank.compare.exchanges import LONGEST_SHAPE, Place, Uses, place_of, when_settled
from ranksim._rank.compare.spool import Spool
from ranksim._rank.observe import steps
from ranksim._rank.patching import replace

_GATHERS = ("all_gather", "gather")
_DEEPEST = 4


def _factors(shape: tuple[int, ...], seed: int) -> Any:
    return np.random.RandomState(seed).uniform(0.55, 0.9, shape)


def _shrink(tensor: Tensor, seed: int) -> None:
    if tensor.is_floating_point():
        factors = torch.tensor(_factors(tensor.shape, seed), device="cpu")
        tensor.copy_(tensor.double() * factors)


def _change_reduced(result: Tensor, op: str, seed: int, is_gentle: bool) -> None:
    if result.dtype is torch.bool:
        return
    _shrink(result, seed)
    if not (is_gentle or result.is_floating_point()) and op in ("sum", "avg", "max", "min"):
        whole = result.long()
        more = (
            1 + (whole.abs() * torch.tensor(1 - _factors(result.shape, seed), device="cpu")).long()
        )
        result.copy_(whole + (whole != 0) * {"max": 1, "min": -1}.get(op, more))


def _change_gathered(outputs: list[Tensor], ranks: int, seed: int, is_gentle: bool) -> None:
    is_flat = len(outputs) == 1 and outputs[0].is_contiguous()
    slots = list(outputs[0].view(ranks, -1)) if is_flat and outputs[0].numel() else outputs
    if not is_gentle and len(slots) > 1 and slots[0].numel():
        # One rank's values stand for all, since they are valid classes or indices.
        largest = max(slots, key=lambda slot: slot.flatten()[0].item()).clone()
        for slot in slots:
            slot.copy_(largest)
        if largest.numel() > LONGEST_SHAPE and len(largest) > 1:
            slots[-1].copy_(largest.roll(1 + seed % (len(largest) - 1), 0))
        elif largest.numel() == 1 and largest.item() > 1 and not largest.is_floating_point():
            slots[-1] -= 1
    for place, slot in enumerate(slots[1:]):
        _shrink(slot, seed + place)


def _changed_object(value: Any, draws: random.Random, changes_counts: bool, depth: int = 0) -> Any:
    if isinstance(value, float | np.floating):
        return type(value)(value * draws.uniform(0.55, 0.9))
    if isinstance(value, Tensor | np.ndarray):
        is_float = "float" in str(value.dtype)
        return value * draws.uniform(0.55, 0.9) if is_float else value
    if type(value) is int:
        return value + (changes_counts and depth < 2 and value != 0)
    if depth == _DEEPEST or not (isinstance(value, dict) or type(value) in (list, tuple)):
        return value
    if not isinstance(value, dict):
        kept = value + value[-1:] if changes_counts and type(value) is list and not depth else value
        is_record = changes_counts and type(value) is tuple
        return type(value)(_changed_object(each, draws, is_record, depth + 1) for each in kept)
    changed = copy.copy(value)
    for key, each in value.items():
        changed[key] = _changed_object(each, draws, changes_counts, depth + 1)
    return changed


class Perturber:
    def __init__(self, folder: Spool, is_gentle: bool) -> None:
        self._spool = folder
        self._is_gentle = is_gentle
        self._calls: Counter[tuple[int, ...]] = Counter()  # by group

        # While a call's objects are unpickled: its kind, and the arguments for those so far.
        self._unpickling: tuple[str, list[tuple[Any, Any]]] | None = None

    def start(self) -> None:
        replace(c10d, "_tensor_to_object")(self._unpickle)
        events.calls.append(self._on_call)

    @functools.cached_property
    def _uses(self) -> Uses:
        """The rank's own exchanges, but for flags. Rank 0 says which others all ranks spare."""
        link = session.active()
        every: list[Uses] = [
            next(self._spool.records(f"calls-{rank}")) for rank in range(link.ranks)
        ]
        others = {place for each in every for place in each.all - each.flags}
        flags = {place for each in every for place in each.flags} - others
        return every[0]._replace(all=every[link.rank or 0].all - flags)

    def change_saved(self, value: Any) -> Any:
        return _changed_object(value, random.Random(0), not self._is_gentle)

    def _spares(self, call: events.Call, place: Place) -> bool:
        """Training must go on as it did. A float that is reduced on the way is most often the loss."""
        if place in self._uses.sizing or place not in self._uses.all:
            return True
        if self._is_gentle:
            return place in self._uses.before_backward or place in self._uses.within_step
        is_loss = (
            call.kind in steps.REDUCTIONS
            and call.like is not None
            and call.like.is_floating_point()
        )
        return place in self._uses.before_backward and not is_loss

    def _on_call(self, call: events.Call) -> None:
        self._unpickling, rank = None, observations.own_rank()
        if rank is None or steps.is_in_backward() or (call.kind == "recv" and rank != 0):
            return
        if self._spares(call, place_of(_stacks.stack_of(sys._getframe()))):
            return
        self._calls[call.ranks] += call.kind != "recv"
        seed = self._calls[call.ranks]
        if "object" in call.name:
            self._unpickling = call.kind, []
        else:
            when_settled(call, lambda: self._change(call, seed))

    def _change(self, call: events.Call, seed: int) -> None:
        with torch.inference_mode():  # which may change any tensor
            outputs = [each.detach() for each in call.loan.outputs]
            if call.kind in _GATHERS and outputs:
                _change_gathered(outputs, len(call.ranks), seed, self._is_gentle)
            for each in outputs if call.kind not in _GATHERS else ():
                op = call.arguments.get("op", "")
                _change_reduced(each, op, seed, self._is_gentle)

    def _unpickle(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        if self._unpickling is None:
            return original(*args, **kwargs)
        kind, earlier = self._unpickling
        earlier.append((args, kwargs))
        if kind in _GATHERS and len(earlier) == 1:
            return original(*args, **kwargs)
        echoes = kind in _GATHERS and not self._is_gentle
        args, kwargs = earlier[0 if echoes else -1]
        return _changed_object(original(*args, **kwargs), random.Random(len(earlier)), echoes)
