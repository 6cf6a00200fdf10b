"""A rank on the real library, which leaves word for the watchdog in a folder."""

import faulthandler
import inspect
import json
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim import _core
from ranksim._launch.tasks import RealSettings
from ranksim._rank import cuda, endings, groups, imports, session, stacks, watch
from ranksim._rank.patching import replace

_CALLS = (
    "all",
    "_all",
    "barrier",
    "broadcast",
    "gather",
    "recv",
    "reduce",
    "_reduce",
    "scatter",
    "send",
)

_settings: RealSettings
_rank, _pid = -1, 0


def is_rank() -> bool:
    return _rank >= 0 and _pid == os.getpid()


def _path(name: str) -> Path:
    return Path(_settings.folder, name)


def _pulse(original: Any, *args: Any, **kwargs: Any) -> Any:
    os.utime(_path("pulse"))
    return original(*args, **kwargs)


def _become(rank: int) -> None:
    global _rank, _pid
    if is_rank():
        return
    _rank, _pid = rank, os.getpid()
    os.utime(_path("pulse"))
    session.relay_output(_core.Client(_settings.address, print), rank, _settings.prints)
    dump = os.open(_path(f"stack-{rank}-{_pid}"), os.O_WRONLY | os.O_CREAT)
    faulthandler.register(signal.SIGURG, dump, all_threads=False)


def _rendezvous(
    _: object, url: str, rank: int = -1, world_size: int = -1, **__: object
) -> Iterator[Any]:
    """Through a file, since torch's own store would listen on every interface."""
    rank, world_size = groups.place_in_world(url, rank, world_size)
    turn = 0
    while _path(f"joined-{world_size}-{turn}-{rank}").exists():  # a script may make several worlds
        turn += 1
    _path(f"joined-{world_size}-{turn}-{rank}").touch()
    yield dist.FileStore(str(_path(f"store-{world_size}-{turn}")), world_size), rank, world_size


def _new_group(original: Any, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(original).bind(*args, **kwargs)
    if not given.arguments["global_ranks_in_group"]:
        imports.are_over()
        _become(given.arguments["group_rank"])
    wants_gpus = any(name in given.arguments["backend"] for name in ("nccl", "undefined"))
    if wants_gpus and _settings.backend == "nccl":
        _path("used-gpus").touch()
    elif wants_gpus:
        given.arguments.update(backend=dist.Backend("gloo"), backend_options=None)
    return _pulse(original, *given.args, **given.kwargs)


def install(settings: RealSettings, rank: int) -> None:
    global _settings
    _settings = settings
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    cuda.on_cpu = settings.backend == "gloo"
    if cuda.on_cpu:
        watch.needed()
    if rank >= 0:
        _become(rank)
    replace(c10d, "rendezvous")(_rendezvous)
    replace(c10d, "_new_process_group_helper")(_new_group)
    replace(torch.autograd, "backward")(_pulse)  # DDP makes its calls from C++
    for name in dir(dist.ProcessGroup):
        if name.startswith(_CALLS):
            replace(dist.ProcessGroup, name)(_pulse)


def meet_outside(name: str, ranks: int) -> None:
    """A barrier that no stray call on the group can pair with."""
    _path(f"{name}-{_rank}").touch()
    os.utime(_path("pulse"))
    while not all(_path(f"{name}-{rank}").exists() for rank in range(ranks)):
        time.sleep(0.002)


def report_failure(error: BaseException) -> NoReturn:
    told = endings.describe(error), stacks.stack_of_exception(error)
    _core.write_file(str(_path(f"error-{_rank if is_rank() else -1}")), json.dumps(told))
    endings.print_traceback(error)
    session.flush_output()
    os._exit(1)
