"""The files of one check's cases, which are of the kind "function"."""

import functools
import glob
import os

from ranksim import _cases, _core
from ranksim._cases import Field
from ranksim._check import digest, row_cases
from ranksim._check.data import Dataset
from ranksim._check.forms import PRESENTATIONS
from ranksim._check.life_cycle import LIFE_CYCLES
from ranksim._check.row_cases import RowCase
from ranksim._check.settings import Settings
from ranksim._check.subject import Batch

_FIELDS = (
    *("function", "test", "data_hash", "data_digest"),
    *("whole_data", "life_cycle", "sum_order", "hash_seeds", "shards"),
)


def open_file(file: str) -> Field:
    return _cases.read(file, "function", *_FIELDS)


class CaseFiles:
    def __init__(self, function: str, dataset: Dataset, settings: Settings) -> None:
        self._function, self._dataset, self._settings = function, dataset, settings
        self._test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None
        self._name = self._test.partition("[")[0].rpartition("::")[2] if self._test else function
        self._digests = {
            "data_hash": functools.cache(lambda: digest.of(dataset)),
            "data_digest": functools.cache(lambda: digest.in_first_format(dataset)),
        }

    def saved(self) -> list[Field]:
        start = os.path.join(self._settings.out, _core.case_file_prefix(self._name))
        found = []
        for file in sorted(glob.glob(glob.escape(start) + "*.json")):
            try:
                root = open_file(file)
            except _core.OtherKindOfFile:
                continue
            owner = root.get("function", Field.text, ""), root.get("test", Field.text, None)
            if owner == (self._function, self._test):
                found.append(root)
        return found

    def is_for_this_data(self, root: Field) -> bool:
        return all(
            (saved := root.get(name, Field.text, None)) is None or saved.strip().lower() == own()
            for name, own in self._digests.items()
        )

    def read(self, root: Field) -> RowCase:
        shards = tuple(
            tuple(self._read_batch(batch) for batch in shard.items())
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
            _cases.hash_seeds_in(root),
        )

    def _read_batch(self, field: Field) -> Batch:
        field.allow_only("rows", "scalars", "round")
        return Batch(
            row_cases.joined(map(self._read_run, field["rows"].items())),
            field.get("scalars", lambda each: each.choice(*PRESENTATIONS), "given"),
            field.get("round", lambda each: each.count(1, 2), 1) == 2,
        )

    def _read_run(self, field: Field) -> range:
        ends = field.value.split("-", 1) if isinstance(field.value, str) else [field.value]
        first = Field(ends[0], field.file, field.path).count(0, self._dataset.rows - 1)
        last = Field(ends[-1], field.file, field.path).count(first, self._dataset.rows - 1)
        return range(first, last + 1)

    def save(self, outcome: _core.Outcome, case: RowCase) -> None:
        def written(batch: Batch) -> dict[str, object]:
            extras = {
                "scalars": batch.presentation != "given" and batch.presentation,
                "round": batch.second_round and 2,
            }
            given = {name: value for name, value in extras.items() if value}
            return {"rows": row_cases.spelled(batch.rows), **given}

        fields = {
            "function": self._function,
            "test": self._test,
            "data_hash": self._digests["data_hash"](),
            "rules": self._settings.options.rules,
            "strict": self._settings.options.strict,
            "seed": case.seed,
            "sum_order": case.sum_order,
            "hash_seeds": case.hash_seeds or None,
            "life_cycle": case.life_cycle,
            "whole_data": not case.is_sharded,
            "shards": [[written(batch) for batch in shard] for shard in case.shards],
        }
        _cases.save(outcome, self._settings.out, self._name, "function", fields)
