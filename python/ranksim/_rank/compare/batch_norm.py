"""Has the one rank's BatchNorm do what the many ranks' did with their own batches."""

from typing import Any

import torch
from torch import Tensor

from ranksim._rank import events, observations
from ranksim._rank.compare.batches import ReplayedLoaders
from ranksim._rank.compare.inputs import is_training
from ranksim._rank.compare.recording import values_of
from ranksim._rank.compare.spool import Spool
from ranksim._rank.observe import contents, steps


class _Statistics(steps.Listener):
    """Numbers the running statistics by when they are first used after each step."""

    def __init__(self, folder: Spool) -> None:
        self._spool = folder
        self._steps = 0
        self._used: dict[int, tuple[Tensor, str]] = {}  # by id

    def after_step(self, step: steps.Step) -> None:
        self._steps += 1
        self._used.clear()

    def _file_of(self, mean: Tensor) -> str:
        name = f"statistics-{self._steps}-{len(self._used)}"
        return self._used.setdefault(id(mean), (mean, name))[1]


class StatisticsRecorder(_Statistics):
    """Rank 0's, as it evaluates with them. A script may have averaged or copied them by then."""

    def __init__(self, folder: Spool) -> None:
        super().__init__(folder)
        self._has_trained = False
        events.operations.append(self._on_operation)

    def _on_operation(self, operation: events.Operation) -> None:
        if operation.function is not torch.nn.functional.batch_norm or observations.own_rank() != 0:
            return
        _, mean, variance, *_ = operation.args
        if is_training(operation.args, operation.kwargs):
            self._has_trained = True
        elif self._has_trained and id(mean) not in self._used:
            held = self._spool.put([values_of(mean), values_of(variance)])
            self._spool.append(self._file_of(mean), held)


class BatchNormReplayer(_Statistics):
    def __init__(self, folder: Spool, loaders: ReplayedLoaders) -> None:
        super().__init__(folder)
        self._loaders = loaders
        self.was_local = False  # on the many ranks, in the step that is under way
        self.splits = 0  # of batches, in that step
        events.stand_ins["batch_norm"] = self._normalize

    def _normalize(self, normalize: Any, batch: Tensor, *args: Any, **kwargs: Any) -> Any:
        if normalize is not torch.nn.functional.batch_norm or len(args) != 2:
            return normalize(batch, *args, **kwargs)
        if not is_training((), kwargs):
            self._take_statistics(*args)
            return normalize(batch, *args, **kwargs)
        shares = next((s for s in reversed(self._loaders.shares) if sum(s) == len(batch)), None)
        if not (shares and self.was_local):
            return normalize(batch, *args, **kwargs)
        self.splits += 1
        first, *others = batch.split(shares)
        parts = [normalize(each, None, None, **kwargs) for each in others]
        return torch.cat([normalize(first, *args, **kwargs), *parts])

    @contents.unseen
    def _take_statistics(self, mean: Tensor, variance: Tensor) -> None:
        if id(mean) in self._used:
            return
        for held in self._spool.records(self._file_of(mean)):
            for own, theirs in zip((mean, variance), self._spool.get(held), strict=True):
                if own.shape == theirs.shape:
                    own.data.copy_(theirs)
