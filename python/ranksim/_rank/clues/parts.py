"""Names the part of a model for which PyTorch has made a call."""

from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ranksim import _stacks

_WRAPPERS = ("_fsdp_wrapped_module", "_checkpoint_wrapped_module")


class Part(NamedTuple):
    name: str = ""
    is_carried: bool = False  # the call moves its shards, so every member must name the same part


# Modules and parameters, as named from the outermost module that was running when each was first met.
_names: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]


def behind(frame: FrameType) -> Part:
    frames = [
        f for f in _stacks.frames_from(frame) if _stacks.owner_of_frame(f) > _stacks.Owner.CALLS
    ]
    if not frames or _stacks.owner_of_frame(frames[0]) is not _stacks.Owner.PLATFORM:
        return Part()
    subjects = [
        _first_argument(each)
        for each in frames
        if _stacks.owner_of_frame(each) is _stacks.Owner.PLATFORM
    ]
    running = [each for each in subjects if isinstance(each, torch.nn.Module)]
    for subject in subjects:
        if isinstance(subject, torch.nn.Module):
            return Part(_name_of(subject, running))
        if (sharded := _module_sharded_by(subject)) is not None:
            return Part(_name_of(sharded, running), is_carried=True)
    # DDP reduces a bucket when the last of its parameters has its gradient.
    parameter = getattr(torch._C._current_autograd_node(), "variable", None)
    return Part(
        f"the bucket of {_names[parameter]}"
        if parameter is not None and parameter in _names
        else ""
    )


def _first_argument(frame: FrameType) -> object:
    """Or the handle, in FSDP1's functions, whose first is the state of the module that prefetches."""
    names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
    if "handle" in names:
        return frame.f_locals.get("handle")
    return frame.f_locals.get("self") if names[:1] == ("self",) else None


def _module_sharded_by(subject: object) -> Any:
    kind = type(subject).__name__
    if kind == "FSDPParamGroup":
        return subject.modules[0]  # type: ignore[attr-defined]
    return subject._fully_sharded_module if kind == "FlatParamHandle" else None  # type: ignore[attr-defined]


def _name_of(module: torch.nn.Module, running: list[torch.nn.Module]) -> str:
    for root in (*running[-1:], module):
        if module not in _names and _is_built(root):
            _learn_names(root)
    return _stacks.text_of(_names.get(module, type(module).__name__))


def _wraps(module: torch.nn.Module) -> bool:
    return type(module).__name__ in ("DistributedDataParallel", "FullyShardedDataParallel")


def _is_built(module: torch.nn.Module) -> bool:
    """FSDP1 makes calls for its inner modules before the outer ones exist."""
    return not _wraps(module) or bool(vars(module).get("_modules"))


def _learn_names(root: torch.nn.Module) -> None:
    inner = root
    while _wraps(inner):
        inner = next(inner.children())
    title = type(inner).__name__.removeprefix("FSDP")  # FSDP2 renames the class
    _names.setdefault(root, title)
    for path, module in torch.nn.Module.named_modules(inner):
        name = ".".join(
            (title, *(step for step in path.split(".") if step and step not in _WRAPPERS))
        )
        _names.setdefault(module, name)
        for own_name, parameter in module._parameters.items():
            if parameter is not None:
                _names.setdefault(parameter, f"{name}.{own_name}")
