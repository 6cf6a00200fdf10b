"""Starts all that watches a process of a script."""

from ranksim._protocol import Role
from ranksim._rank import sizes, watch
from ranksim._rank.compare import roles
from ranksim._rank.observe import files, loaders, replicas, steps
from ranksim._rank.session import Session


def start(link: Session) -> None:
    stepping, settings = steps.Steps(), link.settings
    stepping.start()
    if settings.role.is_probe:
        return roles.start_probe(settings, stepping)
    watch.needed()
    copies = replicas.Replicas(stepping)
    copies.start()
    if not settings.role.is_alone:
        link.swallowed.watch()
        files.start()
    if settings.role is Role.LEARNING:
        sizes.note_datasets(settings.spool)
    if settings.role.is_compared:
        return roles.start_side(settings, stepping, copies)
    return loaders.Loaders().start()
