"""Case files of the kind "script"."""

import glob
import os
import re

from ranksim import _cases, _core, _options
from ranksim._cases import Field
from ranksim._cli import own_scripts
from ranksim._launch import hash_seeds
from ranksim._launch.scripts import ScriptCase
from ranksim._launch.tasks import Form, Script
from ranksim._rank import stacks

_FIELDS = (
    "script",
    "module",
    "no_python",
    "arguments",
    "ranks",
    "nodes",
    "hash_seeds",
    "compare_hash_seeds",
)

# NUL, and the surrogates that do not stand for a byte.
_NO_BYTE = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")


def describe(case: ScriptCase) -> str:
    ranks = f"{case.ranks} rank{'s' * (case.ranks != 1)}" if case.ranks else "its own ranks"
    return f"{ranks}; seed {case.seed}; hash seeds {', '.join(map(str, case.hash_seeds))}"


def _name_of(script: Script) -> str:
    is_module = script.form is Form.MODULE
    return stacks.text_of(
        script.name if is_module else os.path.basename(script.name).removesuffix(".py")
    )


def save(outcome: _core.Outcome, case: ScriptCase, options: _options.Options, folder: str) -> None:
    fields = {
        "script": case.script.name,
        "module": case.script.form is Form.MODULE,
        "no_python": case.script.form is Form.PROGRAM,
        "arguments": case.script.arguments,
        "ranks": case.ranks,
        "nodes": case.nodes,
        "rules": options.rules,
        "strict": options.strict,
        "seed": case.seed,
        "hash_seeds": case.hash_seeds,
        "compare_hash_seeds": case.compares_hash_seeds,
    }
    _cases.save(outcome, folder, _name_of(case.script), "script", fields)


def replay_command(file: str, script: Script) -> str:
    named = "" if own_scripts.objection_to(script) is None else f" {script}"
    return stacks.text_of(f"ranksim-torch replay {_core.shell_word(file)}{named}")


def _word(field: Field) -> str:
    if _NO_BYTE.search(field.text()):
        field.refuse("no command line can hold this text")
    return field.text()


def read(file: str) -> tuple[ScriptCase, Field]:
    root = _cases.read(file, "script", *_FIELDS)
    form = Form.MODULE if root.get("module", Field.flag, False) else Form.FILE
    if root.get("no_python", Field.flag, False):
        form = Form.PROGRAM
    script = Script(
        _word(root["script"]), tuple(map(_word, root.optional_items("arguments"))), form
    )
    ranks = root.get("ranks", lambda field: field.count(1, _core.MOST_RANKS), None)
    nodes = root.get("nodes", lambda field: field.count(1, _core.MOST_RANKS), 1)
    if ranks and ranks % nodes:
        root["nodes"].refuse(f"{ranks} ranks do not divide among {nodes} nodes")
    seed = root.get("seed", Field.count, 0)
    seeds = _cases.hash_seeds_in(root)
    compares = root.get("compare_hash_seeds", Field.flag, False)
    return ScriptCase(
        script, ranks, nodes, seed, tuple(seeds or hash_seeds.derived(seed, 2)), compares
    ), root


def saved_for(script: Script, folder: str) -> list[tuple[ScriptCase, Field]]:
    found = []
    for file in sorted(
        glob.glob(
            glob.escape(os.path.join(folder, _core.case_file_prefix(_name_of(script)))) + "*.json"
        )
    ):
        try:
            found.append(read(file))
        except _core.OtherKindOfFile:
            continue
    return [(case, root) for case, root in found if case.script == script]
