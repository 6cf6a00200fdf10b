"""Reads the command line of ranksim-torch."""

import argparse
import os
from typing import Any, NoReturn

from ranksim import _core, _options
from ranksim._launch import scripts
from ranksim._launch.tasks import Script

_COMMANDS = ("run", "fuzz", "replay")

# torchrun's own, which mean nothing on virtual nodes.
_IGNORED_SWITCHES = ("standalone", "use-env")
_IGNORED_VALUES = [
    "local-addr",
    "local-ranks-filter",
    "log-dir",
    "master-addr",
    "master-port",
    "max-restarts",
    "monitor-interval",
    "node-rank",
    "rdzv-backend",
    "rdzv-conf",
    "rdzv-endpoint",
    "rdzv-id",
    "redirects",
    "role",
    "start-method",
    "tee",
]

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
        raise _core.InputError(f"{message}; see {self.prog} --help")


def _spellings(name: str) -> list[str]:
    return list(dict.fromkeys(("--" + name, "--" + name.replace("-", "_"))))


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


def _add_script(command: argparse.ArgumentParser, ranks: str, ranks_help: str) -> None:
    add = command.add_argument
    add("-n", "--ranks", metavar=ranks, help=ranks_help)
    add(*_spellings("nproc-per-node"), metavar="N", help="ranks on each node, as for torchrun")
    add("--nnodes", metavar="N", default="1", help="virtual nodes (default 1)")
    add("-m", "--module", action="store_true", help="SCRIPT is a module, as for python -m")
    for name in _IGNORED_SWITCHES:
        add(*_spellings(name), action="store_true", help=argparse.SUPPRESS)
    for name in _IGNORED_VALUES:
        add(*_spellings(name), help=argparse.SUPPRESS)
    _add_common(command)
    add("words", metavar="SCRIPT [ARG ...]", nargs=argparse.REMAINDER)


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
    _add_script(run, "N", "ranks in all; without it the script runs once and starts its own")

    fuzz = commands.add_parser(
        "fuzz", usage=usage.format("fuzz"), help="try many rank counts and seeds"
    )
    _add_script(fuzz, "4|1-8|2,4,8", "the rank counts to try (default 1-4)")
    fuzz.add_argument("--cases", metavar="N", help="how many to try (default 100)")
    fuzz.add_argument("--time", metavar="S", help="stop after this many seconds")
    fuzz.add_argument("-j", "--jobs", metavar="N", default="1", help="cases at a time")
    fuzz.add_argument("--part", metavar="I/N", default="0/1", help="take the I-th of N parts")

    replay = commands.add_parser("replay", help="run a saved case again")
    replay.add_argument("case", metavar="CASE.json")
    _add_common(replay)
    for command in (run, replay):
        command.add_argument("--pdb", metavar="RANK", help="after a finding, debug this rank")
    return parser


def checked_script(script: Script) -> Script:
    if script.is_module and scripts.file_of(script) is None and "." not in script.name:
        import importlib.util

        if importlib.util.find_spec(script.name) is None:
            raise _core.InputError(f"there is no module named {script.name}")
    elif not script.is_module and not os.path.exists(script.name):
        raise _core.InputError(f"{script.name}: no such script")
    return script


def _read_ranks(given: argparse.Namespace) -> None:
    given.nodes = _core.parse_count("--nnodes", given.nnodes, 1, _core.MOST_RANKS)
    given.rank_counts = None if given.ranks is None else _options.rank_counts(given.ranks)
    if given.nproc_per_node is not None or (given.nodes > 1 and given.ranks is None):
        each = _core.parse_count("--nproc-per-node", given.nproc_per_node or "1", 1, 2**20)
        total = _options.rank_counts(each * given.nodes)
        if given.rank_counts not in (None, total):
            raise _core.InputError(f"--ranks says {given.ranks}, but the nodes hold {total[0]}")
        given.rank_counts = total
    if given.rank_counts is not None:
        if given.command == "run" and len(given.rank_counts) != 1:
            raise _core.InputError("run takes one count of ranks; a range is for fuzz")
        if all(count % given.nodes for count in given.rank_counts):
            raise _core.InputError(f"{given.ranks} ranks do not divide among {given.nodes} nodes")


def parse(argv: list[str]) -> argparse.Namespace:
    if argv and argv[0] not in (*_COMMANDS, "-h", "--help", "--version") and not argv[0].isalpha():
        argv = ["run", *argv]  # so that it can stand in torchrun's place
    given = _build().parse_args(argv)
    given.options = _options.Options.checked(
        given.seed or 0, given.rules, given.backend, given.strict, given.timeout, given.allow
    )
    if getattr(given, "pdb", None) is not None:
        given.pdb = _core.parse_count("--pdb", given.pdb, 0, _core.MOST_RANKS - 1)
    if given.command == "fuzz" and given.options.backend != "sim":
        raise _core.InputError("fuzz only simulates; replay its case with --backend")
    if given.command != "replay":
        words = given.words[1:] if given.words[:1] == ["--"] else given.words
        if not words:
            raise _core.InputError(f"give a script; see ranksim-torch {given.command} --help")
        given.script = checked_script(Script(words[0], tuple(words[1:]), given.module))
        _read_ranks(given)
    return given
