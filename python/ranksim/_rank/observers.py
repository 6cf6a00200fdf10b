"""Starts all that watches a process of a script."""

from ranksim._protocol import Role, SimSettings
from ranksim._rank import sizes
from ranksim._rank.compare import roles
from ranksim._rank.observe import files, loaders, replicas, steps


def start(settings: SimSettings) -> None:
    stepping = steps.Steps()
    copies = replicas.Replicas(stepping)
    stepping.start()
    copies.start()
    files.start()
    if settings.role.is_compared:
        roles.start(settings, stepping, copies)
    else:
        loaders.Loaders().start()
    if settings.role is Role.LEARNING:
        sizes.note_datasets(settings.spool)
