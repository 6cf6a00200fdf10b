"""Names a dataset by its contents, so that a saved case is tried only on the data that it is for."""

import hashlib
import pickle
import types
from typing import Any

import numpy as np
import torch

from ranksim._check import nests
from ranksim._check.data import Dataset
from ranksim._pool import packing

_BYTES_AT_ONCE = 1 << 22


class _Hasher(pickle.Pickler):
    """A pickle that is only hashed. It is the same in every process, and takes no memory."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=16)
        super().__init__(types.SimpleNamespace(write=self._hash.update), protocol=4)
        self.fast = True  # or else it would tell equal objects from the same one

    def digest_of(self, values: Any) -> str:
        for each in values:
            self.dump(each)
        return self._hash.hexdigest()

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, set | frozenset):
            return sorted(_Hasher().digest_of([each]) for each in value)
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            return getattr(value, "__qualname__", value.__name__)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.hasobject:
            return value.tolist()
        if isinstance(value, torch.Tensor):
            value = value.detach().to_dense()
        elif not isinstance(value, np.ndarray | np.generic):
            return None
        return [str(value.dtype), [*value.shape], _digest_of_bytes(value)]


def _digest_of_bytes(array: Any) -> str:
    """A few rows at a time, since a view has to be copied."""
    digest, rows = hashlib.blake2b(digest_size=16), array if array.ndim else array.reshape(1)
    step = max(len(rows) * _BYTES_AT_ONCE // max(rows.nbytes, 1), 1)
    for start in range(0, len(rows) if rows.nbytes else 0, step):
        part = rows[start : start + step]
        digest.update(packing.bytes_of(part) if torch.is_tensor(part) else part.tobytes())
    return digest.hexdigest()


def of(dataset: Dataset) -> str:
    contents = (piece for column in dataset.columns for piece in column.contents())
    try:
        return _Hasher().digest_of(contents)
    except (ValueError, RecursionError):  # rows that refer to one another in a circle
        return _Hasher().digest_of([dataset.rows])


def in_first_format(dataset: Dataset) -> str:
    """The `data_digest` of a case file that has no `data_hash`."""
    digest = hashlib.blake2b(digest_size=8)
    for leaf in nests.leaves(dataset.mapped(lambda column: column.values)):
        if isinstance(leaf, torch.Tensor | np.ndarray):
            leaf = (str(leaf.dtype), leaf.tolist())
        elif nests.has_no_repr(leaf):
            leaf = type(leaf).__name__
        digest.update(ascii(leaf).encode())
    return digest.hexdigest()
