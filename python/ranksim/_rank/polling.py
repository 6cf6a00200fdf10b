"""Has a rank give up its turn when it keeps looking at the same thing, as one that waits does."""

import builtins
import fcntl
import io
import multiprocessing.connection
import multiprocessing.synchronize
import os
import select
from collections import Counter
from typing import Any

from ranksim._rank import events, session
from ranksim._rank.patching import StandIn, replace

_LOOKS_TO_BE_WAITING = 16
_MOST_PLACES = 256

# A rank that looks more often than this between two calls, with nothing coming of it, gives way less often.
_EAGER_TURNS = 256
_LOOKS_IN_LONG_TURN = 16


class _Looks:
    """Since the rank's last call."""

    def __init__(self) -> None:
        self._calls = -1
        self._at: Counter[object] = Counter()
        self._in_vain = 0

    def add(self, place: object) -> None:
        link = session.current
        if link is None or not link.takes_turns:
            return
        if self._calls != link.calls or len(self._at) > _MOST_PLACES:
            self._calls, self._in_vain = link.calls, 0
            self._at.clear()
        self._at[place] += 1
        if self._at[place] >= _LOOKS_TO_BE_WAITING:
            self._in_vain += 1
            if self._in_vain <= _EAGER_TURNS or self._in_vain % _LOOKS_IN_LONG_TURN == 0:
                link.client.give_way()


_looks = _Looks()


class _FileCall(StandIn):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for listener in events.file_calls:
            listener(f"{self.__module__}.{self.__name__}", args, kwargs)
        return self.real(*args, **kwargs)


class _Look(_FileCall):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        _looks.add(str(args[0]) if args and isinstance(args[0], str | os.PathLike) else self)
        return super().__call__(*args, **kwargs)


def _look_at_object(original: Any, looked_at: object, *args: Any, **kwargs: Any) -> Any:
    _looks.add(type(looked_at))
    return original(looked_at, *args, **kwargs)


def install() -> None:
    if isinstance(os.stat, _Look):
        return
    features = (
        os.supports_dir_fd,
        os.supports_effective_ids,
        os.supports_fd,
        os.supports_follow_symlinks,
    )
    for kind, module, names in (
        (
            _Look,
            os,
            ("access", "listdir", "lstat", "mkdir", "open", "scandir", "sched_yield", "stat"),
        ),
        (_Look, fcntl, ("flock", "lockf")),
        (_Look, io, ("open",)),
        (_Look, select, ("select",)),
        (_FileCall, os, ("link", "remove", "rename", "replace", "rmdir", "symlink", "unlink")),
    ):
        for name in names:
            look = kind(module, name)
            setattr(module, name, look)
            for functions in features:
                if look.real in functions:
                    functions.add(look)
    builtins.open = io.open
    replace(multiprocessing.synchronize.Event, "is_set")(_look_at_object)
    replace(multiprocessing.connection.Connection, "_poll")(_look_at_object)
