"""What each command does."""

import dataclasses
import os
import sys

from ranksim import _cases, _core, _hash_seeds, _options, _stacks
from ranksim._protocol import Form, Script
from ranksim._script import case_files, own_scripts
from ranksim._script.arguments import Arguments, checked_script
from ranksim._script.runner import ScriptCase, ScriptRunner, file_of, source_of
from ranksim._script.target import ScriptTarget


class Commands:
    """Each returns its exit code."""

    def __init__(self, given: Arguments) -> None:
        self._given, self._options = given, given.options
        self.older_reports: _core.OlderReports | None = None

    def run(self) -> int:
        given, seed, script = self._given, self._options.seed, self._guarded(self._given.script)
        seeds = tuple(_hash_seeds.for_script(source_of(script), seed))
        ranks = given.rank_counts[0] if given.rank_counts else None
        return self._run_case(ScriptCase(script, ranks, given.nodes, seed, seeds), None)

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
        gpus = _cases.fields_of(saved)["gpus"]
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
        with ScriptRunner(script, options, longest_case_s) as runner:
            return self._publish(ScriptTarget(runner, script, self._given).search())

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
        with ScriptRunner(case.script, self._options, self._options.time_s) as runner:
            runner.warm(case.hash_seeds[: case.forked_ranks or 1])
            with runner.simulate(case, prints=not is_real) as (outcome, server):
                if saved is not None:
                    outcome.case_text = f"saved case: {case}"
                    outcome.compare_with_saved(saved)
                if not is_real:
                    code = self._publish(outcome)
                    if debugged is not None and code and not server.debug(debugged):
                        print(
                            f"note: rank {debugged} has ended or is in no call, so it cannot be debugged"
                        )
                    return code
            runner.add_real_run(case, outcome)
            return self._publish(outcome)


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
