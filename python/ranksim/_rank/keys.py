"""Finds the words in the calling frames that may say which value a call carries."""

import enum
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import torch

from ranksim._rank import bytecode, stacks

Key = tuple[str, str, bool, bool]  # slot, text, selects and stores, as in sim/model/caller.hpp

_MOST_FRAMES = 16
_MOST_LIBRARY_FRAMES = 8
_LARGEST_MAPPING = 4096
_LONGEST_TEXT = 200
_LARGEST_VALUE = 64  # elements of a tensor that is compared with a mapping's value


def keys_for(frame: FrameType, tensor: torch.Tensor) -> list[Key]:
    keys: list[Key] = []
    carriers = {id(tensor)}  # and the objects whose methods made the call
    frames = [each for each in stacks.frames_from(frame) if _owner(each) >= stacks.Owner.LIBRARY]
    for depth, each in enumerate(frames[:_MOST_FRAMES]):
        if depth < _MOST_LIBRARY_FRAMES or _owner(each) is stacks.Owner.USER:
            keys += _keys_in(each, tensor, carriers, innermost=depth == 0)
        if "self" in each.f_locals:
            carriers.add(id(each.f_locals["self"]))
    return keys


def keys_for_objects(frame: FrameType, pickled: torch.Tensor) -> list[Key]:
    """A key that travels within the object leaves nothing to mix up."""
    caller = next(
        (each for each in stacks.frames_from(frame) if _owner(each) > stacks.Owner.CALLS), None
    )
    if caller is None or pickled.dtype is not torch.uint8:
        return []
    context = bytecode.context_at(caller.f_code, caller.f_lasti)
    variables = _variables_of(caller, context)
    mappings = [
        each
        for name, each in _mappings_in(variables, ())
        if name.partition(".")[0] in context.in_call
    ]
    words = {name: word for name in context.in_call if isinstance(word := variables.get(name), str)}
    return [
        (_place_of(caller) + name, _show(word), True, False)
        for name, word in words.items()
        if any(word in each for each in mappings)
        and stacks.text_of(word).encode() not in pickled.numpy().tobytes()
    ]


def _owner(frame: FrameType) -> stacks.Owner:
    return stacks.owner_of(frame.f_code.co_filename)


def _place_of(frame: FrameType) -> str:
    return stacks.text_of(f"{frame.f_code.co_filename}:{frame.f_code.co_firstlineno}:")


def _variables_of(frame: FrameType, context: bytecode.CallContext) -> dict[str, Any]:
    names = context.global_names if _owner(frame) is stacks.Owner.USER else ()
    return {
        **{name: frame.f_globals[name] for name in names if name in frame.f_globals},
        **frame.f_locals,
    }


def _keys_in(
    frame: FrameType, tensor: torch.Tensor, carriers: set[int], innermost: bool
) -> Iterator[Key]:
    context = bytecode.context_at(frame.f_code, frame.f_lasti)
    variables = _variables_of(frame, context)
    own, place = _owner(frame) is stacks.Owner.USER, _place_of(frame)
    mappings = dict(_mappings_in(variables, ("self", *context.in_call)))
    holders = [name for name, value in variables.items() if value is tensor]

    def carries(value: object) -> bool:
        return id(value) in carriers or (
            isinstance(value, torch.nn.Parameter) and value.grad is tensor
        )

    for name, mapping in mappings.items():
        for key, value in mapping.items():
            if carries(value):
                yield f"{place}{name}[]", _show(key), True, False
                break
    if own and (passed := [name for name in holders if name in context.filed_under]):
        yield f"{place}<tensor>", passed[0], False, False

    for name, filed in context.filed_under.items():
        word = variables.get(name)
        is_name = isinstance(word, str | enum.Enum)
        if not is_name and type(word) is not int:
            continue
        selects = any(_is_value(mapping.get(word), tensor) for mapping in mappings.values())
        selects |= is_name and any(
            carries(variables.get(each)) for each in context.partners.get(name, ())
        )
        stores = is_name and (bytecode.RESULT in filed or not filed.isdisjoint(holders))
        if selects or stores or (is_name and own and innermost and name in context.parameters):
            yield place + name, _show(word), selects, stores


def _mappings_in(
    variables: Mapping[str, Any], objects: tuple[str, ...]
) -> Iterator[tuple[str, dict[Any, Any]]]:
    """The dicts among the variables and within `self`, and the attributes of the named objects."""
    found = dict(variables)
    for name in objects:
        is_plain = type(variables.get(name)).__module__ not in ("builtins", "torch")
        if is_plain and type(attributes := getattr(variables[name], "__dict__", None)) is dict:
            found.update(
                {f"{name}.{key}": value for key, value in attributes.items()},
                **{f"{name}.": attributes},
            )
    for name, value in found.items():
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
