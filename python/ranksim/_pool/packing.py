"""Pickles the user's functions and data for the ranks, and finds the libraries that they need."""

import io
import marshal
import pickle
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cloudpickle

from ranksim import _stacks
from ranksim._pool import preload
from ranksim._rank import session

_LEAST_SHARED_BYTES = 1 << 16
_OUTSIDE_AUTOCAST = (
    "an autocast that was made outside the ranks; use `with torch.autocast(...)` in the function"
)


@dataclass(frozen=True)
class Packed:
    data: bytes
    buffers: list[pickle.PickleBuffer]
    libraries: list[str]


def bytes_of(tensor: Any) -> Any:
    """As an array, which is no copy if the tensor is contiguous."""
    torch = sys.modules["torch"]
    return tensor.detach().cpu().resolve_conj().contiguous().view(-1).view(torch.uint8).numpy()


def is_plain_tensor(value: Any) -> bool:
    torch: Any = sys.modules.get("torch")
    return (
        torch is not None
        and type(value) is torch.Tensor
        and value.layout is torch.strided
        and not (value.is_quantized or value.is_nested)
        and value.numel() != 0
    )


def _tensor_of(array: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    return sys.modules["torch"].from_numpy(array).view(dtype).view(shape)


def _was_turned_off(value: Any) -> bool:
    """An autocast for CUDA turns itself off if it is made where there is no GPU."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.autocast):
        return False
    return value.device == "cuda" and not value._enabled and not torch.cuda.is_available()


class _Packer(cloudpickle.Pickler):
    """Notes which modules a pickle needs."""

    def __init__(self, file: io.BytesIO, is_data: bool) -> None:
        super().__init__(file, buffer_callback=self._keeps_within if is_data else None)
        self._is_data = is_data
        self.modules: dict[str, None] = {}
        self.buffers: list[pickle.PickleBuffer] = []

    def _keeps_within(self, buffer: pickle.PickleBuffer) -> bool:
        is_small = buffer.raw().nbytes < _LEAST_SHARED_BYTES
        if not is_small:
            self.buffers.append(buffer)
        return is_small

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle's own way may drop the file's name
            return marshal.loads, (marshal.dumps(value),)
        if self._is_data and is_plain_tensor(
            value
        ):  # torch's own way takes all of a view's storage
            return _tensor_of, (bytes_of(value), value.dtype, tuple(value.shape))
        if _was_turned_off(value):
            return session.refuse, (_OUTSIDE_AUTOCAST,)
        if isinstance(value, types.ModuleType):
            self.modules[value.__name__] = None
        elif isinstance(value, type | types.FunctionType):
            self.modules[value.__module__] = None
        return super().reducer_override(value)


def _own_file(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__file__", None)
    return file if file and _stacks.owner_of(file) is _stacks.Owner.USER else None


def _travels_by_value(name: str) -> bool:
    """A rank imports the user's other modules, but should not have to import their tests."""
    if not _own_file(name):
        return False
    last = name.rpartition(".")[2]
    is_test = last.startswith("test_") or last.endswith("_test") or last == "conftest"
    return is_test or preload.locate(name, sys.path) != _own_file(name)


def pack(value: object, is_data: bool = False) -> Packed:
    """With all that it refers to. Data is only read, so its large arrays are left where they lie."""
    by_value: list[types.ModuleType] = []
    try:
        while True:
            file = io.BytesIO()
            packer = _Packer(file, is_data)
            try:
                packer.dump(value)
            except Exception as error:
                raise TypeError(
                    f"the function or its data cannot be sent to the ranks: {error}"
                ) from error
            known = cloudpickle.list_registry_pickle_by_value()
            more = [
                n
                for n in packer.modules
                if n not in known and n != "__main__" and _travels_by_value(n)
            ]
            if not more:
                break
            for name in more:
                cloudpickle.register_pickle_by_value(sys.modules[name])
                by_value.append(sys.modules[name])
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)

    libraries = []
    for name in packer.modules:
        if own := _own_file(name):
            libraries += [
                each for each in preload.imports_of(own, sys.path) if "pytest" not in each
            ]
        elif name in sys.modules and name != "__main__":
            libraries.append(name)
    return Packed(file.getvalue(), packer.buffers, libraries)


class _ResultPacker(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, sys.modules["torch"].Tensor) and value.is_cuda:
            return value.detach().cpu().__reduce_ex__(self.proto)  # the caller has no such GPU
        return super().reducer_override(value)


def pickled_result_of(function: Callable[[], object]) -> bytes:
    """For a result that may hold anything, such as an object of a test's own class."""
    _ResultPacker(file := io.BytesIO()).dump(function())
    return file.getvalue()
