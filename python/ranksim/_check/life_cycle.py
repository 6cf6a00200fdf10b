"""Takes a metric through its life, on one rank. Standalone scripts hold a copy of these functions."""

import inspect
from collections.abc import Callable
from typing import Any

LIFE_CYCLES = ("once", "continue", "reset")


def belongs_to(metric: object, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(metric).__mro__)


def sole_parameter(method: Any) -> str | None:
    """The name of its parameter, if it takes just one."""
    code = getattr(inspect.unwrap(method), "__code__", None)
    if code is not None and code.co_argcount > 2:  # a signature can cost as much as an update
        return None
    parameters = list(inspect.signature(method).parameters.values())
    is_sole = [each.kind for each in parameters] == [inspect.Parameter.POSITIONAL_OR_KEYWORD]
    return parameters[0].name if is_sole else None


def update(metric: Any, batch: Any) -> None:
    if isinstance(metric, dict) and not hasattr(metric, "compute"):
        for each in metric.values():
            update(each, batch)
        return
    sole = sole_parameter(metric.update)
    if isinstance(batch, tuple) and not (sole and len(batch) > 1):
        metric.update(*batch)
    elif isinstance(batch, dict) and not (sole and list(batch) != [sole]):
        metric.update(**batch)
    else:
        metric.update(batch)


def compute(metric: Any) -> Any:
    if isinstance(metric, dict) and not hasattr(metric, "compute"):
        return {name: compute(each) for name, each in metric.items()}
    if belongs_to(metric, "torcheval"):
        from torcheval.metrics.toolkit import sync_and_compute  # type: ignore[import-not-found, import-untyped, unused-ignore]

        return sync_and_compute(metric)
    return metric.compute()


def live(
    make: Callable[[], Any], rounds: list[list[Any]], resets: bool, keep: Callable[[Any], Any]
) -> Any:
    """Computes after each round of batches. `keep` copies a result before the metric can change it."""
    metric = make()
    results: list[object] = []
    for batches in rounds:
        if results and resets and hasattr(metric, "reset"):
            metric.reset()
        elif results and resets:
            metric = make()
        for batch in batches:
            update(metric, batch)
        results.append(keep(compute(metric)))
    return results
