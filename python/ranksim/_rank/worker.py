"""A rank that runs functions, one job after another."""

import contextlib
import functools
import os
import pickle
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from ranksim import _core
from ranksim._launch.tasks import RealSettings, WorkerTask
from ranksim._rank import (
    cuda,
    endings,
    generators,
    groups,
    leftovers,
    payloads,
    real,
    session,
    set_order,
    swallowed,
    watch,
)
from ranksim._rank.jobs import Answer, Job

_load = functools.cache(payloads.load)


def serve(task: WorkerTask) -> None:
    if not isinstance(task.host, RealSettings) or task.host.backend != "nccl":
        # Or else, with no GPU in sight, Accelerate would take each rank for a job of its own.
        os.environ.setdefault("ACCELERATE_USE_CPU", "true")
    if isinstance(task.host, RealSettings):
        _serve_for_real(task.rank, task.host)
    else:
        assert isinstance(task.host, session.Settings)
        _serve_simulated(task.rank, task.host)


def _do(job: Job, rank: int) -> bytes:
    body = _load(job.payload)
    generators.seed_all(_core.derive_seed(job.seed, rank))
    before = generators.fingerprint()
    with set_order.opposed(rank, job.set_log) if job.set_log else contextlib.nullcontext():
        result = body(*job.arguments)
    with torch._C.DisableTorchFunction():
        return pickle.dumps(Answer(result, generators.fingerprint() != before))


def _serve_simulated(rank: int, settings: session.Settings) -> None:
    link = session.start(settings)
    while True:
        ranks, job = pickle.loads(link.join(_core.Role.LAUNCHED, rank, 0))
        link.ranks, link.thorough = ranks, job.thorough
        os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(ranks)
        with contextlib.suppress(_core.Aborted):
            try:
                if job.thorough:
                    watch.needed()
                    swallowed.watch()
                if job.in_group:
                    groups.enter_ready_group()
                link.finish(_do(job, rank))
            except _core.Aborted:
                raise
            except BaseException as error:
                endings.report_failure(error)
        sys.settrace(None)
        groups.reset()
        cuda.pretending = False
        leftovers.forget_groups_of_libraries()


def _serve_for_real(rank: int, settings: RealSettings) -> None:
    """Does the jobs that lie in the folder, and leaves each result there."""
    folder = Path(settings.folder)
    real.install(settings, rank)
    try:
        if settings.backend == "nccl":
            torch.cuda.set_device(rank)
        dist.init_process_group(settings.backend)
        for index, jobs in enumerate(pickle.loads((folder / "jobs").read_bytes())):
            result = _do(jobs[rank], rank)
            leftovers.forget_groups_of_libraries()
            (folder / f"result-{index}-{rank}").write_bytes(result)
            real.meet_outside(f"done-{index}", len(jobs))
    except BaseException as error:
        real.report_failure(error)
