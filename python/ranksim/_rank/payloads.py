"""A pickle in shared memory. Its large arrays are written once, and no rank copies them."""

import mmap
import os
import pickle
import weakref
from collections.abc import Sequence
from typing import Any


class MemoryFile:
    """Other processes can open it by its path, for as long as this object lives."""

    def __init__(self) -> None:
        descriptor = os.memfd_create("ranksim")
        weakref.finalize(self, os.close, descriptor)
        self.path = f"/proc/{os.getpid()}/fd/{descriptor}"


def _next_page(offset: int) -> int:
    return offset + -offset % mmap.PAGESIZE


def write(data: bytes, buffers: Sequence[pickle.PickleBuffer]) -> MemoryFile:
    payload = MemoryFile()
    with open(payload.path, "wb") as file:
        pickle.dump((data, [each.raw().nbytes for each in buffers]), file)
        for each in buffers:
            file.seek(_next_page(file.tell()))
            file.write(each.raw())
    return payload


def load(path: str) -> Any:
    with open(path, "rb") as file:
        data, sizes = pickle.load(file)
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        end = file.tell()
    buffers = []
    for size in sizes:
        end = _next_page(end) + size
        buffers.append(memory[end - size : end])
    return pickle.loads(data, buffers=buffers)
