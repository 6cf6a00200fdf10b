"""Tells the simulator while this process loads modules, which is slow on a busy machine but no stall."""

import contextlib
import importlib._bootstrap
import os
import time
from typing import Any

from ranksim import _core
from ranksim._rank.patching import replace

_TELL_EVERY_S = 0.05


class ImportWatch:
    def __init__(self, address: str) -> None:
        self._address = address
        self._seen: set[str] = set()  # an import that fails again and again is no progress
        self._forget_parent()
        os.register_at_fork(after_in_child=self._forget_parent)

        # Python holds one of these for as long as a module loads, and it adds no frame to that module's stack.
        lock_manager = importlib._bootstrap._ModuleLockManager  # type: ignore[attr-defined]
        replace(lock_manager, "__enter__")(self._enter)
        replace(lock_manager, "__exit__")(self._exit)

    def _forget_parent(self) -> None:
        self._client: _core.Client | None = None
        self._loading: set[object] = set()
        self._told_at = 0.0

    def _enter(self, original: Any, lock: Any) -> None:
        original(lock)
        if lock._name not in self._seen:
            self._seen.add(lock._name)
            self._loading.add(lock)
            if len(self._loading) == 1 or time.monotonic() - self._told_at > _TELL_EVERY_S:
                self._tell()

    def _exit(self, original: Any, lock: object, *error: object) -> None:
        self._end(lock)
        original(lock, *error)

    def _end(self, lock: object) -> None:
        if lock in self._loading:
            self._loading.remove(lock)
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
            self._client.importing(bool(self._loading))
