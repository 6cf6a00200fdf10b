"""Case files of the kind "script"."""

import glob
import os

from ranksim import _cases, _core, _options
from ranksim._cases import Field
from ranksim._launch import hash_seeds
from ranksim._launch.scripts import ScriptCase
from ranksim._launch.tasks import Script

_FIELDS = ("script", "module", "arguments", "ranks", "nodes", "hash_seeds", "compare_hash_seeds")


def describe(case: ScriptCase) -> str:
    ranks = f"{case.ranks} rank{'s' * (case.ranks != 1)}" if case.ranks else "its own ranks"
    return f"{ranks}; seed {case.seed}; hash seeds {', '.join(map(str, case.hash_seeds))}"


def _name_of(script: Script) -> str:
    return script.name if script.is_module else os.path.basename(script.name).removesuffix(".py")


def save(outcome: _core.Outcome, case: ScriptCase, options: _options.Options, folder: str) -> None:
    fields = {
        "script": case.script.name,
        "module": case.script.is_module,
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


def read(file: str) -> tuple[ScriptCase, Field]:
    root = _cases.read(file, "script", *_FIELDS)
    arguments = tuple(each.text() for each in root.optional_items("arguments"))
    script = Script(root["script"].text(), arguments, root.get("module", Field.flag, False))
    ranks = root.get("ranks", lambda field: field.count(1, _core.MOST_RANKS), None)
    nodes = root.get("nodes", lambda field: field.count(1, _core.MOST_RANKS), 1)
    if ranks and ranks % nodes:
        root["nodes"].refuse(f"{ranks} ranks do not divide among {nodes} nodes")
    seed = root.get("seed", Field.count, 0)
    seeds = [each.count(0, 2**32 - 1) for each in root.optional_items("hash_seeds")]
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
