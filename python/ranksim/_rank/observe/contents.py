"""Looks into tensors and batches, unseen by the program and by its GPUs' streams."""

import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from ranksim import _core
from ranksim._rank.device.tensors import borrowed
from ranksim._rank.subclasses import has_own_dispatch

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_DEEPEST = 6


def unseen(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """What it does with tensors passes every mode and subclass by."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with torch._C.DisableTorchFunction():
            return function(*args, **kwargs)

    return call


def local(tensor: Tensor) -> Tensor | None:
    """The elements that this rank holds, if they can be read."""
    if has_own_dispatch(tensor):
        tensor = getattr(tensor, "_local_tensor", tensor)
    if has_own_dispatch(tensor) or tensor.layout is not torch.strided or tensor.is_nested:
        return None
    if tensor.is_meta or tensor.is_quantized or not torch._C._has_storage(tensor):
        return None
    is_freed = tensor.numel() and not tensor.untyped_storage().nbytes()  # as FSDP does
    return None if is_freed else tensor


def on_host(tensor: Tensor) -> Tensor:
    """For a local tensor. It shares its memory, unless that has gaps."""
    return (borrowed(tensor) if tensor.is_cuda else tensor.detach()).contiguous()


def digest_of(tensor: Tensor | None) -> int:
    if tensor is None or (held := local(tensor)) is None:
        return 0
    dense = held if held.is_contiguous() else on_host(held)
    return _core.digest_memory(dense.data_ptr(), dense.nbytes)


def digest_of_all(digests: Iterable[object]) -> int:
    return _core.digest_bytes(ascii(list(digests)).encode())


def tensors_among(args: Iterable[Any]) -> list[Tensor]:
    """Of an operation's arguments or results."""
    found = []
    for each in args:
        if isinstance(each, Tensor):
            found.append(each)
        elif isinstance(each, list | tuple) and each and isinstance(each[0], Tensor):
            found += [item for item in each if isinstance(item, Tensor)]
    return found


def leaves_of(batch: object, depth: int = 0) -> Iterator[object]:
    if isinstance(batch, Tensor | np.ndarray | str | bytes | numbers.Number):
        yield batch
    elif depth < _DEEPEST:
        parts = (
            batch if isinstance(batch, Mapping | list | tuple) else getattr(batch, "__dict__", ())
        )
        for part in parts.values() if isinstance(parts, Mapping) else parts:
            yield from leaves_of(part, depth + 1)


def digests_of_rows(leaves: list[object], rows: int | None) -> list[int]:
    """One for each sample of a batch. If its tensors do not show the rows, all are the batch's."""
    held = [local(each) for each in leaves if isinstance(each, Tensor)]
    tensors = [on_host(each) for each in held if each is not None]
    count = rows or next((len(each) for each in tensors if each.dim()), 1)
    blocks = [(t.data_ptr(), t.nbytes) for t in tensors if t.dim() and len(t) == count]
    if blocks and count:
        return _core.digest_rows(blocks, count)
    others = [
        each.tobytes() if isinstance(each, np.ndarray) else each
        for each in leaves
        if not isinstance(each, Tensor)
    ]
    return [digest_of_all([*map(digest_of, tensors), *others])] * count
