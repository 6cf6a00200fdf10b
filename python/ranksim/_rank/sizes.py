"""Notes the datasets that a script hands to samplers and loaders, or shortens them.

A dataset is known by its type and its full length, so that it is cut alike on every rank. One of
torch's Datasets is short as soon as it exists. Any other is as soon as a variable that is known to
hold it does, or else when it is handed over.
"""

import functools
import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np
import torch
from torch.utils import data

from ranksim import _stacks
from ranksim._protocol import Dataset, Handover
from ranksim._rank.observe import loaders
from ranksim._rank.patching import replace

_SEQUENCES = (list, tuple, range, np.ndarray, torch.Tensor)
_TAKERS = {
    data.DataLoader: "dataset",
    data.DistributedSampler: "dataset",
    data.RandomSampler: "data_source",
    data.SequentialSampler: "data_source",
}


def _type_of(kind: type) -> str:
    """The same in a process that is spawned, which imports the script under another name."""
    return _stacks.text_of(
        f"{kind.__module__.replace('__mp_main__', '__main__')}.{kind.__qualname__}"
    )


def _variables_in(frame: FrameType) -> Iterator[tuple[str, object]]:
    for name, value in list(frame.f_locals.items()):
        yield f"{frame.f_code.co_name}:{name}", value
        for attribute, held in (
            list(getattr(value, "__dict__", {}).items()) if name == "self" else ()
        ):
            yield f"{frame.f_code.co_name}:self.{attribute}", held


def _own_frames() -> Iterator[FrameType]:
    frames = _stacks.frames_from(sys._getframe())
    return (f for f in frames if _stacks.owner_of(f.f_code.co_filename) is _stacks.Owner.USER)


def _datasets_in_variables() -> Iterator[Dataset]:
    for frame in _own_frames():
        for name, value in _variables_in(frame):
            is_data = isinstance(value, _SEQUENCES) and not getattr(value, "requires_grad", False)
            if is_data and (size := loaders.size_of(value)):
                yield Dataset(_type_of(type(value)), (name,), size, size)


def _sequences_in(stream: object) -> list[tuple[str, Any]]:
    attributes = getattr(stream, "__dict__", {}).items()
    return [(name, each) for name, each in attributes if isinstance(each, _SEQUENCES)]


def _handover_of(taker: Any) -> Handover:
    dataset = getattr(taker, "dataset", getattr(taker, "data_source", None))
    batch_size = loaders.batch_size_of(taker) if isinstance(taker, data.DataLoader) else 1
    held = [*_datasets_in_variables()]
    if isinstance(dataset, data.IterableDataset):
        own = [
            Dataset(_type_of(type(each)), (), size, size)
            for _, each in _sequences_in(dataset)
            if (size := loaders.size_of(each))
        ]
        return Handover([], max((each.samples for each in own), default=0), own + held, batch_size)
    chain: list[Dataset] = []
    while size := loaders.size_of(dataset):
        holders = [n for f in _own_frames() for n, value in _variables_in(f) if value is dataset]
        variables = () if isinstance(dataset, data.Dataset) else tuple(holders)
        chain.append(Dataset(_type_of(type(dataset)), variables, size, size))
        dataset = dataset.dataset if isinstance(dataset, data.Subset) else None
    return Handover(chain, chain[0].samples if chain else 0, held, batch_size)


def note_datasets(folder: str) -> None:
    """Adds each handover to a file of this process's."""

    def note(original: Any, taker: Any, /, *args: Any, **kwargs: Any) -> None:
        original(taker, *args, **kwargs)
        with open(os.path.join(folder, f"datasets-{os.getpid()}"), "ab") as file:
            pickle.dump(_handover_of(taker), file)

    for taker in _TAKERS:
        replace(taker, "__init__")(note)


class Shortener:
    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self._sizes = {(each.type, each.samples): each.size for each in datasets}
        self._awaited = {name: each.type for each in datasets for name in each.variables}
        self._patched: set[type] = set()

    def start(self) -> None:
        for taker, keyword in _TAKERS.items():
            replace(taker, "__init__")(functools.partial(self._hand_over, keyword))
        self._patch_family(data.Dataset)
        patch = self._patch

        def on_subclass(kind: Any, /, **kwargs: Any) -> None:
            super(data.Dataset, kind).__init_subclass__(**kwargs)
            patch(kind)

        data.Dataset.__init_subclass__ = classmethod(on_subclass)
        if self._awaited:
            sys.settrace(functools.partial(self._on_call, sys.gettrace()))

    def _patch_family(self, kind: type) -> None:
        self._patch(kind)
        children: list[type] = type.__subclasses__(kind)
        for each in children:
            self._patch_family(each)

    def _patch(self, kind: type) -> None:
        name = _type_of(kind)
        sizes = {full: size for (of, full), size in self._sizes.items() if of == name}
        if not sizes or kind in self._patched or not hasattr(kind, "__len__"):
            return
        self._patched.add(kind)

        @replace(kind, "__len__")
        def length(original: Any, dataset: object) -> int:
            full: int = original(dataset)
            return sizes.get(full, full) if type(dataset) is kind else full

    def _shortened(self, dataset: Any) -> Any:
        """The dataset itself, if it can be changed."""
        if isinstance(dataset, data.IterableDataset):
            vars(dataset).update({n: self._shortened(each) for n, each in _sequences_in(dataset)})
            return dataset
        if not isinstance(dataset, _SEQUENCES):
            self._patch(type(dataset))
            return dataset
        size = self._sizes.get((_type_of(type(dataset)), loaders.size_of(dataset) or 0))
        if size is None:
            return dataset
        if isinstance(dataset, list):
            del dataset[size:]
        elif isinstance(dataset, torch.Tensor):
            dataset.data = dataset.data[:size]
        return dataset if isinstance(dataset, list | torch.Tensor) else dataset[:size]

    def _hand_over(
        self, keyword: str, original: Any, taker: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        if args:
            args = self._shortened(args[0]), *args[1:]
        elif keyword in kwargs:
            kwargs[keyword] = self._shortened(kwargs[keyword])
        original(taker, *args, **kwargs)

    def _on_call(self, other: Any, frame: FrameType, event: str, argument: object) -> Any:
        """`other` is the tracer that this one shares the thread with."""
        own = other and other(frame, event, argument)
        start = frame.f_code.co_name + ":"
        if _stacks.owner_of(frame.f_code.co_filename) is not _stacks.Owner.USER or not any(
            name.startswith(start) for name in self._awaited
        ):
            return own
        frame.f_trace_lines = True

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            self._look_into(frame)
            if own and event != "line":
                own(frame, event, argument)
            return on_line

        return on_line

    def _look_into(self, frame: FrameType) -> None:
        for name, value in _variables_in(frame):
            if self._awaited.get(name) != _type_of(type(value)):
                continue
            if (short := self._shortened(value)) is not value:
                owner, _, attribute = name.partition(":")[2].partition(".")
                if attribute:
                    setattr(frame.f_locals[owner], attribute, short)
                else:
                    frame.f_locals[owner] = short  # which a tracer may do
