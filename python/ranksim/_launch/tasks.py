"""What a forked process is to do. These cross to the zygote, so they import torch only there."""

import enum
import shlex
from dataclasses import dataclass


class Form(enum.Enum):
    """Each with the flag that asks for it."""

    FILE = ""
    MODULE = "-m"
    PROGRAM = "--no-python"


@dataclass(frozen=True)
class Script:
    name: str  # a path, or a module's name
    arguments: tuple[str, ...] = ()
    form: Form = Form.FILE

    def __str__(self) -> str:
        """As on a command line."""
        flags = [self.form.value] if self.form.value else []
        dashes = ["--"] if self.name.startswith("-") else []
        return shlex.join([*flags, *dashes, self.name, *self.arguments])


@dataclass(frozen=True)
class RealSettings:
    address: str
    backend: str
    folder: str  # where the ranks meet, and leave word for the watchdog
    prints: bool = True


@dataclass(frozen=True)
class ScriptTask:
    script: Script
    rank: int
    ranks: int
    seed: int
    host: object  # session.Settings or RealSettings
    logs: bool
    launches: tuple[dict[str, str], ...] = ()  # for a program: each rank's variables

    def __call__(self) -> None:
        from ranksim._rank import program

        program.run(self)


@dataclass(frozen=True)
class WorkerTask:
    rank: int
    host: object

    def __call__(self) -> None:
        from ranksim._rank import worker

        worker.serve(self)
