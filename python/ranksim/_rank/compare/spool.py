"""The folder in which the many ranks leave their batches and steps, for the runs that follow."""

import contextlib
import ctypes
import io
import os
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ranksim._rank import session
from ranksim._rank.observe import contents

_open = getattr(io.open, "real", io.open)  # the program's own is watched


def _tensor_from(data: bytes, dtype: str, shape: tuple[int, ...], is_on_gpu: bool) -> torch.Tensor:
    tensor = torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor.cuda() if is_on_gpu else tensor


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Torch's own would write all the memory that a tensor is a view of."""
        if type(value) is not torch.Tensor or contents.local(value) is None:
            return NotImplemented
        host = contents.on_host(value)
        data = ctypes.string_at(host.data_ptr(), host.nbytes)
        dtype = str(host.dtype).removeprefix("torch.")
        return _tensor_from, (data, dtype, tuple(host.shape), value.is_cuda)


@contents.unseen
def packed(value: object) -> bytes:
    """Equal for equal values."""
    file = io.BytesIO()
    pickler = _Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # or it would matter which parts are one object
    pickler.dump(value)
    return file.getvalue()


unpacked = contents.unseen(pickle.loads)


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
        with contextlib.suppress(FileNotFoundError, EOFError):
            with _open(os.path.join(self._folder, name), "rb") as file:
                while True:
                    yield pickle.load(file)

    def put(self, tensors: Sequence[torch.Tensor | None]) -> str:
        """Returns their name. Copies of them, on any rank, take no more room."""
        forms = [
            each if each is None else (each.shape, contents.digest_of(each)) for each in tensors
        ]
        name = f"{contents.digest_of_all(forms):x}"
        with contextlib.suppress(FileExistsError), self._writing(name, "xb") as file:
            for each in tensors:
                _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(each)
        return name

    def get(self, name: str) -> list[Any]:
        return list(self.records(name))
