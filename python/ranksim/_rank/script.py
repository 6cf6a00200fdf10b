"""Runs a script in this process, as `python` would."""

import _io
import atexit
import contextlib
import gc
import math
import os
import runpy
import subprocess
import sys
import threading
import time

from ranksim import _core
from ranksim._protocol import NO_RANK, Form, RealSettings, Script, ScriptTask, SimSettings
from ranksim._rank import endings, session, spawned
from ranksim._rank.real_session import RealSession

_GRACE_AFTER_FAILURE_S = 10


def run(host: SimSettings | RealSettings, rank: int, task: ScriptTask) -> None:
    seed = _core.derive_seed(task.seed, rank % 2**64)
    link = spawned.start_session(host, seed)
    if isinstance(link, RealSession):
        link.become(rank)
    elif rank != NO_RANK:
        link.join(_core.Role.LAUNCHED, rank, task.ranks)
    else:
        session.relay_output(link.client, rank, host.prints)
    spawned.watch_torch(link, seed)
    own = os.getpid()
    try:
        namespace = _launch(task) if task.script.form is Form.PROGRAM else _execute(task.script)
    except BaseException as error:
        if os.getpid() != own and not link.has_been_rank:
            _shut_down()
            endings.exit_as_python(error)
        if not endings.is_success(error):
            endings.report_failure(link, error)
        namespace = error  # whose traceback holds it
    _shut_down()
    del namespace
    link.finish()


def _execute(script: Script) -> object:
    sys.argv = [script.name, *script.arguments]
    if script.form is Form.MODULE:
        return runpy.run_module(script.name, run_name="__main__", alter_sys=True)
    return runpy.run_path(os.path.abspath(script.name), run_name="__main__")


def _launch(task: ScriptTask) -> object:
    """Starts a program once for each rank. Any Python in it joins as a spawned rank does."""
    words = [task.script.name, *task.script.arguments]
    ranks = [subprocess.Popen(words, env={**os.environ, **each}) for each in task.launches]
    deadline = math.inf
    while None in (statuses := [each.poll() for each in ranks]) and time.monotonic() < deadline:
        if any(statuses):  # the rest may be about to leave for the same reason
            deadline = min(deadline, time.monotonic() + _GRACE_AFTER_FAILURE_S)
        time.sleep(0.01)
    if failure := next(filter(None, statuses), 0):
        raise SystemExit(failure) if failure > 0 else subprocess.CalledProcessError(failure, words)
    return ranks


def _shut_down() -> None:
    """What the interpreter does at its end that a script can notice, without the slow rest."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for each in gc.get_objects():
        if issubclass(type(each), _io._IOBase):  # io.IOBase would ask each of its subclasses
            with contextlib.suppress(Exception):
                each.flush()
