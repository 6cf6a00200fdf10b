"""What a group gives to code that asks for the library behind it."""

import types
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ranksim._rank import session
from ranksim._rank.dist.calls import Calls
from ranksim._rank.dist.collectives import Collectives

_REAL_CLASSES = "ProcessGroupGloo", "ProcessGroupNCCL"


class SimulatedBackend:
    supports_splitting = True
    supports_time_estimate = supports_shrinking = False

    def __init__(self, group: Any, name: str, calls: Calls) -> None:
        self._group, self.calls, self.collectives = group, calls, Collectives(calls)
        self.supports_coalescing = calls.rules.torch.batches_calls
        self.options = types.SimpleNamespace(
            backend=name, _timeout=timedelta(seconds=calls.rules.torch.default_timeout_s)
        )

    def name(self) -> str:
        return str(self.options.backend)

    def supports_tensor_alloc(self, device: object) -> bool:
        return False

    def _is_initialized(self) -> bool:
        return True

    def _set_default_timeout(self, timeout: timedelta) -> None:
        self.options._timeout, self.calls.timeout_s = timeout, timeout.total_seconds()

    set_timeout = _set_default_timeout

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("rank", "size") or name in vars(type(self._group)):
            return getattr(self._group, name)
        if any(hasattr(getattr(dist, each, None), name) for each in _REAL_CLASSES):
            session.active().unsupported(f"{name} of a group's back end")
        raise AttributeError(f"a group's back end has no attribute {name!r}")
