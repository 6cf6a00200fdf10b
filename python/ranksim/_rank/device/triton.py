"""Triton's kernels need a real GPU. Libraries find it absent, and so take their plain paths."""

import importlib.machinery
import sys
from typing import Any

from ranksim import _stacks
from ranksim._rank import session
from ranksim._rank.patching import after_import, replace


def _is_wanted_by_user() -> bool:
    files = (frame.f_code.co_filename for frame in _stacks.frames_from(sys._getframe()))
    owners = (_stacks.owner_of(file) for file in files if "/importlib/" not in file)
    return next(filter(None, owners), None) is _stacks.Owner.USER


def _find_spec(original: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    return None if name == "triton" and not _is_wanted_by_user() else original(name, *args, **kwargs)


def _refuse_launch(_original: object, kernel: Any, _grid: object) -> None:
    while hasattr(kernel, "fn"):  # each of its decorators adds a layer
        kernel = kernel.fn
    session.refuse(f"the Triton kernel {kernel.__name__}")


def _refuse_launches() -> None:
    replace(sys.modules["triton.runtime.jit"].KernelInterface, "__getitem__")(_refuse_launch)


def hide() -> None:
    """Call it before torch is imported."""
    replace(importlib.machinery.PathFinder, "find_spec")(_find_spec)
    after_import("triton.runtime.jit", _refuse_launches)
