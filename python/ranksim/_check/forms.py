"""A batch's numbers as other types, or moved in their last places."""

import dataclasses
import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ranksim._check import nests
from ranksim._check.columns import Rows, is_instance

# Each presents all numbers in one way. "numpy_scalars" changes only the Python numbers in lists.
MIXED = ("given", "python", "numpy", "numpy32", "tensor", "tensor32", "tensor64")
_PYTHON_NUMBERS = (bool, int, float)

Nudge = tuple[int, float, bool]  # as in sim/judge/trials.hpp

_NUMBERS = int | float | np.generic | np.ndarray | torch.Tensor
_NUDGED_TYPES = (float, np.float16, np.float32, np.float64, np.ndarray, torch.Tensor)
_HALF = np.dtype(np.float16)


def presented(taken: Any, presentation: str, is_list: bool) -> Any:
    """The same values as other types. A width that cannot hold them exactly is not used."""
    if presentation == "given" or (presentation == "numpy_scalars" and not is_list):
        return taken
    if presentation == "numpy_scalars":
        return _map_numbers(taken, lambda n: np.asarray(n)[()] if type(n) in _PYTHON_NUMBERS else n)
    return _map_numbers(taken, lambda numbers: _presented(numbers, presentation))


def _map_numbers(value: Any, change: Callable[[Any], Any]) -> Any:
    """Containers of other types than these are left whole."""
    if type(value) is dict:
        return {key: _map_numbers(each, change) for key, each in value.items()}
    if type(value) is list or isinstance(value, tuple):
        return nests.rebuild(value, [_map_numbers(each, change) for each in value])
    if isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(type(value)):
        return nests.map_fields(value, lambda each: _map_numbers(each, change))
    if isinstance(value, torch.utils.data.TensorDataset):
        return torch.utils.data.TensorDataset(*map(change, value.tensors))
    if is_instance(value, "pandas", "DataFrame"):
        value = value.copy()
        for place, dtype in enumerate(value.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind in "if":
                value.isetitem(place, np.asarray(change(value.iloc[:, place].to_numpy())))
        return value
    return change(value) if isinstance(value, _NUMBERS) else value


def has_python_numbers(value: Any) -> bool:
    kinds: set[type] = set()

    def note(number: Any) -> Any:
        kinds.add(type(number))
        return number

    _map_numbers(value, note)
    return not kinds.isdisjoint(_PYTHON_NUMBERS)


def _array_of(numbers: Any) -> Any:
    if not isinstance(numbers, torch.Tensor):
        return np.asarray(numbers)
    is_in_numpy = not numbers.is_floating_point() or numbers.dtype in (torch.half, torch.double)
    return (numbers if is_in_numpy else numbers.float()).detach().to_dense().cpu().numpy()


def _presented(numbers: Any, presentation: str) -> Any:
    array = _array_of(numbers)
    if array.dtype.kind not in "bif":
        return numbers
    if presentation == "python":
        return array.tolist()
    if presentation != "tensor" and array.dtype.kind != "b":
        with np.errstate(all="ignore"):
            cast = array.astype(f"{array.dtype.kind}{4 if presentation.endswith('32') else 8}")
        array = cast if np.array_equal(cast, array, equal_nan=True) else array
    return torch.from_numpy(array.copy()) if presentation.startswith("tensor") else array[()]


def with_rows_swapped(rows: Rows, dataset_rows: int, seed: int) -> Rows:
    """About a third of them give way to others of the dataset."""
    generator, swapped = random.Random(f"{seed} {rows}"), []
    for run in rows:
        count = (len(run) + generator.randrange(3)) // 3
        start = generator.randint(0, dataset_rows - count)
        swapped += [range(start, start + count), run[count:]]
    return tuple(filter(None, swapped))


def nudged(batch: Any, seed: int, size: float, first_row: int) -> Any:
    generator = np.random.default_rng([seed, first_row])

    def move(numbers: Any) -> Any:
        if type(numbers) not in _NUDGED_TYPES or (array := _array_of(numbers)).dtype.kind != "f":
            return numbers
        info = torch.finfo if isinstance(numbers, torch.Tensor) else np.finfo
        share = max(size, 2 * float(info(getattr(numbers, "dtype", float)).eps))
        with np.errstate(all="ignore"):
            moved = array * (1 + share * generator.uniform(-1, 1, array.shape))
            moved = np.where(array % 1 == 0, array, moved)
        if isinstance(numbers, torch.Tensor):
            return torch.from_numpy(moved).to(numbers.dtype)
        return moved.astype(array.dtype)[()] if hasattr(numbers, "dtype") else moved.item()

    return _map_numbers(batch, move)


def with_nan_as(value: Any, number: float) -> Any:
    def fill(numbers: Any) -> Any:
        if isinstance(numbers, torch.Tensor):
            return (
                numbers.masked_fill(numbers.isnan(), number)
                if numbers.is_floating_point()
                else numbers
            )
        if np.asarray(numbers).dtype.kind != "f":
            return numbers
        return np.where(np.isnan(numbers), number, numbers)[()]

    return _map_numbers(value, fill)


def with_half_widened(batch: Any) -> Any:
    """NumPy rounds float16 in one way only, so float32 shows what that rounding has cost."""
    return _map_numbers(
        batch, lambda n: n.astype(np.float32) if getattr(n, "dtype", None) is _HALF else n
    )


def facts_of(batches: Any) -> tuple[float, bool]:
    """The largest finite magnitude, and whether any number has a fraction."""
    found: list[Any] = []

    def note(numbers: Any) -> Any:
        if (array := _array_of(numbers)).dtype.kind in "iuf":
            found.append(array.ravel())
        return numbers

    _map_numbers(batches, note)
    every = np.concatenate([np.zeros(1, np.float32), *found])
    every = every[np.isfinite(every)]
    return float(abs(every).max()), bool((every != np.floor(every)).any())
