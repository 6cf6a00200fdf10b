"""Has the real library meet through the watchdog's folder, and show there that it moves."""

import inspect
import itertools
import os
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim._rank.dist import groups
from ranksim._rank.patching import replace
from ranksim._rank.real_session import RealSession

_CALLS = ("all", "barrier", "broadcast", "gather", "recv", "reduce", "scatter", "send")


def install(link: RealSession) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")

    def with_pulse(original: Any, *args: Any, **kwargs: Any) -> Any:
        link.pulse()
        return original(*args, **kwargs)

    @replace(c10d, "rendezvous")
    def rendezvous(
        _: object, url: str, rank: int = -1, world_size: int = -1, **__: object
    ) -> Iterator[Any]:
        """Through a file, since torch's own store would listen on every interface."""
        rank, world_size = groups.place_in_world(url, rank, world_size)
        worlds = (link.folder / f"world-{world_size}-{turn}" for turn in itertools.count())
        world = next(each for each in worlds if not each.with_suffix(f".{rank}").exists())
        world.with_suffix(f".{rank}").touch()
        yield dist.FileStore(str(world), world_size), rank, world_size

    @replace(c10d, "_new_process_group_helper")
    def new_group(original: Any, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs)
        if not given.arguments["global_ranks_in_group"]:
            link.imports.are_over()
            link.become(given.arguments["group_rank"])
        wants_gpus = any(name in given.arguments["backend"] for name in ("nccl", "undefined"))
        if wants_gpus and link.settings.backend == "nccl":
            (link.folder / "used-gpus").touch()
        elif wants_gpus:
            given.arguments.update(
                backend=dist.Backend("gloo"), backend_options=None, device_id=None
            )
        return with_pulse(original, *given.args, **given.kwargs)

    replace(torch.autograd, "backward")(with_pulse)  # DDP makes its calls from C++
    for name in dir(dist.ProcessGroup):
        if name.removeprefix("_").startswith(_CALLS):
            replace(dist.ProcessGroup, name)(with_pulse)
