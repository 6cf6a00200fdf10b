"""A collective that compares the ranks' random generators."""

from typing import Any


def check_rng_sync(
    generator: object = None, group: Any = None, *, must_differ: bool = False
) -> None:
    """Checks that a generator is in one state on every rank of the group, or in a different one.

    `generator` is one of torch's, NumPy's or `random`'s, or one of the last two modules themselves.
    The default is torch's global generator. In the simulator a fault is an `rng_desync` finding. In
    a real job every rank raises RuntimeError.
    """
    import torch
    import torch.distributed as dist

    from ranksim._rank.clues import generators

    seed, digest, text = generators.state_of(
        torch.default_generator if generator is None else generator
    )
    if dist.get_rank(group) < 0:
        return
    calls = getattr(group or dist.group.WORLD, "calls", None)
    if calls is not None:
        calls.post("check_rng_sync", True, generator=(seed, digest, must_differ, text))
        return
    states: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(states, (digest, text), group)
    if len({state[0] for state in states}) != (len(states) if must_differ else 1):
        lines = [f"\n  rank {rank}: {state[1]}" for rank, state in enumerate(states)]
        fault = "differ are equal" if must_differ else "agree differ"
        raise RuntimeError(f"generators that must {fault}:{''.join(lines)}")
