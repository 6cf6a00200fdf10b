"""Chooses the ranks' string hash seeds."""

import ast
import os
import subprocess
import sys
from pathlib import Path

from ranksim import _core

_CANDIDATES = 8
_MOST_GROUPS = 50
_SHOW_ORDERS = "import sys\nfor group in sys.argv[1:]: print(ascii(list(set(group.split('\\n')))))"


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
    seeds = derived(seed, _CANDIDATES)
    groups = _groups_of_names(file) if file and len(seeds) > 1 else []
    if not groups:
        return seeds[:2]
    command = [sys.executable, "-S", "-c", _SHOW_ORDERS, *map("\n".join, groups)]
    probes = [
        subprocess.Popen(
            command, env={**os.environ, "PYTHONHASHSEED": str(each)}, stdout=subprocess.PIPE
        )
        for each in seeds
    ]
    orders = [probe.communicate()[0].splitlines() for probe in probes]
    differences = [
        sum(a != b for a, b in zip(each, orders[0], strict=False)) for each in orders[1:]
    ]
    return [seeds[0], seeds[1 + differences.index(max(differences))]]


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
    return groups[:_MOST_GROUPS]


def _may_make_a_set(node: ast.AST) -> bool:
    name = getattr(node, "id", getattr(node, "attr", ""))
    return isinstance(node, ast.Set | ast.SetComp) or name in ("set", "frozenset", "keys")
