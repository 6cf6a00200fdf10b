"""Has a rank give up its turn when it keeps looking at the same file, as one that waits does."""

import builtins
import fcntl
import io
import os
import time
from collections import Counter
from typing import Any

from ranksim._rank import clock, session
from ranksim._rank.patching import StandIn

_LOOKS_TO_BE_WAITING = 1000
_MOST_PLACES = 256
_PAUSE_S = 0.01

_looks: Counter[str] = Counter()


class _Look(StandIn):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        link = session.current
        if link is not None and link.takes_turns:
            place = str(args[0]) if args and isinstance(args[0], str | os.PathLike) else ""
            _looks[place] += 1
            if _looks[place] >= _LOOKS_TO_BE_WAITING:
                _looks.clear()
                if clock.has_company():
                    time.sleep(_PAUSE_S)
                else:
                    link.client.give_way()
            elif len(_looks) > _MOST_PLACES:
                _looks.clear()
        return self.real(*args, **kwargs)


def install() -> None:
    if isinstance(os.stat, _Look):
        return
    features = (
        os.supports_dir_fd,
        os.supports_effective_ids,
        os.supports_fd,
        os.supports_follow_symlinks,
    )
    for module, names in {
        os: ("access", "listdir", "lstat", "mkdir", "open", "scandir", "sched_yield", "stat"),
        fcntl: ("flock", "lockf"),
        io: ("open",),
    }.items():
        for name in names:
            look = _Look(module, name)
            setattr(module, name, look)
            for functions in features:
                if look.real in functions:
                    functions.add(look)
    builtins.open = io.open
