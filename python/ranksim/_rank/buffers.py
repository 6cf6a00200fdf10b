"""Tensors as ranges of memory."""

import ctypes
import itertools

import torch

from ranksim._rank import session
from ranksim._rank.state import Range
from ranksim._rank.subclasses import has_own_dispatch

_PLAIN = "int8 uint8 int32 uint32 int64 uint64 float16 float32 float64 bfloat16 bool float8_e5m2"
_DTYPES = {getattr(torch, name): name for name in _PLAIN.split()}
_DTYPES[torch.float8_e4m3fn] = "float8_e4m3"


def has_name(dtype: torch.dtype) -> bool:
    return dtype in _DTYPES


def prepare(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor as the library would see it."""
    if tensor.layout is not torch.strided:
        session.active().unsupported("a call on a sparse tensor")
    if has_own_dispatch(tensor) or tensor.is_meta:
        if not hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            kind = "meta tensor" if tensor.is_meta else type(tensor).__name__
            session.active().unsupported(f"a call on a {kind}")
        tensor = tensor.trigger_wait()
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def range_of(tensor: torch.Tensor) -> Range:
    """For a tensor whose elements leave no gaps."""
    storage = tensor.untyped_storage()
    name = _DTYPES.get(tensor.dtype, "uint8")
    return storage.data_ptr(), storage.nbytes(), tensor.data_ptr(), tensor.nbytes, name


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether the elements fill one run of memory, in whatever order."""
    expected = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size != 1 and stride != expected:
            return False
        expected *= size
    return True


def is_channels_last(tensor: torch.Tensor) -> bool:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.dim())
    return layout is not None and bool(tensor.is_contiguous(memory_format=layout))


def extent_of(tensor: torch.Tensor) -> tuple[int, int]:
    """The address of the first element, and the end of the last."""
    start = tensor.data_ptr()
    if tensor.numel() == 0:
        return start, start
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


def first_overlap(tensors: list[torch.Tensor]) -> tuple[int, int] | None:
    """The places of two that surely share an element."""
    starts = sorted((each.data_ptr(), place) for place, each in enumerate(tensors) if each.numel())
    for (start, first), (following, second) in itertools.pairwise(starts):
        if following - start < (tensors[first].nbytes if tensors[first].is_contiguous() else 1):
            return min(first, second), max(first, second)
    return None


def join(tensors: list[torch.Tensor]) -> torch.Tensor:
    return torch.cat([each.detach().reshape(-1) for each in tensors])


def spread(flat: torch.Tensor, tensors: list[torch.Tensor]) -> None:
    """The reverse of `join`."""
    with torch._C.DisableTorchFunction():
        address = flat.data_ptr()
        for each in tensors:
            if each.is_contiguous():
                ctypes.memmove(each.data_ptr(), address, each.nbytes)
            else:
                start = (address - flat.data_ptr()) // flat.element_size()
                with torch.inference_mode():
                    each.detach().copy_(flat[start : start + each.numel()].view(each.shape))
            address += each.nbytes
