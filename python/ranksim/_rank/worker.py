"""A rank that runs functions, one job after another."""

import contextlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist

from ranksim import _core
from ranksim._launch.tasks import RealSettings, WorkerTask
from ranksim._rank import cuda, endings, generators, real, session, swallowed, takeover, watch
from ranksim._rank.jobs import Job


def serve(task: WorkerTask) -> None:
    if isinstance(task.host, RealSettings):
        _serve_for_real(task.rank, task.host)
    else:
        assert isinstance(task.host, session.Settings)
        _serve_simulated(task.rank, task.host)


def _do(job: Job, body: Any, rank: int) -> bytes:
    """The result, and whether it took random numbers, pickled."""
    generators.seed_all(_core.derive_seed(job.seed, rank))
    before = generators.fingerprint()
    result = body(*job.arguments)
    with torch._C.DisableTorchFunction():
        return bytes(cloudpickle.dumps((result, generators.fingerprint() != before)))


def _forget_ignites_group() -> None:
    """It makes calls on first meeting a group, which must happen on all ranks or on none."""
    if (ignite := sys.modules.get("ignite.distributed.utils")) is not None:
        ignite._set_model(ignite._SerialModel())


def _serve_simulated(rank: int, settings: session.Settings) -> None:
    link = session.start(settings)
    data, body = b"", None
    while True:
        ranks, job = pickle.loads(link.join(_core.Role.LAUNCHED, rank, 0))
        if job.payload.data:
            data, body = job.payload.data, None
        link.ranks, link.thorough = ranks, job.thorough
        os.environ.update(WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=str(ranks))
        with contextlib.suppress(_core.Aborted):
            try:
                if job.thorough:
                    watch.needed()
                    swallowed.watch()
                if job.in_group:
                    takeover.enter_ready_group()
                body = body or pickle.loads(data)
                link.finish(_do(job, body, rank))
            except _core.Aborted:
                raise
            except BaseException as error:
                endings.report_failure(error)
        sys.settrace(None)
        takeover.reset()
        cuda.pretending = False
        _forget_ignites_group()


def _serve_for_real(rank: int, settings: RealSettings) -> None:
    """Does the jobs that lie in the folder, and leaves each result there."""
    folder = Path(settings.folder)
    real.install(settings, rank)
    try:
        if settings.backend == "nccl":
            torch.cuda.set_device(rank)
        dist.init_process_group(settings.backend)
        for index, jobs in enumerate(pickle.loads((folder / "jobs").read_bytes())):
            result = _do(jobs[rank], pickle.loads(jobs[rank].payload.data), rank)
            _forget_ignites_group()
            (folder / f"result-{index}-{rank}").write_bytes(result)
            real.meet_outside(f"done-{index}", len(jobs))
    except BaseException as error:
        real.report_failure(error)
