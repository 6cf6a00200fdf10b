"""Sees each tensor operation of the rank's main thread."""

import functools
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ranksim import _stacks
from ranksim._rank import events, pending, session
from ranksim._rank.clues import origins
from ranksim._rank.patching import replace
from ranksim._rank.subclasses import has_own_dispatch

# These use no element of their tensors.
_BLIND = frozenset(
    [
        "__get__",
        "__set__",
        "__len__",
        "__hash__",
        "_is_view",
        "data_ptr",
        "dim",
        "element_size",
        "get_device",
        "is_complex",
        "is_contiguous",
        "is_floating_point",
        "is_inference",
        "is_pinned",
        "is_shared",
        "ndimension",
        "nelement",
        "numel",
        "record_stream",
        "register_hook",
        "requires_grad_",
        "detach_",
        "retain_grad",
        "size",
        "storage",
        "storage_offset",
        "stride",
        "untyped_storage",
        "wait_tensor",
        "_wrap_tensor_autograd",
        "is_same_size",
        "result_type",
        "squeeze_",
        "unsqueeze_",
        "t_",
        "transpose_",
    ]
)
_ASSIGNING = frozenset(
    f"__i{name}__"
    for name in [
        "add",
        "sub",
        "mul",
        "div",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and",
        "or",
        "xor",
        "lshift",
        "rshift",
    ]
)


def needed() -> None:
    """Starts to watch, if that has not begun."""
    if threading.current_thread() is threading.main_thread():
        _start()


@functools.cache
def _start() -> None:
    _Watch().__enter__()
    replace(torch, "from_numpy", lambda: session.current)(_from_numpy)
    replace(torch.Tensor, "_reduce_ex_internal")(_pickled)
    replace(torch.utils, "swap_tensors", lambda: session.current)(_swap)


def _pickled(original: Any, tensor: torch.Tensor, *args: Any) -> Any:
    if pending.by_storage():
        with torch._C.DisableTorchFunction():
            for each in _tensors_in(tensor):
                pending.note_access(each, writes=False)
    return original(tensor, *args)


def _swap(original: Any, /, *args: Any, **kwargs: Any) -> None:
    for notes in (session.active().origins, *events.tensor_notes):
        for tensor in (*args, *kwargs.values()):
            notes.pop(id(tensor), None)
    original(*args, **kwargs)


def _from_numpy(original: Any, array: Any) -> torch.Tensor:
    result: torch.Tensor = original(array)
    origins.note(session.active().origins, result, "from_numpy", (array,), {}, sys._getframe())
    return result


class _Watch(TorchFunctionMode):
    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name in events.stand_ins:
            result = events.stand_ins[name](func, *args, **kwargs)
        else:
            result = func(*args, **kwargs)
        if (link := session.current) is None:
            return result
        if type(result) is torch.Tensor and not (events.is_busy and _is_by_torch(sys._getframe(1))):
            origins.note(link.origins, result, name, args, kwargs, sys._getframe(1))
        if link.run.loans_by_storage and uses_elements(func, name):
            with torch._C.DisableTorchFunction():
                _note_accesses(name, args, kwargs, result)
        if events.operations and not events.is_busy:
            operation = events.Operation(func, name, args, kwargs, result)
            with torch._C.DisableTorchFunction():
                for listener in tuple(events.operations):
                    listener(operation)
        return result


def _is_by_torch(frame: FrameType) -> bool:
    return _stacks.owner_of_frame(frame) is _stacks.Owner.PLATFORM


def uses_elements(func: Any, name: str) -> bool:
    """A call does not count, since the simulator sees that for itself."""
    module = getattr(func, "__module__", None) or ""
    return name not in _BLIND and not module.startswith(
        ("torch.distributed", "torch._ops._c10d", "torch._ops.c10d")
    )


def _tensors_in(values: Any) -> Iterator[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        is_plain = not has_own_dispatch(values)
        if is_plain and values.layout is torch.strided and torch._C._has_storage(values):
            yield values
    elif isinstance(values, list | tuple):
        for each in values:
            yield from _tensors_in(each)


def _note_accesses(name: str, args: Any, kwargs: Any, result: Any) -> None:
    in_place = name in _ASSIGNING or (name.endswith("_") and not name.endswith("__"))
    written = list(_tensors_in(kwargs.get("out")))
    if args and (in_place or kwargs.get("inplace")):
        written += _tensors_in(args[0])
    aliased = {each.untyped_storage().data_ptr() for each in _tensors_in(result)}
    for tensor in _tensors_in([args, list(kwargs.values())]):
        storage = tensor.untyped_storage().data_ptr()
        if storage not in pending.by_storage():
            continue
        is_first = bool(args) and tensor is args[0]
        if any(tensor is each for each in written):
            pending.note_access(tensor, writes=True)
        elif is_first and name == "__setitem__":
            pending.note_access(tensor, writes=True, index=args[1])
        elif storage in aliased and not written:
            continue  # it only made a view
        elif is_first and name == "__getitem__":
            pending.note_access(tensor, writes=False, index=args[1])
        elif not _gives_only_its_form(name, is_first, len(args) + len(kwargs)):
            pending.note_access(tensor, writes=False)


def _gives_only_its_form(name: str, is_first: bool, arguments: int) -> bool:
    if is_first:
        return name.startswith("new_") or name.endswith("_like") or (name, arguments) == ("type", 1)
    return name == "to" or name.endswith("_as")
