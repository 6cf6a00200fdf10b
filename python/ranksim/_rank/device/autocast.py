"""Gives CUDA's mixed precision its effect on the CPU, since it decides the dtypes that are sent."""

import functools
import threading
import weakref
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ranksim._rank import session
from ranksim._rank.device import cuda
from ranksim._rank.patching import replace

_NARROW = (torch.float16, torch.bfloat16)
_PLAIN_SCALERS = (torch.amp.GradScaler, torch.cuda.amp.GradScaler)

# CUDA narrows these as a whole, where the CPU narrows some of their steps.
_RECURRENT = ("gru", "lstm", "rnn_relu", "rnn_tanh")

# Of the operators that CUDA's autocast handles and the CPU's does not, these run in the narrow
# type, and these in the widest of their arguments'. The rest run in float32.
_NARROWED = {
    "_convolution",
    "_scaled_dot_product_flash_attention",
    "addmv",
    "addr",
    "chain_matmul",
    "convolution",
    "einsum",
    "gru_cell",
    "linalg_multi_dot",
    "lstm_cell",
    "mv",
    "rnn_relu_cell",
    "rnn_tanh_cell",
    *_RECURRENT,
}
_WIDENED = {
    "addcdiv",
    "addcmul",
    "atan2",
    "bilinear",
    "cross",
    "dot",
    "index_put",
    "scatter_add",
    "tensordot",
    "vdot",
}


class _Open(threading.local):
    def __init__(self) -> None:
        # CUDA's regions, outermost first, each with the CPU's region that does its work.
        self.regions: list[list[Any]] = []


_open = _Open()

# Those that torch turned off, since they were made before CUDA looked present, with their arguments.
_early_scalers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _is_cast(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (*_NARROW, torch.float32)


def _dtype_for(name: str, arguments: Any) -> Any:
    narrow = torch.get_autocast_dtype("cpu")
    if name in _NARROWED:
        return narrow
    stays = name in _WIDENED and all(
        each.dtype is narrow for each in filter(_is_cast, tree_leaves(arguments))
    )
    return narrow if stays else torch.float32


def _run_as_on_cuda(name: str, overload: str, *args: Any, **kwargs: Any) -> Any:
    operator = getattr(getattr(torch.ops.aten, name), overload or "default")
    casting = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
    with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(casting):
        if cuda.pretending:
            dtype = _dtype_for(name, (args, kwargs))
            args, kwargs = tree_map(
                lambda each: each.to(dtype) if _is_cast(each) else each, (args, kwargs)
            )
        return operator(*args, **kwargs)


@functools.cache
def _register_operators() -> object:
    """They last as long as what this returns."""
    library = torch.library.Library("aten", "IMPL")
    handles = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        space, _, operator = full_name.partition("::")
        name, _, overload = operator.partition(".")
        if (
            space == "aten"
            and (name in _RECURRENT or handles(full_name, "AutocastCUDA"))
            and not handles(full_name, "AutocastCPU")
        ):
            library.impl(
                operator, functools.partial(_run_as_on_cuda, name, overload), "AutocastCPU"
            )
    return library


def _make(
    original: Any,
    region: Any,
    device_type: str,
    dtype: Any = None,
    enabled: bool = True,
    *args: Any,
    **kwargs: Any,
) -> None:
    if device_type == "cuda":  # which torch would turn off, for want of a GPU
        original(region, device_type, dtype, False, *args, **kwargs)
        region._enabled, region._made_in_rank = enabled, True
        return
    if device_type == "cpu" and dtype is None and cuda.is_meant_by_caller():
        dtype = torch.get_autocast_dtype("cuda")
    original(region, device_type, dtype, enabled, *args, **kwargs)


def _enter_twin(region: Any) -> Any:
    if not region._enabled and not hasattr(region, "_made_in_rank") and session.current is not None:
        session.current.unsupported(
            "an autocast that was made outside the ranks; use `with torch.autocast(...)` in the function"
        )
    enabled = region._enabled and region.fast_dtype in _NARROW
    twin = torch.autocast("cpu", region.fast_dtype, enabled, region._cache_enabled)
    twin.__enter__()
    return twin


def _enter(original: Any, region: Any) -> Any:
    if cuda.pretending:
        _register_operators()
    if region.device == "cuda":
        _open.regions.append([region, _enter_twin(region) if cuda.pretending else None])
    return original(region)


def _exit(original: Any, region: Any, *ending: Any) -> Any:
    if region.device == "cuda" and _open.regions and (twin := _open.regions.pop()[1]):
        twin.__exit__(*ending)
    return original(region, *ending)


def _scaler(original: Any, scaler: Any, device: Any = "cuda", *args: Any, **kwargs: Any) -> None:
    is_for_cuda = str(device).startswith("cuda")
    if is_for_cuda and not cuda.pretending and type(scaler) in _PLAIN_SCALERS:
        _early_scalers[scaler] = args, kwargs
    original(scaler, "cpu" if is_for_cuda and cuda.pretending else device, *args, **kwargs)


def _catch_up() -> None:
    """Turns on what the program began before its first use of CUDA."""
    for entry in _open.regions:
        entry[1] = entry[1] or _enter_twin(entry[0])
    while _early_scalers:
        scaler, (args, kwargs) = _early_scalers.popitem()
        torch.amp.GradScaler.__init__(scaler, "cuda", *args, **kwargs)


def install() -> None:
    for name, method in (("__init__", _make), ("__enter__", _enter), ("__exit__", _exit)):
        replace(torch.autocast, name, lambda: cuda.on_cpu)(method)
    replace(torch.amp.GradScaler, "__init__", lambda: cuda.on_cpu)(_scaler)
    replace(torch.amp.autocast_mode, "_cast", lambda: cuda.pretending)(
        lambda original, value, _, dtype: original(value, "cpu", dtype)
    )
    cuda.on_first_use.append(_catch_up)
