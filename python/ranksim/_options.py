"""Reads flags and keywords, by the one table in sim/options/flags.cpp."""

import itertools
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ranksim import _core
from ranksim._core import Command, Options

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

KEYWORDS = {flag.name: flag for flag in _core.flags_of(Command.KEYWORDS)}


def from_flags(command: Command, given: Iterable[tuple[str, str]]) -> Options:
    """Raises InputError, which is a ValueError."""
    dashes = "" if command is Command.KEYWORDS else "--"
    options = _core.read_flags(command, [(n, check_utf8(dashes + n, text)) for n, text in given])
    for flag, patterns in (("--expect", options.expected), ("--skip", options.skipped)):
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                problem = f"{flag}: {pattern!r} is no regular expression: {error}"
                raise _core.InputError(problem) from None
    options.allow = [*options.allow, *_allowed_by_project()]
    return options


def from_keywords(keywords: Mapping[str, object]) -> Options:
    given = ((name, value) for name, value in keywords.items() if value is not None)
    return from_flags(
        Command.KEYWORDS, ((n, text) for n, value in given for text in _texts(n, value))
    )


def _texts(name: str, value: object) -> list[str]:
    """As each would stand after its flag."""
    if not KEYWORDS[name].placeholder:
        return [""] if value else []
    is_many = isinstance(value, tuple | list | set | frozenset | range)
    items = list(itertools.islice(value, _core.MOST_RANKS + 1)) if is_many else [value]  # type: ignore[call-overload]
    if name == "ranks":  # (2, 8) is a range, and {2, 8} a list
        separator = "-" if isinstance(value, tuple | list) and len(items) == 2 else ","
        return [separator.join(map(str, items))]
    if name != "allow":
        return [str(value)]
    if not all(isinstance(each, str) for each in items):
        raise _core.InputError(
            f'allow takes a list such as ["numeric_loss@metric.py"], not {value!r}'
        )
    return [*map(str, items)]


def check_utf8(what: str, text: str) -> str:
    try:
        text.encode()
    except UnicodeError:
        raise _core.InputError(f"{what} is not UTF-8: {text!a}") from None
    return text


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
        given = [("allow", each) for each in _texts("allow", table.get("allow", []))]
        return _core.read_flags(Command.KEYWORDS, given).allow
    except (OSError, ValueError) as error:
        raise _core.InputError(f"{file}: {error}") from None
