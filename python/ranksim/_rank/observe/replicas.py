"""Tells of the parameters that DDP or a device mesh holds as copies, at each step."""

import itertools
import sys
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from ranksim import _stacks
from ranksim._rank import events, observations, pending
from ranksim._rank.observe import contents, names, steps
from ranksim._rank.patching import replace

_MOST_KEPT = 8  # models, which stay alive so that their last state can be told


@dataclass
class _Copies:
    number: int
    parameters: list[torch.Tensor]
    wrapper: "weakref.ref[Any] | None"
    before: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ids = {*map(id, self.parameters)}

    def digests(self) -> list[int]:
        return [contents.digest_of(each) if each.requires_grad else 0 for each in self.parameters]

    def hook_states(self) -> list[str]:
        hooks = getattr(self.wrapper and self.wrapper(), "_comm_hooks", ())
        return [
            f"{getattr(hook, '__module__', '')} {type(state).__name__}" for hook, state in hooks
        ]


def _replicating_ranks(parameter: Any) -> tuple[int, ...]:
    """Those with the same piece of a DTensor as this one."""
    mesh = getattr(parameter, "device_mesh", None)
    if mesh is None or (place := mesh.get_coordinate()) is None:
        return ()
    along = zip(parameter.placements, place, strict=True)
    chosen = mesh.mesh[tuple(slice(None) if how.is_replicate() else at for how, at in along)]
    return tuple(sorted(chosen.flatten().tolist()))


class Replicas(steps.Listener):
    def __init__(self, stepping: steps.Steps) -> None:
        self._steps = stepping
        self._all: list[_Copies] = []
        self._numbers = itertools.count()
        self._optimizers: weakref.WeakSet[Any] = weakref.WeakSet()

    def start(self) -> None:
        replace(DistributedDataParallel, "__init__")(self._wrap)
        replace(DistributedDataParallel, "_pre_forward", self._lacks_optimizer)(self._forward)
        self._steps.listeners.append(self)
        events.endings.append(self._tell_last_states)

    def are_inexact(self) -> bool:
        """Whether a hook of PyTorch's has DDP give something other than the mean gradient."""
        states = [state for copies in self._all for state in copies.hook_states()]
        return any(
            word in state for state in states for word in ("PowerSGD", "LocalSGD", "quantization")
        )

    def _wrap(self, original: Any, wrapper: Any, /, module: Any, *args: Any, **kwargs: Any) -> None:
        stack = _stacks.program_stack(sys._getframe())
        try:
            original(wrapper, module, *args, **kwargs)
        finally:
            if observations.own_rank() is not None and hasattr(wrapper, "parameters_to_ignore"):
                self._declare_wrapped(wrapper, module, stack)

    def _lacks_optimizer(self) -> bool:
        return not self._steps.has_optimizer

    def _forward(self, original: Any, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        """With no optimizer, a step is whatever happens between two forward passes."""
        for copies in self._all:
            if copies.wrapper and copies.wrapper() is wrapper and torch.is_grad_enabled():
                self._tell_update(copies, _stacks.program_stack(sys._getframe()))
        return original(wrapper, *args, **kwargs)

    @contents.unseen
    def _tell_update(self, copies: _Copies, stack: _stacks.Stack) -> None:
        before, copies.before = copies.before, copies.digests()
        if before:
            observations.tell(
                observations.ReplicaStep(copies.number, before, [], copies.before, [], stack)
            )

    def _declare_wrapped(self, wrapper: Any, module: Any, stack: _stacks.Stack) -> None:
        ranks = tuple(dist.get_process_group_ranks(wrapper.process_group))
        ignored = wrapper.parameters_to_ignore
        held = {name: each for name, each in module.named_parameters() if name not in ignored}
        buffers = [name for name, _ in module.named_buffers() if name not in ignored]
        self._steps.note_team(ranks)
        self._declare(ranks, held, buffers, weakref.ref(wrapper), stack)

    def _declare(
        self,
        ranks: tuple[int, ...],
        held: dict[str, torch.Tensor],
        buffers: list[str],
        wrapper: "weakref.ref[Any] | None",
        stack: _stacks.Stack,
    ) -> None:
        if len(ranks) < 2:
            return
        self._all.append(_Copies(next(self._numbers), list(held.values()), wrapper))
        texts = [[*map(_stacks.text_of, each)] for each in (held, buffers)]
        observations.tell(
            observations.Replicas(
                self._all[-1].number, ranks, wrapper is not None, texts[0], texts[1], stack
            )
        )
        if len(self._all) > _MOST_KEPT:
            self._tell_last_state(self._all.pop(0))

    def _declare_meshes(self, step: steps.Step) -> None:
        groups = [_replicating_ranks(each) for each in step.parameters]
        if all(len(each) < 2 for each in groups):
            return
        named = names.names_of(step.parameters, names.models_with(step.parameters))
        for ranks in dict.fromkeys(groups):
            every = zip(named, step.parameters, groups, strict=True)
            self._declare(
                ranks, {n: p for n, p, own in every if own == ranks}, [], None, step.stack
            )

    def _stepped_by(self, step: steps.Step) -> Iterator[_Copies]:
        return (each for each in self._all if not each.ids.isdisjoint(map(id, step.parameters)))

    def before_step(self, step: steps.Step) -> None:
        if step.optimizer not in self._optimizers:
            self._optimizers.add(step.optimizer)
            self._declare_meshes(step)
        for copies in self._stepped_by(step):
            copies.before = copies.digests()

    def after_step(self, step: steps.Step) -> None:
        for copies in self._stepped_by(step):
            if any("LocalSGD" in state for state in copies.hook_states()):
                continue  # they part on purpose, and a short run may end before they meet
            gradients = [contents.digest_of(each.grad) for each in copies.parameters]
            rates = [group.get("lr") for group in step.optimizer.param_groups]
            observations.tell(
                observations.ReplicaStep(
                    copies.number,
                    copies.before,
                    gradients,
                    copies.digests(),
                    [each for each in rates if isinstance(each, float)],
                    step.stack,
                )
            )

    @contents.unseen
    def _tell_last_state(self, copies: _Copies) -> None:
        observations.tell(observations.ReplicaStep(copies.number, copies.digests(), [], [], [], []))

    def _tell_last_states(self) -> None:
        pending.take_finished()
        while self._all:
            self._tell_last_state(self._all.pop())
