"""The ranks' clock: the real one, plus whatever sleep the simulator has skipped."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from ranksim._rank import session

_SHORTEST_SLEEP_S = 0.001  # so that a loop of sleep(0) lets the clock move


class _Reading:
    """An object and not a function, so that it does not bind as a class attribute."""

    def __init__(self, real: Callable[[], Any], per_second: int) -> None:
        self._real, self._per_second = real, per_second
        self.__name__ = real.__name__

    def __call__(self) -> Any:
        now = self._real()
        if session.current is None:
            return now
        return now + type(now)(session.current.skipped_s * self._per_second)

    def __reduce__(self) -> tuple[object, ...]:
        return _from_time_module, (self.__name__,)


class _Sleep(_Reading):
    def __call__(self, seconds: float, /) -> None:  # type: ignore[override]
        link = session.current
        if link is None or not link.takes_turns or not seconds >= 0 or _has_company():
            self._real(seconds)  # type: ignore[call-arg]
        else:
            session.flush_output()
            link.client.sleep(max(float(seconds), _SHORTEST_SLEEP_S))


def _from_time_module(name: str) -> object:
    return getattr(time, name)


def _has_company() -> bool:
    """Whether the rank may be waiting for a thread or a child of its own, on the real clock.

    An alarm, and a caller that reads `datetime.now`, go by the real clock too.
    """
    if signal.getitimer(signal.ITIMER_REAL)[0] or {"now", "utcnow"} & set(
        sys._getframe(2).f_code.co_names
    ):
        return True
    threads = [each for each in threading.enumerate() if type(each).__name__ != "TMonitor"]
    if len(threads) > 1:  # tqdm's monitor aside
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def install() -> None:
    if isinstance(time.sleep, _Sleep):
        return
    replacements: dict[str, _Reading] = {"sleep": _Sleep(time.sleep, 1)}  # type: ignore[arg-type]
    for name in ("time", "monotonic", "perf_counter"):
        replacements[name] = _Reading(getattr(time, name), 1)
        replacements[name + "_ns"] = _Reading(getattr(time, name + "_ns"), 10**9)
    vars(time).update(replacements)
