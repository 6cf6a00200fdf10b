"""A rank that runs functions, one job after another."""

import contextlib
import functools
import os
import pickle
import sys

import torch
import torch.distributed as dist

from ranksim import _core
from ranksim._protocol import GPUS_ARE_HIDDEN, Answer, Job, RealSettings, SimSettings, load_payload
from ranksim._rank import endings, real, runtime, session, watch
from ranksim._rank.clues import generators, leftovers, set_order
from ranksim._rank.device import gpus
from ranksim._rank.dist import groups
from ranksim._rank.real_session import RealSession

_load = functools.cache(load_payload)


def serve(host: SimSettings | RealSettings, rank: int) -> None:
    gpus.enter_process()
    if GPUS_ARE_HIDDEN in os.environ:
        # Or else, with no GPU in sight, Accelerate would take each rank for a job of its own.
        os.environ.setdefault("ACCELERATE_USE_CPU", "true")
    if isinstance(host, RealSettings):
        _serve_for_real(rank, host)
    else:
        _serve_simulated(rank, host)


def _do(job: Job, rank: int) -> bytes:
    body = _load(job.payload)
    generators.seed_all(_core.derive_seed(job.seed, rank))
    before = generators.fingerprint()
    with set_order.opposed(rank, job.set_log) if job.set_log else contextlib.nullcontext():
        result = body(*job.arguments)
    with torch._C.DisableTorchFunction():
        return pickle.dumps(Answer(result, generators.fingerprint() != before))


def _take_gpu(rank: int) -> None:
    if obstacle := runtime.is_loaded() and gpus.obstacle():
        session.refuse(obstacle)
    torch.cuda.set_device(rank % torch.cuda.device_count())


def _serve_simulated(rank: int, settings: SimSettings) -> None:
    link = session.start(settings)
    while True:
        ranks, job = pickle.loads(link.join(_core.Role.LAUNCHED, rank, 0))
        link.ranks, link.thorough = ranks, job.thorough
        os.environ["WORLD_SIZE"] = os.environ["LOCAL_WORLD_SIZE"] = str(ranks)
        with contextlib.suppress(_core.Aborted):
            try:
                if settings.on_gpus:
                    _take_gpu(rank)
                if job.thorough:
                    watch.needed()
                    link.swallowed.watch()
                if job.in_group:
                    groups.enter_ready_group()
                link.finish(_do(job, rank))
            except _core.Aborted:
                raise
            except BaseException as error:
                endings.report_failure(link, error)
        sys.settrace(None)
        groups.reset()
        leftovers.forget_groups_of_libraries()


def _serve_for_real(rank: int, settings: RealSettings) -> None:
    """Does the jobs that lie in the folder, and leaves each result there."""
    link = RealSession(settings)
    link.become(rank)
    real.install(link)
    try:
        if GPUS_ARE_HIDDEN not in os.environ:
            _take_gpu(rank)
        dist.init_process_group(settings.backend)
        for index, jobs in enumerate(pickle.loads((link.folder / "jobs").read_bytes())):
            result = _do(jobs[rank], rank)
            leftovers.forget_groups_of_libraries()
            (link.folder / f"result-{index}-{rank}").write_bytes(result)
            link.meet_outside(f"done-{index}", len(jobs))
    except BaseException as error:
        endings.report_failure(link, error)
