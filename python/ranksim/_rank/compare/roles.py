"""Puts together what a rank does in each run of a comparison."""

from ranksim._protocol import Role, SimSettings
from ranksim._rank import clock, events, observations
from ranksim._rank.compare import batches, inputs, saving
from ranksim._rank.compare.batch_norm import BatchNormReplayer, StatisticsRecorder
from ranksim._rank.compare.exchanges import Exchanges
from ranksim._rank.compare.output import Output
from ranksim._rank.compare.perturbing import Perturber
from ranksim._rank.compare.recording import Recorder
from ranksim._rank.compare.replaying import Replayer
from ranksim._rank.compare.spool import Spool
from ranksim._rank.observe import contents, replicas, steps

# So that a figure of the memory in use moves as a timing does.
_BALLAST_BYTES = 32 << 20
_ballast: list[bytes] = []


class _Stepper(steps.Listener):
    """The last of the listeners."""

    def __init__(self, seen: inputs.Inputs) -> None:
        self._inputs = seen

    def on_optimizer(self) -> None:
        self._inputs.begin_step()

    def after_step(self, step: steps.Step) -> None:
        self._inputs.begin_step()
        if observations.own_rank() == 0:
            digests = map(contents.digest_of, step.parameters)
            observations.tell(observations.Stepped(contents.digest_of_all(digests)))


def start(settings: SimSettings, stepping: steps.Steps, copies: replicas.Replicas) -> None:
    role, spool, seen = settings.role, Spool(settings.spool), inputs.Inputs(copies.are_inexact)
    exchanges = Exchanges(stepping)
    loaders = batches.ComparedLoaders(seen)
    if role is Role.MANY:
        loaders = batches.RecordedLoaders(seen, spool)
        stepping.listeners += Recorder(spool, seen, loaders), StatisticsRecorder(spool)
        events.endings.append(
            lambda: spool.append(f"calls-{observations.own_rank()}", exchanges.uses)
        )
    elif role.is_alone:
        loaders = batches.ReplayedLoaders(seen, spool, settings.compared_ranks, role is Role.ONE)
        norms = BatchNormReplayer(spool, loaders)
        stepping.listeners += Replayer(spool, settings.compared_ranks, seen, loaders, norms), norms
    elif role is Role.RECLOCKED:
        clock.speed_up()
        _ballast.append(b"\1" * _BALLAST_BYTES)
    else:
        perturber = Perturber(next(spool.records("calls-0")), role is Role.GENTLY_PERTURBED)
        exchanges.listeners.append(perturber.on_exchange)
        perturber.start()
    exchanges.listeners.append(seen.note_exchange)
    saving.start(role in (Role.PERTURBED, Role.GENTLY_PERTURBED), role is Role.GENTLY_PERTURBED)
    output = Output(settings.expected, settings.skipped, loaders)
    output.before_line.append(exchanges.note_pause)
    loaders.before_batch.append(exchanges.note_pause)
    inputs.turn_off_dropout()
    for each in (seen, exchanges, loaders, output):
        each.start()
    stepping.listeners.append(_Stepper(seen))
    events.endings.append(
        lambda: seen.tell_circumstances(not role.is_alone, stepping.has_optimizer)
    )
