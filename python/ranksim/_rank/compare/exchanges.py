"""Picks out the calls that may feed a reported number: those not for gradients or parameters."""

import functools
import sys
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch

from ranksim import _stacks
from ranksim._rank import events, observations, session, watch
from ranksim._rank.clues import origins
from ranksim._rank.compare import lineage
from ranksim._rank.observe import contents, steps

Place = tuple[tuple[str, int], ...]

_MOST_ELEMENTS = 16  # that are told
_MOST_SIZES_AHEAD = 4
LONGEST_SHAPE = 4


class Uses(NamedTuple):
    """The places of a rank's exchanges, and of those whose results it seems to need as they are."""

    all: set[Place]
    flags: set[Place]  # it only ever gave them one number, 0 or 1
    before_backward: set[Place]
    within_step: set[Place]  # after the backward pass
    sizing: set[Place]  # their largest number is the length of a tensor in a call that follows


def place_of(stack: _stacks.Stack) -> Place:
    return tuple(frame[:2] for frame in stack)


def when_settled(call: events.Call, action: Callable[[], None]) -> None:
    earlier = call.loan.on_settled

    def both() -> None:
        if earlier is not None:
            earlier()
        contents.unseen(action)()

    call.loan.on_settled = both


def _is_in_model() -> bool:
    """A module with no parameters may be a metric."""
    for frame in _stacks.frames_from(sys._getframe()):
        code = frame.f_code
        if code.co_name == "apply" and code.co_filename.endswith("/torch/autograd/function.py"):
            return True
        if code is torch.nn.Module._call_impl.__code__ and any(
            True for _ in frame.f_locals["self"].parameters()
        ):
            return True
    return False


def _is_by_torch(call: events.Call) -> bool:
    """But for the reduction of a DTensor, which is how a loss on a mesh is reported."""
    file = call.stack[0][0] if call.stack else ""
    is_of_dtensor = call.kind == "all_reduce" and "/torch/distributed/tensor/" in file
    return _stacks.owner_of(file) is _stacks.Owner.PLATFORM and not is_of_dtensor


def _first_elements(tensors: list[torch.Tensor]) -> list[float]:
    parts = [
        each.detach().reshape(-1)[:_MOST_ELEMENTS].tolist() for each in tensors[:_MOST_ELEMENTS]
    ]
    return [float(element) for part in parts for element in part][:_MOST_ELEMENTS]


def _storages_among(values: Iterable[object]) -> set[int]:
    held = map(contents.local, contents.tensors_among(values))
    return {each.untyped_storage().data_ptr() for each in held if each is not None}


class Exchanges(steps.Listener):
    def __init__(self, stepping: steps.Steps) -> None:
        self._steps = stepping
        self.before_each: list[Callable[[], None]] = []

        self.uses = Uses(set(), set(), set(), set(), set())
        self._recent: set[Place] = set()  # since anything was drawn or printed
        self._maybe_sizes: deque[tuple[Place, float]] = deque(maxlen=_MOST_SIZES_AHEAD)

        self._untold: dict[object, observations.Exchange] = {}  # by loan
        self._unused: dict[int, tuple[torch.Tensor, observations.UnusedResult]] = {}  # by storage
        self._used_at: set[Place] = set()

    def start(self) -> None:
        events.calls.append(self._on_call)
        lineage.start()
        events.operations.append(self._on_operation)
        events.endings.append(self._tell_unused)
        self._steps.listeners.append(self)

    def note_pause(self) -> None:
        """The rank draws a batch, or prints."""
        self._recent.clear()
        for exchange in self._untold.values():
            observations.tell(exchange)
        self._untold.clear()

    def before_step(self, step: steps.Step) -> None:
        self.uses.within_step.update(self._recent)
        while self._unused:  # to follow them through all of training would be slow
            self._used_at.add(place_of(self._unused.popitem()[1][1].stack))
        self._recent.clear()

    def _is_exchange(self, call: events.Call) -> bool:
        if call.like is None or call.kind == "send" or steps.is_in_backward() or self._steps.taking:
            return False
        if _is_by_torch(call) or lineage.is_of_model(call.like):
            return False
        return not (self._steps.has_optimizer and _is_in_model())

    @contents.unseen
    def _on_call(self, call: events.Call) -> None:
        if observations.own_rank() is None or not self._is_exchange(call):
            return
        assert call.like is not None
        self._recent.add(own_place := place_of(call.stack))
        lengths = (*call.like.shape, call.like.numel())
        self.uses.sizing.update(
            place for place, most in self._maybe_sizes if most in lengths and place != own_place
        )
        sent, name = contents.tensors_among([call.send]), call.name or call.kind
        given = contents.digest_of_all(map(contents.digest_of, sent))
        if call.kind == "all_reduce":
            self._await_use(call, given)
        is_from_peers = call.kind not in ("broadcast", "scatter") or (
            call.ranks[call.arguments["peer"]] != 0
        )
        if observations.own_rank() == 0 and is_from_peers:
            elements = [] if "object" in name else _first_elements(sent)
            self._untold[call.loan] = observations.Exchange(
                name, given, lineage.of(call.like) % 2**64, elements, [], call.stack
            )
            when_settled(call, functools.partial(self._tell, call))
        if is_from_peers:
            if call.like.numel() != 1 or _first_elements(sent) not in ([0], [1]):
                self.uses.flags.discard(own_place)
            elif own_place not in self.uses.all:
                self.uses.flags.add(own_place)
            self.uses.all.add(own_place)
            for listener in self.before_each:
                listener()

    def _tell(self, call: events.Call) -> None:
        if (exchange := self._untold.pop(call.loan, None)) is not None:
            elements = [] if "object" in call.name else _first_elements(call.loan.outputs)
            observations.tell(exchange._replace(output=elements))
            is_for_all = call.kind == "all_gather" or call.arguments.get("op") == "max"
            if is_for_all and elements and len(exchange.input) <= LONGEST_SHAPE:
                most = max(each.max().item() for each in call.loan.outputs if each.numel())
                self._maybe_sizes.append((place_of(call.stack), most))

    def _await_use(self, call: events.Call, given: int) -> None:
        tensor: Any = call.like
        storage, place = tensor.untyped_storage(), place_of(call.stack)
        if place in self._used_at or not storage.resizable():  # NumPy may read that one unseen
            return
        self._unused = {k: v for k, v in self._unused.items() if place_of(v[1].stack) != place}
        made = origins.last_step(session.active().origins, tensor)
        self._unused[storage.data_ptr()] = (
            tensor,
            observations.UnusedResult(call.name or call.kind, given, made, call.stack),
        )

    def _on_operation(self, operation: events.Operation) -> None:
        if operation.name == "backward":
            self.uses.before_backward.update(self._recent)
        if not self._unused or not watch.uses_elements(operation.function, operation.name):
            return
        given = _storages_among((*operation.args, *operation.kwargs.values()))
        for storage in (given - _storages_among([operation.result])) & self._unused.keys():
            self._used_at.add(place_of(self._unused.pop(storage)[1].stack))

    def _tell_unused(self) -> None:
        while self._unused:
            observations.tell(self._unused.popitem()[1][1])
