"""Reads the command line of ranksim-torch."""

import argparse
import importlib.util
import os
from typing import Any, NoReturn

from ranksim import _core, _options
from ranksim._cli import torchrun_flags
from ranksim._launch import scripts
from ranksim._launch.tasks import Form, Script
from ranksim._rank import stacks

_COMMANDS = ("run", "fuzz", "replay")

_EXAMPLES = """\
examples:
  ranksim-torch run --nproc-per-node 8 train.py --epochs 1
  ranksim-torch run spawns_its_own_ranks.py
  ranksim-torch run -n 2 --pdb 1 train.py
  ranksim-torch fuzz --ranks 2-8 evaluate.py
  ranksim-torch replay .ranksim/CASE.json --backend gloo

exit codes: 0 clean; 1 a finding; 2 a wrong call or bad input; 3 undecided"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **kwargs
        )

    def error(self, message: str) -> NoReturn:
        raise _core.InputError(f"{stacks.text_of(message)}; see {self.prog} --help")


def _add_common(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--seed", metavar="N", help="decides the schedule, hash seeds and generators (default 0)")
    add("--rules", metavar="nccl|gloo", help="in place of those of the back end that is asked for")
    add("--backend", metavar="sim|gloo|nccl", default="sim", help="also run on a real library")
    add("--timeout", metavar="S", default="60", help="seconds without a call that make a stall")
    add("--strict", action="store_true", help="count warnings as errors")
    add(
        "--allow",
        metavar="KIND[@FILE[:LINE]]",
        action="append",
        default=[],
        help="make such findings notices; may be repeated",
    )
    add("--out", metavar="DIR", default=".ranksim", help="where a search keeps its cases")
    add("--json", metavar="FILE", help="also write the report as JSON")
    add("--junit", metavar="FILE", help="also write the report as JUnit XML")
    add(
        "--html",
        metavar="FILE",
        help="also write the report as a page, with a picture of the calls",
    )


def _add_script(command: argparse.ArgumentParser) -> None:
    torchrun_flags.add_forms(command)
    _add_common(command)
    command.add_argument("words", metavar="SCRIPT [ARG ...]", nargs=argparse.REMAINDER)


def _add_ranks(command: argparse.ArgumentParser, placeholder: str, meaning: str) -> None:
    command.add_argument("-n", "--ranks", metavar=placeholder, help=meaning)
    torchrun_flags.add_rest(command)


def _add_one_run(command: argparse.ArgumentParser) -> None:
    command.add_argument("--pdb", metavar="RANK", help="after a finding, debug this rank")
    command.add_argument(
        "--time", metavar="S", help="end a run that is still going then, as undecided"
    )
    _add_script(command)


def _build() -> _Parser:
    parser = _Parser(
        prog="ranksim-torch",
        description="Runs a PyTorch program on virtual ranks, and names the fault that would hang it.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"ranksim {_core.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, parser_class=_Parser)
    usage = "ranksim-torch {} [FLAG ...] SCRIPT [ARG ...]"

    run = commands.add_parser(
        "run", usage=usage.format("run"), help="run a script, as torchrun would"
    )
    _add_ranks(run, "N", "ranks in all; without it the script runs once and starts its own")
    _add_one_run(run)

    fuzz = commands.add_parser(
        "fuzz", usage=usage.format("fuzz"), help="try many rank counts and seeds"
    )
    _add_ranks(fuzz, "4|1-8|2,4,8", "the rank counts to try (default 1-4)")
    fuzz.add_argument("--cases", metavar="N", help="how many to try (default 100)")
    fuzz.add_argument("--time", metavar="S", help="stop after this many seconds")
    fuzz.add_argument("-j", "--jobs", metavar="N", default="1", help="cases at a time")
    fuzz.add_argument("--part", metavar="I/N", default="0/1", help="take the I-th of N parts")
    _add_script(fuzz)

    replay = commands.add_parser(
        "replay",
        usage="ranksim-torch replay CASE.json [FLAG ...] [SCRIPT [ARG ...]]",
        help="run a saved case again",
        description="Runs a case on its own script if that is in this project, or else on SCRIPT.",
    )
    replay.add_argument("case", metavar="CASE.json")
    _add_one_run(replay)
    return parser


def checked_script(script: Script) -> Script:
    name = stacks.text_of(script.name)
    if script.form is Form.MODULE and scripts.file_of(script) is None and "." not in script.name:
        if importlib.util.find_spec(script.name) is None:
            raise _core.InputError(f"there is no module named {name}")
    elif script.form is Form.PROGRAM and scripts.file_of(script) is None:
        raise _core.InputError(f"{name}: no such program, or it is not executable")
    elif script.form is Form.FILE and not os.path.exists(script.name):
        raise _core.InputError(f"{name}: no such script")
    return script


def _read_script(given: argparse.Namespace) -> Script | None:
    words = given.words[1:] if given.words[:1] == ["--"] else given.words
    if given.module and given.no_python:
        raise _core.InputError("-m needs Python, so it cannot go with --no-python")
    form = Form.MODULE if given.module else Form.PROGRAM if given.no_python else Form.FILE
    if words:
        return checked_script(Script(words[0], tuple(words[1:]), form))
    if given.command != "replay" or form is not Form.FILE:
        raise _core.InputError(f"give a script; see ranksim-torch {given.command} --help")
    return None


def _check_texts(given: argparse.Namespace) -> None:
    """The script's words may hold any bytes, and Options checks those of --allow."""
    for name, value in vars(given).items():
        if isinstance(value, str):
            _options.check_utf8("the case's name" if name == "case" else "--" + name, value)


def parse(argv: list[str]) -> argparse.Namespace:
    if argv and argv[0] not in (*_COMMANDS, "-h", "--help", "--version") and not argv[0].isalpha():
        argv = ["run", *argv]  # so that it can stand in torchrun's place
    given = _build().parse_args(argv)
    if given.command == "replay" and "--" not in argv[: len(argv) - len(given.words)]:
        after_case = _Parser(prog="ranksim-torch replay")  # flags may follow the case too
        _add_one_run(after_case)
        after_case.parse_args(given.words, given)
    _check_texts(given)
    given.options = _options.Options.checked(
        given.seed or 0, given.rules, given.backend, given.strict, given.timeout, given.allow
    )
    given.time_s = None if given.time is None else _core.parse_seconds("--time", given.time)
    given.reports = [each for each in (given.json, given.junit, given.html) if each]
    if getattr(given, "pdb", None) is not None:
        given.pdb = _core.parse_count("--pdb", given.pdb, 0, _core.MOST_RANKS - 1)
    if given.command == "fuzz" and given.options.backend != "sim":
        raise _core.InputError("fuzz only simulates; replay its case with --backend")
    given.script = _read_script(given)
    if given.command != "replay":
        torchrun_flags.read_ranks(given)
    return given
