"""Imports a program's libraries before the fork, so that its ranks share the time and the memory."""

import ast
import contextlib
import importlib
import importlib.machinery
import os
import re
import sys
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ranksim import _core, _stacks
from ranksim._rank import events

_PER_RANK = frozenset(_core.torchrun_variables(0, 1, 1, 0))

# Modules that keep the rank from their import in `rank_zero_only.rank`, and where they get it.
_RANK_ZERO_MODULES = {
    "torchmetrics.utilities.prints": "LOCAL_RANK",
    "lightning.fabric.utilities.rank_zero": "RANK",
    "lightning_fabric.utilities.rank_zero": "RANK",
}

# The first use of these imports a part of torch that takes as long as all the rest.
_IMPORTS_DYNAMO = re.compile(rb"\boptim\b|DistributedDataParallel|torch\.compile|fully_shard")

# They read torchrun's variables only to set up their logging.
_INDIFFERENT = ("torch.", "ranksim.")


def imports_of(file: str, path: list[str], seen: set[str] | None = None) -> list[str]:
    """The libraries that a file imports before it does anything, also through the user's modules."""
    seen = set() if seen is None else seen
    seen.add(file)
    try:
        source = Path(file).read_bytes()
        body = ast.parse(source).body
    except (OSError, SyntaxError, ValueError):
        return []
    found = ["torch._dynamo"] if _IMPORTS_DYNAMO.search(source) else []
    for statement in body:
        if _may_change_imports(statement):
            seen.add("")  # and so ends the search in the files above
        for module in _imported_by(statement):
            if "" in seen:
                return found
            origin = locate(module, path)
            if origin and _stacks.owner_of(origin) is not _stacks.Owner.USER:
                found.append(module)
            elif origin and origin not in seen:
                found += imports_of(origin, path, seen)
    return found


def _imported_by(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.Import):
        yield from (alias.name for alias in statement.names)
    elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        yield statement.module


def _may_change_imports(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom):
        return False
    words = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(statement)}
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return is_call or not words.isdisjoint({"environ", "putenv", "path", "modules"})


def locate(module: str, path: list[str]) -> str | None:
    """A module's file, found without importing its package."""
    origin = None
    for part in module.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, path)
        if spec is None:
            break
        origin, path = spec.origin, list(spec.submodule_search_locations or ())
    return origin


@contextlib.contextmanager
def _noting_readers(readers: set[str], changed: Collection[str]) -> Iterator[None]:
    """Collects the modules whose import reads a variable that differs by rank, or that ranks change."""
    environ = type(os.environ)
    original = environ.__getitem__

    def read(self: object, name: str) -> object:
        if name in changed and name not in _PER_RANK:
            readers.add(name)
        elif name in _PER_RANK:
            readers.add(_stacks.loading_module(sys._getframe()))
        return original(self, name)  # type: ignore[arg-type]

    environ.__getitem__ = read  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        environ.__getitem__ = original  # type: ignore[method-assign]


@contextlib.contextmanager
def _sparing_files() -> Iterator[None]:
    """An import that writes one of the user's files must be left to each rank, and to its layer."""

    def refuse(function: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        mode = args[1] if len(args) > 1 else kwargs.get("mode", "r")
        if function != "io.open" or not args or isinstance(args[0], int):
            return
        path = Path(os.fsdecode(args[0])).absolute()
        if not set(str(mode)).isdisjoint("wax+") and (path.is_file() or path.parent == Path.cwd()):
            raise SystemExit

    events.file_calls.append(refuse)
    try:
        yield
    finally:
        events.file_calls.remove(refuse)


def load(modules: list[str], changed: Collection[str] = ()) -> str | None:
    """Returns the first module that has made this process unfit to fork ranks from."""
    for module in modules:
        if module in sys.modules:
            continue
        readers: set[str] = set()
        try:
            with _noting_readers(readers, changed), _sparing_files():
                importlib.import_module(module)
        except (Exception, SystemExit):
            return module  # each rank will meet the error for itself
        readers -= _RANK_ZERO_MODULES.keys()
        has_state = threading.active_count() > 1 or sys.modules["torch"].cuda.is_initialized()
        if has_state or any(not r.startswith(_INDIFFERENT) for r in readers):
            return module
    return None


def load_late(modules: list[str], changed: Collection[str]) -> str | None:
    """The same for those that ranks import once they have seeded their generators and met."""
    from ranksim._rank.clues import generators

    world = type(sys.modules["torch.distributed.distributed_c10d"]._world)
    default_group, askers = world.default_pg, set()

    def ask(self: object) -> object:
        askers.add(_stacks.loading_module(sys._getframe()))
        return default_group.fget(self)

    world.default_pg = default_group.getter(ask)
    try:
        for module in (each for each in modules if each not in sys.modules):
            before = generators.fingerprint()
            if load([module], changed) or generators.fingerprint() != before:
                return module
            if any(not each.startswith(_INDIFFERENT) for each in askers):
                return module
    finally:
        world.default_pg = default_group
    return None


def adjust_to_rank() -> None:
    for name, variable in _RANK_ZERO_MODULES.items():
        if name in sys.modules:
            sys.modules[name].rank_zero_only.rank = int(os.environ.get(variable, 0))
