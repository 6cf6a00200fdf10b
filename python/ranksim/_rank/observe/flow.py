"""Follows a batch through the program's tensors, to see whether it feeds a backward pass."""

import functools
import weakref
from dataclasses import dataclass
from typing import Any

import torch

from ranksim._rank import events
from ranksim._rank.observe import contents


@dataclass(eq=False)
class Source:
    """Where batches come from."""

    trains: bool = False
    entered: int = 0  # the digest of the first of its data that met a parameter


_sources: dict[int, tuple[object, frozenset[Source]]] = {}  # by the id of a tensor
events.tensor_notes.append(_sources)


def follow(tensors: list[torch.Tensor], source: Source) -> None:
    for tensor in tensors:
        _mark(tensor, frozenset([source]))
    if _sources and _on_operation not in events.operations:
        events.operations.append(_on_operation)


def is_following(source: Source) -> bool:
    return any(source in sources for _, sources in list(_sources.values()))


def forget(source: Source | None = None) -> None:
    """One, or all."""
    for key, (_, sources) in list(_sources.items()):
        if source is None or sources == {source}:
            _sources.pop(key, None)


def _mark(tensor: torch.Tensor, sources: frozenset[Source]) -> None:
    _sources[id(tensor)] = weakref.ref(tensor, functools.partial(_sources.pop, id(tensor))), sources


def _on_operation(operation: events.Operation) -> None:
    if not _sources:
        events.operations.remove(_on_operation)
        return
    given = contents.tensors_among((*operation.args, *operation.kwargs.values()))
    marked: list[tuple[Any, frozenset[Source]]] = [
        (each, entry[1]) for each in given if (entry := _sources.get(id(each)))
    ]
    if not marked:
        return
    sources = frozenset().union(*(own for _, own in marked))
    if operation.name in ("backward", "grad"):
        for source in sources:
            source.trains = True
            forget(source)
        return
    is_assignment = operation.name == "__setitem__"
    for result in contents.tensors_among(
        [operation.args[0] if is_assignment else operation.result]
    ):
        _mark(result, sources)
        for tensor, own in marked if result.requires_grad else ():
            for source in own:
                source.entered = source.entered or contents.digest_of(tensor)
