"""The folder in which the many ranks leave their batches and steps, for the runs that follow."""

import contextlib
import copyreg
import ctypes
import io
import os
import pickle
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from ranksim._rank import session
from ranksim._rank.observe import contents

_open = getattr(io.open, "real", io.open)  # the program's own is watched

_HOST = torch.device("cpu")
_DTYPES = [each for each in vars(torch).values() if isinstance(each, torch.dtype)]
_DTYPE_NUMBERS = {each: number for number, each in enumerate(_DTYPES)}


def _memory_of(tensor: torch.Tensor) -> Any:
    """For a dense one of the host's, which must outlive this."""
    return (
        (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr())
        if tensor.nbytes
        else bytearray()
    )


def _empty(dtype: int, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.empty(shape, dtype=_DTYPES[dtype], device=_HOST)


def _tensor_from(data: bytes, dtype: int, shape: tuple[int, ...], is_on_gpu: bool) -> torch.Tensor:
    tensor = _empty(dtype, shape)
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor.cuda() if is_on_gpu else tensor


def _reduced(tensor: torch.Tensor) -> Any:
    """Torch's own would write all the memory that a tensor is a view of."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        return tensor.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    dense = tensor if tensor.is_contiguous() else contents.on_host(tensor)
    data = ctypes.string_at(dense.data_ptr(), dense.nbytes)
    return _tensor_from, (data, _DTYPE_NUMBERS[tensor.dtype], (*tensor.shape,), tensor.is_cuda)


@contents.unseen
def packed(samples: list[Any]) -> list[bytes]:
    """Equal for equal samples."""
    parts: list[bytes] = []
    pickler = pickle.Pickler(types.SimpleNamespace(write=parts.append), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, torch.Tensor: _reduced}
    pickler.fast = True  # or it would matter which parts are one object
    found = []
    for sample in samples:
        pickler.dump(sample)
        found.append(b"".join(parts))
        parts.clear()
    return found


@contents.unseen
def unpacked(samples: Iterable[bytes]) -> list[Any]:
    return [*map(pickle.loads, samples)]


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    @contextlib.contextmanager
    def _writing(self, name: str, mode: str) -> Iterator[Any]:
        try:
            with _open(os.path.join(self._folder, name), mode) as file:
                yield file
        except FileExistsError:
            raise
        except OSError as error:
            session.refuse(
                f"a run whose steps do not fit in {os.path.dirname(self._folder)} "
                f"({error.strerror}); shorten it, or set TMPDIR"
            )

    def append(self, name: str, record: object) -> None:
        with self._writing(name, "ab") as file:
            pickle.dump(record, file)

    def records(self, name: str) -> Iterator[Any]:
        path = os.path.join(self._folder, name)
        with contextlib.suppress(FileNotFoundError, EOFError), _open(path, "rb") as file:
            while True:
                yield pickle.load(file)

    def put(self, tensors: Sequence[torch.Tensor | None]) -> str:
        """Takes dense ones of the host's, and returns their name. Copies take no more room."""
        forms = [
            each if each is None else (_DTYPE_NUMBERS[each.dtype], (*each.shape,))
            for each in tensors
        ]
        name = f"{contents.digest_of_all([*forms, *map(contents.digest_of, tensors)]):x}"
        with contextlib.suppress(FileExistsError), self._writing(name, "xb") as file:
            pickle.dump(forms, file)
            file.writelines(_memory_of(each) for each in tensors if each is not None)
        return name

    def get(self, name: str) -> list[Any]:
        with _open(os.path.join(self._folder, name), "rb") as file:
            tensors = [form and _empty(*form) for form in pickle.load(file)]
            for each in tensors:
                if each is not None:
                    file.readinto(_memory_of(each))
        return tensors
