"""A deterministic simulator and fuzzer for multi-rank PyTorch code.

Each name is imported on first use, since pytest imports this package whether or not a test needs it.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ranksim._check import check, check_metric
    from ranksim._report import Failure, Report, Undecided
    from ranksim._rng_sync import check_rng_sync
    from ranksim._run import run

__all__ = ["Failure", "Report", "Undecided", "check", "check_metric", "check_rng_sync", "run"]

_HOMES = {
    **dict.fromkeys(("Failure", "Report", "Undecided"), "_report"),
    **dict.fromkeys(("check", "check_metric"), "_check"),
    "check_rng_sync": "_rng_sync",
    "run": "_run",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return importlib.import_module("ranksim._core").VERSION
    if name not in _HOMES:
        raise AttributeError(f"module 'ranksim' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ranksim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
