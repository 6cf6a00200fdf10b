"""Loads the stand-in for the CUDA runtime, which must come before torch."""

import functools
import os
import types
from typing import NoReturn

from ranksim import _core
from ranksim._rank import session

_STAND_IN = os.path.join(os.path.dirname(_core.__file__), "standins", "libcuda.so.1")

# They choose among ways of getting memory from a real driver.
_ALLOCATOR_SETTINGS = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")

# PyTorch asks once for the count of devices, and may do so before it is known.
USUAL_MOST_GPUS = 16

# What the functions of the runtime are for, by the start of their names.
_PURPOSES = {
    ("cudaIpc",): "sharing a GPU's memory between processes",
    ("cudaFunc", "cudaOccupancy"): "a CUDA kernel that has no form for the CPU",
    ("cudaStreamBeginCapture", "cudaGraph"): "a CUDA graph",
    ("nccl",): "NCCL outside torch.distributed, as DataParallel uses it",
}


def _refuse(step: _core.DeviceStep) -> NoReturn:
    name = step.name or "ncclGetUniqueId"  # the one such step that has none
    purpose = next((text for starts, text in _PURPOSES.items() if name.startswith(starts)), None)
    session.refuse(f"{purpose} ({name})" if purpose else name)


# What the runtime calls back. device/streams.py adds the rest.
host = types.SimpleNamespace(serve_other=_refuse)


@functools.cache
def device() -> _core.Device:
    """The process's GPUs. The first call loads the stand-in."""
    forget_allocator_settings()
    loaded = _core.Device.load(_STAND_IN, host)
    loaded.set_count(USUAL_MOST_GPUS)
    return loaded


def is_loaded() -> bool:
    """It is, in all but the processes that run on real GPUs."""
    return device.cache_info().currsize != 0


def forget_allocator_settings() -> None:
    """Only for C++: the program still reads what it has set."""
    for name in _ALLOCATOR_SETTINGS:
        os.unsetenv(name)
