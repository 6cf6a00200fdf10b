"""Work that the zygote does once for all ranks. It saves their time, and the pages that they copy."""

import sys
import typing

_held: list[object] = []


def settle_libraries() -> None:
    """Does once what every rank would do alike, and holds on to what every rank would free."""
    checks = sys.modules.get("torchmetrics.utilities.imports")
    for name, check in vars(checks).items() if checks else ():
        if name.startswith(("_TORCH_GREATER", "_TORCH_LESS")):
            bool(check)  # it reads torch's version on first use

    rules = getattr(sys.modules.get("torch._dynamo.trace_rules"), "get_torch_obj_rule_map", None)
    if rules is not None and rules.cache_info().currsize:
        _held[:] = [rules()]  # init_process_group empties this cache

    # nanobind has these empty the caches of `typing` at exit, for a report that no rank makes.
    vars(typing).get("_cleanups", []).clear()
