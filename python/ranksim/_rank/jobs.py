"""What a rank that runs functions is given for one run, and what it answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle


class Job(NamedTuple):
    payload: str  # the file that holds the function
    arguments: tuple[object, ...]
    seed: int  # of the generators
    in_group: bool = True
    thorough: bool = True  # whether to gather what only a report needs
    set_log: str | None = (
        None  # if given, ranks go through sets in opposite orders, and list them here
    )


class Answer(NamedTuple):
    result: Any  # of types that plain pickle takes, which is several times quicker
    used_rng: bool


def pickled_result_of(function: Callable[[], object]) -> bytes:
    """For a result that may hold anything, such as an object of a test's own class."""
    return bytes(cloudpickle.dumps(function()))
