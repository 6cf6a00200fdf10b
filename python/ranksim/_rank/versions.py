"""The releases of torch that are supported, and where they differ."""

import functools
import inspect
import re
from typing import Any

import torch
import torch.distributed as dist

OLDEST = (2, 6)
NEWEST_TRIED = (2, 16)
FIRST_WITH_EAGER_NCCL = (2, 16)

RELEASE = tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2])

# The private names that the simulator stands behind.
_NEEDED = ("_new_process_group_helper", "_register_process_group", "_world", "rendezvous")


def obstacle() -> str | None:
    """Why this torch cannot be used, if it cannot."""
    supported = "ranksim supports torch {}.{} to {}.{}".format(*OLDEST, *NEWEST_TRIED)
    if RELEASE < OLDEST:
        return f"{supported}, and this is {torch.__version__}: upgrade torch"
    if not dist.is_available():
        return f"this build of torch {torch.__version__} has no torch.distributed"
    for name in _NEEDED:
        if not hasattr(dist.distributed_c10d, name):
            return f"{supported}, and {torch.__version__} lacks its {name}: upgrade ranksim"
    return None


def names_non_members(split_group: Any) -> bool:
    """Older releases give None to the ranks that are in no new group."""
    return "NON_GROUP_MEMBER" in inspect.unwrap(split_group).__code__.co_names


@functools.cache
def gloo_has(feature: str) -> bool:
    """Whether this release's Gloo has what some releases lack. A real group of one is asked."""
    options = dist.ProcessGroupGloo._Options()
    options._devices = [dist.ProcessGroupGloo.create_device(hostname="127.0.0.1")]
    alone = dist.ProcessGroupGloo(dist.HashStore(), 0, 1, options)
    one, other = [torch.zeros(1)], [torch.zeros(1)]
    attempts = {
        "all_to_all of lists": lambda: alone.alltoall(one, other),
        "reduce_scatter of lists": lambda: alone.reduce_scatter(one, [other]),
        "avg": lambda: alone.allreduce(one, dist.ReduceOp.AVG),
    }
    try:
        attempts[feature]().wait()
    except RuntimeError:
        return False
    return True
