"""Kernels from outside PyTorch need a real GPU. Libraries find them absent, and take their plain paths."""

import functools
import importlib.machinery
import logging
import os
import sys
from typing import Any

from ranksim import _stacks
from ranksim._rank import session
from ranksim._rank.patching import after_import, replace


def _is_wanted_by_user() -> bool:
    files = (frame.f_code.co_filename for frame in _stacks.frames_from(sys._getframe()))
    owners = (_stacks.owner_of(file) for file in files if "/importlib/" not in file)
    return next(filter(None, owners), None) is _stacks.Owner.USER


def _find_spec(original: Any, fullname: str, *args: Any, **kwargs: Any) -> Any:
    is_hidden = fullname == "triton" and not _is_wanted_by_user()
    return None if is_hidden else original(fullname, *args, **kwargs)


def _refuse_launch(_original: object, kernel: Any, _grid: object) -> None:
    while hasattr(kernel, "fn"):  # each of its decorators adds a layer
        kernel = kernel.fn
    session.refuse(f"the Triton kernel {kernel.__name__}")


def _refuse_launches() -> None:
    replace(sys.modules["triton.runtime.jit"].KernelInterface, "__getitem__")(_refuse_launch)


def hide() -> None:
    """Call it before torch is imported."""
    os.environ.setdefault("USE_HUB_KERNELS", "NO")  # which Transformers would download
    logging.getLogger(
        "torch.utils.flop_counter"
    ).disabled = True  # it would say that Triton is absent
    finder: Any = importlib.machinery.PathFinder
    finder.find_spec = staticmethod(functools.partial(_find_spec, finder.find_spec))
    after_import("triton.runtime.jit", _refuse_launches)
