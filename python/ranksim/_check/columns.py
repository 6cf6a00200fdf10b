"""The kinds of thing that hold rows, and how a batch is cut from each."""

import copy
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from ranksim._check import nests

Rows = tuple[range, ...]

_ROWS_IN_CHUNK = 4096
_IMMUTABLE = frozenset({bool, int, float, str, bytes, type(None)})


def is_instance(value: object, package: str, name: str) -> bool:
    """Of a class in a package that need not be installed."""
    return package in sys.modules and isinstance(value, getattr(sys.modules[package], name))


def _indices(rows: Rows) -> Any:
    return np.concatenate([np.arange(run.start, run.stop) for run in (range(0), *rows)])


def _copy_of(row: Any) -> Any:
    """deepcopy would take all the storage of a tensor that is a view."""
    if type(row) in _IMMUTABLE:
        return row
    if isinstance(row, torch.Tensor):
        return row.detach().clone()
    if type(row) is dict:
        return {key: _copy_of(each) for key, each in row.items()}
    if type(row) is list or isinstance(row, tuple):
        return nests.rebuild(row, [_copy_of(each) for each in row])
    return copy.deepcopy(row)


def _copy_of_objects(array: Any) -> Any:
    return np.frompyfunc(_copy_of, 1, 1)(array)


class Column:
    """Whatever it gives out is a copy, which the code under test may change."""

    has_empty_batches = True

    def __init__(self, values: Any) -> None:
        self.values = values

    def batch(self, rows: Rows) -> Any:
        raise NotImplementedError

    def part(self, rows: Rows) -> Any:
        """The same kind of thing with fewer rows, for code that shards it."""
        return self.batch(rows)

    def contents(self) -> Iterator[object]:
        """What tells it from other data, a piece at a time."""
        yield self.values


class ListColumn(Column):
    def batch(self, rows: Rows) -> Any:
        return [_copy_of(row) for run in rows for row in self.values[run.start : run.stop]]


class TensorColumn(Column):
    def batch(self, rows: Rows) -> Any:
        if len(rows) == 1:
            return self.values[rows[0].start : rows[0].stop].clone(
                memory_format=torch.contiguous_format
            )
        return torch.cat([self.values[run.start : run.stop] for run in rows or (range(0),)])


class ArrayColumn(Column):
    def batch(self, rows: Rows) -> Any:
        taken = self.values[_indices(rows)]
        return _copy_of_objects(taken) if taken.dtype == object else taken


class FrameColumn(Column):
    """A pandas DataFrame. Rows are taken by position, and keep their labels."""

    def batch(self, rows: Rows) -> Any:
        taken = self.values.iloc[_indices(rows)].copy()
        for place, dtype in enumerate(taken.dtypes):
            if dtype == np.dtype(object):
                cells = _copy_of_objects(taken.iloc[:, place].to_numpy())
                taken.isetitem(place, sys.modules["pandas"].Series(cells, taken.index, dtype))
        return taken

    def contents(self) -> Iterator[object]:
        yield self.values.index.to_numpy()
        for name, series in self.values.items():
            yield name, series.to_numpy()


class HuggingFaceColumn(Column):
    """A batch is a dict of columns, in the dataset's own format."""

    def batch(self, rows: Rows) -> Any:
        return self.values[_indices(rows).tolist()]

    def part(self, rows: Rows) -> Any:
        return self.values.select(_indices(rows).tolist(), keep_in_memory=True)

    def contents(self) -> Iterator[object]:
        for table in self.values.with_format("arrow").iter(_ROWS_IN_CHUNK):
            yield table.to_pydict()


class TorchDatasetColumn(Column):
    """A batch is collated as by a DataLoader, which makes no empty one."""

    has_empty_batches = False

    def batch(self, rows: Rows) -> Any:
        samples = self.part(rows)
        collated = torch_data.default_collate(samples)
        return nests.rebuild(samples[0], collated) if type(samples[0]) is tuple else collated

    def part(self, rows: Rows) -> Any:
        return [_copy_of(self.values[row]) for run in rows for row in run]


class TensorDatasetColumn(Column):
    def batch(self, rows: Rows) -> Any:
        return tuple(TensorColumn(each.detach()).batch(rows) for each in self.values.tensors)

    def part(self, rows: Rows) -> Any:
        return torch_data.TensorDataset(*self.batch(rows))


def column_of(data: Any) -> Column | None:
    if isinstance(data, list | range):
        return ListColumn(data if isinstance(data, list) else list(data))
    if isinstance(data, torch.Tensor) and data.ndim:
        return TensorColumn(data.detach().cpu())
    if isinstance(data, np.ndarray) and data.ndim:
        return ArrayColumn(data)
    if is_instance(data, "pandas", "DataFrame"):
        return FrameColumn(data)
    if hasattr(data, "to_numpy") and getattr(data, "ndim", 0) == 1:  # a column of a table
        return ArrayColumn(data.to_numpy())
    if is_instance(data, "datasets.arrow_dataset", "Dataset"):
        return HuggingFaceColumn(data)
    if type(data) is torch_data.TensorDataset:
        return TensorDatasetColumn(data)
    if isinstance(data, torch_data.IterableDataset | str | bytes):
        return None
    if hasattr(data, "__getitem__") and hasattr(data, "__len__") and getattr(data, "ndim", 1) > 0:
        return TorchDatasetColumn(data)
    return None
