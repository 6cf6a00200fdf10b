"""Prints what `compare` and the observed checks of `run` cost. The sides of a ratio take turns."""

import sys
import tempfile
from pathlib import Path

from compare import HERE, command, medians, peak_gib

JOB = str(HERE / "training_job.py")

# Python runs this first in each process that has it on its path.
WITHOUT_OBSERVERS = """
import sys
from ranksim._rank.patching import after_import
def start(link):
    sys.modules["ranksim._rank.watch"].needed()
    link.swallowed.watch()
name = "ranksim._rank.observers"
after_import(name, lambda: setattr(sys.modules[name], "start", start))
"""


def words(verb: str, width: int, epochs: int) -> list[str]:
    return [sys.executable, "-m", "ranksim", verb, "-n", "2", JOB, str(width), str(epochs)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text(WITHOUT_OBSERVERS)
        for width, epochs in (64, 1), (64, 10), (512, 2):
            bare, run, compared = medians(
                command("env", f"PYTHONPATH={folder}", *words("run", width, epochs)),
                command(*words("run", width, epochs)),
                command(*words("compare", width, epochs)),
            )
            print(
                f"width {width}, {50 * epochs} steps: run {run:.1f} s ({run / bare:.2f}x its time "
                f"without the checks), compare {compared:.1f} s ({compared / run:.2f}x)",
                flush=True,
            )
    for verb in "run", "compare":
        short, long = (peak_gib(*words(verb, 128, epochs)) for epochs in (2, 20))
        print(
            f"{verb}: {short:.2f} GiB over 100 steps, {long:.2f} over 1,000 ({long / short:.2f}x)"
        )


if __name__ == "__main__":
    main()
