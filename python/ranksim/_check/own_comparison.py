"""The user's `compare`, which is believed only if it gives an answer and can say no."""

import dataclasses
import numbers
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ranksim import _stacks
from ranksim._check import forms, nests
from ranksim._core import Grounds

Judgement = tuple[list[int], Grounds, str]  # as OwnJudgement in sim/judge/trials.hpp

_FAR = 101  # times a value; the narrowest integers hold it too


class _NoAnswer(Exception):
    """The text follows the word "compare"."""


class OwnComparison:
    def __init__(self, compare: Callable[[Any, Any], object]) -> None:
        self._compare = compare
        self._has_refused = False

    def judge(
        self, by_rank: list[list[Any]], expected: list[Any], has_nan: bool, with_nan: list[int]
    ) -> Judgement:
        """A rank has a result for each compute. `has_nan` is of the expected ones, and `with_nan` are ranks."""
        try:
            wrong = [
                rank
                for rank, results in enumerate(by_rank)
                if not all(map(self._accepts, results, expected))
                or (
                    rank in with_nan
                    and not has_nan
                    and any(map(self._misses_nan, results, expected))
                )
            ]
            if wrong and has_nan and not all(map(self._accepts, expected, expected)):
                return [], Grounds.NO_RESULT, "the result has NaN, which compare takes for wrong"
        except _NoAnswer as problem:
            way_out = "have it return True or False, or fail an assertion"
            return [], Grounds.INCONCLUSIVE, _stacks.text_of(f"compare {problem}; {way_out}")
        self._has_refused = self._has_refused or any(map(self._can_refuse, expected))
        if wrong or self._has_refused:
            return wrong, Grounds.CHECKED, ""
        return (
            [],
            Grounds.NO_RESULT,
            "compare also accepts results that were made wrong on purpose, so it cannot fail; have "
            "it return whether its two arguments agree, or assert that they do",
        )

    def _ask(self, actual: Any, expected: Any) -> bool:
        try:
            answer: Any = self._compare(actual, expected)
        except AssertionError:
            return False
        if answer is None or isinstance(answer, bool):
            return answer is not False
        if getattr(answer, "dtype", None) in (torch.bool, np.dtype(bool)):
            return bool(answer.all())
        raise _NoAnswer(f"returned {reprlib.repr(answer)}, which is neither yes nor no")

    def _accepts(self, actual: Any, expected: Any) -> bool:
        """An error, as for another shape, means no if the right result gives none."""
        try:
            return self._ask(actual, expected)
        except _NoAnswer:
            raise
        except Exception as error:
            if actual is expected:
                raise _NoAnswer(f"raised {_stacks.describe_exception(error)}") from None
        self._accepts(expected, expected)
        return False

    def _misses_nan(self, actual: Any, expected: Any) -> bool:
        """As `not abs(a - b) > tolerance` does. It may also ignore that value, or take NaN for 0."""
        return not any(
            self._accepts(forms.with_nan_as(actual, each), expected) for each in (0, -_FAR)
        )

    def _can_refuse(self, expected: Any) -> bool:
        for wrong in (_moved(expected, 1), _moved(expected, -1), _shortened(expected)):
            try:
                if not self._ask(wrong, expected):
                    return True
            except Exception:
                continue
        return False


def _moved(value: Any, sign: int) -> Any:
    """The same form, with every value far from what it was."""

    def move(leaf: Any) -> Any:
        if isinstance(leaf, bool):
            return not leaf
        if getattr(leaf, "dtype", None) in (torch.bool, np.dtype(bool)):
            return ~leaf
        if isinstance(leaf, str | bytes):
            return leaf * 2 + ("?" if isinstance(leaf, str) else b"?")  # type: ignore[operator]
        if isinstance(leaf, set | frozenset):
            return leaf | {object()}
        if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind not in "iufc":
            return np.asarray(_moved(leaf.tolist(), sign))[()]
        if isinstance(leaf, torch.Tensor | np.ndarray | numbers.Number) or hasattr(leaf, "abs"):
            step = (abs(leaf) + 1) * _FAR
            return leaf + step if sign > 0 else leaf - step
        if dataclasses.is_dataclass(leaf) or hasattr(leaf, "__dict__"):
            return nests.map_fields(leaf, lambda each: _moved(each, sign))
        return leaf

    with np.errstate(all="ignore"):
        return nests.map_leaves(value, move)


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(each) for key, each in value.items()}
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return value[1:] if is_sequence else value
