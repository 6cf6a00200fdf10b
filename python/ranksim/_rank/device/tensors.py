"""A GPU's tensors as the host sees them. python/module/operands.cpp calls all but `borrowed`."""

import sys
from typing import Any

import torch
from torch import Tensor

from ranksim._core import Operands
from ranksim._rank import session

HOST = -1  # as a device index

Device = torch.device
to_dlpack, from_dlpack = torch._C._to_dlpack, torch._C._from_dlpack
current_device = getattr(torch._C, "_cuda_getDevice", None)  # which a build without CUDA lacks
made_here = torch._C._dynamo.guards._empty_strided_cuda  # on the current device, and quickly

_CPU = torch.device("cpu")


def bytes_of(tensor: Tensor) -> Tensor:
    """For one that DLPack has refused."""
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        session.refuse("a sparse, nested or quantized tensor on a GPU")
    return tensor.view(torch.uint8)


def host_form(tensor: Tensor, alias: Tensor) -> Tensor:
    """Gives the alias what DLPack does not carry. An empty one must be able to grow."""
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    alias = alias if alias.dtype is tensor.dtype else alias.view(tensor.dtype)
    alias = alias.conj() if tensor.is_conj() else alias
    return alias._neg_view() if tensor.is_neg() else alias


def lower_device(device: torch.device) -> tuple[torch.device, int]:
    if device.type != "cuda":
        return device, HOST
    return _CPU, torch.cuda.current_device() if device.index is None else device.index


def made_on(device: int, shape: Any, strides: Any, dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


def packed(host: Tensor) -> Tensor:
    """With no gaps, repeats or pending sign."""
    return torch.empty_like(host).copy_(host)


def borrowed(tensor: Tensor) -> Tensor:
    """The same storage on the host. It stays readable, though the allocator may give it out again."""
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    storage = tensor.untyped_storage()
    alias = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), _CPU, storage.nbytes()
    )
    host = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    return host.set_(alias, tensor.storage_offset(), tensor.shape, tensor.stride())


Operands.use_torch(sys.modules[__name__])
