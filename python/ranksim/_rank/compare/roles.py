"""Puts together what a rank does in each run of a comparison."""

import torch

from ranksim._protocol import Role, SimSettings
from ranksim._rank import clock, events, observations, session
from ranksim._rank.compare import batches, dropout, saving
from ranksim._rank.compare.batch_norm import BatchNormReplayer, StatisticsRecorder
from ranksim._rank.compare.exchanges import Exchanges
from ranksim._rank.compare.inputs import Inputs
from ranksim._rank.compare.output import Output
from ranksim._rank.compare.perturbing import Perturber
from ranksim._rank.compare.recording import Recorder
from ranksim._rank.compare.replaying import Replayer
from ranksim._rank.compare.spool import Spool
from ranksim._rank.observe import contents, replicas, steps
from ranksim._rank.observe.loaders import Loaders

# So that a figure of the memory in use moves as a timing does.
_BALLAST_BYTES = 32 << 20
_ballast: list[bytes] = []


class _StepCounter(steps.Listener):
    def after_step(self, step: steps.Step) -> None:
        if observations.own_rank() == 0:
            digests = map(contents.digest_of, step.parameters)
            observations.tell(observations.Stepped(contents.digest_of_all(digests)))


def _start_output(settings: SimSettings, stepping: steps.Steps, loaders: Loaders) -> Output:
    dropout.turn_off()
    stepping.listeners.append(_StepCounter())
    output = Output(settings.expected, settings.skipped, loaders)
    loaders.start()
    output.start()
    return output


def start_side(settings: SimSettings, stepping: steps.Steps, copies: replicas.Replicas) -> None:
    """For the many ranks, and for the one."""
    role, spool = settings.role, Spool(settings.spool)
    inputs, exchanges = Inputs(stepping, copies.are_inexact, role.is_alone), Exchanges(stepping)
    loaders: batches.ComparedLoaders
    if role.is_alone:
        loaders = batches.ReplayedLoaders(inputs, spool, settings.compared_ranks, role is Role.ONE)
        norms = BatchNormReplayer(spool, loaders)
        stepping.listeners += (
            Replayer(spool, settings.compared_ranks, inputs, loaders, norms),
            norms,
        )
    else:
        loaders = batches.RecordedLoaders(inputs, spool)
        stepping.listeners += Recorder(spool, inputs, loaders), StatisticsRecorder(spool)
        events.endings.append(
            lambda: spool.append(f"calls-{observations.own_rank()}", exchanges.uses)
        )
    _start_output(settings, stepping, loaders).before_line.append(exchanges.note_pause)
    loaders.before_batch.append(exchanges.note_pause)
    exchanges.before_each.append(inputs.note_exchange)
    inputs.start()
    exchanges.start()
    saving.start(lambda value: value)


def start_probe(settings: SimSettings, stepping: steps.Steps) -> None:
    """Only its output counts, so nothing sees its tensors' operations."""
    session.active().thorough = False
    torch.backends.mha.set_fastpath_enabled(False)  # as it is for a rank that is watched
    _start_output(settings, stepping, Loaders())
    if settings.role is Role.RECLOCKED:
        clock.speed_up()
        _ballast.append(b"\1" * _BALLAST_BYTES)
    else:
        perturber = Perturber(Spool(settings.spool), settings.role is Role.GENTLY_PERTURBED)
        perturber.start()
        saving.start(perturber.change_saved)
