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
    "time": None,
    "seed": 0,
    "rules": None,
    "backend": "sim",
    "rtol": None,
    "atol": None,
    "compare": None,
    "result": "all",
    "strict": False,
    "case": None,
    "scalars": "auto",
    "layouts": "any",
    "allow": (),
    "shard": True,
    "timeout": 60,
    "out": ".ranksim",
}


@dataclass(frozen=True)
class Settings:
    options: _options.Options
    ranks: list[int]  # ascending
    cases: int
    time_s: float | None
    layouts: str
    tolerance: tuple[float, float] | None
    compare: Callable[[Any, Any], object] | None
    result: str
    case: str | None
    scalars: str
    shards: bool
    out: str

    @property
    def needs_whole_stacks(self) -> bool:
        """To see crossed calls with no result to show them, or to tell whether a place is allowed."""
        return self.result == "none" or any("@" in each for each in self.options.allow)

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
            "scalars": ("auto", "given", "mixed"),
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
        layouts = _core.parse_layouts(str(values["layouts"]))
        if layouts != "any" and not values["shard"]:
            raise ValueError(
                "layouts is for batches that the check makes; with shard=False it makes none"
            )
        time_s = (
            None if values["time"] is None else _core.parse_seconds("--time", str(values["time"]))
        )
        if time_s and "cases" not in {**_defaults.values, **given}:
            values["cases"] = 2**62
        names = "seed", "rules", "backend", "strict", "timeout", "allow"
        shared = {name: values[name] for name in names}
        return Settings(
            options=_options.Options.checked(**shared),
            ranks=_options.rank_counts(values["ranks"]),
            cases=_core.parse_count("--cases", str(values["cases"]), 1, 2**63 - 1),
            time_s=time_s,
            layouts=layouts,
            tolerance=tolerance if given.keys() & {"rtol", "atol"} else None,
            compare=values["compare"],
            result=values["result"],
            case=values["case"] and _options.check_utf8("case", os.fsdecode(values["case"])),
            scalars=values["scalars"],
            shards=bool(values["shard"]),
            out=_options.check_utf8("out", os.fsdecode(values["out"])),
        )


def standard_of(settings: Settings, result: str | None = None) -> _core.Standard:
    options = settings.options
    return _core.Standard(
        result or settings.result,
        settings.tolerance,
        options.strict,
        options.allow,
        not settings.shards,
    )
