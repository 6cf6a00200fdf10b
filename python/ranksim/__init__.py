"""A deterministic simulator and fuzzer for multi-rank PyTorch code.

Importing this package does not import torch.
"""

from ranksim._core import VERSION as _VERSION
from ranksim._report import Failure, Report, Undecided
from ranksim._rng_sync import check_rng_sync
from ranksim._run import run

__version__: str = _VERSION

__all__ = ["Failure", "Report", "Undecided", "check_rng_sync", "run"]
