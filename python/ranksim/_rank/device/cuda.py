"""Runs code that was written for CUDA on the CPU.

CUDA looks absent until the program insists on it, so that a script with a path for the CPU takes
that path. From then on it looks present to all but torch itself.
"""

import collections
import contextlib
import linecache
import os
import re
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim import _stacks
from ranksim._rank import pending, session
from ranksim._rank.device import batch_norm
from ranksim._rank.patching import replace

_DEVICE_METHODS = frozenset(
    {"cuda", "to", "_parse_to", "pin_memory", "record_stream", "type", "__get__"}
)

_TENSOR_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short"
_DEVICES_WITHOUT_LAUNCHER = 2
_MEMORY_BYTES = 80 << 30
_INSISTS = re.compile(
    r"\s*(assert\b|(el)?if\b.*\bnot torch\.cuda\.is_available.*\n\s*(raise|sys\.exit))"
)

on_cpu = True  # false only for a run on real GPUs
pretending = False
on_first_use: list[Callable[[], None]] = []  # called when the pretending begins
_current = 0


def pretend() -> None:
    global pretending
    if on_cpu and not pretending:
        pretending = True
        for callback in on_first_use:
            callback()


def is_meant_by_caller() -> bool:
    """Whether a "cpu" from the calling code stands for the GPU, as one from `x.device.type` does."""
    caller = _outside_caller() if pretending else None
    return caller is not None and "cpu" not in linecache.getline(
        caller.f_code.co_filename, caller.f_lineno
    )


def is_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


def _on_cpu(device: Any) -> Any:
    if not is_gpu(device):
        return device
    pretend()
    return "cpu"


def _outside_caller() -> Any:
    """The frame that called into here, unless it is torch's own."""
    frames = _stacks.frames_from(sys._getframe())
    frame = next((each for each in frames if _stacks.owner_of(each.f_code.co_filename)), None)
    outside = (
        frame is not None and _stacks.owner_of(frame.f_code.co_filename) > _stacks.Owner.PLATFORM
    )
    return frame if outside else None


def _claim(attribute: object) -> object:
    """What a tensor tells the user's own code about its device, where the truth would not do."""
    if attribute is not torch._C.TensorBase.is_cuda and attribute is not torch._C.TensorBase.device:
        return None
    caller = _outside_caller()
    if caller is None or _stacks.owner_of(caller.f_code.co_filename) is not _stacks.Owner.USER:
        return None
    if attribute is torch._C.TensorBase.is_cuda:
        return True
    line = linecache.getline(caller.f_code.co_filename, caller.f_lineno).strip()
    return (
        torch.device("cuda", _current) if line.startswith("assert") and "cpu" not in line else None
    )


def to_cpu(func: Any, name: str, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
    """The same tensor operation, for the CPU."""
    if not on_cpu or not (name in _DEVICE_METHODS or "device" in kwargs or "pin_memory" in kwargs):
        return func, args, kwargs
    if name == "__get__":
        answer = _claim(func.__self__) if pretending else None
        return func if answer is None else lambda _: answer, args, kwargs
    if name in ("cuda", "pin_memory", "record_stream"):
        _on_cpu("cuda" if name == "cuda" else "cpu")
        return lambda tensor, *_, **__: tensor, args, kwargs
    if name == "type":
        args = tuple(each.replace(".cuda.", ".") if type(each) is str else each for each in args)
    if "pin_memory" in kwargs:
        kwargs = {**kwargs, "pin_memory": False}
    if "device" in kwargs:
        kwargs = {**kwargs, "device": _on_cpu(kwargs["device"])}
    return func, tuple(map(_on_cpu, args)) if name in ("to", "_parse_to") else args, kwargs


def _synchronize(*_: object, **__: object) -> None:
    if session.current is not None:
        pending.wait_for_device()


class _Event:
    def __init__(self, *_: object, **__: object) -> None:
        self._time_s = 0.0

    def record(self, stream: object = None) -> "_Event":
        self._time_s = time.perf_counter()
        return self

    def elapsed_time(self, end: "_Event") -> float:
        return (end._time_s - self._time_s) * 1000

    def query(self) -> bool:
        return True

    def wait(self, *_: object) -> None:
        """All work on the CPU is in order already."""

    synchronize = _synchronize


class _Stream(_Event, contextlib.nullcontext[None]):
    enter_result = None
    wait_stream = wait_event = _Event.wait

    def record_event(self, event: _Event | None = None) -> _Event:
        return (event or _Event()).record()


def _is_available(original: Any) -> bool:
    caller = _outside_caller()
    if caller is None:
        return bool(original())
    lines = (linecache.getline(caller.f_code.co_filename, caller.f_lineno + n) for n in (0, 1))
    if _INSISTS.match("".join(lines)):
        pretend()
    return pretending


def _device_count(original: Any) -> int:
    caller = _outside_caller()
    if caller and (pretending or _stacks.owner_of(caller.f_code.co_filename) is _stacks.Owner.USER):
        return int(os.environ.get("LOCAL_WORLD_SIZE", _DEVICES_WITHOUT_LAUNCHER))
    return int(original())


def _set_device(device: Any) -> None:
    global _current
    pretend()
    _current = device if isinstance(device, int) else torch.device(device).index or 0


def _properties(*_: object, **__: object) -> SimpleNamespace:
    return SimpleNamespace(
        name="virtual GPU", major=8, minor=0, total_memory=_MEMORY_BYTES, multi_processor_count=1
    )


def _stand_ins() -> dict[str, Any]:
    def giving(value: object) -> Any:
        return lambda *_, **__: value

    idle = "init empty_cache reset_peak_memory_stats set_rng_state set_rng_state_all set_stream"
    idle += " reset_max_memory_allocated reset_max_memory_cached reset_accumulated_memory_stats"
    zero = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
    return {
        **dict.fromkeys(idle.split(), giving(None)),
        **dict.fromkeys(zero.split(), giving(0)),
        **dict.fromkeys(("current_stream", "default_stream"), giving(_Stream())),
        **dict.fromkeys(("set_device", "set_device_index"), _set_device),
        **dict.fromkeys(("current_device", "current_device_index"), lambda: _current),
        "synchronize": _synchronize,
        "memory_stats": lambda *_, **__: collections.defaultdict(int),
        "memory_summary": giving(""),
        "stream": giving(contextlib.nullcontext()),
        "get_device_properties": _properties,
        "get_device_name": giving(_properties().name),
        "get_device_capability": giving((8, 0)),
        "is_bf16_supported": giving(True),
        "mem_get_info": giving((_MEMORY_BYTES, _MEMORY_BYTES)),
        "get_rng_state": giving(torch.zeros(16, dtype=torch.uint8)),
        "get_rng_state_all": giving([torch.zeros(16, dtype=torch.uint8)]),
    }


def _stand_in(module: object, name: str, function: Any) -> None:
    replace(module, name, lambda: on_cpu and _outside_caller(), may_lack=True)(
        lambda _, *args, **kwargs: function(*args, **kwargs)
    )


def _stand_in_class(module: Any, name: str, make: Any) -> None:
    """The class stays a class, for isinstance and annotations, and makes something else."""
    real = getattr(module, name)

    class Maker(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls.__base__ is not real:
                return super().__call__(*args, **kwargs)
            return (make if on_cpu and _outside_caller() else real)(*args, **kwargs)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

    setattr(module, name, Maker(name, (real,), {"__module__": module.__name__}))


def _without(*names: str) -> Any:
    return lambda original, *args, **kwargs: original(
        *args, **{name: value for name, value in kwargs.items() if name not in names}
    )


def _plain_ddp(original: Any, model: Any, module: Any, *args: Any, **kwargs: Any) -> None:
    _without("device_ids", "output_device")(
        original, model, module, *(None for _ in args[:2]), *args[2:], **kwargs
    )


def _load(original: Any, file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    return original(file, map_location if map_location == "meta" else "cpu", *args, **kwargs)


def _mesh(original: Any, device_type: str, *args: Any, **kwargs: Any) -> Any:
    return original(_on_cpu(device_type), *args, **kwargs)


def _fork_rng(original: Any, devices: Any = None, *args: Any, **kwargs: Any) -> Any:
    return original([], *args, **kwargs)


def map_tensor_types() -> None:
    """torch.cuda.FloatTensor and its like cannot be stood in for, so this is for good."""
    for kind in _TENSOR_TYPES.split() if on_cpu else ():
        setattr(torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor"))


def install() -> None:
    def active() -> bool:
        return on_cpu

    replace(torch.cuda, "is_available", active)(_is_available)
    replace(torch.cuda, "device_count", active)(_device_count)
    for name, function in _stand_ins().items():
        _stand_in(torch.cuda, name, function)
        _stand_in(torch.accelerator, name, function)
    for name in ("range_push", "range_pop", "mark"):
        replace(torch.cuda.nvtx, name, active)(lambda *_: None)
    generator = torch.Generator
    _stand_in_class(torch, "Generator", lambda device="cpu": generator(_on_cpu(device)))
    _stand_in_class(torch.cuda, "Event", _Event)
    _stand_in_class(torch.cuda, "Stream", _Stream)
    _stand_in_class(torch.cuda, "device", contextlib.nullcontext)

    replace(torch.nn.SyncBatchNorm, "forward", active)(batch_norm.forward)
    ddp = torch.nn.parallel.DistributedDataParallel
    replace(ddp, "_passing_sync_batchnorm_handle", active)(lambda *_: None)
    replace(torch.random, "fork_rng", active)(_fork_rng)
    replace(torch, "load", active)(_load)
    replace(torch, "set_default_device", active)(lambda original, device: original(_on_cpu(device)))
    replace(ddp, "__init__", active)(_plain_ddp)
    for name in ("init_process_group", "new_group"):
        replace(c10d, name, active)(_without("device_id"))
    replace(dist.device_mesh, "init_device_mesh", active)(_mesh)
    replace(dist.device_mesh.DeviceMesh, "__init__", active)(
        lambda original, mesh, *args, **kwargs: _mesh(original.__get__(mesh), *args, **kwargs)
    )
