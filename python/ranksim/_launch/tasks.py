"""What a forked process is to do. These cross to the zygote, so they import torch only there."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Script:
    name: str  # a path, or a module's name
    arguments: tuple[str, ...] = ()
    is_module: bool = False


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
