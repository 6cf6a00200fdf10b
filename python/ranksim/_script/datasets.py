"""Learns which datasets a script has, and draws their sizes."""

import dataclasses
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ranksim import _core
from ranksim._protocol import Dataset, Role
from ranksim._script.comparison import on_one_rank
from ranksim._script.runner import ScriptCase, ScriptRunner, new_spool

_MOST_DATASETS = 8

Key = tuple[str, int]  # a type and a full length


@dataclass(frozen=True)
class Known:
    dataset: Dataset
    batch_size: int


def _handed_over(folder: str) -> Iterator[list[tuple[list[Dataset], int]]]:
    """For each process: each dataset with those that it is a part of, and the batch size."""
    for file in sorted(Path(folder).glob("datasets-*")):
        lines = map(json.loads, file.read_text(encoding="utf-8").splitlines())
        yield [
            ([Dataset(kind, tuple(names), full, size) for kind, names, full, size in chain], batch)
            for chain, batch in lines
        ]


def _key_of(dataset: Dataset) -> Key:
    return dataset.type, dataset.samples


def _learning_run(runner: ScriptRunner, case: ScriptCase) -> list[list[tuple[list[Dataset], int]]]:
    with new_spool() as folder, runner.simulate(case, False, Role.LEARNING, folder) as run:
        return [*_handed_over(folder)] if run.outcome.verdict == "clean" else []


def learn(runner: ScriptRunner, case: ScriptCase) -> list[Known]:
    """A dataset that the one rank lacks is a rank's share, and the whole stands for it."""
    many = _learning_run(runner, case)
    witnesses = (_learning_run(runner, on_one_rank(case)) if many else []) or many
    seen = [{_key_of(each) for chain, _ in handed for each in chain} for handed in witnesses]
    known: dict[Key, Known] = {}
    for chain, batch_size in (entry for handed in many for entry in handed):
        wholes = (each for each in chain if all(_key_of(each) in keys for keys in seen))
        if (dataset := next(wholes, None)) is not None and dataset.samples > 1:
            old = known.get(_key_of(dataset), Known(dataset, 1))
            names = tuple(sorted({*old.dataset.variables, *dataset.variables}))
            known[_key_of(dataset)] = Known(
                dataclasses.replace(dataset, variables=names), max(batch_size, old.batch_size)
            )
    return [known[key] for key in sorted(known)][:_MOST_DATASETS]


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
        full, wish = each.dataset.samples, 0
        if turn is not None:
            nth, chosen = divmod(turn, len(known))
            sizes, draws = (
                _telling_sizes(full, ranks, each.batch_size),
                random.Random(f"{turn} {place}"),
            )
            if place == chosen:
                wish = sizes[nth] if nth < len(sizes) else draws.randrange(1, full)
            elif nth % 2:
                wish = draws.choice(sizes)
        if size := tape.choose(full - 1, wish):
            drawn.append(dataclasses.replace(each.dataset, size=size))
    return tuple(drawn)
