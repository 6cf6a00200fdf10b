"""Has a process see the files through its run's scratch layer."""

import contextlib
import errno
import importlib.machinery
import os
from typing import Any

from ranksim import _core
from ranksim._rank.patching import replace

# What the kernel says of a change that an overlay cannot hold.
_REFUSALS = (errno.EROFS, errno.EXDEV, errno.EOVERFLOW, errno.EBUSY, errno.ENOSPC)


def enter(holder: int) -> None:
    real_root = os.open("/", os.O_PATH)
    _core.ScratchLayer.enter(holder)

    # Installed packages keep their bytecode, or each run would compile them again.
    @replace(importlib.machinery.SourceFileLoader, "set_data")
    def keep(original: Any, loader: object, path: str, *args: Any, **kwargs: Any) -> None:
        with contextlib.suppress(OSError):
            is_installed = "-packages/" in path and os.path.isabs(path)
            real_path = f"/proc/self/fd/{real_root}{path}" if is_installed else path
            original(loader, real_path, *args, **kwargs)


def is_refusal(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _REFUSALS
