"""torchrun's flags, so that ranksim-torch can stand in its place."""

import argparse
from typing import Any

from ranksim import _core

# Those that mean nothing on virtual nodes. --use-env is the old launcher's.
_IGNORED_SWITCHES = ("run-path", "standalone", "use-env", "virtual-local-rank")
_IGNORED_VALUES = (
    *("duplicate-stderr-filters", "duplicate-stdout-filters", "event-log-handler"),
    *("exit-barrier-timeout", "local-addr", "local-ranks-filter", "log-dir"),
    *("log-line-prefix-template", "logs-specs", "master-addr", "master-port", "max-restarts"),
    *("monitor-interval", "node-rank", "numa-binding", "print-completion", "rdzv-backend"),
    *("rdzv-conf", "rdzv-endpoint", "rdzv-id", "redirects", "role", "shutdown-timeout"),
    *("signals-to-handle", "start-method", "tee"),
)
_ALL = ("module", "nnodes", "no-python", "nproc-per-node", *_IGNORED_SWITCHES, *_IGNORED_VALUES)
_LETTERS = {"module": ["-m"], "redirects": ["-r"], "tee": ["-t"]}

_ONE_FOR_EACH_DEVICE = ("auto", "cpu", "gpu", "xpu")
_DEVICES_ON_NODE = 2


def _add(command: argparse.ArgumentParser, name: str, **how: Any) -> None:
    """As in torchrun, with _ for -, and cut short as far as no other flag begins so."""
    flag = command.add_argument(*_LETTERS.get(name, ()), "--" + name, **how)
    starts = [name[:end] for end in range(2, len(name) + 1)]
    unique = [start for start in starts if sum(each.startswith(start) for each in _ALL) == 1]
    others = {"--" + each for start in unique for each in (start, start.replace("-", "_"))}
    how = {**how, "dest": flag.dest, "help": argparse.SUPPRESS}
    command.add_argument(*sorted(others - {"--" + name}), **how)


def add_forms(command: argparse.ArgumentParser) -> None:
    _add(command, "module", action="store_true", help="SCRIPT is a module, as for python -m")
    _add(command, "no-python", action="store_true", help="SCRIPT is any program that starts Python")


def add_rest(command: argparse.ArgumentParser) -> None:
    _add(command, "nproc-per-node", metavar="N", help="ranks on each node, as for torchrun")
    _add(command, "nnodes", metavar="N", default="1", help="virtual nodes (default 1)")
    for name in _IGNORED_SWITCHES:
        _add(command, name, action="store_true", help=argparse.SUPPRESS)
    for name in _IGNORED_VALUES:
        _add(command, name, help=argparse.SUPPRESS)


def read_ranks(
    given: argparse.Namespace, counts: list[int], gpus: int | None
) -> tuple[int, tuple[int, ...]]:
    """The nodes and the rank counts, from these flags and the counts of --ranks."""
    ends = given.nnodes.split(":", 1)
    nodes = _core.parse_count("--nnodes", ends[0], 1, _core.MOST_RANKS)
    most_nodes = _core.parse_count("--nnodes", ends[-1], nodes, 2**31)
    shown = ",".join(map(str, counts))
    each = given.nproc_per_node
    if each is not None and each.strip().lower() in _ONE_FOR_EACH_DEVICE:
        each = None if counts else str(gpus or _DEVICES_ON_NODE)
    elif each is None and nodes > 1 and not counts:
        each = "1"
    if each is not None:
        on_node = _core.parse_count("--nproc-per-node", each, 1, 2**20)
        if counts and nodes <= counts[0] // on_node <= most_nodes:
            nodes = counts[0] // on_node
        total = [on_node * nodes]
        _core.check_process_ranks(total[0], 1)
        if counts not in ([], total):
            raise _core.InputError(f"--ranks says {shown}, but the nodes hold {total[0]}")
        counts = total
    if counts and given.command != "fuzz" and len(counts) != 1:
        raise _core.InputError(f"{given.command} takes one count of ranks; a range is for fuzz")
    if counts == [1] and (given.command == "compare" or ("compare", "") in (given.flags or ())):
        raise _core.InputError("a comparison with one rank needs 2 ranks or more")
    if counts and all(count % nodes for count in counts):
        raise _core.InputError(f"{shown} ranks do not divide among {nodes} nodes")
    return nodes, tuple(counts)
