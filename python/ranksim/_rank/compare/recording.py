"""Keeps each step of one of the many ranks: its parameters, its gradients and its inputs."""

import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ranksim._rank import events, observations
from ranksim._rank.compare.batches import RecordedLoaders
from ranksim._rank.compare.inputs import Inputs
from ranksim._rank.compare.placement import Form
from ranksim._rank.compare.spool import Spool
from ranksim._rank.observe import contents, names, steps


class StepRecord(NamedTuple):
    forms: list[Form]
    before: str  # the spool's names for lists of tensors
    gradients: str
    after: str
    inputs: observations.StepInputs
    epsilon: float
    batches: int  # that have been drawn for training
    batch_norms: int
    buffers: dict[str, float]  # their norms


def values_of(tensor: Tensor | None) -> Tensor | None:
    """What this rank holds, dense and on the host. On a GPU a kernel copies it, and waits its turn."""
    held = None if tensor is None else contents.local(tensor)
    if held is None:
        return tensor.to_dense() if tensor is not None and tensor.is_sparse else None
    if not held.is_cuda:
        return contents.on_host(held)
    copy = held.detach().clone(memory_format=torch.contiguous_format)
    return contents.on_host(copy).clone()


def gradient_of(parameter: Any) -> Tensor | None:
    """A DTensor's may still have to be reduced, which the optimizer is about to do."""
    gradient = parameter.grad
    if getattr(gradient, "placements", None) not in (None, getattr(parameter, "placements", None)):
        gradient = gradient.redistribute(placements=parameter.placements)
        return values_of(torch.ops.aten.clone(gradient.to_local()))
    return values_of(gradient)


def _corner_of(parameter: Any) -> tuple[int, ...] | None:
    if not hasattr(parameter, "placements"):
        return None
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset as place

    return tuple(place(parameter.shape, parameter.device_mesh, parameter.placements)[1])


@dataclass
class Model:
    """What an optimizer steps."""

    ids: list[int]
    forms: list[Form]
    modules: list[torch.nn.Module]

    def buffer_norms(self) -> dict[str, float]:
        held = ((name, contents.local(each)) for name, each in names.buffers_of(self.modules))
        return {
            name: float(contents.on_host(each).double().norm())
            for name, each in held
            if each is not None and each.is_floating_point()
        }


_models: weakref.WeakKeyDictionary[Any, Model] = weakref.WeakKeyDictionary()  # by optimizer


def model_of(step: steps.Step) -> Model:
    ids = [*map(id, step.parameters)]
    if step.optimizer not in _models or _models[step.optimizer].ids != ids:
        modules = names.models_with(step.parameters)
        named = zip(names.names_of(step.parameters, modules), step.parameters, strict=True)
        forms = [Form(name, _corner_of(p), hasattr(p, "_fsdp_flattened")) for name, p in named]
        _models[step.optimizer] = Model(ids, forms, modules)
    return _models[step.optimizer]


class Recorder(steps.Listener):
    def __init__(self, folder: Spool, inputs: Inputs, loaders: RecordedLoaders) -> None:
        self._spool, self._inputs, self._loaders = folder, inputs, loaders
        self._record: StepRecord | None = None
        self._parameters: list[Tensor] = []
        events.endings.append(self._note_last_values)

    def _put_values(self) -> str:
        return self._spool.put([*map(values_of, self._parameters)])

    def before_step(self, step: steps.Step) -> None:
        model, self._parameters = model_of(step), step.parameters
        self._record = StepRecord(
            forms=model.forms,
            before=self._put_values(),
            gradients=self._spool.put([*map(gradient_of, step.parameters)]),
            after="",
            inputs=self._inputs.of_step(),
            epsilon=self._inputs.epsilon,
            batches=self._loaders.training_batches(),
            batch_norms=self._inputs.batch_norms,
            buffers=model.buffer_norms() if observations.own_rank() == 0 else {},
        )

    def after_step(self, step: steps.Step) -> None:
        assert self._record is not None
        record = self._record._replace(after=self._put_values())
        self._spool.append(f"steps-{observations.own_rank()}", record)

    @contents.unseen
    def _note_last_values(self) -> None:
        held = [
            None if (own := contents.local(p)) is None else contents.on_host(own)
            for p in self._parameters
        ]
        self._spool.append(f"last-{observations.own_rank()}", self._spool.put(held))
