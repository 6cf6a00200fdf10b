"""What each command does. Each returns its exit code."""

import dataclasses
import os
import sys
from argparse import Namespace

from ranksim import _cases, _core
from ranksim._cli import own_scripts, script_cases, script_search
from ranksim._cli.arguments import checked_script
from ranksim._launch import hash_seeds, scripts
from ranksim._launch.scripts import ScriptCase, ScriptRunner
from ranksim._launch.tasks import Form, Script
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


def _check_reports(given: Namespace, script: Script) -> None:
    inputs = [getattr(given, "case", ""), scripts.file_of(script) or "", *script.arguments]
    inputs += [each for each in given.reports if each.endswith(".py")]  # which it may import
    _core.check_report_files(given.reports, [*map(os.fsencode, inputs)])
    given.reports_are_ours = True


def _run_case(
    case: ScriptCase, options: Options, given: Namespace, saved: _cases.Field | None
) -> int:
    if given.pdb is not None and given.pdb >= (case.ranks or _core.MOST_RANKS):
        raise _core.InputError(f"--pdb: there is no rank {given.pdb} among {case.ranks}")
    _core.check_process_ranks(case.ranks or 1, 1)
    is_real = options.backend != "sim"
    with ScriptRunner(case.script, options, given.time_s) as runner:
        runner.warm(case.hash_seeds[: case.forked_ranks or 1])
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
    _check_reports(given, given.script)
    seeds = hash_seeds.for_script(scripts.source_of(given.script), seed)
    return _run_case(
        ScriptCase(given.script, ranks, given.nodes, seed, tuple(seeds)), given.options, given, None
    )


def _script_to_replay(saved: Script, named: Script | None, file: str) -> Script:
    """A command line may name anything. The case's own words go only to a script of this project."""
    if named is not None and (named.arguments or not saved.arguments):
        return named
    script = saved if named is None else dataclasses.replace(named, arguments=saved.arguments)
    if script.form is Form.FILE:
        checked_script(script)
    if objection := own_scripts.objection_to(script, file):
        raise _core.InputError(
            stacks.text_of(
                f"{file}: {script.name} {objection}, so a case alone may not run it. If you trust "
                f"this command, give it yourself: ranksim-torch replay {_core.shell_word(file)} {script}"
            )
        )
    return script


def replay(given: Namespace) -> int:
    case, root = script_cases.read(given.case)
    case = dataclasses.replace(
        case, script=_script_to_replay(case.script, given.script, given.case)
    )
    _check_reports(given, case.script)
    if given.seed is not None:
        case = dataclasses.replace(case, seed=given.options.seed)
    options = dataclasses.replace(
        given.options,
        rules=given.options.rules or _cases.rules_in(root),
        strict=given.strict or root.get("strict", _cases.Field.flag, False),
    )
    print(
        f"running {_core.printable(stacks.text_of(str(case.script)))}", file=sys.stderr, flush=True
    )
    return _run_case(case, options, given, root)


def fuzz(given: Namespace) -> int:
    _check_reports(given, given.script)
    longest_case_s = given.time_s and max(given.time_s, given.options.timeout_s)
    with ScriptRunner(given.script, given.options, longest_case_s) as runner:
        return publish(script_search.Search(runner, given).conclude(), given)
