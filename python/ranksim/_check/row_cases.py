"""Cases that hold row indices, and their files, which are of the kind "function"."""

import glob
import os
from dataclasses import dataclass, replace
from typing import Any

from ranksim import _cases, _core
from ranksim._cases import Field
from ranksim._check.data import PRESENTATIONS
from ranksim._check.life_cycle import LIFE_CYCLES
from ranksim._check.subject import Batch, Share

_FIELDS = ("function", "test", "data_digest", "whole_data", "life_cycle", "sum_order", "shards")
_MOST_SHOWN = 6
_LIVES_IN_WORDS = {
    "once": "",
    "continue": "; it computes, goes on and computes again",
    "reset": "; it computes, resets and computes again",
}


@dataclass(frozen=True)
class RowCase:
    shards: tuple[tuple[Batch, ...], ...]
    life_cycle: str = "once"
    seed: int = 0
    sum_order: int = 0
    is_sharded: bool = True  # or else every rank has the same one batch, which it shards itself

    @staticmethod
    def drawn(drawn: Any, presentations: list[str], is_sharded: bool) -> "RowCase":
        shards, life_cycle, seed, sum_order = drawn
        batches = tuple(
            tuple(Batch(tuple(rows), presentations[shown], later) for rows, shown, later in shard)
            for shard in shards
        )
        if not is_sharded:
            every = [batch for shard in batches for batch in shard]
            whole = Batch(
                tuple(row for batch in every for row in batch.rows), every[0].presentation
            )
            batches = ((whole,),) * len(batches)
        return RowCase(batches, LIFE_CYCLES[life_cycle], seed, sum_order, is_sharded)

    def with_even_rounds(self) -> "RowCase":
        """The nearest case in which all ranks have a batch between the two computes, or none has.

        torchmetrics caches its result, so a rank that has had no update skips the second sync.
        That would hang every metric of the library in the same way, and hide their own faults.
        """
        later = [any(batch.second_round for batch in shard) for shard in self.shards]
        if self.life_cycle != "continue" or all(later) or not any(later):
            return self
        shards = tuple(
            (*shard[:-1], *(replace(b, second_round=True) for b in shard[-1:]))
            for shard in self.shards
        )
        if all(shards) and any(b.rows and not b.second_round for shard in shards for b in shard):
            return replace(self, shards=shards)
        return replace(
            self,
            shards=tuple(tuple(replace(b, second_round=False) for b in shard) for shard in shards),
        )

    @property
    def batches(self) -> list[Batch]:
        """Each row once, in rank order."""
        return [
            batch
            for shard in (self.shards if self.is_sharded else self.shards[:1])
            for batch in shard
        ]

    def layout(self) -> list[list[int]]:
        return [[len(batch.rows) for batch in shard] for shard in self.shards]

    def share(self, batches: Any, **options: Any) -> Share:
        repeats = self.life_cycle == "reset" and not any(
            batch.second_round for batch in self.batches
        )
        return Share(tuple(batches), self.life_cycle, repeats, **options)

    def describe(self) -> str:
        ranks = f"{len(self.shards)} rank{'s' * (len(self.shards) != 1)}"
        if not self.is_sharded:
            return f"{ranks}; the data is {_describe_batch(self.batches[0])}"
        shards = [
            f"rank {rank} has {' + '.join(map(_describe_batch, shard)) or 'no batches'}"
            for rank, shard in enumerate(self.shards[:_MOST_SHOWN])
        ]
        return f"{ranks}; {', '.join(shards)}{_LIVES_IN_WORDS[self.life_cycle]}"


def _describe_batch(batch: Batch) -> str:
    rows = ", ".join(map(str, batch.rows[:_MOST_SHOWN])) + ", ..." * (len(batch.rows) > _MOST_SHOWN)
    text = f"row{'s' * (len(batch.rows) > 1)} [{rows}]" if batch.rows else "an empty batch"
    text += f" as {batch.presentation}" * (batch.presentation != "given")
    return text + " (given after the first compute)" * batch.second_round


@dataclass(frozen=True)
class Owner:
    """Which check a case belongs to."""

    function: str
    test: str | None
    data_digest: str

    @property
    def file_name(self) -> str:
        return self.test.partition("[")[0].rpartition("::")[2] if self.test else self.function


def save(outcome: _core.Outcome, case: RowCase, owner: Owner, options: Any, folder: str) -> None:
    def written(batch: Batch) -> dict[str, object]:
        extras = {
            "scalars": batch.presentation != "given" and batch.presentation,
            "round": batch.second_round and 2,
        }
        return {"rows": batch.rows, **{name: value for name, value in extras.items() if value}}

    fields = {
        **vars(owner),
        "rules": options.rules,
        "strict": options.strict,
        "seed": case.seed,
        "sum_order": case.sum_order,
        "life_cycle": case.life_cycle,
        "whole_data": not case.is_sharded,
        "shards": [[written(batch) for batch in shard] for shard in case.shards],
    }
    _cases.save(outcome, folder, owner.file_name, "function", fields)


def _read_batch(field: Field, rows: int) -> Batch:
    field.allow_only("rows", "scalars", "round")
    return Batch(
        tuple(row.count(0, rows - 1) for row in field["rows"].items()),
        field.get("scalars", lambda each: each.choice(*PRESENTATIONS), "given"),
        field.get("round", lambda each: each.count(1, 2), 1) == 2,
    )


def open_file(file: str) -> Field:
    return _cases.read(file, "function", *_FIELDS)


def is_for_this_data(root: Field, owner: Owner) -> bool:
    return (
        root.get("data_digest", Field.text, owner.data_digest).strip().lower() == owner.data_digest
    )


def read(root: Field, rows: int) -> RowCase:
    shards = tuple(
        tuple(_read_batch(batch, rows) for batch in shard.items())
        for shard in root["shards"].items()
    )
    if not 1 <= len(shards) <= _core.MOST_RANKS:
        root["shards"].refuse(f"a case takes 1 to {_core.MOST_RANKS} ranks, not {len(shards)}")
    life_cycle = root.get("life_cycle", lambda each: each.choice(*LIFE_CYCLES), "once")
    if life_cycle == "once" and any(batch.second_round for shard in shards for batch in shard):
        root["shards"].refuse('a second round needs a life_cycle of "continue" or "reset"')
    whole = root.get("whole_data", Field.flag, False)
    if whole and (len(set(shards)) != 1 or len(shards[0]) != 1):
        root["shards"].refuse("with whole_data, every rank has the same one batch")
    return RowCase(
        shards,
        life_cycle,
        root.get("seed", Field.count, 0),
        root.get("sum_order", Field.count, 0),
        not whole,
    )


def saved_for(owner: Owner, folder: str) -> list[Field]:
    pattern = glob.escape(os.path.join(folder, _core.case_file_prefix(owner.file_name))) + "*.json"
    found = []
    for file in sorted(glob.glob(pattern)):
        try:
            root = open_file(file)
        except _core.OtherKindOfFile:
            continue
        if (root.get("function", Field.text, ""), root.get("test", Field.text, None)) == (
            owner.function,
            owner.test,
        ):
            found.append(root)
    return found
