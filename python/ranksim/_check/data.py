"""The user's dataset, and the batches that are cut from it."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from ranksim._check import forms, nests
from ranksim._check.columns import Column, ListColumn, Rows, column_of

_MOST_LIKELY_COLUMNS = 3
_ROWS_LOOKED_AT = 64


class Dataset:
    def __init__(self, data: Any) -> None:
        if _is_list_of_columns(data):
            raise ValueError(
                f"data is a list, so it would be {len(data)} rows of {len(data[0])} values each. "
                "Give columns as a tuple, (preds, target); if these are rows, give more of them."
            )
        lengths: dict[str, int] = {}
        self._columns = _checked(data, "data", lengths)
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise ValueError(f"the columns of the data differ in their number of rows: {listed}")
        self.rows = next(iter(lengths.values()), 0)
        if self.rows == 0:
            raise ValueError("the data has no rows")

    @property
    def columns(self) -> list[Column]:
        return list(nests.leaves(self._columns))

    def mapped(self, change: Callable[[Column], Any]) -> Any:
        """The data's tuples and dicts, with something in the place of each column."""
        return nests.map_leaves(self._columns, change)

    def cut(self, rows: Rows, presentation: str, is_batch: bool) -> Any:
        """A batch, or else a smaller dataset. It is a copy, which the code under test may change."""

        def cut_column(column: Column) -> Any:
            taken = column.batch(rows) if is_batch else column.part(rows)
            return forms.presented(taken, presentation, isinstance(column, ListColumn))

        return self.mapped(cut_column)

    def has_python_numbers(self) -> bool:
        lists = [each.values[:_ROWS_LOOKED_AT] for each in self.columns if type(each) is ListColumn]
        return forms.has_python_numbers(lists)


def _is_list_of_columns(data: Any) -> bool:
    if not isinstance(data, list) or not 1 < len(data) <= _MOST_LIKELY_COLUMNS:
        return False
    kinds = torch.Tensor | np.ndarray | list
    lengths = {len(each) if isinstance(each, kinds) and column_of(each) else 0 for each in data}
    return len(lengths) == 1 and lengths.pop() > 2 * _MOST_LIKELY_COLUMNS


def _checked(data: Any, name: str, lengths: dict[str, int]) -> Any:
    if isinstance(data, Mapping):
        return {key: _checked(each, f"{name}[{key!r}]", lengths) for key, each in data.items()}
    if isinstance(data, tuple):
        items = [_checked(each, f"{name}[{i}]", lengths) for i, each in enumerate(data)]
        return nests.rebuild(data, items)
    if (column := column_of(data)) is None:
        shown = "" if nests.has_no_repr(data) else f" {reprlib.repr(data)}"
        advice = "A tuple or a dict stands for columns."
        if isinstance(data, torch.utils.data.DataLoader):
            advice = "The check makes the batches, so give it the loader's dataset."
        elif hasattr(data, "__iter__") and not isinstance(data, str | bytes):
            advice = "Make a list of its rows."
        raise TypeError(
            f"{name} is {type(data).__name__}{shown}, where a tensor, array, list, DataFrame or "
            f"dataset is needed. {advice}"
        )
    lengths[name] = len(data)
    return column
