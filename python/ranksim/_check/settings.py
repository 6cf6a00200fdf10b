"""The keywords of a check."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ranksim import _core, _defaults, _options

_KEYWORDS: dict[str, Any] = {
    "ranks": (1, 4),
    "cases": 100,
    "seed": 0,
    "rules": None,
    "backend": "sim",
    "rtol": None,
    "atol": None,
    "compare": None,
    "result": "all",
    "strict": False,
    "case": None,
    "scalars": "given",
    "shard": True,
    "timeout": 60,
    "out": ".ranksim",
}


@dataclass(frozen=True)
class Settings:
    options: _options.Options
    ranks: tuple[int, int]
    cases: int
    tolerance: tuple[float, float] | None
    compare: Callable[[Any, Any], object] | None
    result: str
    case: str | None
    mixed: bool
    shards: bool
    out: str

    @staticmethod
    @_options.as_keywords()
    def checked(**given: Any) -> "Settings":
        for name in given.keys() - _KEYWORDS.keys():
            raise TypeError(f"there is no keyword {name!r}; there are {', '.join(_KEYWORDS)}")
        given = {name: value for name, value in given.items() if value is not None}
        values = {**_KEYWORDS, **_defaults.values, **given}
        if "backend" not in given and values["backend"] != "sim":
            values["rules"] = None  # the flag asks for another library than the test did
        elif values["backend"] == "sim":
            values["rules"] = values["rules"] or "nccl"
        for name, choices in {
            "result": ("all", "root", "none"),
            "scalars": ("given", "mixed"),
        }.items():
            if values[name] not in choices:
                raise ValueError(
                    f"{name} is one of {', '.join(map(repr, choices))}, not {values[name]!r}"
                )
        if values["compare"] is not None and not callable(values["compare"]):
            raise TypeError("compare is a function of the actual and the expected result")
        tolerance = given.get("rtol", 1e-5), given.get("atol", 1e-8)
        if not all(hasattr(each, "__float__") and 0 <= each < math.inf for each in tolerance):
            raise ValueError(f"rtol and atol are numbers from 0 up, not {tolerance}")
        shared = {name: values[name] for name in ("seed", "rules", "backend", "strict", "timeout")}
        return Settings(
            options=_options.Options.checked(**shared),
            ranks=_options.rank_range(values["ranks"]),
            cases=_core.parse_count("--cases", str(values["cases"]), 1, 2**63 - 1),
            tolerance=tolerance if given.keys() & {"rtol", "atol"} else None,
            compare=values["compare"],
            result=values["result"],
            case=values["case"] and os.fspath(values["case"]),
            mixed=values["scalars"] == "mixed",
            shards=bool(values["shard"]),
            out=os.fspath(values["out"]),
        )
