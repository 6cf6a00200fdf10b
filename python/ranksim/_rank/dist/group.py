"""A ProcessGroup on the simulator, which hands each call to the back end for its tensors' device."""

import sys
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from ranksim import _core
from ranksim._rank import pending
from ranksim._rank.dist.backend import SimulatedBackend
from ranksim._rank.dist.calls import Calls, is_pickling
from ranksim._rank.dist.collectives import Collectives
from ranksim._rank.dist.work import FINISHED, Work

Backends = dict[str, tuple[str, Calls]]  # by type of device, each with its name


def _devices_in(values: Any) -> Iterator[torch.device]:
    for each in values:
        if isinstance(each, torch.Tensor):
            yield each.device
        elif isinstance(each, list | tuple):
            yield from _devices_in(each)


class SimulatedGroup(dist.ProcessGroup):
    def __init__(self, backends: Backends, name: str, description: str) -> None:
        self._backends = {
            device: SimulatedBackend(self, *backend) for device, backend in backends.items()
        }
        self._first = self._backends.get("cpu") or self._backends["cuda"]
        self.calls = self._first.calls  # for what moves no tensor
        self._name, self._description = name, description
        super().__init__(self.calls.member, self.calls.size)

    def backend_for(self, arguments: list[Any]) -> SimulatedBackend:
        device, *others = dict.fromkeys(_devices_in(arguments)) or [None]
        if device is None:  # a barrier
            named = [each.device for each in arguments if hasattr(each, "device")]
            return self._get_backend(named[0]) if named else self._first
        if device.type not in ("cpu", "cuda"):
            return self._first
        backend = self._get_backend(device)
        if backend.calls.gives_way_to_gpus and torch.cuda.is_initialized() and not is_pickling():
            backend.calls.require(_core.rule_set("nccl").problem_with_device("cpu", "", False))
        if others or device.type not in self._backends:
            stray = next(
                (each for each in (device, *others) if each.type not in self._backends), None
            )
            shown = (str(stray), "", False) if stray else (str(others[0]), str(device))
            backend.calls.require(backend.calls.rules.problem_with_device(*shown))
        return backend

    # ---- What torch asks about a group ----

    def getBackendName(self) -> str:
        return "ranksim"  # DDP would look for the real Gloo behind its own name

    def name(self) -> str:
        return self._first.name()

    def getGroupName(self) -> str:
        return self._name

    def getGroupDesc(self) -> str:
        return self._description

    group_name = property(getGroupName)
    group_desc = property(getGroupDesc)
    _device_types = property(lambda self: [*map(torch.device, self._backends)])

    def _has_hooks(self) -> bool:
        return False

    def _get_backend(self, device: Any) -> SimulatedBackend:
        return self._backends.get(torch.device(device).type, self._first)

    get_backend = _get_backend

    def _get_sequence_number_for_group(self) -> int:
        return sum(each.calls.collectives for each in self._backends.values())

    def _wait_for_pending_works(self) -> None:
        pending.wait_for_device()
        for backend in self._backends.values():
            backend.calls.wait_for_all()

    def set_timeout(self, timeout: timedelta) -> None:
        for backend in self._backends.values():
            backend.set_timeout(timeout)

    def _add_ephemeral_timeout(self, timeout: timedelta) -> None:
        """It is kept, where PyTorch would take it back after the next call."""
        for backend in self._backends.values():
            backend.set_timeout(backend.options._timeout + timeout)

    def _do_nothing(self, *args: object) -> None:
        """The simulator has nothing to shut down."""

    shutdown = abort = _set_sequence_number_for_group = _do_nothing

    # ---- The calls that are not those of Collectives ----

    def monitored_barrier(self, timeout: timedelta | None = None, *_: object, **__: object) -> None:
        self.calls.require_host_calls(_core.rule_set(self._first.name()))
        timeout_s = timeout.total_seconds() if timeout else self.calls.timeout_s
        self.calls.post("barrier", True, label="monitored", timeout_s=timeout_s)

    def _start_coalescing(self, device: object) -> None:
        self.calls.bracket(starts=True)

    def _end_coalescing(self, device: object) -> Work:
        return Work(pending.loans_of(self.calls.bracket(starts=False)), []).kept_for_torch()


def _entry(method: Callable[..., Any]) -> Callable[..., Work]:
    """Nothing that it does with tensors is the user's doing."""

    def enter(group: SimulatedGroup, *args: Any, **kwargs: Any) -> Work:
        with torch._C.DisableTorchFunction():
            backend = group.backend_for([*args, *kwargs.values()])
            loans, outputs = method(backend.collectives, *args, **kwargs)
        if len(loans) == 1 and loans[0].blocked:
            return FINISHED
        is_from_python = sys._getframe(1).f_globals is vars(dist.distributed_c10d)
        return Work(loans, outputs) if is_from_python else Work(loans, outputs).kept_for_torch()

    return enter


for _name, _method in vars(Collectives).items():
    if callable(_method) and not _method.__name__.startswith("_"):
        setattr(SimulatedGroup, _name, _entry(_method))
