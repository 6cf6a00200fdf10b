"""The zygote's own side: it imports torch once, forks ranks, and reports how they end."""

import contextlib
import ctypes
import gc
import multiprocessing.util
import os
import shutil
import signal
import sys
import traceback
import weakref
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from ranksim import _core
from ranksim._pool import preload, sharing
from ranksim._protocol import GPUS, GPUS_ARE_HIDDEN, Fork
from ranksim._rank import clock, patching, polling, scratch, spawned

_REAP_EVERY_S = 0.01
_ENDING_SIGNALS = set(_core.CANCELLING_SIGNALS) - {signal.SIGINT}

_libc = ctypes.CDLL(None)


def _leave_to_parent(*_: object) -> None:
    """The zygote must outlive a signal to the whole job, to end what the ranks have started."""


def _import_torch(on_hardware: bool) -> str | None:
    """Returns what stands in the way, if anything."""
    clock.install()
    polling.install()
    if not on_hardware:
        spawned.prepare_gpus()
    try:
        from ranksim._rank.dist import versions
    except ImportError as error:
        return f"torch cannot be imported ({error}); install it with: pip install torch"
    if obstacle := versions.obstacle():
        return obstacle
    from ranksim._rank import (
        observers,  # noqa: F401  (for the ranks)
        real,  # noqa: F401  (for the ranks)
        script,  # noqa: F401  (for the ranks)
        takeover,
        worker,  # noqa: F401  (for the ranks)
    )

    try:
        takeover.install()
    except patching.Missing as missing:
        return versions.describe_lack(str(missing))
    return None


class _Zygote:
    def __init__(self, line: Connection) -> None:
        self._line = line
        self.descendants = _core.Descendants()
        self._forks: dict[int, Fork] = {}  # by pid
        self._finalizers: list[Any] = []
        self._modules = 0
        self._temporary: str | None = None

    def serve(self, on_hardware: bool) -> None:
        gc.disable()  # it would find next to nothing, and take a fifth of the import
        problem = _import_torch(on_hardware)
        while True:
            while not self._line.poll(_REAP_EVERY_S if self._forks else None):
                self._reap()
            verb, argument = self._line.recv()
            self._line.send((problem, None if problem else getattr(self, verb)(argument)))

    def show_gpus(self, variables: dict[str, str]) -> bool:
        """Returns false if a library has had another answer, which it may have kept."""
        from ranksim._rank.device import gpus

        had_gpus = gpus.are_shown()
        for name in (GPUS, GPUS_ARE_HIDDEN):
            os.environ.pop(name, None)
        os.environ.update(variables)
        return had_gpus == gpus.are_shown() or not gpus.asked.about_presence

    def preload(self, wanted: tuple[list[str], list[str], Sequence[str]]) -> str | None:
        early, late, changed_variables = wanted
        unsafe_import = preload.load(early) or preload.load_late(late, changed_variables)
        sharing.settle_libraries()
        self._keep_finalizers()
        gc.freeze()  # or one collection in a rank would copy most of its memory
        if len(sys.modules) != self._modules:
            self._modules = len(sys.modules)
            _core.fill_heap_gaps()
        return unsafe_import

    def _keep_finalizers(self) -> None:
        """What the imports made is shared, so no rank is to clean it up as it ends."""
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            if finalizer.atexit:
                finalizer.atexit = False
                self._finalizers.append(finalizer)

    def clean_up(self) -> None:
        if self._temporary:
            shutil.rmtree(self._temporary, ignore_errors=True)
        for finalizer in reversed(self._finalizers):
            # torch's own only take its operators out of memory, and slowly.
            if (held := finalizer.peek()) and type(held[0]).__module__ != "torch.library":
                with contextlib.suppress(Exception):
                    finalizer()

    def gpus(self, _: None) -> int:
        import torch

        return int(torch.cuda.device_count())  # through NVML, which leaves CUDA fit to fork

    def fork(self, request: Fork) -> None:
        # Ranks inherit it. They would each make one, and leave it behind when they are killed.
        self._temporary = multiprocessing.util.get_temp_dir()
        parent = os.getpid()
        if pid := os.fork():
            self._forks[pid] = request
        else:
            self._become(request, parent)

    def _become(self, request: Fork, parent: int) -> NoReturn:
        from ranksim._rank import script, worker

        status = 1
        try:
            _core.die_with(parent)
            self._line.close()
            signal.signal(signal.SIGINT, lambda *_: os._exit(130))
            for number in _ENDING_SIGNALS:
                if signal.getsignal(number) is _leave_to_parent:
                    signal.signal(number, signal.SIG_DFL)
            if request.host.layer is not None:
                scratch.enter(request.host.layer)
            os.chdir(request.folder)
            for name, value in {GPUS: None, GPUS_ARE_HIDDEN: None, **request.variables}.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value
            sys.path[:] = request.path
            preload.adjust_to_rank()
            gc.enable()
            if request.task is None:
                worker.serve(request.host, request.rank)
            else:
                script.run(request.host, request.rank, request.task)
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            _libc.fflush(None)
            os._exit(status)

    def end(self, addresses: Sequence[str]) -> None:
        self._forks = {p: f for p, f in self._forks.items() if f.host.address not in addresses}
        self.descendants.end(list(self._forks))

    def _reap(self) -> None:
        while self._forks and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if fork := self._forks.pop(ended[0], None):
                with contextlib.suppress(RuntimeError):  # its server is gone
                    _core.report_exit(fork.host.address, fork.rank, ended[1])


def main() -> NoReturn:
    line: Any = Connection(int(sys.argv[1]))
    os.set_inheritable(line.fileno(), False)
    zygote = _Zygote(line)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _leave_to_parent)
    try:
        zygote.serve(on_hardware=sys.argv[2] == "hardware")
    except BaseException as error:
        if not isinstance(error, EOFError | ConnectionError):
            traceback.print_exc()
    zygote.descendants.end([])
    zygote.clean_up()
    os._exit(1)
