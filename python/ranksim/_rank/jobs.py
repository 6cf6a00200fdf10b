"""What a rank that runs functions is given for one run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Payload:
    """A pickled function."""

    digest: bytes
    data: bytes  # empty if the rank has it from its last job


@dataclass(frozen=True)
class Job:
    payload: Payload
    arguments: tuple[object, ...]
    seed: int  # of the generators
    in_group: bool = True
    thorough: bool = True  # whether to gather what only a report needs
