"""A kernel's arguments as the CPU sees them, and its results as the GPU does."""

import itertools
from typing import Any

import torch
from torch import Tensor

from ranksim._core import Uses, copy_memory, move_to_host

HOST = -1  # as a device index

_CPU = torch.device("cpu")
_to_dlpack, _from_dlpack = torch._C._to_dlpack, torch._C._from_dlpack
_allocations = itertools.count(1)


def _capsule_of(tensor: Tensor) -> Any:
    try:
        return _to_dlpack(tensor)
    except (BufferError, RuntimeError):  # for a dtype that DLPack lacks
        return _to_dlpack(tensor.view(torch.uint8))


def note_use(uses: Uses, tensor: Tensor, writes: bool) -> Any:
    """Returns a capsule of the tensor. Its storage gets a number, since addresses are used again."""
    capsule, kept = _capsule_of(tensor), tensor.untyped_storage().__dict__
    uses.add(capsule, kept.get("_number") or kept.setdefault("_number", next(_allocations)), writes)
    return capsule


def borrowed(tensor: Tensor) -> Tensor:
    """The same memory on the host. It stays readable, though the allocator may give it out again."""
    storage = tensor.untyped_storage()
    if not tensor.numel():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=_CPU)
    alias = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), _CPU, storage.nbytes())
    host = torch.empty(0, dtype=tensor.dtype, device=_CPU)
    return host.set_(alias, tensor.storage_offset(), tensor.shape, tensor.stride())


class Operands:
    __slots__ = ("_hosts", "_originals", "devices", "uses", "written")

    def __init__(self) -> None:
        self.uses = Uses()
        self.devices: dict[int, None] = {}  # in the order of the arguments
        self.written: list[tuple[Tensor, Tensor]] = []  # on the device, and on the host
        self._hosts: dict[int, Tensor] = {}
        self._originals: dict[int, Tensor] = {}

    def lower(self, value: Any, writes: bool) -> Any:
        if isinstance(value, Tensor):
            return self._lower_tensor(value, writes)
        kind = type(value)
        if kind is list:
            return [self.lower(each, writes) for each in value]
        if kind is torch.device and value.type == "cuda":
            self.devices[torch.cuda.current_device() if value.index is None else value.index] = None
            return _CPU
        return value

    def _lower_tensor(self, tensor: Tensor, writes: bool) -> Tensor:
        index = tensor.get_device()
        if index == HOST:
            if writes or tensor.dim():  # a kernel takes a lone number from anywhere
                self.devices[HOST] = None
            self._originals[id(tensor)] = tensor
            return tensor
        self.devices[index] = None
        capsule = note_use(self.uses, tensor, writes)
        host = self._hosts.get(id(tensor))
        if host is None:
            host = _from_dlpack(move_to_host(capsule))
            if host.dtype is not tensor.dtype:
                host = host.view(tensor.dtype)
            if tensor.is_conj():
                host = host.conj()
            if tensor.is_neg():
                host = host._neg_view()
            if writes and not host.numel():  # an `out` that the kernel may resize
                host = torch.empty(host.shape, dtype=host.dtype, device=_CPU)
            self._hosts[id(tensor)], self._originals[id(host)] = host, tensor
        if writes:
            self.written.append((tensor, host))
        return host

    def with_fresh_outputs(self, kwargs: dict[str, Any], names: set[str]) -> dict[str, Any]:
        """For `out` arguments that are too small."""
        fresh = {id(host): host.new_empty(0) for _, host in self.written}
        self.written = [(tensor, fresh[id(host)]) for tensor, host in self.written]
        self._originals.update({id(host): tensor for tensor, host in self.written})
        return {k: fresh.get(id(v), v) if k in names else v for k, v in kwargs.items()}

    def lift(self, value: Any, device: int, copies: list[tuple[Any, Any]]) -> Any:
        """New tensors get their elements only when the caller has made the `copies`."""
        if isinstance(value, Tensor):
            if (original := self._originals.get(id(value))) is not None:
                return original
            tensor = torch.empty_like(value, device=device)
            if tensor.stride() != value.stride() or value.is_conj() or value.is_neg():
                value = torch.empty_like(tensor, device=_CPU).copy_(value)
            copies.append((note_use(self.uses, tensor, True), _capsule_of(value)))
            return tensor
        if isinstance(value, list | tuple):
            return type(value)([self.lift(each, device, copies) for each in value])
        return value


def make_copies(copies: list[tuple[Any, Any]]) -> None:
    for to, source in copies:
        copy_memory(to, source)
