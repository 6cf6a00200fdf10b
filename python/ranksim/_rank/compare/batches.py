"""Keeps the samples that the many ranks draw, and gives the one rank their batches, joined."""

import itertools
import math
import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch.utils.data import DataLoader

from ranksim import _core
from ranksim._rank import events, observations
from ranksim._rank.compare import spool
from ranksim._rank.compare.inputs import Inputs
from ranksim._rank.observe import flow
from ranksim._rank.observe.loaders import Loader, Loaders, Pass, size_of
from ranksim._rank.patching import replace

Key = tuple[str, int]  # of a loader: its origin and its number

_MOST_BATCHES_AHEAD = 8

# Among the batches of a pass's file.
_END, _GAP = "end", "gap"


class _Carried(NamedTuple):
    """It comes back from a loader's worker."""

    batch: Any
    samples: list[bytes] | None  # if they can be pickled


@dataclass
class _Carrier:
    collate: Callable[[Any], Any]
    takes_lists: bool

    def __call__(self, samples: Any) -> _Carried:
        try:
            is_plain = self.takes_lists and isinstance(samples, list)
            packed = spool.packed(samples) if is_plain else None
        except (pickle.PicklingError, AttributeError, TypeError, ValueError, RuntimeError):
            packed = None
        return _Carried(self.collate(samples), packed)


class _Trained(NamedTuple):
    """A loader whose batches fed a backward pass."""

    key: Key
    dataset: tuple[str, int | None]  # its type and its length
    length: int | None


def _dataset_of(source: Any) -> tuple[str, int | None]:
    return type(source.dataset).__name__, size_of(source.dataset)


def _file_of(key: Key, turn: int, rank: int | None) -> str:
    return f"batches-{key[0]}-{key[1]}-{turn}-{rank}"


class ComparedLoaders(Loaders):
    follows_all = True

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self._inputs = inputs
        self.before_batch: list[Callable[[], None]] = []

    def _load(self, of: Pass, work: Callable[[], Any]) -> Any:
        for listener in self.before_batch:
            listener()
        with self._inputs.loading(of.batches == 0):
            return work()

    def prepare(self, iterator: Any) -> None:
        iterator._collate_fn = _Carrier(iterator._collate_fn, iterator._auto_collation)

    def fetch(
        self, of: Pass, iterator: Any, own: Callable[[], Any]
    ) -> tuple[Any, list[int] | None]:
        batch, samples = self._load(of, own)
        self.keep(of, samples)
        return batch, None if samples is None else [*map(_core.digest_bytes, samples)]

    def keep(self, of: Pass, samples: list[bytes] | None) -> None:
        pass


class RecordedLoaders(ComparedLoaders):
    def __init__(self, inputs: Inputs, folder: spool.Spool) -> None:
        super().__init__(inputs)
        self._spool = folder
        self._forms: dict[Loader, _Trained] = {}
        self._drawn: Counter[Loader] = Counter()
        self._undecided: set[Pass] = set()
        self._dropped: set[str] = set()  # files

    def start(self) -> None:
        super().start()
        events.endings.append(self._list_trained)

    def training_batches(self) -> int:
        self._undecided = {
            e for e in self._undecided if not self.trains(e) and flow.is_following(e)
        }
        return sum(count for loader, count in self._drawn.items() if loader.trains)

    def opened(self, source: Any, loader: Loader) -> None:
        key = loader.origin, loader.number
        self._forms[loader] = _Trained(key, _dataset_of(source), size_of(source))

    def fetch(
        self, of: Pass, iterator: Any, own: Callable[[], Any]
    ) -> tuple[Any, list[int] | None]:
        try:
            return super().fetch(of, iterator, own)
        except StopIteration:
            self._append(of, _END)
            raise

    def keep(self, of: Pass, samples: list[bytes] | None) -> None:
        self._drawn[of.loader] += 1
        if not (trains := self.trains(of)):
            self._undecided.add(of)
        may_train = trains or of.batches < _MOST_BATCHES_AHEAD or flow.is_following(of)
        self._append(of, samples if may_train and samples is not None else _GAP)

    def _append(self, of: Pass, record: object) -> None:
        name = _file_of((of.loader.origin, of.loader.number), of.turn, observations.own_rank())
        if name not in self._dropped:
            self._spool.append(name, record)
        if record is _GAP:
            self._dropped.add(name)

    def _list_trained(self) -> None:
        self.training_batches()
        self._spool.append("origins", set(self.made))
        for loader, form in self._forms.items():
            if loader.trains:
                self._spool.append(f"loaders-{observations.own_rank()}", form)


def _joined(batches: list[list[bytes]]) -> list[list[bytes]]:
    """A batch that several ranks share, as tensor-parallel ones do, counts once."""
    counts = Counter(map(tuple, batches))
    sharers = math.gcd(*counts.values())
    return [list(batch) for batch, count in counts.items() for _ in range(count // sharers)]


class ReplayedLoaders(ComparedLoaders):
    def __init__(self, inputs: Inputs, folder: spool.Spool, ranks: int, joins: bool) -> None:
        """If it does not join the ranks' batches, it gives them one after another."""
        super().__init__(inputs)
        self._spool, self._ranks, self._joins = folder, ranks, joins
        self._unclaimed: dict[Key, _Trained] = {}
        for rank in range(ranks):
            for each in folder.records(f"loaders-{rank}"):
                self._unclaimed.setdefault(each.key, each)
        self._origins = set().union(*folder.records("origins"))
        self._claims: dict[Loader, _Trained | None] = {}
        self._replays: dict[Pass, Iterator[list[list[bytes]] | None]] = {}
        self.replayed = 0  # of a rank's batches
        self.shares: deque[list[int]] = deque(maxlen=_MOST_BATCHES_AHEAD)  # of the latest batches

    def start(self) -> None:
        super().start()
        replace(DataLoader, "__len__")(self._length)

    def _claim(self, source: Any) -> _Trained | None:
        """The many ranks' loader from the same lines. Or one of a like dataset, for a loader that
        is made on other lines when there is only one rank."""
        loader = self.loader_of(source)
        if loader not in self._claims:
            key: Key | None = loader.origin, loader.number
            if loader.origin not in self._origins:
                dataset = _dataset_of(source)
                key = next((k for k, e in self._unclaimed.items() if e.dataset == dataset), None)
            self._claims[loader] = None if key is None else self._unclaimed.pop(key, None)
        return self._claims[loader]

    def _length(self, original: Any, source: Any) -> int:
        claim = self._claim(source)
        if claim is None or claim.length is None:
            return int(original(source))
        return claim.length * (1 if self._joins else self._ranks)

    def opened(self, source: Any, loader: Loader) -> None:
        self._claim(source)

    def trains(self, of: Pass) -> bool:
        return self._claims.get(of.loader) is not None

    def _replay(self, key: Key, turn: int) -> Iterator[list[list[bytes]] | None]:
        """Gives None at the end of the pass, and stops where its record does."""
        files = [self._spool.records(_file_of(key, turn, rank)) for rank in range(self._ranks)]
        for records in itertools.zip_longest(*files):
            if _GAP in records:
                return
            batches = [each for each in records if isinstance(each, list)]
            if not (joined := _joined(batches)):
                yield None
                continue
            for part in [joined] if self._joins else ([each] for each in joined):
                self.replayed += part[-1] is joined[-1]
                yield part

    def fetch(
        self, of: Pass, iterator: Any, own: Callable[[], Any]
    ) -> tuple[Any, list[int] | None]:
        if (claim := self._claims.get(of.loader)) is not None and not (of.batches or of.has_ended):
            self._replays = {
                each: rest for each, rest in self._replays.items() if not each.is_complete
            }
            self._replays[of] = self._replay(claim.key, of.turn)
        batches = next(self._replays.get(of, iter(())), [])
        if batches is None or (claim is not None and of.has_ended):
            raise StopIteration
        if not batches:
            return super().fetch(of, iterator, own)
        samples = self._load(of, lambda: spool.unpacked(itertools.chain(*batches)))
        self.shares.append([*map(len, batches)])
        return iterator._collate_fn.collate(samples), []
