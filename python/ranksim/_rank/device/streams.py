"""Stamps each kernel and call with its stream, and has the host wait where a real one would."""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from ranksim import _core, _stacks
from ranksim._core import Operands, Waiter
from ranksim._rank import pending, runtime, session
from ranksim._rank.patching import replace
from ranksim._rank.state import Launch

Origin = tuple[str, int, tuple[_stacks.Frame, ...]]  # a kernel's or call's name, stream and stack


class _Thread(threading.local):
    is_unseen = False


class _Labels:
    """What a report calls the work and the streams that the runtime knows by number."""

    def __init__(self) -> None:
        self.numbers: dict[Origin, int] = {}
        self.streams: dict[int, str] = {}

    def describe(self, origin: int, writes: bool) -> tuple[str, str, _stacks.Stack, bool]:
        name, stream, stack = list(self.numbers)[origin]
        unnamed = "the default stream" if stream < _core.MOST_GPUS else "a side stream"
        frames = [(_stacks.text_of(each[0]), *each[1:]) for each in stack]
        return name, self.streams.get(stream, unnamed), frames, writes


thread = _Thread()
_labels = _Labels()


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """For ranksim's own looks at tensors, which must neither order nor race with anything."""
    before, thread.is_unseen = thread.is_unseen, True
    try:
        yield
    finally:
        thread.is_unseen = before


def current(device: int) -> int:
    return torch._C._cuda_getCurrentRawStream(device) or device


def create(device: int, name: str) -> int:
    stream = runtime.device().new_stream(device)
    _labels.streams[stream] = name
    return stream


def own_line() -> tuple[_stacks.Frame, ...]:
    """The innermost frame of the user's, or else of a library's. A whole stack would cost too much."""
    frame: Any = sys._getframe()
    found = None
    while frame is not None:
        owner = _stacks.owner_of(frame.f_code.co_filename)
        if owner is _stacks.Owner.USER:
            return ((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name, False),)
        if owner and found is None:
            found = frame
        frame = frame.f_back
    if found is None:
        return ()
    return ((found.f_code.co_filename, found.f_lineno or 0, found.f_code.co_name, True),)


def number_of(origin: Origin) -> int:
    return _labels.numbers.setdefault(origin, len(_labels.numbers))


def launch(operands: Operands, origin: Origin, is_kernel: bool = True, syncs: bool = False) -> Any:
    """Returns the work's Mark, once the memory holds what the work is to see."""
    if thread.is_unseen:
        return None
    mark, needs, race = runtime.device().launch(operands, origin[1], number_of(origin), is_kernel)
    if syncs:
        settle([], race)
        runtime.device().wait(mark, False)
    settle(needs, None if syncs else race)
    return mark


def settle(needs: list[int], race: Any) -> None:
    """What comes between a launch and the use of its memory."""
    if race and session.current is not None and session.current.rank is not None:
        session.flush_output()
        session.current.client.race(_labels.describe(*race[0]), _labels.describe(*race[1]), race[2])
    for ticket in needs:
        pending.wait_for_kernel(ticket)


def wait_for(call: Launch, blocks_host: bool = False) -> None:
    """What the wait of a call's work does."""
    device, stream = runtime.device(), current(call.device.index)
    mark = call.mark if stream == call.stream else device.mark(stream, call.mark)
    call.held.clear()
    if blocks_host or call.blocks_host:
        is_barrier = call.follows is not None and not blocks_host  # which drains the stream too
        device.wait(mark if is_barrier else call.mark, False)


def _wait(tickets: list[int], polls: bool) -> bool:
    return all(pending.wait(ticket, Waiter.POLL if polls else Waiter.HOST) for ticket in tickets)


def _launch_copy(name: str, uses: Operands, stream: int) -> bool:
    launch(uses, (name, stream, own_line()))
    return True


def _as_poll(original: Any, *args: Any) -> Any:
    _core.Device.set_polling(True)
    try:
        return original(*args)
    finally:
        _core.Device.set_polling(False)


def _make_stream(original: Any, *args: Any, **kwargs: Any) -> Any:
    stream = original(*args, **kwargs)
    if "stream_id" in kwargs or "stream_ptr" in kwargs:  # only a new handle on an old one
        return stream
    for file, line, _, is_library in _stacks.call_and_caller(sys._getframe())[1]:
        _labels.streams[stream.cuda_stream] = f"the stream from {os.path.basename(file)}:{line}"
        if is_library:
            weakref.finalize(stream, _join, stream.device.index, stream.cuda_stream).atexit = False
        else:
            runtime.device().watch_reuse_on(stream.cuda_stream)
    return stream


def _join(device: int, abandoned: int) -> None:
    """A library that drops a stream counts on its work being long over, as Lightning does when it
    sets up DDP. Nothing that the user can write could wait for it."""
    runtime.device().mark(current(device), runtime.device().mark(abandoned))


def _empty_cache(original: Any) -> None:
    """It waits for events while the allocator is locked, when no call can be settled."""
    pending.wait_for_kernels()
    original()


def _synchronize(original: Any) -> None:
    """Also for calls on the host's tensors that follow NCCL's rules."""
    original()
    pending.wait_for_device()


def _on_calling_thread(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Torch's thread for each device would look like a rank that waits outside."""
    with torch.autograd.set_multithreading_enabled(False):
        return original(*args, **kwargs)


def install() -> None:
    replace(torch.cuda.Event, "query")(_as_poll)
    replace(torch._C, "_cuda_emptyCache")(_empty_cache)
    replace(torch._C, "_cuda_synchronize")(_synchronize)
    replace(torch._C, "_cuda_sleep")(lambda *_: None)
    replace(torch.autograd, "_engine_run_backward")(_on_calling_thread)


def prepare() -> None:
    """For what may come before torch starts on a GPU: the making of a stream, and a barrier."""
    runtime.host.wait, runtime.host.launch_copy = _wait, _launch_copy
    replace(torch.cuda.Stream, "__new__")(_make_stream)
