"""Chooses the ranks' string hash seeds."""

import ast
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from ranksim import _core

_CANDIDATES = 16
_MOST_GROUPS = 50
_SHOW_ORDERS = (
    "import ast, sys\nfor line in sys.stdin: print(ascii([*set(ast.literal_eval(line))]))"
)


def nth(seed: int, n: int) -> int:
    return 1 + _core.derive_seed(seed, 1000 + n) % (2**32 - 1)  # 0 would turn hashing's salt off


def derived(seed: int, count: int) -> list[int]:
    """Ranks take them in turn. A seed that the user has fixed holds for all, as it would for real."""
    if os.environ.get("PYTHONHASHSEED", "").isdecimal():
        return [int(os.environ["PYTHONHASHSEED"])]
    return [nth(seed, n) for n in range(count)]


def for_script(file: str | None, seed: int) -> list[int]:
    """Two seeds under which the script's own lists of names come out of a set in different orders.

    Any two seeds put a set of two names in the same order half of the time.
    """
    return crossing(map(ascii, _groups_of_names(file) if file else []), seed)


def crossing(groups: Iterable[str], seed: int) -> list[int]:
    """Two seeds that give as many as possible of these sets different orders. Each is a list literal."""
    seeds = derived(seed, _CANDIDATES)
    lines = "\n".join(list(dict.fromkeys(groups))[:_MOST_GROUPS])
    if not lines or len(seeds) == 1:
        return seeds[:2]

    def orders_under(hash_seed: int) -> list[bytes]:
        variables = {**os.environ, "PYTHONHASHSEED": str(hash_seed)}
        command = [sys.executable, "-S", "-c", _SHOW_ORDERS]
        return subprocess.check_output(
            command, input=lines.encode(), env=variables, cwd="/"
        ).splitlines()

    first, best, most = orders_under(seeds[0]), seeds[1], 0
    for each in seeds[1:]:
        crossed = sum(a != b for a, b in zip(orders_under(each), first, strict=True))
        if crossed > most:
            best, most = each, crossed
        if most == len(first):
            break
    return [seeds[0], best]


def _groups_of_names(file: str) -> list[list[str]]:
    try:
        nodes = list(ast.walk(ast.parse(Path(file).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return []
    if not any(_may_make_a_set(node) for node in nodes):
        return []
    groups = []
    for node in nodes:
        items = node.keys if isinstance(node, ast.Dict) else getattr(node, "elts", ())
        constants = [item.value for item in items if isinstance(item, ast.Constant)]
        names = [
            value for value in constants if isinstance(value, str) and value[:100].isprintable()
        ]
        names = [name for name in names if len(name) < 100]
        if 2 <= len(names) <= 8:
            groups.append(names)
    return groups


def _may_make_a_set(node: ast.AST) -> bool:
    name = getattr(node, "id", getattr(node, "attr", ""))
    return isinstance(node, ast.Set | ast.SetComp) or name in ("set", "frozenset", "keys")
