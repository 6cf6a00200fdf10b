"""Results as flat arrays with paths, for the comparison."""

import dataclasses
import hashlib
import json
import numbers
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ranksim._check.data import has_no_repr
from ranksim._rank import stacks

Flat = list[tuple[str, str, list[int], bytes]]  # see PyResult in the module's search.cpp

_NARROW_FLOATS = ("float16", "bfloat16", "float32")
_DEEPEST = 32


@dataclasses.dataclass
class Flattened:
    arrays: Flat = dataclasses.field(default_factory=list)
    texts: dict[int, str] = dataclasses.field(default_factory=dict)  # that numbers stand for

    def add(self, path: str, value: Any, depth: int = 0) -> "Flattened":
        if isinstance(value, torch.Tensor):
            self._add_tensor(path, value.detach().cpu())
        elif isinstance(value, np.ndarray | np.generic | numbers.Number):
            self._add_array(path, np.asarray(value), depth)
        elif depth > _DEEPEST:
            self.add_text(path, type(value).__name__)
        elif isinstance(value, Mapping):
            for key, each in value.items():
                shown = json.dumps(key) if isinstance(key, str) else stacks.text_of(str(key))
                self.add(f"{path}[{shown}]", each, depth + 1)
        elif isinstance(value, list | tuple):
            for index, each in enumerate(value):
                self.add(f"{path}[{index}]", each, depth + 1)
        elif isinstance(value, set | frozenset):
            self.add(path, sorted(value, key=repr), depth + 1)
        elif hasattr(value, "to_dict"):
            self.add(path, value.to_dict(), depth + 1)
        elif dataclasses.is_dataclass(value) or has_no_repr(value) or _repr_is_cut_short(value):
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
            self.add(path, {name: getattr(value, name, None) for name in names}, depth + 1)
        else:
            self.add_text(path, repr(value))
        return self

    def add_text(self, path: str, text: str) -> "Flattened":
        text = stacks.text_of(text)
        number = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1
        self.texts[number] = text[:200]
        self.arrays.append((path, "int64", [], np.int64(number).tobytes()))
        return self

    def holds_nothing(self) -> bool:
        return all(each[1:] == _NONE for each in self.arrays)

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


_NONE = Flattened().add_text("", "None").arrays[0][1:]


def _repr_is_cut_short(value: object) -> bool:
    """As when it shows a long tensor by its ends."""
    return hasattr(value, "__dict__") and (
        isinstance(value, SimpleNamespace) or "..." in repr(value)
    )
