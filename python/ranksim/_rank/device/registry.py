"""Puts a Kernel in place of each of PyTorch's for CUDA, and turns off what would get past them."""

import functools
import types
import warnings
from collections.abc import Iterable
from typing import Any

import torch

from ranksim import _core, _stacks
from ranksim._rank import runtime
from ranksim._rank.device import kernels, streams
from ranksim._rank.patching import replace

# Like the views, these launch nothing.
_LEFT_ALONE = frozenset(
    "aten::" + name
    for name in (
        *("_efficientzerotensor", "_fused_sdp_choice", "_resize_output_", "_use_cudnn_ctc_loss"),
        *("_use_miopen_ctc_loss", "empty", "empty_strided", "is_pinned", "is_set_to"),
        *("record_stream", "resize_", "set_"),
    )
)

# Each serves all devices with one function, which picks a kernel by the device.
_HIDDEN_LAUNCHES = "aten::convolution", "aten::convolution_backward", "aten::copy_"


@functools.cache
def _setting() -> _core.KernelSetting:
    needed = types.SimpleNamespace(
        Operator=kernels.Operator,
        is_own_file=lambda file: _stacks.owner_of(file) is _stacks.Owner.USER,
        number_of=lambda name, stream: streams.number_of((name, stream, streams.own_line())),
        raw_stream=torch._C._cuda_getCurrentRawStream,
        settle=streams.settle,
        narrows_on_host=kernels.narrows_on_host,
        thread=streams.thread,
        without_overrides=torch._C.DisableTorchFunction,
    )
    return _core.KernelSetting(runtime.device(), needed)


@functools.cache
def _library_for(space: str) -> Any:
    """It is kept, since its end would take the kernels away."""
    return torch._C._dispatch_library("IMPL", space, "", __file__, 0)


def _launches(name: str) -> bool:
    operator, _, overload = name.partition(".")
    results = torch._C._get_schema(operator, overload).returns
    is_view = any(each.alias_info and not each.alias_info.is_write for each in results)
    return not is_view and operator not in _LEFT_ALONE


def _is_compiled_twice(name: str) -> bool:
    """Whether an extension has an operator in C++ for the CPU and for CUDA, as torchvision does."""
    lines = torch._C._dispatch_dump(name).splitlines()
    kernels = [line for line in lines if line.startswith(("CPU:", "CUDA:"))]
    return len(kernels) == 2 and all("unboxed" in line for line in kernels)


def _is_ours_to_run(name: str) -> bool:
    space = name.partition("::")[0]
    return (space == "aten" or (space != "c10d" and _is_compiled_twice(name))) and _launches(name)


def _cover(names: Iterable[str]) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for name in filter(_is_ours_to_run, names):
            _library_for(name.partition("::")[0]).impl(name, "CUDA", _core.Kernel(_setting(), name))


def _on_cuda() -> set[str]:
    return set(torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"))


def _load_library(original: Any, *args: Any) -> None:
    before = _on_cuda()
    original(*args)
    _cover(_on_cuda() - before)


def install_kernels() -> None:
    _cover(_on_cuda().union(_HIDDEN_LAUNCHES))
    torch.backends.mha.set_fastpath_enabled(False)  # which makes nested tensors
    replace(type(torch.ops), "load_library")(_load_library)


def _on_host_alone(
    original: Any, config: Any, activities: set[Any], *args: Any, **kwargs: Any
) -> Any:
    return original(config, {torch.profiler.ProfilerActivity.CPU}, *args, **kwargs)


def turn_off_gpu_libraries() -> None:
    """cuDNN, for good, though it still reads as enabled; and the tracing of GPUs."""
    for switch in "_set_cudnn_enabled", "_set_sdp_use_cudnn":
        getattr(torch._C, switch)(False)
        replace(torch._C, switch)(lambda *_: None)
    replace(torch._C, "_set_sdp_use_math")(lambda *_: None)  # it stands in for cuDNN's attention
    type(torch.backends.cudnn).enabled = True
    for name in "_prepare_profiler", "_enable_profiler":
        replace(torch.autograd.profiler, name)(_on_host_alone)
