"""Tells the simulator while this process loads modules, which is slow on a busy machine but no stall."""

import contextlib
import importlib._bootstrap
import os
import time
from typing import Any

from ranksim import _core
from ranksim._rank.patching import replace

_TELL_EVERY_S = 0.05


class _Watch:
    def __init__(self, address: str) -> None:
        self._address = address
        self._seen: set[str] = set()  # an import that fails again and again is no progress
        self.forget_parent()

    def forget_parent(self) -> None:
        self._client: _core.Client | None = None
        self._loading: set[object] = set()
        self._told_at = 0.0

    def begin(self, lock: Any) -> None:
        if lock._name not in self._seen:
            self._seen.add(lock._name)
            self._loading.add(lock)
            if len(self._loading) == 1 or time.monotonic() - self._told_at > _TELL_EVERY_S:
                self._tell()

    def end(self, lock: object) -> None:
        if lock in self._loading:
            self._loading.remove(lock)
            if not self._loading:
                self._tell()

    def end_all(self) -> None:
        for lock in list(self._loading):
            self.end(lock)

    def _tell(self) -> None:
        self._told_at = time.monotonic()
        with contextlib.suppress(RuntimeError):  # the simulator has gone
            self._client = self._client or _core.Client(self._address, print)
            self._client.importing(bool(self._loading))


_watch: _Watch | None = None


def watch(address: str) -> None:
    global _watch
    own = _watch = _Watch(address)
    os.register_at_fork(after_in_child=own.forget_parent)

    # Python holds one of these for as long as a module loads, and it adds no frame to that module's stack.
    lock_manager = importlib._bootstrap._ModuleLockManager  # type: ignore[attr-defined]

    @replace(lock_manager, "__enter__")
    def enter(original: Any, lock: object) -> None:
        original(lock)
        own.begin(lock)

    @replace(lock_manager, "__exit__")
    def leave(original: Any, lock: object, *error: object) -> None:
        own.end(lock)
        original(lock, *error)


def are_over() -> None:
    """For a program that does its work as it is imported."""
    if _watch is not None:
        _watch.end_all()
