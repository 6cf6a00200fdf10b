"""Finds the words in the calling frames that may say which value a call carries."""

import enum
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import torch

from ranksim._rank import bytecode, stacks

Key = tuple[str, str, bool, bool]  # slot, text, selects and stores, as in sim/model/caller.hpp

_MOST_FRAMES = 6
_LARGEST_MAPPING = 4096
_LONGEST_TEXT = 200
_LARGEST_VALUE = 64  # elements of a tensor that is compared with a mapping's value


def keys_for(frame: FrameType, tensor: torch.Tensor) -> list[Key]:
    keys: list[Key] = []
    looked_at = 0
    for each in stacks.frames_from(frame):
        owner = stacks.owner_of(each.f_code.co_filename)
        if owner >= stacks.Owner.LIBRARY:
            keys += _keys_in(each, tensor, owner is stacks.Owner.USER, looked_at == 0)
            looked_at += 1
            if looked_at == _MOST_FRAMES:
                break
    return keys


def _keys_in(frame: FrameType, tensor: torch.Tensor, own: bool, innermost: bool) -> Iterator[Key]:
    code = frame.f_code
    context = bytecode.context_at(code, frame.f_lasti)
    variables = dict(frame.f_locals)
    if own:
        variables = {n: frame.f_globals[n] for n in context.global_names if n in frame.f_globals}
        variables.update(frame.f_locals)
    place = stacks.text_of(f"{code.co_filename}:{code.co_firstlineno}:")
    mappings = dict(_mappings_in(variables))
    holders = [name for name, value in variables.items() if value is tensor]

    for name, mapping in mappings.items():
        for key, value in mapping.items():
            if value is tensor:
                yield f"{place}{name}[]", _show(key), True, False
                break
    if own and (passed := [name for name in holders if name in context.filed_under]):
        yield f"{place}<tensor>", passed[0], False, False

    for name, filed in context.filed_under.items():
        word = variables.get(name)
        if not isinstance(word, str | enum.Enum):
            continue
        selects = any(_is_value(mapping.get(word), tensor) for mapping in mappings.values())
        stores = bytecode.RESULT in filed or not filed.isdisjoint(holders)
        if selects or stores or (own and innermost and name in context.parameters):
            yield place + name, _show(word), selects, stores


def _mappings_in(variables: Mapping[str, Any]) -> Iterator[tuple[str, dict[Any, Any]]]:
    attributes = getattr(variables.get("self"), "__dict__", None)
    if type(attributes) is dict:
        yield "self", attributes
        variables = {**variables, **{f"self.{name}": value for name, value in attributes.items()}}
    for name, value in variables.items():
        if (
            issubclass(type(value), dict)
            and 0 < len(value) <= _LARGEST_MAPPING
            and name[:2] != "__"
        ):
            yield name, value


def _is_value(value: object, tensor: torch.Tensor) -> bool:
    """Whether the tensor is this value, or was plainly made from it. Zeros could be anything."""
    if value is None or value is tensor:
        return value is tensor
    if tensor.numel() > _LARGEST_VALUE or isinstance(value, str) or not tensor.any():
        return False
    try:
        made = torch.as_tensor(value).detach().to(tensor.dtype).flatten()
    except Exception:
        return False
    return made.numel() != 0 and bool(made.equal(tensor.flatten()[: made.numel()]))


def _show(key: object) -> str:
    if isinstance(key, enum.Enum):
        return key.name
    plain = isinstance(key, str | int | float | tuple)
    return stacks.text_of(repr(key)[:_LONGEST_TEXT]) if plain else "an object"
