"""Case files of the Python package. Their format is described in docs/formats.md.

Reading one never unpickles or evaluates anything.
"""

import json
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ranksim import _core
from ranksim._rank import stacks

T = TypeVar("T")

_COMMON_FIELDS = ("format", "version", "kind", "finding", "rules", "strict", "seed", "comment")
_MOST_HASH_SEEDS = 16  # each costs an import of torch


class Field:
    """A value, and where it stands in its file."""

    def __init__(self, value: Any, file: str, path: str = "") -> None:
        self.value, self.file, self.path = value, file, path

    def refuse(self, problem: str) -> NoReturn:
        raise _core.InputError(
            stacks.text_of(": ".join(filter(None, (self.file, self.path, problem))))
        )

    def _expected(self, what: str) -> NoReturn:
        self.refuse(f"expected {what}, found {json.dumps(self.value)[:40]}")

    def get(self, name: str, read: Callable[["Field"], T], default: T) -> T:
        return default if self._object().get(name) is None else read(self[name])

    def __getitem__(self, name: str) -> "Field":
        if self._object().get(name) is None:
            self.refuse(f'the field "{name}" is missing')
        return Field(self.value[name], self.file, f"{self.path}.{name}".lstrip("."))

    def _object(self) -> dict[str, Any]:
        return self.value if isinstance(self.value, dict) else self._expected("an object")

    def allow_only(self, *names: str) -> None:
        for name in self._object().keys() - names:
            self.refuse(f"{name}: no such field; there are {', '.join(names)}")

    def items(self) -> list["Field"]:
        if not isinstance(self.value, list):
            self._expected("a list")
        return [Field(each, self.file, f"{self.path}[{i}]") for i, each in enumerate(self.value)]

    def optional_items(self, name: str) -> list["Field"]:
        return [] if self._object().get(name) is None else self[name].items()

    def text(self) -> str:
        return self.value if isinstance(self.value, str) else self._expected("a string")

    def flag(self) -> bool:
        word = str(self.value).strip().lower()
        return word == "true" if word in ("true", "false") else self._expected("true or false")

    def count(self, least: int = 0, most: int = 2**64 - 1) -> int:
        word = str(self.value).strip().removesuffix(".0")
        if not (word.isascii() and word.isdecimal() and least <= int(word[:30]) <= most):
            self._expected(f"a whole number from {least} to {most}")
        return int(word)

    def choice(self, *names: str) -> str:
        word = self.text().strip().lower()
        return word if word in names else self._expected(" or ".join(names))


def read(file: str, kind: str, *fields: str) -> Field:
    root = Field(json.loads(_core.read_case_json(file, kind)), file)
    root.allow_only(*_COMMON_FIELDS, *fields)
    return root


def rules_in(root: Field) -> str | None:
    return root.get("rules", lambda field: field.choice("nccl", "gloo"), None)


def hash_seeds_in(root: Field) -> tuple[int, ...]:
    seeds = tuple(each.count(0, 2**32 - 1) for each in root.optional_items("hash_seeds"))
    if len(set(seeds)) > _MOST_HASH_SEEDS:
        root["hash_seeds"].refuse(f"a case takes up to {_MOST_HASH_SEEDS} different ones")
    return seeds


def save(outcome: _core.Outcome, folder: str, name: str, kind: str, fields: dict[str, Any]) -> None:
    """Notes the file in the outcome, or else why there is none."""
    header: dict[str, Any] = {
        "format": "ranksim-case",
        "version": _core.CASE_FILE_VERSION,
        "kind": kind,
    }
    if outcome.headline:
        header["finding"] = dict(zip(("kind", "message"), outcome.headline, strict=True))
    if fields["seed"] >= 2**53:  # which other programs would round
        fields = {**fields, "seed": str(fields["seed"])}
    lines = [
        f"  {json.dumps(key)}: {stacks.text_of(json.dumps(value, ensure_ascii=False))}"
        for key, value in {**header, **fields}.items()
        if value is not None and value is not False
    ]
    try:
        outcome.case_file = _core.write_case_file(folder, name, "{\n" + ",\n".join(lines) + "\n}\n")
    except _core.InputError as error:
        outcome.notices = [*outcome.notices, f"the case is not saved: {error}"]


def note_replay(outcome: _core.Outcome, root: Field) -> None:
    """Says so if the saved finding is gone or has changed."""
    outcome.case_file = root.file
    if kind := root.get("finding", lambda finding: finding["kind"].text().strip().lower(), None):
        message = root["finding"].get("message", Field.text, "")
        outcome.compare_with_saved(stacks.text_of(kind), stacks.text_of(message))
