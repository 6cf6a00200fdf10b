"""Tells the simulator while this process loads modules, which is slow on a busy machine but no stall.

It also names the libraries among them, so that the pool can load those once for all later ranks.
"""

import contextlib
import importlib._bootstrap
import os
import sys
import time
from typing import Any

from ranksim import _core, _stacks
from ranksim._rank.patching import replace

_TELL_EVERY_S = 0.05

_Variables = dict[bytes, bytes]


class ImportWatch:
    def __init__(self, address: str) -> None:
        self._address = address
        self._seen: set[str] = set()  # an import that fails again and again is no progress
        self._environment, self._path = _variables(), list(sys.path)
        self._forget_parent()
        os.register_at_fork(after_in_child=self._forget_parent)

        # Python holds one of these for as long as a module loads, and it adds no frame to that module's stack.
        lock_manager = importlib._bootstrap._ModuleLockManager  # type: ignore[attr-defined]
        replace(lock_manager, "__enter__")(self._enter)
        replace(lock_manager, "__exit__")(self._exit)

    def _forget_parent(self) -> None:
        self._client: _core.Client | None = None
        self._loading: dict[Any, _Variables] = {}  # by lock, as they were at its start
        self._begun: list[str] = []
        self._told_at = 0.0

    def _enter(self, original: Any, lock: Any) -> None:
        original(lock)
        if lock._name not in self._seen:
            self._seen.add(lock._name)
            self._loading[lock] = _variables()
            self._begun.insert(_place_of(lock._name, self._begun), lock._name)
            if len(self._loading) == 1 or time.monotonic() - self._told_at > _TELL_EVERY_S:
                self._tell()

    def _exit(self, original: Any, lock: object, *error: object) -> None:
        self._end(lock)
        original(lock, *error)

    def _end(self, lock: Any) -> None:
        if lock in self._loading:
            before, now = self._loading.pop(lock), _variables()
            if before != now and _is_library(lock._name, ()):  # so it is not the program's doing
                untouched = [n for n in now if before.get(n) == self._environment.get(n)]
                self._environment.update({name: now[name] for name in untouched})
            if not self._loading:
                self._tell()

    def are_over(self) -> None:
        """For a program that does its work as it is imported."""
        for lock in list(self._loading):
            self._end(lock)

    def _tell(self) -> None:
        self._told_at = time.monotonic()
        with contextlib.suppress(RuntimeError):  # the simulator has gone
            self._client = self._client or _core.Client(self._address, print)
            self._client.importing(bool(self._loading), *self._take_libraries())

    def _take_libraries(self) -> tuple[list[str], list[str]]:
        """With the variables that the program has changed, which their imports may have read."""
        if self._loading:
            return [], []
        names, self._begun = self._begun, []
        if _has_other_defaults():
            return [], []
        added = [each for each in sys.path if each not in self._path]
        libraries = [name for name in names if _is_library(name, tuple(map(str, added)))]
        changed = self._environment.items() ^ _variables().items() if libraries else ()
        return libraries, [os.fsdecode(name) for name, _ in changed if name.isascii()]


def _place_of(name: str, begun: list[str]) -> int:
    """A package goes before the modules that it is loaded for, since it may be safe without them."""
    place = len(begun)
    while place and begun[place - 1].startswith(f"{name}."):
        place -= 1
    return place


def _variables() -> _Variables:
    return dict(os.environ._data)  # type: ignore[attr-defined]


def _has_other_defaults() -> bool:
    """For the tensors that a library makes as it loads."""
    torch = getattr(sys.modules.get("torch"), "__dict__", {})
    if "get_default_device" not in torch or "float32" not in torch:
        return False
    has_device = getattr(torch.get("_GLOBAL_DEVICE_CONTEXT"), "device_context", None) is not None
    return has_device or torch["get_default_dtype"]() != torch["float32"]


def _is_library(name: str, added_paths: tuple[str, ...]) -> bool:
    """And one that the pool would find."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not isinstance(file, str) or not name.isascii() or file.startswith(added_paths):
        return False
    return _stacks.owner_of(file) is not _stacks.Owner.USER
