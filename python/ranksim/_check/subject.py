"""The code under test together with its data, as the ranks get it."""

import copy
import pickle
from dataclasses import dataclass
from typing import Any

import torch

from ranksim._check import data, life_cycle
from ranksim._check.results import Flattened

ROUND_NAMES = ("first compute", "second compute")


@dataclass(frozen=True)
class Batch:
    rows: tuple[int, ...]
    presentation: str = "given"
    second_round: bool = False


@dataclass(frozen=True)
class Share:
    """What one rank is to do."""

    batches: tuple[Batch, ...]
    life_cycle: str = "once"
    repeats: bool = False  # no rank has a batch for the second round, so it takes the first's again
    reordered: bool = False  # the second compute sees the batches in their order, across rounds
    jitter: int | None = None
    on_gpu: bool = False
    raw: bool = False  # the result is wanted as it is, and not flattened


@dataclass(frozen=True)
class Subject:
    code: bytes  # unpickled for each run, so that none sees what an earlier one did to a closure
    is_metric: bool
    shards: bool
    dataset: data.Dataset

    def rounds(self, share: Share) -> list[list[Any]]:
        """The batches before each compute."""
        rounds = [[each for each in share.batches if not each.second_round]]
        if share.life_cycle != "once":
            rounds.append(
                rounds[0]
                if share.repeats
                else [each for each in share.batches if each.second_round]
            )
        return [[self._cut(each, share) for each in batches] for batches in rounds]

    def _cut(self, batch: Batch, share: Share) -> Any:
        cut = self.dataset.batch(batch.rows, batch.presentation)
        if share.jitter is not None:
            cut = data.jittered(cut, share.jitter)
        return data.map_leaves(cut, _to_gpu) if share.on_gpu else cut

    def __call__(self, share: Share | None) -> object:
        """With no share, it says whether the metric is one of torchmetrics."""
        code = pickle.loads(self.code)
        if share is None:
            return life_cycle.belongs_to(code(), "torchmetrics")
        with torch._C.DisableTorchFunction():
            rounds = self.rounds(share)
        if self.is_metric:
            make = (lambda: _made_on_gpu(code)) if share.on_gpu else (lambda: _checked(code()))
            results = life_cycle.live(make, rounds, share.life_cycle == "reset", _kept)
            if share.reordered and share.life_cycle == "continue":
                together = [self._cut(each, share) for each in share.batches]
                results[1:] = life_cycle.live(make, [together], False, _kept)
        else:
            results = [_kept(code(rounds[0] if self.shards else rounds[0][0]))]
        if share.raw:
            return results
        with torch._C.DisableTorchFunction():
            return Flattened().add(
                "",
                results[0] if len(results) == 1 else dict(zip(ROUND_NAMES, results, strict=True)),
            )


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

    return data.map_leaves(result, keep)
