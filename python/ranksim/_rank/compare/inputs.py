"""Sees what goes into a step besides its parameters, and what else may rightly set ranks apart."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.distributed.algorithms.join import Join

from ranksim import _stacks
from ranksim._rank import events, observations
from ranksim._rank.clues import generators
from ranksim._rank.observe import contents, steps
from ranksim._rank.patching import replace

_DRAWS = frozenset(
    ("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like")
) | {"normal", "bernoulli", "multinomial", "poisson"}
_EPSILONS = {each: torch.finfo(each).eps for each in (torch.float16, torch.bfloat16)}


def _value_of(losses: Any) -> float:
    held = map(contents.local, contents.tensors_among([losses]))
    return sum(
        float(contents.on_host(each).real)
        for each in held
        if each is not None and each.numel() == 1
    )


class Inputs(steps.Listener):
    def __init__(
        self, stepping: steps.Steps, are_inexact: Callable[[], bool], is_alone: bool
    ) -> None:
        self._steps, self._are_inexact, self._is_alone = stepping, are_inexact, is_alone
        self.epsilon: float = torch.finfo(torch.float32).eps
        self.batch_norms = 0  # in this step, that took the statistics of their batch

        self._entry: tuple[str, int, str] | None = None
        self._moments = [0.0, 0.0, 0.0]
        self._loss, self._backward = 0.0, _stacks.Stack()
        self._backwards = 0
        self._has_joined = False
        self._is_loading = False
        self._generators = generators.fingerprint()  # as they were when last looked at
        self._step_draws = 0  # a digest of all that was drawn in this step
        self._draws, self._drawn_at = 0, _stacks.Stack()  # and of what the script drew in the run
        self._recent_draws = self._late_draws = 0
        self._statistics = 0

    def start(self) -> None:
        replace(Join, "__enter__")(self._join)
        replace(np.random, "default_rng")(self._make_generator)
        self._steps.listeners.append(self)
        events.endings.append(self._tell_circumstances)
        events.operations.append(self._on_operation)
        events.calls.append(lambda call: self._note_dtype(call.like))

    def _join(self, original: Any, join: Any) -> Any:
        self._has_joined |= join._enable
        return original(join)

    def _make_generator(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)
        if not self._is_loading:
            self._note_draw(str(made.bit_generator.state))
        return made

    @contents.unseen
    def _look_at_generators(self) -> None:
        before, self._generators = self._generators, generators.fingerprint()
        if self._is_loading or before == self._generators:
            return
        moved = [new for old, new in zip(before, self._generators, strict=True) if old != new]
        self._step_draws = generators.digest((self._step_draws, moved))
        for state in generators.drawn_outside_torch(before, self._generators):
            self._add_to_draws(generators.digest(state))

    def after_step(self, step: steps.Step) -> None:
        self.on_optimizer()

    def on_optimizer(self) -> None:
        self._look_at_generators()
        self._entry, self._moments = None, [0.0, 0.0, 0.0]
        self._step_draws = self.batch_norms = 0
        self._loss = 0.0

    @contextmanager
    def loading(self, is_first_batch: bool) -> Iterator[None]:
        """What a loader draws is in its samples."""
        self._look_at_generators()
        if is_first_batch:
            self._recent_draws = 0
        if is_first_batch and self._entry is None:
            self._step_draws = 0
        was_loading, self._is_loading = self._is_loading, True
        was_busy, events.is_busy = events.is_busy, True
        try:
            yield
        finally:
            events.is_busy = was_busy
            self._look_at_generators()
            self._is_loading = was_loading

    def of_step(self) -> observations.StepInputs:
        self._look_at_generators()
        return observations.StepInputs(
            rank=observations.own_rank() or 0,
            entry=_stacks.text_of(str(self._entry)),
            moments=self._moments,
            generators=self._step_draws,
            normalizes_locally=self.batch_norms > 0,
            is_joining=self._has_joined,
            is_lossy=self._are_inexact(),
            loss=self._loss,
            backward=self._backward,
        )

    def _tell_circumstances(self) -> None:
        self._look_at_generators()
        statistics = 0 if self._is_alone else self._statistics  # the one rank has rank 0's
        observations.tell(
            observations.Circumstances(
                self._draws,
                self._late_draws,
                self._drawn_at,
                statistics,
                self.epsilon,
                self._backwards > 1 and not self._steps.has_optimizer,
            )
        )

    def _note_dtype(self, tensor: torch.Tensor | None) -> None:
        if tensor is not None and tensor.dtype in _EPSILONS:
            self.epsilon = max(self.epsilon, _EPSILONS[tensor.dtype])

    def _add_to_draws(self, drawn: object) -> None:
        self._draws = contents.digest_of_all((self._draws, drawn))
        self._recent_draws = contents.digest_of_all((self._recent_draws, drawn))

    def note_exchange(self) -> None:
        self._look_at_generators()
        if self._recent_draws:
            self._late_draws = contents.digest_of_all((self._late_draws, self._recent_draws))
        self._recent_draws = 0

    def _note_draw(self, drawn: object) -> None:
        self._add_to_draws(drawn)
        self._step_draws = contents.digest_of_all((self._step_draws, drawn))
        self._drawn_at = self._drawn_at or _stacks.program_stack(sys._getframe())

    def _on_operation(self, operation: events.Operation) -> None:
        name, result = operation.name, operation.result
        if name == "backward":
            self._look_at_generators()
            self._backwards += 1
            self._loss += _value_of(operation.args[0]) if operation.args else 0
            self._backward, self._recent_draws = _stacks.program_stack(sys._getframe()), 0
        if isinstance(result, tuple) and result:
            result = result[0]
        if not isinstance(result, torch.Tensor):
            return
        self._note_dtype(result)
        if name in _DRAWS:
            self._note_draw(contents.digest_of(result))
        elif name == "batch_norm":
            if is_training(operation.args, operation.kwargs):
                self.batch_norms += 1
            else:
                self._statistics = contents.digest_of(operation.args[1])
        if result.requires_grad and (self._entry is None or self._entry[2] == name):
            self._note_entry(operation)

    def _note_entry(self, operation: events.Operation) -> None:
        given = contents.tensors_among(operation.args)
        data = next((each for each in given if not each.requires_grad), None)
        if data is None or not torch.is_grad_enabled():
            return
        if (frame := next(_stacks.program_frames(sys._getframe()), None)) is None:
            return
        place = frame.f_code.co_filename, frame.f_lineno, operation.name
        if place != (self._entry or place) or (held := contents.local(data)) is None:
            return
        self._entry, values = place, contents.on_host(held)
        values = (torch.view_as_real(values) if values.is_complex() else values).double()
        values = values.nan_to_num(0, 0, 0)
        more = values.numel(), values.sum().item(), values.square().sum().item()
        self._moments = [old + new for old, new in zip(self._moments, more, strict=True)]


def is_training(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Of a call of batch_norm."""
    return bool(args[5] if len(args) > 5 else kwargs.get("training"))
