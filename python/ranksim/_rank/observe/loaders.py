"""Tells which samples a rank draws from its DataLoaders."""

import itertools
import operator
import sys
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, RandomSampler, Subset
from torch.utils.data.dataloader import _BaseDataLoaderIter
from torch.utils.weak import WeakIdKeyDictionary

from ranksim import _stacks
from ranksim._rank import events, observations
from ranksim._rank.observe import contents, flow
from ranksim._rank.patching import replace

# Of the loaders that are made on the same lines, so many passes are told that train, and so many
# that do not.
_MOST_PASSES = 4
_MOST_SAMPLES = 50_000  # of a pass

_FOLLOWED_BATCHES = 2
_BATCHES_BEFORE_BACKWARD = 64  # that a loop may draw ahead


@dataclass(eq=False)
class Loader:
    origin: str  # stands for the lines that made it
    number: int  # among those of its origin
    made_at: _stacks.Stack
    passes: int = 0
    trains: bool = False


@dataclass(eq=False, kw_only=True)
class Pass(flow.Source):
    loader: Loader
    turn: int
    form: observations.Pass  # with what is known at its start
    length: int | None
    is_told: bool
    batches: int = 0
    has_ended: bool = False
    indices: list[int] = field(default_factory=list)
    samples: list[int] = field(default_factory=list)
    is_cut: bool = False

    @property
    def is_complete(self) -> bool:
        return self.has_ended or self.batches == self.length


@dataclass
class _Iteration:
    loader: Loader
    form: observations.Pass
    length: int | None
    current: Pass | None = None
    asked: deque[Any] = field(default_factory=deque)  # indices of the batches that are on their way


def size_of(sized: Any) -> int | None:
    try:
        return len(sized)
    except Exception:  # the script itself may never ask
        return None


def _samplers_of(source: Any) -> Iterator[Any]:
    sampler = source._index_sampler
    for _ in range(8):
        if sampler is not None:
            yield sampler
        sampler = getattr(sampler, "batch_sampler", getattr(sampler, "sampler", None))


def batch_size_of(source: Any) -> int:
    sizes = (getattr(each, "batch_size", None) for each in (source, *_samplers_of(source)))
    return next((each for each in sizes if isinstance(each, int)), 1)


def _subset_of(dataset: Any) -> int:
    if not isinstance(dataset, Subset):
        return 0
    indices = dataset.indices[:_MOST_SAMPLES]
    return contents.digest_of_all((_as_numbers(indices), _subset_of(dataset.dataset)))


def _form_of(source: Any, loader: Loader) -> observations.Pass:
    dataset, samplers = source.dataset, list(_samplers_of(source))
    size = None if isinstance(dataset, IterableDataset) else size_of(dataset)
    splitters = [each for each in samplers if type(each).__iter__ is DistributedSampler.__iter__]
    shuffles = any(each.shuffle for each in splitters)
    return observations.Pass(
        origin=loader.origin,
        loader=loader.number,
        turn=0,
        made_at=loader.made_at,
        dataset=id(dataset),
        subset=_subset_of(dataset) if splitters else 0,
        dataset_size=-1 if size is None else size,
        batch_size=batch_size_of(source),
        is_split=any(size_of(each.dataset) == size and each.num_replicas > 1 for each in splitters),
        shuffles=shuffles or any(isinstance(each, RandomSampler) for each in samplers),
        trains=False,
        is_complete=False,
        began_at=0,
        entered=0,
        indices=[],
        samples=[],
    )


def _as_numbers(index: Any) -> list[int]:
    index = index.tolist() if isinstance(index, torch.Tensor) else index
    try:
        return [*map(operator.index, index if hasattr(index, "__len__") else [index])]
    except TypeError:
        return []


class Loaders:
    """A comparison has its own kinds of this, which keep or replace the batches."""

    follows_all = False  # passes, and not only those that are told

    def __init__(self) -> None:
        self.batches = 0
        self._loaders: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
        self._iterations: weakref.WeakKeyDictionary[Any, _Iteration] = weakref.WeakKeyDictionary()
        self.made: Counter[str] = Counter()  # how many loaders, by origin
        self._told: dict[str, list[Pass]] = {}  # by origin
        self._latest: Pass | None = None

    def start(self) -> None:
        replace(DataLoader, "__init__")(self._make)
        replace(_BaseDataLoaderIter, "__init__")(self._begin)
        replace(_BaseDataLoaderIter, "_reset")(self._begin_again)
        replace(_BaseDataLoaderIter, "_next_index")(self._ask)
        replace(_BaseDataLoaderIter, "__next__")(self._draw)
        events.endings.append(self._tell_all)

    def is_midway(self) -> bool:
        """Through a pass that does not train."""
        last = self._latest
        is_open = any(each.current is last for each in self._iterations.values())
        return last is not None and is_open and not (last.is_complete or self.trains(last))

    def trains(self, of: Pass) -> bool:
        of.loader.trains |= of.trains
        return of.loader.trains

    def opened(self, source: Any, loader: Loader) -> None:
        """A pass through the DataLoader begins."""

    def prepare(self, iterator: Any) -> None:
        """Before it has asked for anything."""

    def fetch(
        self, of: Pass, iterator: Any, own: Callable[[], Any]
    ) -> tuple[Any, list[int] | None]:
        """The next batch, with its samples' digests if those are at hand."""
        return own(), None

    def loader_of(self, source: Any) -> Loader:
        if source not in self._loaders:  # as for a copy
            stack = _stacks.program_stack(sys._getframe())
            origin = f"{contents.digest_of_all(frame[:2] for frame in stack):x}"
            self._loaders[source] = Loader(origin, self.made[origin], stack)
            self.made[origin] += 1
        loader: Loader = self._loaders[source]
        return loader

    def _make(self, original: Any, source: Any, /, *args: Any, **kwargs: Any) -> None:
        original(source, *args, **kwargs)
        self.loader_of(source)

    def _begin(self, original: Any, iterator: Any, source: Any) -> None:
        original(iterator, source)
        self._open(iterator, source)
        self.prepare(iterator)

    def _begin_again(
        self, original: Any, iterator: Any, source: Any, *args: Any, **kwargs: Any
    ) -> None:
        original(iterator, source, *args, **kwargs)
        self._open(iterator, source)

    def _open(self, iterator: Any, source: Any) -> None:
        loader = self.loader_of(source)
        form = _form_of(source, loader)
        length = None if form.dataset_size < 0 else size_of(source._index_sampler)
        self._iterations[iterator] = _Iteration(loader, form, length)
        self.opened(source, loader)

    def _ask(self, original: Any, iterator: Any) -> Any:
        index = original(iterator)
        if (iteration := self._iterations.get(iterator)) is not None:
            iteration.asked.append(index)
        return index

    def _draw(self, original: Any, iterator: Any) -> Any:
        if (iteration := self._iterations.get(iterator)) is None:
            return original(iterator)
        current = iteration.current = iteration.current or self._next_pass(iteration)
        try:
            batch, samples = self.fetch(current, iterator, lambda: original(iterator))
        except StopIteration:
            current.has_ended = True
            raise
        finally:
            index = iteration.asked.popleft() if iteration.asked else None
        self._latest = current
        self.batches += 1
        current.batches += 1
        if current.is_told or self.follows_all:
            self._note(current, batch, samples, index)
        return batch

    def _next_pass(self, iteration: _Iteration) -> Pass:
        if self._latest is not None and self._latest.has_ended:
            flow.forget(self._latest)
        loader, told = iteration.loader, self._told.setdefault(iteration.loader.origin, [])
        others = [each for each in told if not each.trains]
        is_told = len(told) - len(others) < _MOST_PASSES and (
            len(others) < _MOST_PASSES or self.follows_all
        )
        if is_told and len(others) == 2 * _MOST_PASSES:
            told.remove(others[_MOST_PASSES])  # the first and the latest are kept
        form = iteration.form._replace(turn=loader.passes, began_at=self.batches)
        made = Pass(
            loader=loader, turn=loader.passes, form=form, length=iteration.length, is_told=is_told
        )
        loader.passes += 1
        if is_told:
            told.append(made)
        return made

    @contents.unseen
    def _note(self, current: Pass, batch: object, samples: list[int] | None, index: Any) -> None:
        current.is_cut = len(current.samples) >= _MOST_SAMPLES
        if current.batches <= _FOLLOWED_BATCHES and not current.trains:
            leaves = contents.leaves_of(batch)
            flow.follow([each for each in leaves if isinstance(each, torch.Tensor)], current)
        elif current.batches == _BATCHES_BEFORE_BACKWARD:
            flow.forget(current)
        if current.is_cut or not current.is_told:
            return
        indices = [] if current.form.dataset_size < 0 or index is None else _as_numbers(index)
        if samples is None:
            samples = contents.digests_of_rows([*contents.leaves_of(batch)], len(indices) or None)
        current.samples += samples
        current.indices += indices

    def _tell_all(self) -> None:
        passes = itertools.chain.from_iterable(self._told.values())
        for each in sorted(passes, key=lambda each: each.form.began_at):
            observations.tell(
                each.form._replace(
                    trains=each.trains,
                    is_complete=each.is_complete and not each.is_cut,
                    entered=each.entered,
                    indices=each.indices if len(each.indices) == len(each.samples) else [],
                    samples=each.samples,
                )
            )
        self._told.clear()
