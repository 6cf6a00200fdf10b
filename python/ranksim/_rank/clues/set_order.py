"""Has ranks go through sets of text in opposite orders, as their own hash seeds could make them."""

import contextlib
import enum
import sys
from collections.abc import Iterator
from typing import Any

from ranksim import _core, _stacks

_MOST_LISTED = 16  # items of a set; a larger one has another order under nearly any seed


def _as_hashed(item: object) -> object:
    """A literal with the same hash, or None if the hash is not known to follow the seed."""
    if isinstance(item, str | bytes):
        return str.__str__(item) if isinstance(item, str) else bytes(item)
    if isinstance(item, enum.Enum) and not isinstance(item, int):
        return item.name
    if isinstance(item, tuple) and any(_as_hashed(each) is not None for each in item):
        return tuple(each if type(each) is int else _as_hashed(each) for each in item)
    return None


@contextlib.contextmanager
def opposed(rank: int, log: str) -> Iterator[None]:
    """Each set that it orders becomes a line of the log."""

    def iterate(items: Any) -> Iterator[Any]:
        plain = (set if isinstance(items, set) else frozenset).__iter__
        if _stacks.owner_of(sys._getframe(1).f_code.co_filename) < _stacks.Owner.LIBRARY:
            return plain(items)
        listed = list(plain(items))
        hashed = [_as_hashed(each) for each in listed]
        if len(listed) < 2 or None in hashed:
            return plain(items)
        with open(log, "a") as file:
            file.write(ascii(sorted(hashed, key=ascii)[:_MOST_LISTED]) + "\n")
        return iter(sorted(listed, key=lambda each: ascii(_as_hashed(each)), reverse=rank % 2 == 1))

    _core.iterate_sets_by(iterate)
    try:
        yield
    finally:
        _core.iterate_sets_by(None)
