"""Learns which datasets a script has, and draws their sizes."""

import dataclasses
import itertools
import pickle
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ranksim import _core
from ranksim._protocol import Dataset, Handover, Role
from ranksim._script.runner import ScriptCase, ScriptRunner, new_spool

_MOST_DATASETS = 8

Handovers = list[list[Handover]]  # by process


@dataclass(frozen=True)
class Known:
    """The datasets of one length. They are cut together, since they may be columns of one table."""

    samples: int
    datasets: tuple[Dataset, ...]
    batch_size: int


def _read(file: Path) -> Iterator[Handover]:
    with file.open("rb") as handovers:
        while handovers.peek(1):
            yield pickle.load(handovers)


def learning_run(runner: ScriptRunner, case: ScriptCase) -> tuple[_core.Outcome, Handovers]:
    with new_spool() as folder, runner.simulate(case, False, Role.LEARNING, folder) as run:
        files = sorted(Path(folder).glob("datasets-*")) if run.outcome.verdict == "clean" else []
        return run.outcome, [list(_read(file)) for file in files]


def _key_of(dataset: Dataset) -> tuple[str, int]:
    return dataset.type, dataset.samples


def _wholes_behind(handover: Handover, witnesses: Handovers) -> list[Dataset]:
    """A dataset that the one rank lacks is a rank's share. What it was taken from is cut instead."""
    seen = [{_key_of(each) for one in handed for each in one.chain} for handed in witnesses]
    for dataset in handover.chain:
        if all(_key_of(dataset) in keys for keys in seen):
            return [dataset]
    sources = {
        each
        for handed in witnesses
        for one in handed
        for each in one.held
        if each.samples == one.samples
    }
    return [each for each in handover.held if each in sources and each.samples >= handover.samples]


def known_from(many: Handovers, alone: Handovers) -> list[Known]:
    witnesses = alone or many
    variables: dict[tuple[str, int], set[str]] = defaultdict(set)
    batch_sizes: dict[int, int] = defaultdict(int)
    for handover in itertools.chain.from_iterable(many):
        for whole in _wholes_behind(handover, witnesses):
            variables[_key_of(whole)].update(whole.variables)
            batch_sizes[whole.samples] = max(batch_sizes[whole.samples], handover.batch_size)
    wholes = [
        Dataset(kind, tuple(sorted(names)), n, n) for (kind, n), names in sorted(variables.items())
    ]
    return [
        Known(samples, tuple(each for each in wholes if each.samples == samples), batch_size)
        for samples, batch_size in sorted(batch_sizes.items())
        if samples > 1
    ][:_MOST_DATASETS]


def _telling_sizes(full: int, ranks: int, batch_size: int) -> list[int]:
    """Those at which some rank has a sample, a batch or a step more than another, or none."""
    step = ranks * batch_size
    last = (full - 2) // step * step
    sizes = [step + 1, ranks - 1, ranks + 1, step - 1, last + 1, full - 1, step - ranks]
    sizes += [step + batch_size, step + ranks, 1, 2 * step + 1, batch_size + 1, step, ranks]
    return [size for size in dict.fromkeys(sizes) if 0 < size < full]


def draw(tape: _core.Tape, known: list[Known], ranks: int, turn: int | None) -> tuple[Dataset, ...]:
    """In each turn one is cut, and later sometimes the others. With no turn, the tape alone decides.

    A choice of 0 leaves a dataset whole, so that the shrinker keeps only the cuts that matter.
    """
    drawn = []
    for place, each in enumerate(known):
        full, wish = each.samples, 0
        if turn is not None:
            nth, chosen = divmod(turn, len(known))
            sizes = _telling_sizes(full, ranks, each.batch_size)
            draws = random.Random(f"{turn} {place}")
            if place == chosen:
                wish = sizes[nth] if nth < len(sizes) else draws.randrange(1, full)
            elif nth % 2:
                wish = draws.choice(sizes)
        if size := tape.choose(full - 1, wish):
            drawn += [dataclasses.replace(dataset, size=size) for dataset in each.datasets]
    return tuple(drawn)
