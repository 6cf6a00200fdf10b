"""Names the parameter whose gradient a call carries, in a loop over a model's parameters."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary


class Named(NamedTuple):
    model: str  # equal for models whose parameters have the same names
    name: str


# By model, and then by parameter.
_known: Any = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]


def name_of_gradient(
    tensor: torch.Tensor, models: Mapping[str, tuple[str, ...]], variables: Mapping[str, Any]
) -> Named | None:
    """`models` is that of a CallContext."""
    for variable, path in models.items():
        parameter = variables.get(variable)
        if (
            path
            and isinstance(parameter, torch.nn.Parameter)
            and _is_gradient_of(parameter, tensor)
        ):
            model = functools.reduce(
                lambda owner, name: getattr(owner, name, None), path[1:], variables.get(path[0])
            )
            return _name_in(model, parameter) if isinstance(model, torch.nn.Module) else None
    return None


def _is_gradient_of(parameter: torch.nn.Parameter, tensor: torch.Tensor) -> bool:
    """Also as `parameter.grad.data`, which is another object."""
    gradient = parameter.grad
    if type(gradient) is not torch.Tensor or gradient.layout is not torch.strided:
        return False
    return bool(tensor.numel() and gradient.data_ptr() == tensor.data_ptr())


def _name_in(model: torch.nn.Module, parameter: torch.nn.Parameter) -> Named | None:
    if parameter not in _known.get(model, ()):
        held = dict(model.named_parameters())
        digest = hashlib.blake2b(ascii(sorted(held)).encode(), digest_size=8).hexdigest()
        _known[model] = WeakIdKeyDictionary(  # type: ignore[no-untyped-call, unused-ignore]
            [(each, Named(digest, name)) for name, each in held.items()]
        )
    named: Named | None = _known[model].get(parameter)
    return named
