"""Prints what other tools make of the faulty scripts among the tests, for docs/benchmarks.md.

A tool names a fault if the first error that it gives is about the fault itself.
"""

import csv
import json
import os
import runpy
import subprocess
import sys
import threading
from pathlib import Path

from ranksim import _core, _hash_seeds, _options
from ranksim._protocol import Script
from ranksim._script.runner import ScriptCase, ScriptRunner

FOLDER = Path(__file__).parents[2] / "tests" / "python" / "scripts"
TRUTH = csv.DictReader((FOLDER / "truth.tsv").read_text().splitlines(), delimiter="\t")
FAULTY = {row["name"]: int(row["ranks"]) for row in TRUTH if row["kinds"] != "clean"}
HANG_S = 3


def on_gloo(debug: str) -> dict[str, tuple[str, str]]:
    """By script, what ranksim finds and what the real run does."""
    os.environ["TORCH_DISTRIBUTED_DEBUG"] = debug
    seeds, told = tuple(_hash_seeds.derived(0, 2)), {}
    options = _options.from_flags(
        _core.Command.RUN, [("backend", "gloo"), ("timeout", str(HANG_S))]
    )
    for name, ranks in FAULTY.items():
        case = ScriptCase(Script(str(FOLDER / f"{name}.py")), ranks, 1, 0, seeds)
        with ScriptRunner(case.script, options, None) as runner:
            runner.warm(seeds)
            with runner.simulate(case, prints=False) as (outcome, _):
                found = json.loads(outcome.json())["findings"][0]["kind"]
            runner.add_real_run(case, outcome)
        real = json.loads(outcome.json())["real"]
        told[name] = found, f"{real['outcome']} {real['message'] or ''}"[:110]
    return told


def on_threads() -> None:
    """Runs each script on PyTorch's threaded group, in a fork of this process."""
    import torch
    import torch.distributed as dist
    from torch.testing._internal.distributed import multi_threaded_pg

    torch.set_num_threads(1)
    torch._C._distributed_c10d._set_thread_isolation_mode(True)
    multi_threaded_pg._install_threaded_pg()
    store, own, join, errors = dist.HashStore(), threading.local(), dist.init_process_group, []
    dist.init_process_group = lambda *_, **__: join(
        "threaded", rank=own.rank, world_size=own.size, store=store
    )
    threading.excepthook = lambda raised: errors.append(f"crash {raised.exc_value!r}"[:110])

    def be_rank(name: str, rank: int) -> None:
        own.rank, own.size = rank, FAULTY[name]
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")

    for name, ranks in FAULTY.items():
        if os.fork() == 0:
            threads = [threading.Thread(target=be_rank, args=(name, rank)) for rank in range(ranks)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join(HANG_S)
            ending = "hang" if any(thread.is_alive() for thread in threads) else "tolerated"
            print(f"\n{name}\t{errors[0] if errors else ending}", flush=True)
            os._exit(0)
        os.wait()


if sys.argv[1:] == ["--threads"]:
    on_threads()
else:
    lines = subprocess.run(
        [sys.executable, __file__, "--threads"], capture_output=True, text=True
    ).stdout
    threaded = dict(line.split("\t", 1) for line in lines.splitlines() if "\t" in line)
    plain, detail = on_gloo("OFF"), on_gloo("DETAIL")
    for script in FAULTY:
        print(
            f"| {script} | {plain[script][0]} | {plain[script][1]} | {detail[script][1]} | {threaded.get(script)} |"
        )
