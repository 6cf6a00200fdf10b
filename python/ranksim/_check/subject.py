"""The code under test together with its data, as the ranks get it."""

import contextlib
import copy
import gc
import pickle
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import torch

from ranksim._check import forms, life_cycle, nests
from ranksim._check.columns import Rows, is_instance
from ranksim._check.data import Dataset
from ranksim._check.results import Flattened
from ranksim._rank import rounding
from ranksim._rank.clues import leftovers

ROUND_NAMES = ("first compute", "second compute")


class Batch(NamedTuple):
    rows: Rows
    presentation: str = "given"
    second_round: bool = False

    @property
    def size(self) -> int:
        return sum(map(len, self.rows))


class Variation(NamedTuple):
    """As in sim/judge/trials.hpp."""

    rng_seed: int
    rounding: tuple[int, int] = (rounding.NEAREST, 0)
    nudge: forms.Nudge | None = None


class Share(NamedTuple):
    """What one rank is to do."""

    batches: tuple[Batch, ...]
    variation: Variation
    life_cycle: str = "once"
    repeats: bool = False  # no rank has a batch for the second round, so it takes the first's again
    reordered: bool = False  # the second compute sees the batches in their order, across rounds
    on_gpu: bool = False
    raw: bool = False  # the results are also wanted as they are
    without_cache: bool = False  # of torchmetrics' compute
    is_probe: bool = False


class Behaviour(NamedTuple):
    """What a probe has seen of the code."""

    leftovers: leftovers.Leftovers
    is_of_torchmetrics: bool
    caches: bool


class Returned(NamedTuple):
    flat: Flattened
    coarsest_epsilon: float
    pickled: bytes  # if the share asks for them as they are

    @property
    def raw(self) -> list[Any]:
        """What each compute returned."""
        return list(pickle.loads(self.pickled))


@dataclass(frozen=True)
class Subject:
    code: bytes  # unpickled for each run, so that none sees what an earlier one did to a closure
    is_metric: bool
    shards: bool
    dataset: Dataset

    def rounds(self, share: Share) -> list[list[Any]]:
        """The batches before each compute."""
        rounds = [[each for each in share.batches if not each.second_round]]
        if share.life_cycle != "once":
            later = [each for each in share.batches if each.second_round]
            rounds.append(rounds[0] if share.repeats else later)
        return [[self._cut(each, share) for each in batches] for batches in rounds]

    def _cut(self, batch: Batch, share: Share) -> Any:
        rows, nudge = batch.rows, share.variation.nudge
        if nudge and nudge[2]:
            rows = forms.with_rows_swapped(rows, self.dataset.rows, nudge[0])
        cut = self.dataset.cut(rows, batch.presentation, is_batch=self.shards)
        if nudge and rows:
            cut = forms.nudged(cut, nudge[0], nudge[1], rows[0].start)
        if share.variation.rounding[0] != rounding.NEAREST:
            cut = forms.with_half_widened(cut)
        return nests.map_leaves(cut, _to_gpu) if share.on_gpu else cut

    def __call__(self, share: Share) -> Returned | Behaviour:
        if share.is_probe:
            return self._probe(share)
        code = pickle.loads(self.code)
        with torch._C.DisableTorchFunction():
            rounds = self.rounds(share)
            if share.reordered and share.life_cycle == "continue":
                rounds.append([self._cut(each, share) for each in share.batches])
        epsilon = 0.0
        if share.variation.rounding[0] == rounding.NEAREST:
            results = self._results(code, rounds, share)
        else:
            with rounding.Directed(*share.variation.rounding) as directed:
                results = self._results(code, rounds, share)
            epsilon = directed.coarsest_epsilon
        named = results[0] if len(results) == 1 else dict(zip(ROUND_NAMES, results, strict=True))
        with torch._C.DisableTorchFunction():
            return Returned(
                Flattened().add("", named),
                epsilon,
                cloudpickle.dumps(results) if share.raw else b"",
            )

    def _results(self, code: Any, rounds: list[list[Any]], share: Share) -> list[Any]:
        if not self.is_metric:
            result = code(rounds[0] if self.shards else rounds[0][0])
            return [_kept(result) if share.raw else result]

        def make() -> Any:
            metric = _made_on_gpu(code) if share.on_gpu else _checked(code())
            for each in _live_torchmetrics() if share.without_cache else ():
                each.compute_with_cache = False
            return metric

        results: list[Any] = life_cycle.live(make, rounds[:2], share.life_cycle == "reset", _kept)
        if rounds[2:]:
            results[1:] = life_cycle.live(make, rounds[2:], False, _kept)
        return results

    def _probe(self, share: Share) -> Behaviour:
        metric = None
        with leftovers.watched() as left, contextlib.suppress(Exception):
            metric = pickle.loads(self.code)() if self.is_metric else None
            self(share._replace(is_probe=False))
        caches = self.is_metric and any(each.compute_with_cache for each in _live_torchmetrics())
        return Behaviour(left, life_cycle.belongs_to(metric, "torchmetrics"), caches)


def _live_torchmetrics() -> list[Any]:
    """Wherever a collection, a wrapper or the user's own object keeps them."""
    return [each for each in gc.get_objects() if is_instance(each, "torchmetrics", "Metric")]


def _checked(metric: Any) -> Any:
    if not isinstance(metric, dict) and not (
        hasattr(metric, "update") and hasattr(metric, "compute")
    ):
        raise TypeError(f"a metric needs update and compute, which {type(metric).__name__} lacks")
    return metric


def _to_gpu(value: Any) -> Any:
    return value.cuda() if isinstance(value, torch.Tensor) else value


def _made_on_gpu(make: Any) -> Any:
    metric, device = _checked(make()), torch.device("cuda", torch.cuda.current_device())
    for each in metric.values() if type(metric) is dict else (metric,):
        if hasattr(each, "to"):
            each.to(device)
        elif life_cycle.belongs_to(each, "ignite"):  # which takes its device when it is made
            each._device = device
            each.reset()
    return metric


def _kept(result: Any) -> Any:
    def keep(leaf: Any) -> Any:
        return (
            leaf.detach().to("cpu", copy=True)
            if isinstance(leaf, torch.Tensor)
            else copy.copy(leaf)
        )

    return nests.map_leaves(result, keep)
