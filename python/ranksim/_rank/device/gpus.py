"""Which virtual GPUs a process sees, and what happens when it first uses one."""

import itertools
import os
import sys
from dataclasses import dataclass
from typing import Any

import torch

from ranksim import _core, _stacks
from ranksim._protocol import GPUS, GPUS_ARE_HIDDEN
from ranksim._rank import runtime, session
from ranksim._rank.clues import generators
from ranksim._rank.device import registry, streams
from ranksim._rank.patching import replace

_FITS_STAND_IN = (torch.version.cuda or "").startswith(("12.", "13."))
_FEWEST_GUESSED = 2

# Holds the most ranks that a script without a launcher has been seen to start.
_STARTED = "RANKSIM_STARTED_RANKS"


@dataclass
class Questions:
    """What code outside torch has asked in this process."""

    about_presence: bool = False
    lowest_guess: int | None = None  # of the count, where nothing gave it


asked = Questions()


def obstacle() -> str | None:
    """Why a program can have no virtual GPU, if it cannot."""
    if not _FITS_STAND_IN:
        return (
            f"CUDA, with torch {torch.__version__}. Virtual GPUs need a build of torch for CUDA 12 or "
            "13, though no GPU: pip install --force-reinstall torch"
        )
    if os.environ.get(GPUS) == "0":
        return "CUDA, with --gpus 0"
    return None


def _given_count() -> int | None:
    given = os.environ.get(GPUS) or os.environ.get("LOCAL_WORLD_SIZE")
    return None if given is None else int(given)


def _guessed_count() -> int:
    in_use = torch._C._cuda_getDevice() + 1 if torch.cuda.is_initialized() else 0
    started = (int(os.environ.get(name, 0)) for name in (_STARTED, "WORLD_SIZE"))
    return max(_FEWEST_GUESSED, in_use, *started)


def note_ranks(count: int) -> None:
    """A script without a launcher has as many GPUs as it starts ranks."""
    if _given_count() is None:
        os.environ[_STARTED] = str(max(count, int(os.environ.get(_STARTED, 0))))


def has_started_ranks() -> bool:
    return int(os.environ.get(_STARTED, 0)) > 0


def _listed() -> list[int] | None:
    """CUDA ignores a list from its first entry that names no GPU. Without --gpus, all exist."""
    text = os.environ.get("CUDA_VISIBLE_DEVICES")
    if text is None:
        return None
    words = itertools.takewhile(str.isdecimal, map(str.strip, text.split(",")))
    end = int(os.environ.get(GPUS, sys.maxsize))
    return list(itertools.takewhile(end.__gt__, map(int, words)))


class _Visible:
    """The numbers of the GPUs on the node, by device index. CUDA reads the list once."""

    def __init__(self) -> None:
        self.is_frozen = self.is_in_use = False
        self._listed: list[int] | None = None

    def freeze(self) -> None:
        self._listed, self.is_frozen = self.listed(), True

    def listed(self) -> list[int] | None:
        return self._listed if self.is_frozen else _listed()

    def known_count(self) -> int | None:
        listed = self.listed()
        return 0 if obstacle() else _given_count() if listed is None else len(listed)


_visible = _Visible()


def count() -> int:
    known = _visible.known_count()
    return min(_guessed_count() if known is None else known, _core.MOST_GPUS)


def for_rank(rank: int) -> torch.device:
    """The one that PyTorch takes for a group that is given none."""
    if not count():
        raise RuntimeError("NCCL needs a GPU, and CUDA_VISIBLE_DEVICES shows none")
    return torch.device("cuda", rank % count())


def name_of(device: torch.device) -> str:
    """Equal on two ranks just if they mean one GPU."""
    listed = _visible.listed()
    name = f"GPU {listed[device.index] if listed else device.index}"
    has_nodes = os.environ.get("GROUP_WORLD_SIZE", "1") != "1"
    return f"{name} of node {os.environ.get('GROUP_RANK')}" if has_nodes else name


def describe_guess() -> str | None:
    """For a failure that may come of a count which nobody gave."""
    if asked.lowest_guess is None:
        return None
    return f"the count of GPUs, which was guessed as {asked.lowest_guess}; give it with --gpus"


def _is_from_outside_torch() -> bool:
    owners = (_stacks.owner_of(f.f_code.co_filename) for f in _stacks.frames_from(sys._getframe()))
    return next(filter(None, owners), _stacks.Owner.NOBODY) > _stacks.Owner.PLATFORM


def _are_hidden() -> bool:
    """Once a program has used one all the same, torch needs the truth. The program's answer stays."""
    return GPUS_ARE_HIDDEN in os.environ and (not _visible.is_in_use or _is_from_outside_torch())


def are_shown() -> bool:
    return not (obstacle() or _are_hidden() or _visible.listed() == [])


def _is_available(_original: object) -> bool:
    if _is_from_outside_torch():
        asked.about_presence = True
        if os.environ.get("PYTORCH_NVML_BASED_CUDA_CHECK") != "1":  # or else it starts no driver
            _visible.freeze()
    return are_shown()


def _device_count(_original: object) -> int:
    if _are_hidden():
        return 0
    if _visible.known_count() is None and _is_from_outside_torch():
        asked.lowest_guess = min(count(), asked.lowest_guess or count())
    return count()


def _tell_runtime(most: int) -> None:
    known = _visible.known_count()
    runtime.device().set_count(
        min(max(count(), runtime.USUAL_MOST_GPUS) if known is None else known, most)
    )


def enter_process() -> None:
    """Torch starts a thread for each device at its first backward pass, even on the CPU."""
    asked.about_presence, asked.lowest_guess, _visible.is_frozen = False, None, False
    if runtime.is_loaded():
        _tell_runtime(runtime.USUAL_MOST_GPUS)


def _start(original: Any) -> None:
    _visible.freeze()
    _visible.is_in_use = True
    if (_visible.known_count() or 0) > _core.MOST_GPUS:
        session.refuse(
            f"more than the {_core.MOST_GPUS} GPUs that PyTorch takes on a node; give --nnodes"
        )
    _tell_runtime(_core.MOST_GPUS)
    runtime.forget_allocator_settings()
    original()
    generators.seed_gpus()
    registry.install_kernels()
    streams.install()


def _start_processes(
    original: Any, function: Any, args: Any = (), nprocs: int = 1, *rest: Any, **options: Any
) -> Any:
    note_ranks(nprocs)
    return original(function, args, nprocs, *rest, **options)


def install() -> None:
    """A process that never uses a GPU pays for nothing more than this."""
    replace(torch.cuda, "is_available")(_is_available)
    replace(torch.cuda, "device_count")(_device_count)
    replace(torch._C, "_cuda_getDeviceCount", may_lack=True)(_device_count)
    replace(sys.modules["torch.multiprocessing.spawn"], "start_processes")(_start_processes)
    if _FITS_STAND_IN:
        replace(torch._C, "_cuda_init")(_start)
        streams.prepare()
        registry.turn_off_gpu_libraries()
