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

# In older releases every call on NCCL joins its group's stream, and the host waits for every barrier.
TELLS_BLOCKING_CALLS = hasattr(getattr(dist, "BarrierOptions", None), "asyncOp")

_SUPPORTED = "ranksim supports torch {}.{} to {}.{}".format(*OLDEST, *NEWEST_TRIED)


def obstacle() -> str | None:
    """Why this torch cannot be used, if it cannot."""
    if RELEASE < OLDEST:
        return f"{_SUPPORTED}, and this is {torch.__version__}: upgrade torch"
    if not dist.is_available():
        return f"this build of torch {torch.__version__} has no torch.distributed"
    needed = (  # by a rank, besides the names that are replaced before it is forked
        (dist.distributed_c10d, "_register_process_group"),
        (dist.distributed_c10d, "_world"),
        (torch.Tensor, "_reduce_ex_internal"),
        (torch.autograd, "_engine_run_backward"),
    )
    return next((describe_lack(name) for owner, name in needed if not hasattr(owner, name)), None)


def describe_lack(name: str) -> str:
    return f"{_SUPPORTED}, and {torch.__version__} lacks its {name}: upgrade ranksim"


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
