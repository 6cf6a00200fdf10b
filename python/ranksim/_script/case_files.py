"""Case files of the kind "script"."""

import dataclasses
import os

from ranksim import _cases, _core, _hash_seeds, _stacks
from ranksim._protocol import Dataset, Form, Script
from ranksim._script.runner import ScriptCase


def name_of(script: Script) -> str:
    is_module = script.form is Form.MODULE
    return _stacks.text_of(
        script.name if is_module else os.path.basename(script.name).removesuffix(".py")
    )


def draft(case: ScriptCase, options: _core.Options) -> _core.CaseFile:
    return _cases.draft(
        _core.CaseKind.SCRIPT,
        options,
        case.seed,
        script=case.script.name,
        module=case.script.form is Form.MODULE,
        no_python=case.script.form is Form.PROGRAM,
        arguments=case.script.arguments,
        ranks=case.ranks,
        nodes=case.nodes,
        gpus=options.gpus,
        hash_seeds=case.hash_seeds,
        compare_hash_seeds=case.compares_hash_seeds,
        compare=options.compares,
        expect=options.expected or None,
        skip=options.skipped or None,
        datasets=[*map(dataclasses.asdict, case.datasets)] or None,
    )


def script_in(file: _core.CaseFile) -> Script:
    fields = _cases.fields_of(file)
    form = Form.PROGRAM if fields["no_python"] else Form.MODULE if fields["module"] else Form.FILE
    return Script(fields["script"], tuple(fields["arguments"]), form)


def case_in(file: _core.CaseFile) -> ScriptCase:
    fields = _cases.fields_of(file)
    ranks, nodes = fields["ranks"], fields["nodes"]
    if ranks and ranks % nodes:
        _cases.refuse(file, "nodes", f"{ranks} ranks do not divide among {nodes} nodes")
    seeds = tuple(fields["hash_seeds"] or _hash_seeds.derived(file.seed, 2))
    datasets = (Dataset(**{**e, "variables": tuple(e["variables"])}) for e in fields["datasets"])
    return ScriptCase(
        script_in(file),
        ranks,
        nodes,
        file.seed,
        seeds,
        fields["compare_hash_seeds"],
        tuple(datasets),
    )
