"""Follows the Python processes that a script starts, since any of them may become a rank.

They are started for real, so they import and unpickle as they would. A `sitecustomize` on their path
calls `adopt`, which does the rest once they import torch.
"""

import atexit
import dataclasses
import importlib.abc
import importlib.util
import itertools
import json
import multiprocessing.process
import multiprocessing.util
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from ranksim import _core
from ranksim._launch import hash_seeds
from ranksim._launch.tasks import RealSettings
from ranksim._rank import clock, endings, imports, polling, session, swallowed
from ranksim._rank.patching import replace

VARIABLE = "RANKSIM_PARENT"

_HOOK_FOLDER = os.path.join(os.path.dirname(__file__), "hook")


def follow_children(host: Any, seed: int) -> None:
    numbers = itertools.count()

    def variables(path: str | None) -> dict[str, str]:
        own = _core.derive_seed(seed, next(numbers))
        given = {
            VARIABLE: json.dumps([isinstance(host, RealSettings), dataclasses.asdict(host), own]),
            "PYTHONPATH": os.pathsep.join(
                dict.fromkeys(filter(None, (_HOOK_FOLDER, *(path or "").split(os.pathsep))))
            ),
            "PYTHONUNBUFFERED": "1",
        }
        return {**given, "PYTHONHASHSEED": str(hash_seeds.derived(own, 1)[0])}

    @replace(multiprocessing.util, "spawnv_passfds")
    def spawn(original: Any, *args: Any) -> Any:
        saved = dict(os.environ)
        os.environ.update(variables(os.environ.get("PYTHONPATH")))
        try:
            return original(*args)
        finally:
            os.environ.clear()
            os.environ.update(saved)

    @replace(subprocess.Popen, "__init__")
    def start(original: Any, *args: Any, **kwargs: Any) -> None:
        environment = os.environ if kwargs.get("env") is None else kwargs["env"]
        kwargs["env"] = {
            **environment,
            **variables(environment.get("PYTHONPATH")),
            **_own_seed(environment),
        }
        original(*args, **kwargs)

    @replace(multiprocessing.process.BaseProcess, "_bootstrap")
    def bootstrap(original: Any, process: Any, *args: Any, **kwargs: Any) -> Any:
        run = process.run
        process.run = lambda: _run_to_the_end(run)
        return original(process, *args, **kwargs)


def _own_seed(environment: Any) -> dict[str, str]:
    return {name: environment[name] for name in ("PYTHONHASHSEED",) if name in environment}


def has_been_rank() -> bool:
    if session.current is not None:
        return session.current.has_been_rank
    return "ranksim._rank.real" in sys.modules and sys.modules["ranksim._rank.real"].is_rank()


def report_failure(error: BaseException) -> None:
    if session.current is not None:
        endings.report_failure(error)
    else:
        sys.modules["ranksim._rank.real"].report_failure(error)


def _report_exit(code: Any) -> None:
    if has_been_rank():
        report_failure(SystemExit(code))


def _finish() -> None:
    if session.current is not None:
        session.current.finish()


def _run_to_the_end(run: Callable[[], None]) -> None:
    try:
        run()
    except BaseException as error:
        if has_been_rank() and not endings.is_success(error):
            # torch's spawn catches an exception, and exits from the handler.
            report_failure(error.__context__ or error if isinstance(error, SystemExit) else error)
        _finish()
        raise
    _finish()


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, *_: object, **__: object) -> Any:
        if name != self._name:
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            sys.meta_path.insert(0, self)  # somebody may only be asking whether it is there
        if spec is not None:

            @replace(spec.loader, "exec_module")
            def execute(original: Any, module: object) -> None:
                original(module)
                self._then()

        return spec


def adopt() -> None:
    is_real, fields, seed = json.loads(os.environ.pop(VARIABLE))
    host = (RealSettings if is_real else session.Settings)(**fields)
    if os.environ.get("PYTHONHASHSEED") == str(hash_seeds.nth(seed, 0)):
        del os.environ["PYTHONHASHSEED"]  # it was ours, and this process's children get their own
    clock.install()
    polling.install()
    if isinstance(host, session.Settings):
        session.start(host)
    else:
        imports.watch(host.address)
    follow_children(host, seed)
    sys.meta_path.insert(0, _AfterImport("torch", lambda: _take_over_torch(host, seed)))
    atexit.register(_finish)

    @replace(sys, "excepthook")
    def uncaught(original: Any, kind: object, error: BaseException, trace: object) -> None:
        if has_been_rank():
            report_failure(error)
        original(kind, error, trace)

    @replace(sys, "exit")
    def leave(original: Any, code: Any = None) -> None:
        if code not in (None, 0) and multiprocessing.parent_process() is None:
            atexit.register(_report_exit, code)
        original(code)


def _take_over_torch(host: object, seed: int) -> None:
    from ranksim._rank import generators, real, takeover, watch

    takeover.install()
    generators.seed_all(seed)
    if isinstance(host, RealSettings):
        real.install(host, -1)
    else:
        watch.needed()
        swallowed.watch()
