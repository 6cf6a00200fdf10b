"""Names the parameter whose gradient a call carries, where a loop gives only the parameter."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary


class Named(NamedTuple):
    model: str  # equal for models whose parameters have the same names
    name: str


_known: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]


def name_of_gradient(
    tensor: torch.Tensor, loop_variables: Iterable[str], variables: Mapping[str, Any]
) -> Named | None:
    for each in map(variables.get, loop_variables):
        if isinstance(each, torch.nn.Parameter) and _is_gradient_of(each, tensor):
            if each not in _known:
                _learn_model_of(each, variables)
            named: Named | None = _known.setdefault(each, None)
            return named
    return None


def _is_gradient_of(parameter: torch.nn.Parameter, tensor: torch.Tensor) -> bool:
    """Also as `parameter.grad.data`, which is another object."""
    gradient = parameter.grad
    if gradient is None or gradient.layout is not torch.strided or not tensor.numel():
        return False
    return bool(gradient.data_ptr() == tensor.data_ptr())


def _modules_in(variables: Mapping[str, Any]) -> Iterator[torch.nn.Module]:
    within_self = getattr(variables.get("self"), "__dict__", {})
    for value in (*variables.values(), *within_self.values()):
        if issubclass(type(value), torch.nn.Module):
            yield value


def _learn_model_of(parameter: torch.nn.Parameter, variables: Mapping[str, Any]) -> None:
    """The largest module in sight that holds it."""
    models = [dict(module.named_parameters()) for module in _modules_in(variables)]
    holders = [each for each in models if any(held is parameter for held in each.values())]
    if holders:
        model = max(holders, key=len)
        layout = ascii([(name, held.shape) for name, held in model.items()])
        digest = hashlib.blake2b(layout.encode(), digest_size=8).hexdigest()
        for name, held in model.items():
            _known[held] = Named(digest, name)
