"""Puts the simulator behind torch.distributed, in processes that have a session."""

import inspect
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlparse

import torch
import torch.distributed as dist
import torch.distributed.distributed_c10d as c10d

from ranksim import _core
from ranksim._rank import autocast, cuda, generators, pending, session, work
from ranksim._rank.calls import Calls
from ranksim._rank.group import SimulatedGroup
from ranksim._rank.patching import replace
from ranksim._rank.store import SimulatedStore

_DECLARATIONS = 0  # the simulator's own group of all ranks


@dataclass
class _DefaultGroup:
    generation: int = 0  # how many came before it in this run
    backend: str = ""
    ranks: tuple[int, ...] = ()  # the simulator's, by rank


_default = _DefaultGroup()


def reset() -> None:
    """Forgets every group, however the last run ended."""
    global _default
    if dist.is_initialized():
        c10d._world.pg_coalesce_state.clear()
        inspect.unwrap(c10d.destroy_process_group)()
    c10d._world.group_count = 0
    _default = _DefaultGroup()
    pending.clear()


def _simulated() -> bool:
    return session.current is not None


def place_in_world(url: str, rank: int, world_size: int) -> tuple[int, int]:
    """The rank and the world size, from the arguments, the URL or the environment."""
    query = parse_qs(urlparse(url).query)

    def given(value: int, name: str) -> int:
        text = query[name][0] if name in query else os.environ.get(name.upper())
        if value == -1 and text is None:
            raise ValueError(
                f"environment variable {name.upper()} expected, but not set; "
                "for a script that is made for torchrun, give --ranks"
            )
        return int(text or 0) if value == -1 else value

    return given(rank, "rank"), given(world_size, "world_size")


def _rendezvous(
    _original: object, url: str, rank: int = -1, world_size: int = -1, **_: object
) -> Iterator[tuple[SimulatedStore, int, int]]:
    yield SimulatedStore(f"{_default.generation}/"), *place_in_world(url, rank, world_size)


def enter_ready_group() -> None:
    """What init_process_group does, for ranks that need not wait to meet, in a tenth of the time."""
    link = session.active()
    assert link.rank is not None
    _enter_default_group(link.rank, link.ranks, "gloo")
    name = c10d._process_group_name([], use_hashed_name=False)
    calls = _open_group(name, list(range(link.ranks)), "gloo", "world")
    group = SimulatedGroup(calls, name, "default_pg", "gloo")
    _register(group, name, dist.Backend("gloo"), dist.PrefixStore(name, SimulatedStore("0/")), None)
    c10d._world.pg_group_ranks[group] = {rank: rank for rank in range(link.ranks)}
    c10d._update_default_pg(group)


def _backend_of(requested: str) -> str:
    names = {part.rpartition(":")[2] for part in requested.split(",")}
    if names == {"undefined"}:
        return "nccl" if cuda.pretending else "gloo"
    if not names <= {"gloo", "nccl"}:
        session.active().unsupported(f"the back end {requested!r}")
    return "nccl" if "nccl" in names else "gloo"


def _enter_default_group(rank: int, size: int, backend: str) -> None:
    link = session.active()
    if link.rank is None:
        link.join(_core.Role.SPAWNED, rank, size)
    assert link.rank is not None
    if size != 1 and (rank, size) != (link.rank, link.ranks):
        link.unsupported(
            f"joining as rank {rank} of {size} when started as {link.rank} of {link.ranks}"
        )
    _default.generation += 1
    _default.backend = backend
    _default.ranks = (link.rank,) if size == 1 else tuple(range(size))


def _open_group(name: str, members: list[int], backend: str, shown: str) -> Calls:
    link = session.active()
    assert link.rank is not None
    ranks = [_default.ranks[each] for each in members]
    rules = (link.settings.rules if backend == _default.backend else None) or backend
    group = link.client.open_group(f"{_default.generation}/{name}", shown, ranks, rules)
    return Calls(group, ranks.index(link.rank), len(ranks), rules)


def _new_group(original: Any, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    name, requested, tag = str(given["group_name"]), given["backend"], given.get("pg_tag")
    backend = _backend_of(requested)
    members = list(given["global_ranks_in_group"])
    is_default = not members
    link = session.active()
    if is_default:
        members = list(range(given["group_size"]))
        _enter_default_group(given["group_rank"], len(members), backend)
    elif tag and (existing := c10d._find_pg_by_ranks_and_tag(tag, members)):
        return existing, c10d._world.pg_map[existing][1]
    elif name.isdecimal() and len(_default.ranks) > 1 and link.rank is not None:
        # It is named by a counter, so every rank must count it. Nobody waits for that.
        everyone = Calls(_DECLARATIONS, link.rank, link.ranks, "gloo")
        everyone.post("new_group", False, members=sorted(members))
    if not is_default and dist.get_rank() not in members:
        return dist.GroupMember.NON_GROUP_MEMBER, None
    if backend == "nccl":
        cuda.pretend()

    calls = _open_group(name, members, backend, "world" if is_default else "")
    # The members wait for one another, except in a sub-group of NCCL, which connects on first use.
    # They do it on a twin, so that the group's calls are counted from the user's first.
    if is_default:
        _open_group(name + "/", members, backend, "world").post("barrier", True)
    elif calls.rules == "gloo":
        twin = _open_group(name + "/", members, backend, "")
        twin.post("new_group", True, members=list(range(calls.size)))
    shown = backend if requested in ("nccl", "undefined") else "gloo"
    group = SimulatedGroup(calls, name, given.get("group_desc") or "undefined", shown)
    store = dist.PrefixStore(f"{name}/", given["store"])
    _register(group, name, requested, store, tag)
    return group, store


def _register(group: SimulatedGroup, name: str, backend: str, store: Any, tag: str | None) -> None:
    world = c10d._world
    world.pg_map[group] = (backend, store)
    world.pg_names[group] = name
    world.pg_backend_config[group] = (
        backend if ":" in backend else f"cpu:{group.name()},cuda:{group.name()}"
    )
    world.pg_to_tag[group] = f"user:{tag}" if tag else f"ptd:{name}"
    for listed_under in (world.pg_to_tag[group],) if tag else (world.pg_to_tag[group], ""):
        world.tags_to_pg.setdefault(listed_under, []).append(group)
    c10d._register_process_group(name, group)


def _destroy(original: Any, group: Any = None) -> None:
    whole = group is None or group is dist.group.WORLD
    original(group)
    if whole and session.active().is_spawned:
        reset()
        session.active().finish()


def _batch_messages(_original: object, operations: list[Any]) -> list[Any]:
    c10d._check_p2p_op_list(operations)
    group = operations[0].group or dist.group.WORLD

    def post_all() -> list[Any]:
        return [op.op(op.tensor, op.peer, op.group, op.tag) for op in operations]

    if group.calls.rules == "gloo":
        return post_all()
    with group.calls.batch():
        return post_all()[-1:]


def _split_group(
    _original: object, parent_pg: Any = None, split_ranks: Any = None, *_: object, **__: object
) -> Any:
    if parent_pg not in (None, dist.group.WORLD):
        session.active().unsupported("split_group of a sub-group")
    return dist.new_subgroups_by_enumeration(split_ranks)[0]


def _wait_for_futures(original: Any, futures: list[Any]) -> Any:
    work.finish_futures(futures)
    return original(futures)


def _leave_uncompiled(_original: object, model: Any = None, **_: object) -> Any:
    """Compiled code would hide its calls."""
    return (lambda decorated: decorated) if model is None else model


def _refuse(owner: object, name: str) -> None:
    replace(owner, name, _simulated)(lambda *_, **__: session.active().unsupported(name))


def install() -> None:
    """Call it before anything imports names from torch.distributed."""
    replace(c10d, "rendezvous", _simulated)(_rendezvous)
    replace(c10d, "_new_process_group_helper", _simulated)(_new_group)
    replace(c10d, "destroy_process_group", _simulated)(_destroy)
    replace(c10d, "batch_isend_irecv", _simulated)(_batch_messages)
    replace(c10d, "split_group", _simulated)(_split_group)
    replace(c10d, "is_nccl_available")(lambda original: cuda.on_cpu or original())
    for name in ("wait_all", "collect_all"):
        replace(torch.futures, name, _simulated)(_wait_for_futures)
    replace(torch, "compile", _simulated)(_leave_uncompiled)
    _refuse(c10d, "shrink_group")
    _refuse(getattr(dist, "rpc", None), "init_rpc")
    cuda.install()
    autocast.install()
    generators.install()
