"""Finds the words in the calling frames that may say which value a call carries."""

import enum
import numbers
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, NamedTuple

import torch

from ranksim import _stacks
from ranksim._rank.clues import bytecode, parameters
from ranksim._rank.subclasses import has_own_dispatch


class Key(NamedTuple):
    """As in sim/model/caller.hpp."""

    slot: str
    text: str
    selects: bool = False
    stores: bool = False
    packs: bool = False
    literal: bool = False


_SORTERS = frozenset({"sorted", "sort", "argsort", "topk", "most_common"})
_MOST_FRAMES = 16
_MOST_LIBRARY_FRAMES = 8
_LARGEST_MAPPING = 4096
_LONGEST_TEXT = 200
_MOST_WORDS = 8  # of one object
_LARGEST_VALUE = 64  # elements of a tensor that is compared with a mapping's value


def keys_for(frame: FrameType, tensor: torch.Tensor, kind: str) -> list[Key]:
    keys: list[Key] = []
    carriers = {id(tensor)}  # and the objects that the calling functions work on
    frames = list(_stacks.program_frames(frame))
    for depth, each in enumerate(frames[:_MOST_FRAMES]):
        if depth < _MOST_LIBRARY_FRAMES or _stacks.owner_of_frame(each) is _stacks.Owner.USER:
            keys += _keys_in(each, tensor, carriers, innermost=depth == 0)
        if kind in ("all_reduce", "reduce") and _stacks.owner_of_frame(each) is _stacks.Owner.USER:
            keys += _gradient_keys_in(each, tensor)
        if (subject := _subject_of(each)) is not None:
            carriers.add(id(subject))
    return keys


def _subject_of(frame: FrameType) -> object:
    """The object of a method, or the first argument of a function of the user's."""
    code = frame.f_code
    if (
        "self" in frame.f_locals
        or not code.co_argcount
        or _stacks.owner_of_frame(frame) is not _stacks.Owner.USER
    ):
        return frame.f_locals.get("self")
    first = frame.f_locals.get(code.co_varnames[0])
    # Numbers and words are shared by things that have nothing to do with one another.
    is_shared = first is None or isinstance(first, numbers.Number | str | enum.Enum | torch.dtype)
    return None if is_shared else first


def keys_for_objects(frame: FrameType, pickled: torch.Tensor) -> list[Key]:
    """A key that travels within the object leaves nothing to mix up."""
    caller = next(
        (
            each
            for each in _stacks.frames_from(frame)
            if _stacks.owner_of_frame(each) > _stacks.Owner.CALLS
        ),
        None,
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
        Key(_place_of(caller) + name, _show(word), selects=True)
        for name, word in words.items()
        if any(word in each for each in mappings)
        and _stacks.text_of(word).encode() not in pickled.cpu().numpy().tobytes()
    ]


def _place_of(frame: FrameType) -> str:
    return _stacks.text_of(f"{frame.f_code.co_filename}:{frame.f_code.co_firstlineno}:")


def _variables_of(frame: FrameType, context: bytecode.CallContext) -> dict[str, Any]:
    names = context.global_names if _stacks.owner_of_frame(frame) is _stacks.Owner.USER else ()
    return {
        **{name: frame.f_globals[name] for name in names if name in frame.f_globals},
        **frame.f_locals,
    }


def _keys_in(
    frame: FrameType, tensor: torch.Tensor, carriers: set[int], innermost: bool
) -> Iterator[Key]:
    context = bytecode.context_at(frame.f_code, frame.f_lasti)
    variables = _variables_of(frame, context)
    own, place = _stacks.owner_of_frame(frame) is _stacks.Owner.USER, _place_of(frame)
    mappings = dict(_mappings_in(variables, ("self", *context.in_call)))
    holders = [name for name, value in variables.items() if value is tensor]

    def carries(value: object) -> bool:
        return id(value) in carriers or (
            isinstance(value, torch.nn.Parameter) and value.grad is tensor
        )

    for name, mapping in mappings.items():
        for key, value in mapping.items():
            if carries(value):
                yield Key(f"{place}{name}[]", _show(key), selects=True)
                break
        for source, order in _orders_of(mapping, variables, tensor.numel()):
            if _is_packed_in([mapping[key] for key in order], tensor) and not (
                source and _may_be_ranking(tensor, context)
            ):
                texts = [_show(key) for key in order]
                slot = f"{place}{name}/{source}{sorted(texts)}"
                yield from (Key(f"{slot}{at}", text, packs=True) for at, text in enumerate(texts))
    for name in dict.fromkeys(("self", *context.filed_under)):
        yield from _keys_of_owner(place + name, variables.get(name), tensor, carriers)
    if own and (passed := [name for name in holders if name in context.filed_under]):
        yield Key(f"{place}<tensor>", passed[0])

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
            yield Key(place + name, _show(word), selects, stores)


def _keys_of_owner(
    slot: str, owner: object, tensor: torch.Tensor, carriers: set[int]
) -> Iterator[Key]:
    """The words in an object that holds the call's value, as a meter holds its name."""
    attributes = _attributes_of(owner)
    words = {name: each for name, each in attributes.items() if isinstance(each, str | enum.Enum)}
    if not words or isinstance(owner, type):
        return
    buffers = owner._buffers if isinstance(owner, torch.nn.Module) else {}
    values = [*attributes.values(), *buffers.values()]
    numeric = (each for each in values if isinstance(each, numbers.Real | torch.Tensor))
    if any(id(each) in carriers for each in values) or _is_made_of([*numeric], tensor):
        for name, word in list(words.items())[:_MOST_WORDS]:
            yield Key(f"{slot}.{name}", _show(word), selects=True)


def _attributes_of(owner: object) -> dict[str, Any]:
    kind = type(owner)
    if kind.__module__ == "builtins" or issubclass(kind, torch.Tensor):
        return {}
    names = getattr(kind, "_fields" if issubclass(kind, tuple) else "__slots__", None)
    if type(names) is tuple and names:
        return {name: getattr(owner, name, None) for name in names}
    found = getattr(owner, "__dict__", None)
    return found if type(found) is dict else {}


def _is_made_of(values: list[Any], tensor: torch.Tensor) -> bool:
    """Whether it is one of the values, or each of its few elements is."""
    if tensor.numel() > _LARGEST_VALUE:
        return False
    plain = [each for each in values if not has_own_dispatch(each)]
    return any(_is_value(each, tensor) for each in plain) or (
        1 < tensor.numel() <= len(plain)
        and bool(tensor.any())
        and all(any(_equals(each, element) for each in plain) for element in tensor.flatten())
    )


def _gradient_keys_in(frame: FrameType, tensor: torch.Tensor) -> Iterator[Key]:
    context = bytecode.context_at(frame.f_code, frame.f_lasti)
    if not any(context.models.values()):
        return
    if named := parameters.name_of_gradient(tensor, context.models, _variables_of(frame, context)):
        slot = _place_of(frame) + named.model
        yield Key(slot, _show(named.name), selects=True, stores=True, literal=True)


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
    is_opaque = isinstance(value, str) or has_own_dispatch(value)
    if tensor.numel() > _LARGEST_VALUE or is_opaque or not tensor.any():
        return False
    try:
        made = torch.as_tensor(value).detach().to(tensor.dtype).flatten()
    except Exception:
        return False
    return made.numel() != 0 and bool(made.equal(tensor.flatten()[: made.numel()]))


def _orders_of(
    mapping: dict[Any, Any], variables: Mapping[str, Any], count: int
) -> Iterator[tuple[str, list[Any]]]:
    """The orders in which it may have been packed: its own, and those of variables with its keys."""
    if not 1 < len(mapping) == count <= _LARGEST_VALUE:
        return
    yield "", list(mapping)
    for name, keys in variables.items():
        if (
            type(keys) in (list, tuple, set, frozenset)
            and len(keys) == count
            and all(isinstance(key, str | int | enum.Enum) for key in keys)
            and set(keys) == mapping.keys()
        ):
            yield name, list(keys)


def _is_packed_in(values: list[Any], tensor: torch.Tensor) -> bool:
    """Whether the tensor is these values in their order. Equal ones would fit other orders."""
    elements = tensor.flatten()
    return len(set(elements.tolist())) == len(values) and all(
        isinstance(value, numbers.Real | torch.Tensor)
        and not has_own_dispatch(value)
        and _equals(value, element)
        for value, element in zip(values, elements, strict=True)
    )


def _may_be_ranking(tensor: torch.Tensor, context: bytecode.CallContext) -> bool:
    """Values that are sorted by size are meant to come from different keys."""
    values = tensor.flatten().tolist()
    return not _SORTERS.isdisjoint(context.global_names) and sorted(values) in (
        values,
        values[::-1],
    )


def _equals(value: Any, element: torch.Tensor) -> bool:
    try:
        return bool(torch.as_tensor(value, dtype=element.dtype).reshape(()) == element)
    except Exception:
        return False


def _show(key: object) -> str:
    if isinstance(key, enum.Enum):
        return key.name
    plain = isinstance(key, str | int | float | tuple)
    return _stacks.text_of(repr(key)[:_LONGEST_TEXT]) if plain else "an object"
