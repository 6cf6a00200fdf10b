"""Sees each step of an optimizer, and which ranks average their gradients for it."""

import sys
from collections import Counter
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch
from torch.optim import optimizer as hooks

from ranksim import _stacks
from ranksim._rank import events, observations
from ranksim._rank.observe import contents, flow
from ranksim._rank.patching import replace

REDUCTIONS = ("all_reduce", "reduce", "reduce_scatter")


@dataclass
class Step:
    optimizer: Any
    parameters: list[torch.Tensor]  # that can be trained
    stack: _stacks.Stack


class Listener:
    def on_optimizer(self) -> None:
        """One has been made."""

    def before_step(self, step: Step) -> None:
        """The gradients are ready."""

    def after_step(self, step: Step) -> None:
        pass


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class Steps:
    """An optimizer that steps another is one step."""

    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.has_optimizer = False
        self.taking: Step | None = None  # once its gradients are ready
        self._frame: FrameType | None = None  # of the outermost step
        self._reduced: Counter[tuple[int, ...]] = Counter()  # elements since the last, by group
        self._teams: set[tuple[int, ...]] = set()

    def start(self) -> None:
        replace(torch.optim.Optimizer, "__init__")(self._make)
        hooks.register_optimizer_step_pre_hook(self._enter)
        hooks.register_optimizer_step_post_hook(self._leave)
        events.calls.append(self._on_call)
        events.endings.append(self._teams.clear)

    def _make(self, original: Any, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        self.has_optimizer = True
        for listener in self.listeners:
            listener.on_optimizer()

    def note_team(self, ranks: tuple[int, ...]) -> None:
        if len(ranks) > 1 and ranks not in self._teams:
            self._teams.add(ranks)
            observations.tell(observations.Averaging(ranks))

    def _on_call(self, call: events.Call) -> None:
        if call.kind not in REDUCTIONS or call.ranks in self._teams or call.like is None:
            return
        if call.is_sharding:
            self.note_team(call.ranks)
        elif not is_in_backward() and not _is_in_model(call.stack):
            self._reduced[call.ranks] += call.like.numel()

    def _enter(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = sys._getframe(1)
        is_nested = self._frame is not None and self._frame in _stacks.frames_from(frame)
        if is_nested or observations.own_rank() is None:
            return None
        self._frame, self.taking = frame, None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure) or isinstance(closure, torch.nn.Module):
            return self._begin(optimizer, frame)

        def compute(*own_args: Any, **own_kwargs: Any) -> Any:
            loss = closure(*own_args, **own_kwargs)
            if self.taking is None:
                self._begin(optimizer, frame)
            return loss

        if len(args) > 1:
            return (args[0], compute, *args[2:]), kwargs
        return args, {**kwargs, "closure": compute}

    @contents.unseen
    def _begin(self, optimizer: Any, frame: FrameType) -> None:
        flow.forget()
        trained = [
            p for group in optimizer.param_groups for p in group["params"] if p.requires_grad
        ]
        self.taking = Step(optimizer, trained, _stacks.program_stack(frame))
        if self._reduced:  # by hand, if that was as much as the gradients
            needed = sum(each.numel() for each in trained if each.grad is not None)
            for ranks, count in self._reduced.items():
                if count >= needed > 0:
                    self.note_team(ranks)
            self._reduced.clear()
        for listener in self.listeners:
            listener.before_step(self.taking)
        events.is_busy = True

    def _leave(self, *_: object) -> None:
        if sys._getframe(1) is not self._frame:
            return
        events.is_busy = False
        step, self.taking, self._frame = self.taking, None, None
        if step is not None:
            with torch._C.DisableTorchFunction():
                for listener in self.listeners:
                    listener.after_step(step)


def _is_in_model(stack: _stacks.Stack) -> bool:
    return any(
        file.endswith(("/torch/nn/modules/module.py", "/torch/autograd/function.py"))
        for file, *_ in stack
    )
