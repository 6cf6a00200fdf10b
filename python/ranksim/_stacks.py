"""Whose code a frame belongs to, and stacks as reports show them."""

import enum
import functools
import os
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType

Frame = tuple[str, int, str, bool]  # file, line, function, and whether it is a library's
Stack = list[Frame]  # innermost first

_MOST_LIBRARY_FRAMES = 12
_MOST_FRAMES = 40

_PACKAGE = os.path.dirname(__file__) + os.sep
STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
PROCESS_START = STANDARD_LIBRARY + "multiprocessing/process.py"
_PLUMBING = (
    "/runpy.py",
    "/torch/_ops.py",
    "/torch/distributed/c10d_logger.py",
    "/torch/overrides.py",
    "/torch/utils/_contextlib.py",
    "/typing_extensions.py",
    STANDARD_LIBRARY + "contextlib.py",
    STANDARD_LIBRARY + "warnings.py",
)
_CALLS = tuple(
    f"/torch/distributed/{name}.py"
    for name in ("distributed_c10d", "_functional_collectives", "device_mesh", "nn/functional")
)


class Owner(enum.IntEnum):
    NOBODY = 0  # plumbing that no report shows
    CALLS = 1  # the functions of torch.distributed that users call
    PLATFORM = 2  # Python and the rest of torch
    LIBRARY = 3
    USER = 4


@functools.cache
def owner_of(file: str) -> Owner:
    if file.startswith((_PACKAGE, "<frozen ", "<string>")) or file.endswith(_PLUMBING):
        return Owner.NOBODY
    if file.endswith(_CALLS):
        return Owner.CALLS
    if "-packages/" in file:
        return Owner.PLATFORM if "-packages/torch/" in file else Owner.LIBRARY
    return Owner.PLATFORM if file.startswith(STANDARD_LIBRARY) else Owner.USER


def owner_of_frame(frame: FrameType) -> Owner:
    return owner_of(frame.f_code.co_filename)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def program_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The user's and the libraries', without those of Python and torch."""
    return (each for each in frames_from(frame) if owner_of_frame(each) >= Owner.LIBRARY)


def loading_module(frame: FrameType | None) -> str:
    """The name of the innermost one whose top level is running."""
    loading = next((each for each in frames_from(frame) if each.f_code.co_name == "<module>"), None)
    return loading.f_globals.get("__name__", "") if loading else ""


def build(places: Iterable[tuple[str, int, str]]) -> tuple[str, Stack]:
    """The call of torch.distributed that the places lie in, if any, and the stack above it."""
    name = ""
    stack: Stack = []
    for file, line, function in places:
        if (
            function == "_bootstrap" and file == PROCESS_START
        ):  # a forked process also has the frames of its parent
            break
        owner = owner_of(file)
        if owner is Owner.CALLS and not stack:
            if not function.startswith(("_", "<")):
                name = function
        elif owner is Owner.USER or (owner and len(stack) < _MOST_LIBRARY_FRAMES):
            stack.append((text_of(file), line, function, owner is not Owner.USER))
    return name, stack[:_MOST_FRAMES]


def call_and_stack(frame: FrameType | None) -> tuple[str, Stack]:
    return build(
        (each.f_code.co_filename, each.f_lineno or 0, each.f_code.co_name)
        for each in frames_from(frame)
    )


def call_and_caller(frame: FrameType | None) -> tuple[str, Stack]:
    """The same with one frame, at a tenth of the cost."""
    name = ""
    while frame is not None:
        code = frame.f_code
        owner = owner_of(code.co_filename)
        if owner > Owner.CALLS:
            place = text_of(code.co_filename), frame.f_lineno or 0, code.co_name, owner < Owner.USER
            return name, [place]
        if owner and code.co_name[0] not in "_<":
            name = code.co_name
        frame = frame.f_back
    return name, []


def stack_of(frame: FrameType | None) -> Stack:
    return call_and_stack(frame)[1]


def program_stack(frame: FrameType | None) -> Stack:
    """Without the frames of Python and torch that lie inside the program's innermost."""
    return stack_of(next(program_frames(frame), frame))


def stack_of_exception(error: BaseException) -> Stack:
    steps = reversed(list(traceback.walk_tb(error.__traceback__)))
    return build((f.f_code.co_filename, line or 0, f.f_code.co_name) for f, line in steps)[1]


def text_of(text: str) -> str:
    """The same text, with an escape for whatever UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def describe_exception(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = "(its text cannot be made)"
    return text_of(type(error).__name__ + (f": {message}" if message else ""))
