"""What a rank tells of itself. sim/watch/observations.hpp says what each field means."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from ranksim._core import FileVerb
from ranksim._rank import session
from ranksim._stacks import Stack


class FileUse(NamedTuple):
    kind: FileVerb
    path: str
    polls: bool
    stack: Stack


class Slept(NamedTuple):
    seconds: float
    stack: Stack


class AliasedOutputs(NamedTuple):
    call: str
    first: int
    second: int
    stack: Stack


class Replicas(NamedTuple):
    id: int
    ranks: Sequence[int]
    is_ddp: bool
    parameters: list[str]
    buffers: list[str]
    stack: Stack


class ReplicaStep(NamedTuple):
    id: int
    before: list[int]
    gradients: list[int]
    after: list[int]
    rates: list[float]
    stack: Stack


class Averaging(NamedTuple):
    ranks: Sequence[int]


class Pass(NamedTuple):
    origin: str
    loader: int
    turn: int
    made_at: Stack
    dataset: int
    subset: int
    dataset_size: int
    batch_size: int
    is_split: bool
    shuffles: bool
    trains: bool
    is_complete: bool
    began_at: int
    entered: int
    indices: list[int]
    samples: list[int]


class Printed(NamedTuple):
    text: str
    is_expected: bool
    batches: int
    is_midway: bool
    stack: Stack


class Exchange(NamedTuple):
    call: str
    given: int
    lineage: int
    input: list[float]
    output: list[float]
    stack: Stack


class UnusedResult(NamedTuple):
    call: str
    given: int
    made: str
    stack: Stack


class Stepped(NamedTuple):
    parameters: int


class Circumstances(NamedTuple):
    draws: int
    late_draws: int
    drawn_at: Stack
    statistics: int
    epsilon: float
    trains_by_hand: bool


class StepInputs(NamedTuple):
    rank: int
    entry: str
    moments: list[float]
    generators: int
    normalizes_locally: bool
    is_joining: bool
    is_lossy: bool
    loss: float
    backward: Stack


class GradientGap(NamedTuple):
    parameter: str
    rank: int
    holders: int
    expected: float
    got: float
    product: float
    gap: float
    gap_of_sum: float
    gap_of_mean: float


class ComparedStep(NamedTuple):
    many: list[StepInputs]
    all_took_it: bool
    one: StepInputs
    had_same_batches: bool
    odd_parameter: str
    odd_copy: str
    unplaced: str
    odd_buffer: str
    gaps: list[GradientGap]
    epsilon: float
    stack: Stack


Observation = (
    FileUse
    | Slept
    | AliasedOutputs
    | Replicas
    | ReplicaStep
    | Averaging
    | Pass
    | Printed
    | Exchange
    | UnusedResult
    | Stepped
    | Circumstances
    | ComparedStep
)

_PLACES = {kind: place for place, kind in enumerate(get_args(Observation))}


def own_rank() -> int | None:
    """None unless the calling thread stands for a running rank."""
    link = session.current
    return link.rank if link is not None and link.takes_turns else None


def tell(observation: Observation) -> None:
    if own_rank() is not None:
        session.active().client.observe(_PLACES[type(observation)], observation)
