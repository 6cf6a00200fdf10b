"""Names parameters and buffers as their model does, without the wrappers around it."""

import gc
import sys
from collections.abc import Iterator

import torch
from torch import nn

from ranksim import _stacks

_WRAPPERS = frozenset({"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"})


def _plain(root: nn.Module, path: str) -> str:
    steps, module = [], root
    for step in path.split("."):
        if step not in _WRAPPERS and not isinstance(module, nn.parallel.DistributedDataParallel):
            steps.append(step)
        module = module._modules.get(step) or module
    return _stacks.text_of(".".join(steps))


def models_with(parameters: list[torch.Tensor]) -> list[nn.Module]:
    """The outermost modules that hold any of them. It looks through every object, and so is slow."""
    modules = [
        each
        for each in gc.get_objects()
        if issubclass(type(each), nn.Module) and "_modules" in vars(each)
    ]
    inner = {id(child) for each in modules for child in each._modules.values()}
    wanted = {*map(id, parameters)}
    return [
        each
        for each in modules
        if id(each) not in inner and not wanted.isdisjoint(map(id, nn.Module.parameters(each)))
    ]


def buffers_of(models: list[nn.Module]) -> Iterator[tuple[str, torch.Tensor]]:
    for model in models:
        yield from ((_plain(model, path), each) for path, each in nn.Module.named_buffers(model))


def names_of(parameters: list[torch.Tensor], models: list[nn.Module]) -> list[str]:
    """One that is in no module has the name of a variable that holds it."""
    known: dict[int, str] = {}
    for frame in _stacks.frames_from(sys._getframe()):
        if _stacks.owner_of(frame.f_code.co_filename) is _stacks.Owner.USER:
            for name, value in frame.f_locals.items():
                known.setdefault(id(value), name)
    for model in models:
        start = f"{known.get(id(model), type(model).__name__)}." if len(models) > 1 else ""
        known |= {
            id(each): start + _plain(model, path)
            for path, each in nn.Module.named_parameters(model)
        }
    names = [known.get(id(each), "") for each in parameters]
    return [
        name if name and names.count(name) == 1 else f"{name or 'parameter'} #{place}"
        for place, name in enumerate(names)
    ]
