"""A case file's own fields, as Python values. The schema in sim/cases checks them."""

import json
import os
from typing import Any, NoReturn

from ranksim import _core, _stacks


def fields_of(file: _core.CaseFile) -> dict[str, Any]:
    return {name: json.loads(text) for name, text in file.fields}


def path_of(file: _core.CaseFile) -> str:
    return _stacks.text_of(os.fsdecode(file.path))


def refuse(file: _core.CaseFile, field: str, problem: str) -> NoReturn:
    raise _core.InputError(f"{path_of(file)}: {field}: {problem}")


def draft(kind: _core.CaseKind, options: _core.Options, seed: int, **fields: Any) -> _core.CaseFile:
    texts = [
        (name, _stacks.text_of(json.dumps(value, ensure_ascii=False)))
        for name, value in fields.items()
        if value is not None and value is not False
    ]
    return _core.CaseFile(kind, options, seed, texts)
