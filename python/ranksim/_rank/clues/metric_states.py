"""Finds which state of a metric a call is syncing."""

import itertools
from types import FrameType
from typing import Any

import torch

from ranksim import _stacks
from ranksim._rank.subclasses import has_own_dispatch

_MOST_FRAMES = 24


def name_for(frame: FrameType) -> str:
    """As "BinaryAUROC.preds", or empty.

    It is the one state of the innermost metric on the stack that is, or equals, a tensor which the
    frames within work on. The innermost such tensor decides.
    """
    frames = [
        each
        for each in itertools.islice(_stacks.frames_from(frame), _MOST_FRAMES)
        if _stacks.owner_of(each.f_code.co_filename)
    ]
    depth = next(
        (n for n, each in enumerate(frames) if _is_metric(each.f_locals.get("self"))), None
    )
    if depth is None:
        return ""
    metric = frames[depth].f_locals["self"]
    states = _states_of(metric, frames[depth])
    tensors = [
        value
        for each in frames[: depth + 1]
        for value in each.f_locals.values()
        if isinstance(value, torch.Tensor)
    ]
    for matches in (_is, _equals):
        for tensor in tensors:
            names = {name for name, state in states if matches(state, tensor)}
            if len(names) == 1:
                return _stacks.text_of(f"{type(metric).__name__}.{names.pop()}")
    return ""


def _is_metric(value: object) -> bool:
    return hasattr(type(value), "update") and hasattr(type(value), "compute")


def _states_of(metric: Any, frame: FrameType) -> list[tuple[str, Any]]:
    """Its attributes, and what the method that syncs them has filed under their names."""
    own = getattr(metric, "__dict__", {})
    filed = [each for each in frame.f_locals.values() if type(each) is dict]
    return [
        (name, part)
        for mapping in (own, *filed)
        for name, value in mapping.items()
        if name in own
        for part in (value if type(value) is list else [value])
    ]


def _is(state: object, tensor: torch.Tensor) -> bool:
    return state is tensor


def _equals(state: object, tensor: torch.Tensor) -> bool:
    if has_own_dispatch(state) or has_own_dispatch(tensor):
        return False
    if isinstance(state, torch.Tensor):
        return state.dtype == tensor.dtype and state.layout is torch.strided and state.equal(tensor)
    return type(state) in (int, float) and tensor.numel() == 1 and tensor.item() == state
