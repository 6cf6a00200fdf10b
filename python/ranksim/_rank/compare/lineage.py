"""Knows of each tensor what shapes it was computed from, and whether only from the model's own."""

import functools
import weakref

import torch
from torch import Tensor

from ranksim._rank import events
from ranksim._rank.observe import contents

_GRADIENT = torch._C.TensorBase.grad

_known: dict[int, tuple[object, int, bool]] = {}  # by the id of a tensor


def of(tensor: Tensor) -> int:
    entry = _known.get(id(tensor))
    return hash(tensor.shape) if entry is None else entry[1]


def is_of_model(tensor: Tensor) -> bool:
    """It is a parameter, a gradient or BatchNorm's statistic, or was made from nothing else."""
    entry = _known.get(id(tensor))
    return isinstance(tensor, torch.nn.Parameter) or (entry is not None and entry[2])


def start() -> None:
    events.operations.append(_note)
    events.tensor_notes.append(_known)


def _note(operation: events.Operation) -> None:
    made = operation.args[0] if operation.name == "__setitem__" else operation.result
    if not (results := contents.tensors_among([made])):
        return
    given = [each for each in contents.tensors_among(operation.args) if not each.is_nested]
    of_model = [*map(is_of_model, given)]
    is_filled = bool(given) and made is given[0] and not made.requires_grad
    is_model = getattr(operation.function, "__self__", None) is _GRADIENT or (
        any(of_model) if is_filled else bool(given) and all(of_model)
    )
    sources = hash(tuple(map(of, given)))
    for result in results:
        if not result.is_nested:
            _remember(result, hash((sources, result.shape)), is_model)
    for statistic in given[1:3] if operation.name == "batch_norm" else ():
        _remember(statistic, 0, True)


def _remember(tensor: Tensor, lineage: int, is_model: bool) -> None:
    forget = functools.partial(_known.pop, id(tensor))
    _known[id(tensor)] = weakref.ref(tensor, forget), lineage, is_model
