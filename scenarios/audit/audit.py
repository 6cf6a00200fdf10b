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


def _report_of(check: Callable[[], ranksim.Report]) -> ranksim.Report:
    try:
        return check()
    except (ranksim.Failure, ranksim.Undecided) as stopped:
        return stopped.report


def examine(configuration: Configuration, folder: Path) -> dict[str, Any]:
    def check(**keywords: Any) -> ranksim.Report:
        return _report_of(
            lambda: ranksim.check_metric(
                configuration.make, configuration.data, out=folder, **keywords
            )
        )

    report = check()
    found = report.to_dict()
    row = {"name": configuration.name, "verdict": report.verdict, "report": str(report)}
    if report.verdict == "finding":
        replayed = check(case=found["case_file"], backend="gloo", timeout=_HANG_AFTER_S).to_dict()
        row.update(
            kind=found["findings"][0]["kind"], shards=found["shards"], real=replayed.get("real")
        )
    return row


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
        real = f", on Gloo {row['real']['outcome']}" if row.get("real") else ""
        print(
            f"[{number}/{len(chosen)}] {library} {row['name']}: "
            f"{row.get('kind', row['verdict'])}{real}",
            flush=True,
        )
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
