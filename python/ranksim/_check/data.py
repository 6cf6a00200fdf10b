"""The user's dataset, and the batches that are cut from it."""

import copy
import hashlib
import random
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

PRESENTATIONS = ("given", "python", "numpy", "numpy32", "tensor", "tensor32", "tensor64")

_MOST_LIKELY_COLUMNS = 3
_JITTER_STEPS = 4  # in units of float32's last place; narrower types move by one of theirs


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same nesting of lists, tuples and dicts, with everything else changed."""
    if isinstance(value, Mapping):
        return {key: map_leaves(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return _rebuild(value, [map_leaves(each, change) for each in value])
    return change(value)


def _rebuild(like: Any, items: list[Any]) -> Any:
    return (
        like._make(items)
        if hasattr(like, "_make")
        else tuple(items)
        if isinstance(like, tuple)
        else items
    )


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(each)
    else:
        yield value


def has_no_repr(value: object) -> bool:
    """Then Python gives it one that holds its address."""
    return all("__repr__" not in vars(kind) for kind in type(value).__mro__[:-1])


class Dataset:
    def __init__(self, data: Any) -> None:
        if _is_list_of_columns(data):
            raise ValueError(
                f"data is a list, so it would be {len(data)} rows of {len(data[0])} values each. "
                "Give columns as a tuple, (preds, target); if these are rows, give more of them."
            )
        lengths: dict[str, int] = {}
        self._data = _checked(data, "data", lengths)
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise ValueError(f"the columns of the data differ in their number of rows: {listed}")
        self.rows = next(iter(lengths.values()), 0)
        if self.rows == 0:
            raise ValueError("the data has no rows")

    def batch(self, rows: Sequence[int], presentation: str = "given") -> Any:
        """A copy, which the code under test may change."""
        return _map_columns(self._data, lambda column: _present(_take(column, rows), presentation))

    def digest(self) -> str:
        digest = hashlib.blake2b(digest_size=8)
        for leaf in leaves(self._data):
            if isinstance(leaf, torch.Tensor | np.ndarray):
                leaf = (str(leaf.dtype), leaf.tolist())
            elif has_no_repr(leaf):
                leaf = type(leaf).__name__
            digest.update(ascii(leaf).encode())
        return digest.hexdigest()

    def largest_float(self) -> float:
        """The largest finite magnitude of its floats, or 0 if it has none."""
        floats = [leaf for leaf in leaves(self._data) if _epsilon_of(leaf)]
        sizes = (torch.as_tensor(each, dtype=torch.float64).nan_to_num(0, 0, 0) for each in floats)
        return max((float(each.abs().max()) for each in sizes if each.numel()), default=0.0)

    def epsilon(self) -> float:
        """Of the narrowest float type in it, or 0 if it has no floats."""
        return max((_epsilon_of(leaf) for leaf in leaves(self._data)), default=0.0)


def _is_list_of_columns(data: Any) -> bool:
    if not isinstance(data, list) or not 1 < len(data) <= _MOST_LIKELY_COLUMNS:
        return False
    lengths = {len(each) if _has_rows(each) else 0 for each in data}
    return len(lengths) == 1 and lengths.pop() > 2 * _MOST_LIKELY_COLUMNS


def _has_rows(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray | list) and getattr(value, "ndim", 1) != 0


def _checked(data: Any, name: str, lengths: dict[str, int]) -> Any:
    if isinstance(data, Mapping):
        return {key: _checked(each, f"{name}[{key!r}]", lengths) for key, each in data.items()}
    if isinstance(data, tuple):
        return _rebuild(
            data, [_checked(each, f"{name}[{i}]", lengths) for i, each in enumerate(data)]
        )
    if isinstance(data, range):
        data = list(data)
    elif hasattr(data, "to_numpy") and getattr(data, "ndim", 0) == 1:  # a column of a table
        data = data.to_numpy()
    if not _has_rows(data):
        shown = "" if has_no_repr(data) else f" {reprlib.repr(data)}"
        raise TypeError(
            f"{name} is {type(data).__name__}{shown}, where a tensor, array or list of rows is needed. "
            "A tuple or a dict stands for columns."
        )
    lengths[name] = len(data)
    return data.detach().cpu() if isinstance(data, torch.Tensor) else data


def _map_columns(data: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(data, dict):
        return {key: _map_columns(each, change) for key, each in data.items()}
    if isinstance(data, tuple):
        return _rebuild(data, [_map_columns(each, change) for each in data])
    return change(data)


def _take(column: Any, rows: Sequence[int]) -> Any:
    if isinstance(column, list):
        return [_copy_row(column[row]) for row in rows]
    return column[np.array(rows, dtype=np.int64)]


def _copy_row(row: Any) -> Any:
    if isinstance(row, str | int | float | np.generic):
        return row
    return map_leaves(
        row, lambda leaf: leaf.clone() if isinstance(leaf, torch.Tensor) else copy.copy(leaf)
    )


def _present(column: Any, presentation: str) -> Any:
    """The same values as other types. A width that cannot hold them exactly is not used."""
    if presentation == "given":
        return column
    if isinstance(column, list):
        return map_leaves(column, lambda leaf: _present_numbers(leaf, presentation))
    return _present_numbers(column, presentation)


def _present_numbers(value: Any, presentation: str) -> Any:
    if not isinstance(value, int | float | np.generic | np.ndarray | torch.Tensor):
        return value
    if isinstance(value, torch.Tensor) and value.dtype is torch.bfloat16:
        value = value.float()
    array = value.numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
    if array.dtype.kind not in "bif":
        return value
    if presentation == "python":
        return array.tolist()
    if presentation != "tensor" and array.dtype.kind != "b":
        with np.errstate(all="ignore"):
            cast = array.astype(f"{array.dtype.kind}{4 if presentation.endswith('32') else 8}")
        array = cast if np.array_equal(cast, array, equal_nan=True) else array
    return torch.from_numpy(array.copy()) if presentation.startswith("tensor") else array[()]


def _epsilon_of(leaf: Any) -> float:
    if isinstance(leaf, torch.Tensor):
        return float(torch.finfo(leaf.dtype).eps) if leaf.is_floating_point() else 0.0
    if isinstance(leaf, np.ndarray | np.generic):
        return float(np.finfo(leaf.dtype).eps) if leaf.dtype.kind == "f" else 0.0
    return float(np.finfo(np.float32).eps) if isinstance(leaf, float) else 0.0  # as torch holds it


def jittered(batch: Any, seed: int) -> Any:
    """With each float moved by a few units in its last place. Whole numbers may be labels, and stay."""
    salt = np.uint64(random.Random(seed).getrandbits(64) | 1)

    def move(leaf: Any) -> Any:
        epsilon = max(_epsilon_of(leaf), _epsilon_of(0.0) * _JITTER_STEPS)
        if not _epsilon_of(leaf):
            return leaf
        values = (
            leaf.double().numpy()
            if isinstance(leaf, torch.Tensor)
            else np.asarray(leaf, np.float64)
        )
        # Equal values move alike, so that ties remain ties.
        with np.errstate(all="ignore"):
            noise = (values.view(np.uint64) // np.uint64(2**29) * salt >> np.uint64(40)) / 2**23 - 1
            moved = np.where(values % 1 == 0, values, values * (1 + noise * epsilon))
        if isinstance(leaf, torch.Tensor):
            return torch.from_numpy(np.asarray(moved)).to(leaf.dtype)
        return moved.astype(leaf.dtype)[()] if hasattr(leaf, "dtype") else float(moved)

    return map_leaves(batch, move)
