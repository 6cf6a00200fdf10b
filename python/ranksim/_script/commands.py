"""What each command does."""

import dataclasses
import os
import sys

from ranksim import _cases, _core, _hash_seeds, _options, _stacks
from ranksim._core import Command, Grounds
from ranksim._protocol import Form, Script
from ranksim._script import case_files, own_scripts
from ranksim._script.arguments import Arguments, checked_script
from ranksim._script.comparison import Comparison
from ranksim._script.runner import COMPARED_RANKS, Run, ScriptCase, ScriptRunner, file_of, source_of
from ranksim._script.target import ScriptTarget


class _StartsRanks(Exception):
    """The script was given ranks that the user did not ask for, and starts its own."""


class Commands:
    """Each returns its exit code."""

    def __init__(self, given: Arguments) -> None:
        self._given, self._options = given, given.options
        self.older_reports: _core.OlderReports | None = None

    def run(self) -> int:
        return self._run_case(self._given_case(None), None)

    def compare(self) -> int:
        try:
            return self._run_case(self._given_case(COMPARED_RANKS), None)
        except _StartsRanks:
            return self._run_case(self._given_case(None), None)

    def _given_case(self, usual_ranks: int | None) -> ScriptCase:
        given, seed, script = self._given, self._options.seed, self._guarded(self._given.script)
        seeds = tuple(_hash_seeds.for_script(source_of(script), seed))
        ranks = given.rank_counts[0] if given.rank_counts else usual_ranks
        return ScriptCase(script, ranks, given.nodes, seed, seeds)

    def replay(self) -> int:
        given, options = self._given, self._options
        saved = _core.read_case_file(given.case, _core.CaseKind.SCRIPT)
        case = case_files.case_in(saved)
        case = dataclasses.replace(
            case,
            script=self._guarded(_script_to_replay(case.script, given.script, given.case)),
            seed=options.seed if options.has("seed") else case.seed,
        )
        flags = [("rules", saved.rules)] if saved.rules and not options.rules else []
        fields = _cases.fields_of(saved)
        if fields["compare"] and options.backend == "sim":
            flags += [("compare", ""), *((n, e) for n in ("expect", "skip") for e in fields[n])]
        gpus = fields["gpus"]
        flags += [("gpus", str(gpus))] if gpus is not None and options.gpus is None else []
        flags += [("strict", "")] * saved.strict
        self._options = _options.from_flags(given.command, [*options.given, *flags])
        print(
            f"running {_core.printable(_stacks.text_of(str(case.script)))}",
            file=sys.stderr,
            flush=True,
        )
        return self._run_case(case, saved)

    def fuzz(self) -> int:
        options, script = self._options, self._guarded(self._given.script)
        longest_case_s = options.time_s and max(options.time_s, options.timeout_s)
        with ScriptRunner(script, options, longest_case_s, repeats=True) as runner:
            return self._publish(ScriptTarget(runner, script, self._given).search())

    def diagnose(self) -> int:
        paths = [*map(os.fsencode, self._given.paths)]
        self.older_reports = _core.OlderReports(self._options, paths)
        return _core.diagnose(paths, self._options).publish(self._options)

    def _guarded(self, script: Script | None) -> Script:
        """Makes sure that no report replaces what the script needs."""
        assert script is not None
        inputs = [self._given.case, file_of(script) or "", *script.arguments]
        # It may import them.
        inputs += [each for each in self._options.report_files if each.endswith(".py")]
        self.older_reports = _core.OlderReports(self._options, [*map(os.fsencode, inputs)])
        return script

    def _publish(self, outcome: _core.Outcome) -> int:
        outcome.add_sources()
        return outcome.publish(self._options)

    def _run_case(self, case: ScriptCase, saved: _core.CaseFile | None) -> int:
        debugged, is_real = self._options.debugged_rank, self._options.backend != "sim"
        if debugged is not None and debugged >= (case.ranks or _core.MOST_RANKS):
            raise _core.InputError(f"--pdb: there is no rank {debugged} among {case.ranks}")
        _core.check_process_ranks(case.ranks or 1, 1)
        options = self._options
        if options.compares and is_real:
            raise _core.InputError("a comparison is only simulated; leave out --backend")

        def conclude(run: Run) -> int:
            outcome = run.outcome
            may_start_ranks = self._given.command is Command.COMPARE and not self._given.rank_counts
            if outcome.grounds is Grounds.STARTS_RANKS and may_start_ranks and case.ranks:
                raise _StartsRanks
            if saved is not None:
                outcome.case_text = f"saved case: {case}"
                outcome.compare_with_saved(saved)
            code = 0 if is_real else self._publish(outcome)
            if debugged is not None and code and not run.server.debug(debugged):
                print(f"note: rank {debugged} has ended or is in no call, so it cannot be debugged")
            return code

        # A run on a shortened dataset must not leave its checkpoint in place of a real one.
        repeats = options.compares or bool(case.datasets)
        with ScriptRunner(case.script, options, options.time_s, repeats) as runner:
            runner.warm(case.hash_seeds[: case.forked_ranks or 1])
            if options.compares:
                return Comparison(runner, case).judge(True, conclude)
            with runner.simulate(case, prints=not is_real) as run:
                code = conclude(run)
            if not is_real:
                return code
            runner.add_real_run(case, run)
            return self._publish(run.outcome)


def _script_to_replay(saved: Script, named: Script | None, file: str) -> Script:
    """A command line may name anything. The case's own words go only to a script of this project."""
    if named is not None and (named.arguments or not saved.arguments):
        return named
    script = saved if named is None else dataclasses.replace(named, arguments=saved.arguments)
    if script.form is Form.FILE:
        checked_script(script)
    if objection := own_scripts.objection_to(script, file):
        raise _core.InputError(
            _stacks.text_of(
                f"{file}: {script.name} {objection}, so a case alone may not run it. If you trust "
                f"this command, give it yourself: ranksim-torch replay {_core.shell_word(file)} {script}"
            )
        )
    return script
