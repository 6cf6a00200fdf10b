"""One way of making a metric, with ordinary balanced data for it."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Configuration:
    name: str
    make: Callable[[], Any]
    data: Any
    covers: str  # the name of the library's class


def each(module: Any, names: str, data: Any, *args: Any, **kwargs: Any) -> Iterator[Configuration]:
    """A configuration for each of the named classes, with the same arguments."""
    shown = [getattr(value, "__name__", None) or repr(value) for value in args]
    shown += [
        f"{key}={getattr(value, '__name__', None) or repr(value)}" for key, value in kwargs.items()
    ]
    for name in names.split():
        make = functools.partial(getattr(module, name), *args, **kwargs)
        yield Configuration(f"{name}({', '.join(shown)})", make, data, name)


def made(name: str, make: Callable[[], Any], data: Any) -> Configuration:
    return Configuration(name, make, data, name.partition("(")[0])
