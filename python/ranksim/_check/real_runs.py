"""Runs a check's cases on a real library, and compares their results with the simulated reference."""

import itertools
import pickle
from collections.abc import Sequence

from ranksim import _core
from ranksim._check.processes import Processes, ProcessSupply
from ranksim._check.row_cases import RowCase
from ranksim._check.subject import Variation
from ranksim._check.trials import Setup, Trials
from ranksim._pool import watchdog, workers


def add(
    outcome: _core.Outcome, setup: Setup, supply: ProcessSupply, cases: list[RowCase]
) -> RowCase | None:
    """Puts what happened into the outcome. Returns the case that failed, if one did."""
    backend = setup.settings.options.backend
    obstacles = {
        ranks: watchdog.obstacle(backend, ranks) for ranks in {len(case.shards) for case in cases}
    }
    runnable = sorted(
        (case for case in cases if not obstacles[len(case.shards)]),
        key=_processes_of,
    )
    left_out = [obstacle for _, obstacle in sorted(obstacles.items()) if obstacle]
    if left_out and not any(len(case.shards) > 1 for case in runnable):
        watchdog.Ending("skipped", message=left_out[0]).add_to(outcome, backend)
        return None
    if left_out:
        outcome.add_notice(f"{len(cases) - len(runnable)} cases were only simulated: {left_out[0]}")

    ending, failing = watchdog.Ending("agrees"), None
    for (ranks, seeds), alike in itertools.groupby(runnable, _processes_of):
        with supply.fresh(ranks, seeds) as processes:
            ending, failing = _run_in_one_group(
                setup, list(alike), supply.seeds_for(seeds), processes
            )
        if failing is not None:
            break
    ending.add_to(outcome, backend)
    return failing


def _processes_of(case: RowCase) -> tuple[int, tuple[int, ...]]:
    return len(case.shards), case.hash_seeds


def _run_in_one_group(
    setup: Setup, cases: list[RowCase], hash_seeds: Sequence[int], processes: Processes
) -> tuple[watchdog.Ending, RowCase | None]:
    options, ranks = setup.settings.options, len(cases[0].shards)
    on_gpus = options.on_gpus or options.backend == "nccl"
    trials = [Trials(setup, case, processes) for case in cases]
    jobs = [
        each.jobs(Variation(case.seed), on_gpu=on_gpus)
        for each, case in zip(trials, cases, strict=True)
    ]
    with watchdog.Watchdog(options.backend, options.timeout_s, prints=False) as watch:
        (watch.folder / "jobs").write_bytes(pickle.dumps(jobs))
        workers.fork_workers(watch.settings, ranks, hash_seeds, on_gpus)
        ending = watch.follow(ranks)
        for index, case in enumerate(cases):
            files = [watch.folder / f"result-{index}-{rank}" for rank in range(ranks)]
            if not all((watch.folder / f"done-{index}-{rank}").exists() for rank in range(ranks)):
                return ending, case
            if message := trials[index].judge_real([file.read_bytes() for file in files]):
                return watchdog.Ending("wrong_result", ending.hardware, message), case
    return ending, None if ending.outcome == "agrees" else cases[-1]
