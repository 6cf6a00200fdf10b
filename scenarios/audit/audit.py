"""Checks every public metric of torchmetrics, ignite and torcheval, and replays each finding on Gloo.

    python scenarios/audit/audit.py [--only TEXT] [--out DIR] [LIBRARY ...]

It writes DIR/LIBRARY.json, with each failing case and its standalone script beside it.
"""

import argparse
import importlib
import json
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from configuration import Configuration

import ranksim

LIBRARIES = ("torchmetrics", "ignite", "torcheval")
_HANG_AFTER_S = 4


def _check(make: Callable[[], Any], data: Any, **keywords: Any) -> ranksim.Report:
    try:
        return ranksim.check_metric(make, data, **keywords)
    except (ranksim.Failure, ranksim.Undecided) as stopped:
        return stopped.report


def _without_cache(make: Callable[[], Any]) -> Callable[[], Any]:
    def make_without_cache() -> Any:
        metric = make()
        for each in metric.modules():
            each.compute_with_cache = False
        return metric

    return make_without_cache


def _search(make: Callable[[], Any], data: Any, folder: Path) -> dict[str, Any]:
    report = _check(make, data, out=folder)
    row = {"verdict": report.verdict, "report": str(report)}
    if report.verdict == "finding":
        found = report.to_dict()
        case = found["case_file"]
        replayed = _check(make, data, out=folder, case=case, backend="gloo", timeout=_HANG_AFTER_S)
        row.update(
            kind=found["findings"][0]["kind"],
            shards=found["shards"],
            case=case,
            real=replayed.to_dict().get("real"),
        )
    return row


def examine(configuration: Configuration, folder: Path) -> dict[str, Any]:
    """A metric's own verdict. What only torchmetrics' cached compute causes goes under "cache"."""
    make, data = configuration.make, configuration.data
    row = _search(make, data, folder)
    if row["verdict"] == "finding" and isinstance(make(), torch.nn.Module):
        make, folder = _without_cache(make), folder / "without-cache"
        if _check(make, data, out=folder, case=row["case"]).verdict != "finding":
            row = {**_search(make, data, folder), "cache": row}
    return {"name": configuration.name, **row}


def _describe(row: dict[str, Any]) -> str:
    real = f", on Gloo {row['real']['outcome']}" if row.get("real") else ""
    cache = f"; with the cache, {_describe(row['cache'])}" if "cache" in row else ""
    return f"{row.get('kind', row['verdict'])}{real}{cache}"


def audit(library: str, only: str, out: Path) -> bool:
    """Returns whether the library could be audited, and every public metric was accounted for."""
    try:
        listed = importlib.import_module(f"of_{library}")
    except (ImportError, AttributeError) as error:
        print(f"{library} does not import on torch {torch.__version__}: {error}", file=sys.stderr)
        return False
    configurations = listed.configurations()
    accounted = {each.covers for each in configurations} | set(
        " ".join(listed.LEFT_OUT.values()).split()
    )
    if missing := sorted(listed.public_metrics() - accounted):
        print(f"{library} has metrics that the audit lacks: {', '.join(missing)}", file=sys.stderr)

    rows = []
    chosen = [each for each in configurations if only in each.name]
    for number, configuration in enumerate(chosen, start=1):
        folder = out / library / f"{configurations.index(configuration)}-{configuration.covers}"
        rows.append(row := examine(configuration, folder))
        print(f"[{number}/{len(chosen)}] {library} {row['name']}: {_describe(row)}", flush=True)
    out.mkdir(parents=True, exist_ok=True)
    summary = {
        "library": library,
        "version": listed.VERSION,
        "torch": torch.__version__,
        "left_out": listed.LEFT_OUT,
    }
    (out / f"{library}.json").write_text(json.dumps({**summary, "rows": rows}, indent=1))
    print(f"{library} {listed.VERSION}: {dict(Counter(row['verdict'] for row in rows))}")
    return not missing


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("libraries", metavar="LIBRARY", nargs="*", default=LIBRARIES)
    parser.add_argument(
        "--only", metavar="TEXT", default="", help="only configurations with this in their name"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, default=Path("build/audit"))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    complete = [audit(library, given.only, given.out) for library in given.libraries]
    return 0 if all(complete) else 3


if __name__ == "__main__":
    sys.exit(main())
