"""Values that are nested in lists, tuples and dicts."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same nesting of lists, tuples and dicts, with everything else changed."""
    if isinstance(value, list | tuple):
        return rebuild(value, [map_leaves(each, change) for each in value])
    if isinstance(value, Mapping):
        return {key: map_leaves(each, change) for key, each in value.items()}
    return change(value)


def map_fields(record: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of an object, frozen or not, with each attribute changed."""
    record = copy.copy(record)
    for name in [*getattr(record, "__dict__", ()), *getattr(record, "__slots__", ())]:
        if not name.startswith("__") and hasattr(record, name):
            object.__setattr__(record, name, change(getattr(record, name)))
    return record


def rebuild(like: Any, items: list[Any]) -> Any:
    if hasattr(like, "_make"):
        return like._make(items)
    return tuple(items) if isinstance(like, tuple) else items


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(each)
    else:
        yield value


def has_no_repr(value: object) -> bool:
    """Then Python gives it one that holds its address."""
    return all("__repr__" not in vars(kind) for kind in type(value).__mro__[:-1])
