"""Makes calls on tensors of a virtual GPU, in the order that their streams give."""

import os
import sys
from typing import Any

import torch

from ranksim import _core, _stacks
from ranksim._rank import pending, runtime, session
from ranksim._rank.device import gpus, streams
from ranksim._rank.device.tensors import borrowed
from ranksim._rank.dist import versions
from ranksim._rank.dist.calls import MESSAGES, Calls, Tensors, is_pickling
from ranksim._rank.state import Launch, Loan

_BLOCKING_WAIT = ("TORCH_NCCL_BLOCKING_WAIT", "NCCL_BLOCKING_WAIT")


def _listed(tensors: Tensors) -> list[torch.Tensor]:
    return tensors if isinstance(tensors, list) else [] if tensors is None else [tensors]


def _borrowed(tensors: Tensors) -> Tensors:
    if isinstance(tensors, list):
        return [borrowed(each) for each in tensors]
    return None if tensors is None else borrowed(tensors)


def _waited_for(loan: Loan, launch: Launch) -> Loan:
    if not session.active().run.open_batches:  # or else torch waits, at the batch's end
        streams.wait_for(launch)
        loan.blocked = True
    return loan


class StagedCalls(Calls):
    """For a back end that takes a GPU's tensors through the host, which waits for them."""

    def __init__(self, group: int, member: int, size: int, rules: _core.RuleSet, name: str) -> None:
        super().__init__(group, member, size, rules)
        self._name = name
        self._streams: dict[object, int] = {}

    def post(
        self, kind: str, blocks: bool, send: Tensors = None, recv: Tensors = None, **arguments: Any
    ) -> Loan:
        if send is None and recv is None:
            return super().post(kind, blocks, **arguments)
        device = (_listed(send) + _listed(recv))[0].device
        self.require(self.rules.problem_with_device(str(device), is_message=kind in MESSAGES))
        launch = self._launch(kind, send, recv, arguments, device, self._own_stream(device, None))
        loan = self._post_borrowed(kind, send, recv, launch, arguments)
        return _waited_for(loan, launch) if blocks else loan

    def _own_stream(self, device: torch.device, peer: int | None) -> int:
        if (device, peer) not in self._streams:
            self._streams[device, peer] = streams.create(
                device.index, f"the stream of group {self._name}"
            )
        return self._streams[device, peer]

    def _launch(
        self,
        kind: str,
        send: Tensors,
        recv: Tensors,
        arguments: Any,
        device: torch.device,
        stream: int,
    ) -> Launch:
        is_root = arguments.get("peer") == self.member
        writes = not (kind == "broadcast" and is_root) and not (
            kind == "reduce" and not is_root and self.rules.has_device_queue
        )
        uses = _core.Operands()
        for tensor in _listed(send):
            uses.note_use(tensor, False)
        for tensor in _listed(recv):
            uses.note_use(tensor, writes)
        held = []
        if stream != (current := streams.current(device.index)):
            runtime.device().mark(stream, runtime.device().mark(current))
            held = _listed(send) + _listed(recv)
        name, stack = _stacks.call_and_stack(sys._getframe())
        mark = streams.launch(uses, (name or kind, stream, tuple(stack)), is_kernel=False)
        return Launch(mark, device, stream, held)

    def _post_borrowed(
        self, kind: str, send: Tensors, recv: Tensors, launch: Launch, arguments: Any
    ) -> Loan:
        lent = _borrowed(send)
        with streams.unseen():
            return super().post(
                kind,
                False,
                lent,
                lent if recv is send else _borrowed(recv),
                launch=launch,
                **arguments,
            )


class NcclCalls(StagedCalls):
    """A call only joins a stream: the current one, or else the group's own."""

    def __init__(self, group: int, member: int, size: int, rules: _core.RuleSet, name: str) -> None:
        super().__init__(group, member, size, rules, name)
        self.is_lazy = False  # it makes its communicator on first use
        self.pairs_peers = False  # lone messages have a communicator and a stream for each peer
        self._bound: torch.device | None = None  # the only device that it takes
        self._claimed: dict[torch.device, None] = {}
        self._last: dict[object, Launch] = {}  # on each communicator
        self._blocks_host = any(os.environ.get(name) == "1" for name in _BLOCKING_WAIT)

    def bind(self, device: torch.device, claims: bool) -> None:
        self._bound = device
        if claims:
            self._claim(device)
        self._claimed[device] = None

    def _claim(self, device: torch.device) -> None:
        if device not in self._claimed:
            name, stack = _stacks.call_and_stack(sys._getframe())
            session.active().client.claim_gpu(
                self.group, gpus.name_of(device), name or "NCCL", stack
            )
            self._claimed[device] = None

    def post(
        self, kind: str, blocks: bool, send: Tensors = None, recv: Tensors = None, **arguments: Any
    ) -> Loan:
        device = self._device_of(_listed(send) + _listed(recv))
        return self._post_on(device, kind, blocks, send, recv, arguments)

    def _post_on(
        self,
        device: torch.device,
        kind: str,
        blocks: bool,
        send: Tensors,
        recv: Tensors,
        arguments: Any,
    ) -> Loan:
        self._claim(device)
        is_pair = self.pairs_peers and kind in MESSAGES and not session.active().run.open_batches
        communicator = device, arguments.get("peer") if is_pair else None
        is_inline = blocks and versions.TELLS_BLOCKING_CALLS
        stream = streams.current(device.index) if is_inline else self._own_stream(*communicator)
        last = self._last.get(communicator)
        if last is not None and last.stream != stream:  # NCCL runs a communicator's calls in turn
            runtime.device().mark(stream, last.mark)
        launch = self._last[communicator] = self._launch(
            kind, send, recv, arguments, device, stream
        )
        is_barrier = send is None and recv is None and (blocks or not versions.TELLS_BLOCKING_CALLS)
        launch.blocks_host = self._blocks_host or is_barrier
        launch.follows = runtime.device().followed_by(launch.mark)
        loan = self._post_borrowed(kind, send, recv, launch, arguments)
        if (self.is_lazy or is_pair) and last is None and not session.active().run.open_batches:
            pending.wait(loan.ticket)  # for the peers, to make the communicator
        return _waited_for(loan, launch) if blocks else loan

    def wait_for_all(self) -> None:
        for launch in self._last.values():
            runtime.device().wait(launch.mark, False)

    def barrier(self, blocks: bool, device_ids: list[int]) -> Loan:
        named = [torch.device("cuda", index) for index in device_ids]
        known = self._bound or next(iter([*named, *self._claimed]), None)
        device = known or gpus.for_rank(session.active().rank or 0)
        return self._post_on(device, "barrier", blocks, None, None, {})

    def _device_of(self, tensors: list[torch.Tensor]) -> torch.device:
        if not tensors:
            return self._bound or torch.device("cuda", torch.cuda.current_device())
        device = tensors[0].device
        if self._bound is not None and device != self._bound:
            self.require(
                self.rules.problem_with_device(
                    str(device), str(self._bound), is_pickled=is_pickling(), is_bound=True
                )
            )
        return device
