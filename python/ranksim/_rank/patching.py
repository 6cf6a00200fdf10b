"""Replaces functions of other packages."""

import functools
import sys
from collections.abc import Callable
from typing import Any

Replacement = Callable[..., Any]  # takes the original, and then its arguments


class Missing(Exception):
    """There is nothing to replace. The text is its name."""


class StandIn:
    """For a built-in function. Like one, and unlike a Python function, it does not bind as a method."""

    def __init__(self, module: object, name: str) -> None:
        self.real = getattr(module, name)
        self.__name__ = self.__qualname__ = name
        self.__module__ = getattr(module, "__name__", "")
        self.__doc__ = self.real.__doc__

    def __reduce__(self) -> str:
        return self.__name__


def replace(
    owner: object, name: str, when: Callable[[], object] = lambda: True, may_lack: bool = False
) -> Callable[[Replacement], Replacement]:
    """A decorator. Only a function that some releases are known to lack may be missing.

    The function is also replaced where its package passes it on, as torch.distributed does.
    """

    def install(replacement: Replacement) -> Replacement:
        original = getattr(owner, name, None)
        if original is None and may_lack:
            return replacement
        if original is None:
            raise Missing(name)

        @functools.wraps(original)
        def either(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs) if when() else original(*args, **kwargs)

        package = sys.modules.get(getattr(owner, "__package__", None) or "")
        if getattr(package, name, None) is original:
            setattr(package, name, either)
        setattr(owner, name, either)
        return replacement

    return install
