"""Sees the values that other ranks save to files, which rank 0 may merge as it would a gather's."""

import json
import pickle
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ranksim import _stacks
from ranksim._rank import observations
from ranksim._rank.patching import replace

# With the place of the value among their arguments.
_SAVERS = ((pickle, "dump", 0), (json, "dump", 0), (torch, "save", 0), (np, "save", 1))


def _is_by_program() -> bool:
    caller = sys._getframe(3).f_code.co_filename
    return _stacks.owner_of(caller) >= _stacks.Owner.LIBRARY


def start(change: Callable[[Any], Any]) -> None:
    def watch(module: Any, name: str, place: int) -> None:
        @replace(module, name, observations.own_rank)
        def save(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            if len(args) <= place or not _is_by_program():
                return original(*args, **kwargs)
            if observations.own_rank() == 1:
                stack = _stacks.program_stack(sys._getframe())
                observations.tell(
                    observations.Exchange(f"{module.__name__}.{name}", 0, 0, [], [], stack)
                )
            return original(*args[:place], change(args[place]), *args[place + 1 :], **kwargs)

    for saver in _SAVERS:
        watch(*saver)
