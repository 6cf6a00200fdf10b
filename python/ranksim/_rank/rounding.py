"""Makes a rank's own arithmetic round up or down, as sim/model/numeric/rounding.hpp describes."""

import random
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ranksim import _core

NEAREST, UP = 0, 1

# The processor's setting does not reach these, which torch rounds in software.
_NARROW = (torch.float16, torch.bfloat16)


def _is_narrow(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in _NARROW


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return torch.float32 if value in _NARROW else value
    return value.float() if _is_narrow(value) else value


class Directed(TorchDispatchMode):
    """An operation with a 16-bit result is also done in float32, to see which way it rounded."""

    def __init__(self, direction: int, seed: int) -> None:
        super().__init__()
        self._direction, self._random = direction, seed and random.Random(seed)
        self.coarsest_epsilon = 0.0

    def __enter__(self) -> Any:
        _core.set_processor_rounding(self._direction)
        return super().__enter__()

    def __exit__(self, *ending: Any) -> None:
        _core.set_processor_rounding(NEAREST)
        super().__exit__(*ending)

    def _dispatch(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.lift_fresh.default and _is_narrow(args[0]):
            return self._moved_literal(func(*args))
        given = [*args, *kwargs.values()]
        given += [each for group in given if isinstance(group, list) for each in group]
        is_narrow = any(_is_narrow(each) or any(each is kind for kind in _NARROW) for each in given)
        exact = self._in_float32(func, args, kwargs) if is_narrow else None
        result = func(*args, **kwargs)
        for rounded, wide in zip(*map(_pytree.tree_leaves, (result, exact)), strict=False):
            if _is_narrow(rounded) and wide is not None and rounded.shape == wide.shape:
                self._redirect(rounded, wide)
        return result

    @staticmethod
    def _in_float32(func: Any, args: Any, kwargs: Any) -> Any:
        """None for what does no arithmetic, or cannot be done twice."""
        if func.namespace != "aten" or func.is_view or "empty" in func.__name__:
            return None
        if {torch.Tag.nondeterministic_seeded, torch.Tag.inplace_view} & set(func.tags):
            return None
        copies = func._schema.is_mutable
        args, kwargs = _pytree.tree_map(
            lambda each: _widened(each.clone() if copies and torch.is_tensor(each) else each),
            (args, kwargs),
        )
        return func(*args, **kwargs)

    def _redirect(self, rounded: torch.Tensor, exact: torch.Tensor) -> None:
        if rounded.layout is not torch.strided:
            return
        inexact = (rounded != exact) & rounded.isfinite()
        if not inexact.any():
            return
        self.coarsest_epsilon = max(self.coarsest_epsilon, torch.finfo(rounded.dtype).eps)
        is_up = self._random.random() < 0.5 if self._random else self._direction == UP
        other = rounded.nextafter(torch.full_like(rounded, torch.inf if is_up else -torch.inf))
        moves = inexact & ((rounded < exact) == is_up) & other.isfinite()
        rounded.copy_(torch.where(moves, other, rounded))

    def _moved_literal(self, made: torch.Tensor) -> torch.Tensor:
        """torch.tensor rounds its numbers before any mode sees them. Small whole ones are exact."""
        epsilon = torch.finfo(made.dtype).eps
        is_exact = (made % 1 == 0) & (made.abs() <= 2 / epsilon)
        step = made.float().abs() * (epsilon if self._direction == UP else -epsilon) / 4
        self._redirect(made, torch.where(is_exact, made.float(), made.float() + step))
        return made


# Within the class, torch would wrap it in a function that takes seconds to import its compiler.
Directed.__torch_dispatch__ = Directed._dispatch
