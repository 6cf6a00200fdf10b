"""Results as flat arrays with paths, for the comparison."""

import dataclasses
import hashlib
import json
import numbers
import re
from collections import deque
from collections.abc import Mapping, ValuesView
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ranksim import _stacks
from ranksim._check.columns import is_instance
from ranksim._check.nests import has_no_repr, map_leaves

Flat = list[tuple[str, str, list[int], bytes]]  # see PyResult in the module's judge.cpp

_NARROW_FLOATS = ("float16", "bfloat16", "float32")
_DEEPEST = 32
_FLOAT_IN_TEXT = re.compile(r"(?<![\w.])-?\d+(?:\.\d+(?:e[-+]\d\d\d?)?|e[-+]\d\d\d?)(?!\w|\.\d)")
_LEAST_BULK_BYTES = 1 << 13


@dataclasses.dataclass
class Flattened:
    arrays: Flat = dataclasses.field(default_factory=list)
    texts: dict[int, str] = dataclasses.field(default_factory=dict)  # that numbers stand for

    def add(self, path: str, value: Any, depth: int = 0) -> "Flattened":
        if value is None:
            return self
        if isinstance(value, torch.Tensor):
            self._add_tensor(path, value.detach().cpu())
        elif isinstance(value, np.ndarray | np.generic | numbers.Number):
            self._add_array(path, np.asarray(value), depth)
        elif depth > _DEEPEST:
            self.add_text(path, type(value).__name__)
        elif isinstance(value, Mapping):
            for key, each in value.items():
                shown = (
                    json.dumps(key) if isinstance(key, str) else _stacks.text_of(str(_plain(key)))
                )
                self.add(f"{path}[{shown}]", each, depth + 1)
        elif isinstance(value, list | tuple) and _is_run_of_numbers(value):
            self._add_array(path, np.asarray(value), depth)
        elif isinstance(value, list | tuple):
            for index, each in enumerate(value):
                self.add(f"{path}[{index}]", each, depth + 1)
        elif isinstance(value, set | frozenset):
            self.add(path, sorted(map(_plain, value), key=repr), depth + 1)
        elif isinstance(value, deque | ValuesView):
            self.add(path, list(value), depth + 1)
        elif is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame"):
            self._add_table(path, value, depth + 1)
        elif hasattr(value, "to_dict"):
            self.add(path, value.to_dict(), depth + 1)
        elif dataclasses.is_dataclass(value) or has_no_repr(value) or _repr_is_cut_short(value):
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
            self.add(path, {name: getattr(value, name, None) for name in names}, depth + 1)
        else:
            self.add_text(path, repr(value))
        return self

    def add_text(self, path: str, text: str) -> "Flattened":
        """The floats in it stand apart, so that they may round."""
        text = _stacks.text_of(text)
        if floats := _FLOAT_IN_TEXT.findall(text):
            self._append(f"{path}[floats in the text]", "float64", np.array(floats, np.float64))
            text = _FLOAT_IN_TEXT.sub("<float>", text)
        number = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1
        self.texts[number] = text[:200]
        self.arrays.append((path, "int64", [], np.int64(number).tobytes()))
        return self

    def has_nan(self) -> bool:
        floats = (data for _, dtype, _, data in self.arrays if "float" in dtype)
        return not all(np.isfinite(np.frombuffer(data)).all() for data in floats)

    def has_bulk(self) -> bool:
        return any(len(data) >= _LEAST_BULK_BYTES for *_, data in self.arrays)

    def bulk_shared_with(self, others: list["Flattened"]) -> set[str]:
        """The paths of the long arrays of numbers that the others have too, byte for byte."""
        return {
            array[0]
            for array in self.arrays
            if (alone := Flattened([array])).has_bulk()
            and not alone.has_nan()
            and all(array in other.arrays for other in others)
        }

    def with_bulk_cut(self, paths: set[str]) -> Flat:
        """The arrays at these paths keep only their first value."""
        return [
            (path, dtype, shape, data[:8] if path in paths else data)
            for path, dtype, shape, data in self.arrays
        ]

    def _add_table(self, path: str, table: Any, depth: int) -> None:
        """Unique names make it a dict. Otherwise it lists rows, whose order and repeats count."""
        index = table.index
        if index.is_unique and index.dtype.kind not in "iu":
            self.add(path, table.to_dict(), depth)
            return
        if list(index) != list(range(len(index))):
            self.add(f"{path}[index]", index.to_numpy(), depth)
        if table.ndim == 1:
            self.add(f"{path}[values]", table.to_numpy(), depth)
        else:
            self.add(path, {name: each.to_numpy() for name, each in table.items()}, depth)

    def _add_tensor(self, path: str, tensor: torch.Tensor) -> None:
        if tensor.layout is not torch.strided:
            tensor = tensor.to_dense()
        if tensor.is_floating_point():
            self._append(path, str(tensor.dtype).removeprefix("torch."), tensor.double().numpy())
        else:
            self._add_array(path, tensor.numpy(), 0)

    def _add_array(self, path: str, array: Any, depth: int) -> None:
        if array.dtype.kind == "c":
            self._add_array(path, np.stack([array.real, array.imag], axis=-1), depth)
        elif array.dtype.kind in "biuf":
            self._append(path, str(array.dtype), array)
        elif array.ndim:
            self.add(path, array.tolist(), depth + 1)
        else:
            self.add_text(path, repr(array.item()))

    def _append(self, path: str, dtype: str, array: Any) -> None:
        """Dimensions of one are left out, since gathering often adds or squeezes them."""
        if array.dtype.kind == "f":
            dtype, array = dtype if dtype in _NARROW_FLOATS else "float64", array.astype(np.float64)
        else:
            dtype, array = "bool" if dtype == "bool" else "int64", array.astype(np.int64)
        self.arrays.append((path, dtype, [n for n in array.shape if n != 1], array.tobytes()))


def _plain(key: Any) -> Any:
    """A NumPy number is the same key as Python's."""
    return map_leaves(key, lambda leaf: leaf.item() if isinstance(leaf, np.generic) else leaf)


def _is_run_of_numbers(values: Any) -> bool:
    kinds = set(map(type, values))
    return len(values) > 1 and (
        kinds <= {float, np.float64}
        or (kinds <= {int, np.int64} and -(2**63) <= min(values) <= max(values) < 2**63)
    )


def _repr_is_cut_short(value: object) -> bool:
    """As when it shows a long tensor by its ends."""
    return hasattr(value, "__dict__") and (
        isinstance(value, SimpleNamespace) or "..." in repr(value)
    )
