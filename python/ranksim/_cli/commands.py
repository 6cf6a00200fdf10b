"""What each command does. Each returns its exit code."""

import dataclasses
import os
import shlex
import sys
from argparse import Namespace

from ranksim import _cases, _core
from ranksim._cli import script_cases, script_search
from ranksim._cli.arguments import checked_script
from ranksim._launch import hash_seeds, scripts
from ranksim._launch.scripts import ScriptCase, ScriptRunner
from ranksim._options import Options
from ranksim._rank import stacks

_EXIT_CODES = {"clean": 0, "finding": 1, "undecided": 3}


def _print(text: str) -> bool:
    try:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    except OSError:
        with open(os.devnull, "wb") as nowhere:  # or Python would try again as it ends
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return False
    return True


def publish(outcome: _core.Outcome, given: Namespace) -> int:
    outcome.add_sources()
    colour = (
        sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    printed = _print(outcome.text(colour))
    for file, render in (
        (given.json, outcome.json),
        (given.junit, outcome.junit),
        (given.html, outcome.html),
    ):
        if file:
            _core.write_file(file, render())
    if not printed:
        raise _core.InputError("cannot write the report to standard output")
    return _EXIT_CODES[outcome.verdict]


def _run_case(
    case: ScriptCase, options: Options, given: Namespace, saved: _cases.Field | None
) -> int:
    if given.pdb is not None and given.pdb >= (case.ranks or _core.MOST_RANKS):
        raise _core.InputError(f"--pdb: there is no rank {given.pdb} among {case.ranks}")
    is_real = options.backend != "sim"
    with ScriptRunner(case.script, options) as runner:
        runner.warm(case.hash_seeds[: case.ranks or 1])
        with runner.simulate(case, not is_real, given.pdb, case.compares_hash_seeds) as run:
            outcome = script_search.with_hash_seeds_compared(runner, case, run)
            if saved is not None:
                outcome.case_text = "saved case: " + script_cases.describe(case)
                _cases.note_replay(outcome, saved)
            if not is_real:
                code = publish(outcome, given)
                if given.pdb is not None and code and not run.server.debug(given.pdb):
                    print(
                        f"note: rank {given.pdb} has ended or is in no call, so it cannot be debugged"
                    )
                return code
        runner.add_real_run(case, outcome)
        return publish(outcome, given)


def run(given: Namespace) -> int:
    seed, ranks = given.options.seed, given.rank_counts and given.rank_counts[0]
    seeds = hash_seeds.for_script(scripts.file_of(given.script), seed)
    return _run_case(
        ScriptCase(given.script, ranks, given.nodes, seed, tuple(seeds)), given.options, given, None
    )


def replay(given: Namespace) -> int:
    case, root = script_cases.read(given.case)
    if given.seed is not None:
        case = dataclasses.replace(case, seed=given.options.seed)
    options = dataclasses.replace(
        given.options,
        rules=given.options.rules or _cases.rules_in(root),
        strict=given.strict or root.get("strict", _cases.Field.flag, False),
    )
    script = checked_script(case.script)
    words = ["-m"] * script.is_module + [script.name, *script.arguments]
    print(
        f"running {_core.printable(stacks.text_of(shlex.join(words)))}", file=sys.stderr, flush=True
    )
    return _run_case(case, options, given, root)


def fuzz(given: Namespace) -> int:
    with ScriptRunner(given.script, given.options) as runner:
        return publish(script_search.Search(runner, given).conclude(), given)
