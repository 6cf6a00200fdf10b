"""The settings that commands and functions share, and their checks."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranksim import _core

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True)
class Options:
    seed: int = 0
    rules: str | None = None
    backend: str = "sim"
    strict: bool = False
    timeout_s: float = 60
    allow: tuple[str, ...] = ()

    @staticmethod
    def checked(
        seed: object = 0,
        rules: str | None = None,
        backend: str = "sim",
        strict: bool = False,
        timeout: object = 60,
        allow: str | Iterable[str] = (),
    ) -> "Options":
        """Takes numbers or their text. Raises InputError, which is a ValueError."""
        backend = _core.parse_backend(backend)
        rules = rules and _core.parse_rules(rules)
        if backend != "sim" and rules not in (None, backend):
            raise _core.InputError(
                "on a real back end, the rules are that back end's; leave them out"
            )
        return Options(
            seed=_core.parse_count("--seed", str(seed), 0, 2**64 - 1),
            rules=rules if backend == "sim" else backend,
            backend=backend,
            strict=bool(strict),
            timeout_s=_core.parse_seconds("--timeout", str(timeout)),
            allow=(*_allowances(allow), *_allowed_by_project()),
        )


def check_utf8(what: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise _core.InputError(f"{what} is not UTF-8: {text!a}") from None
    return text


def _allowances(given: object) -> list[str]:
    texts: list[Any] = list(given) if isinstance(given, list | tuple | set | frozenset) else [given]
    if not all(isinstance(each, str) for each in texts):
        raise _core.InputError(
            f'--allow takes a list such as ["numeric_loss@metric.py"], not {given!r}'
        )
    _core.check_allowances([check_utf8("--allow", each) for each in texts])
    return texts


def _allowed_by_project() -> list[str]:
    """From the nearest pyproject.toml, here or above."""
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    if (file := next(filter(Path.is_file, files), None)) is None:
        return []
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {})
        table = tools.get("ranksim", {}) if isinstance(tools, dict) else {}
        if not isinstance(table, dict) or table.keys() - {"allow"}:
            raise ValueError("[tool.ranksim] takes only allow")
        return _allowances(table.get("allow", []))
    except (OSError, ValueError) as error:
        raise _core.InputError(f"{file}: {str(error).removeprefix('--')}") from None


@contextlib.contextmanager
def as_keywords() -> Iterator[None]:
    """Errors name a function's keyword, in place of the flag."""
    try:
        yield
    except _core.InputError as error:
        raise _core.InputError(str(error).removeprefix("--")) from None


def rank_counts(ranks: object) -> list[int]:
    """In ascending order. From 4, "2-8", (2, 8), range(2, 9), "2,4,8", {2, 4, 8} or [2, 4, 8]."""
    text = str(ranks)
    if isinstance(ranks, tuple | list) and len(ranks) == 2:
        text = "-".join(map(str, ranks))
    elif isinstance(ranks, tuple | list | set | frozenset | range):
        text = ",".join(map(str, itertools.islice(ranks, _core.MOST_RANKS + 1)))
    counts = _core.parse_rank_counts(text)
    if not counts:
        raise _core.InputError(f"the rank counts {text} are the wrong way round")
    return counts
