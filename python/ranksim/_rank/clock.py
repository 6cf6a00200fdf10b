"""The ranks' clock: the real one, plus whatever sleep the simulator has skipped."""

import datetime
import os
import signal
import sys
import threading
import time
from typing import Any

from ranksim import _stacks
from ranksim._rank import observations, session
from ranksim._rank.patching import StandIn, set_builtin_attribute

_SHORTEST_SLEEP_S = 0.001  # so that a loop of sleep(0) lets the clock move

# Of a clock that is sped up. Sleeps gain less, since loops that sleep have deadlines.
_WORK_TIMES, _SLEEP_TIMES = 10, 1.5

_real_time = time.monotonic
_sped_up_at: float | None = None


def _skipped_s() -> float:
    skipped_s = 0 if session.current is None else session.current.skipped_s
    if _sped_up_at is None:
        return skipped_s
    return skipped_s * _SLEEP_TIMES + (_real_time() - _sped_up_at) * (_WORK_TIMES - 1)


def speed_up() -> None:
    """So that every timing that the program takes comes out another."""
    global _sped_up_at
    _sped_up_at = _real_time()
    for name in ("process_time", "process_time_ns"):
        setattr(time, name, _Reading(name))


class _Reading(StandIn):
    def __init__(self, name: str) -> None:
        super().__init__(time, name)
        self._per_second = 10**9 if name.endswith("_ns") else 1

    def __call__(self, *clock: int) -> Any:
        now = self.real(*clock)
        if clock and clock[0] in (time.CLOCK_PROCESS_CPUTIME_ID, time.CLOCK_THREAD_CPUTIME_ID):
            return now
        return now + type(now)(_skipped_s() * self._per_second)


class _Calendar(StandIn):
    def __call__(self, seconds: float | None = None, /) -> Any:
        return self.real(time.time() if seconds is None else seconds)


class _Text(StandIn):
    def __call__(self, *arguments: Any) -> Any:
        has_time = len(arguments) > (self.__name__ == "strftime")
        return self.real(*arguments) if has_time else self.real(*arguments, time.localtime())


class _Sleep(StandIn):
    def __call__(self, seconds: float, /) -> None:
        link = session.current
        if observations.own_rank() is not None and seconds > 0:
            where = _stacks.call_and_caller(sys._getframe())[1]
            observations.tell(observations.Slept(float(seconds), where))
        if link is None or not link.takes_turns or not seconds >= 0 or _has_company():
            self.real(seconds)
        else:
            session.flush_output()
            link.client.sleep(max(float(seconds), _SHORTEST_SLEEP_S))


def _has_company() -> bool:
    """Whether the rank may be waiting for a thread, a child or an alarm, on the real clock."""
    if signal.getitimer(signal.ITIMER_REAL)[0]:
        return True
    threads = [each for each in threading.enumerate() if type(each).__name__ != "TMonitor"]
    if len(threads) > 1:  # tqdm's monitor aside
        return True
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _shift_datetime(name: str) -> None:
    real = vars(datetime.datetime)[name]

    def shifted(kind: type, *args: Any, **kwargs: Any) -> Any:
        return real(kind, *args, **kwargs) + datetime.timedelta(seconds=_skipped_s())

    shifted.__name__, shifted.__qualname__ = name, real.__qualname__
    set_builtin_attribute(datetime.datetime, name, classmethod(shifted))


def install() -> None:
    if isinstance(time.sleep, _Sleep):
        return
    readings = "time", "monotonic", "perf_counter", "clock_gettime"
    for each in (
        _Sleep(time, "sleep"),
        *(_Reading(name + unit) for name in readings for unit in ("", "_ns")),
        *(_Calendar(time, name) for name in ("localtime", "gmtime", "ctime")),
        *(_Text(time, name) for name in ("asctime", "strftime")),
    ):
        setattr(time, each.__name__, each)
    for name in ("now", "utcnow"):
        _shift_datetime(name)
