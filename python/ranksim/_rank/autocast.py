"""Gives CUDA's mixed precision its effect on the CPU, since it decides the dtypes that are sent."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ranksim._rank import cuda
from ranksim._rank.patching import replace

_NARROW = (torch.float16, torch.bfloat16)

# Of the operators that CUDA's autocast handles and the CPU's does not, these run in the narrow
# type, and these in the widest of their arguments'. The rest run in float32.
_NARROWED = """_convolution _scaled_dot_product_flash_attention addmv addr chain_matmul convolution einsum
    gru_cell linalg_multi_dot lstm_cell mv rnn_relu_cell rnn_tanh_cell"""
_WIDENED = "addcdiv addcmul atan2 bilinear cross dot index_put scatter_add tensordot vdot"


def _is_cast(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in (*_NARROW, torch.float32)


def _dtype_for(name: str, arguments: Any) -> Any:
    narrow = torch.get_autocast_dtype("cpu")
    if name in _NARROWED.split():
        return narrow
    stays = name in _WIDENED.split() and all(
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
        if (
            space == "aten"
            and handles(full_name, "AutocastCUDA")
            and not handles(full_name, "AutocastCPU")
        ):
            name, _, overload = operator.partition(".")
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
    if device_type != "cuda":
        original(region, device_type, dtype, enabled, *args, **kwargs)
    else:  # which torch would turn off, for want of a GPU
        original(region, device_type, dtype, False, *args, **kwargs)
        region._enabled = enabled


def _enter(original: Any, region: Any) -> Any:
    twin = None
    if cuda.pretending:
        _register_operators()
        if region.device == "cuda":
            enabled = region._enabled and region.fast_dtype in _NARROW
            twin = torch.autocast("cpu", region.fast_dtype, enabled, region._cache_enabled)
    entered = original(region)
    vars(region).setdefault("_twins", []).append(twin and twin.__enter__())
    return entered


def _exit(original: Any, region: Any, *ending: Any) -> Any:
    if twin := region._twins.pop():
        twin.__exit__(*ending)
    return original(region, *ending)


def _scaler(original: Any, scaler: Any, device: Any = None, *args: Any, **kwargs: Any) -> None:
    original(scaler, "cpu" if device in (None, "cuda") else device, *args, **kwargs)


def install() -> None:
    for name, method in (("__init__", _make), ("__enter__", _enter), ("__exit__", _exit)):
        replace(torch.autocast, name, lambda: cuda.on_cpu)(method)
    replace(torch.amp.GradScaler, "__init__", lambda: cuda.pretending)(_scaler)
    replace(torch.amp.autocast_mode, "_cast", lambda: cuda.pretending)(
        lambda original, value, _, dtype: original(value, "cpu", dtype)
    )
