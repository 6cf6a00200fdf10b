"""Calls on a GPU's tensors, against PyTorch's own group for NCCL; and the faults of a call's device."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ON_GPU

from ranksim._rank.dist import versions

PROGRAM = Path(__file__).parents[1] / "programs" / "nccl_patterns.py"
HAS_TWO_GROUPS = versions.RELEASE >= versions.FIRST_WITH_EAGER_NCCL


def forms_of(calls):
    """What rank 0 may ask of NCCL for these. The model keeps a call whole that PyTorch may split."""
    kind, count, dtype, op, _ = calls[0]
    rooted = {"all_gather": "broadcast", "reduce_scatter": "reduce"}
    yield calls
    if kind in rooted:
        yield [[rooted[kind], count, dtype, op, root] for root in range(3)]
    elif kind == "all_to_all":
        yield [[kind, count // 3, dtype, op, 0]]
        yield [[way, count // 3, dtype, op, peer] for peer in range(3) for way in ("send", "recv")]
    elif kind == "barrier":
        yield [["all_reduce", 1, "float32", "sum", 0]]


def as_moved(calls):
    """A call that only moves data may be given in bytes."""
    sizes = {"uint8": 1, "int8": 1, "float32": 4}
    return [
        [kind, count, dtype, op, peer] if "reduce" in kind else [kind, count * sizes[dtype], peer]
        for kind, count, dtype, op, peer in calls
    ]


@pytest.mark.parametrize("is_newer", [False, True][: 1 + HAS_TWO_GROUPS])
def test_pytorchs_group_asks_the_same_of_nccl(command, tmp_path, monkeypatch, is_newer):
    monkeypatch.setenv("TORCH_DIST_USE_NCCL2", str(int(is_newer)))
    words = [sys.executable, PROGRAM, tmp_path / "real", "0"]
    real = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert real.returncode == 0, real.stderr
    command("run", "-n", 3, PROGRAM, tmp_path / "simulated").assert_clean()
    theirs, ours = (
        json.loads((tmp_path / f"{name}.0").read_text()) for name in ("real", "simulated")
    )
    for name, seen in ours.items():
        if "raises" in (seen, theirs[name]):
            assert seen == theirs[name], name
            continue
        calls, real_calls = seen.pop("calls"), as_moved(theirs[name].pop("calls"))
        assert real_calls in map(as_moved, forms_of(calls)), name
        assert seen == theirs[name], name
    assert 15 <= sum(seen == "raises" for seen in ours.values()) < len(ours) / 3


def test_ranks_that_reach_different_back_ends_are_told_so(simulate):
    body = (
        "torch.cuda.set_device(rank)\ndist.all_reduce(torch.ones(1, device=['cpu', 'cuda'][rank]))"
    )
    simulate(body, backend="cpu:gloo,cuda:nccl").assert_finds("deadlock", "went to Gloo", "NCCL")
    body = "dist.init_process_group(['gloo', 'nccl'][int(os.environ['RANK'])])"
    simulate(body, backend=None).assert_finds("deadlock", "went to Gloo")


def test_a_list_on_the_host_is_refused(simulate):
    body = "dist.all_gather([torch.ones(1), torch.ones(1)], torch.ones(1).cuda())"
    simulate(body, backend=ON_GPU).assert_finds("invalid_call", "a tensor on cpu", "job.py:6")


def test_gloo_reduces_a_gpus_tensor_but_does_not_send_it(simulate):
    body = "total = torch.ones(1).cuda() + 1\ndist.all_reduce(total)\nassert total.item() == 4"
    simulate(body).assert_clean()
    body = "(dist.recv if rank else dist.send)(torch.ones(1).cuda(), 1 - rank)"
    simulate(body).assert_finds("invalid_call", "only the host's memory")


def test_a_lazy_group_puts_ranks_that_never_chose_a_gpu_on_one(simulate, monkeypatch):
    monkeypatch.setenv("TORCH_DIST_USE_NCCL2", "0")
    ran = simulate("dist.barrier()\ndist.all_gather_object([0, 0], rank)", backend="nccl")
    ran.assert_finds("invalid_call", "on one GPU", "job.py:7")


def test_shards_of_different_modules_do_not_mix_unseen(simulate):
    body = """
        from torch.distributed.fsdp import fully_shard
        class Experts(torch.nn.Sequential):
            def forward(self, batch):
                return self[{}](batch)
        model = Experts(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        for part in *model, model: fully_shard(part)
        model(torch.ones(2).cuda())
    """
    simulate(body.format("rank"), backend=ON_GPU).assert_finds(
        "order_mismatch", "Experts.0", "Experts.1", "same sharded modules"
    )
    simulate(body.format(1), backend=ON_GPU).assert_clean()


def test_a_bucket_of_ddp_is_named_by_a_parameter(simulate):
    body = """
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1, bias=False).cuda())
        if rank: model(torch.ones(2).cuda()).backward()
    """
    simulate(body, backend=ON_GPU).assert_finds("missing_rank", "the bucket of Linear.weight")


def test_a_job_that_names_no_back_end_has_gloo_until_it_uses_a_gpu(simulate):
    body = """
        dist.init_process_group()
        dist.all_reduce(torch.ones(1))
        assert not torch.cuda.is_initialized()
        torch.cuda.set_device(dist.get_rank())
        dist.all_reduce(torch.ones(1).cuda())
        dist.all_gather_object([0, 0], 1)
    """
    simulate(body, backend=None).assert_clean()
    if HAS_TWO_GROUPS:
        ran = simulate(body + "    dist.all_reduce(torch.ones(1))", backend=None)
        ran.assert_finds("invalid_call", "job.py:12")


@pytest.mark.parametrize(
    "before", ["", "dist.init_process_group('nccl'); dist.barrier()"][: 1 + HAS_TWO_GROUPS]
)
def test_a_mesh_picks_the_gpu_and_its_shards_are_left_alone(simulate, before):
    body = f"""
        from torch.distributed import device_mesh, tensor
        {before}
        mesh = device_mesh.init_device_mesh("cuda", (2,))
        state = {{"bias": tensor.distribute_tensor(torch.ones(4), mesh, [tensor.Shard(0)])}}
        whole = {{}}
        for name, shard in state.items():
            whole[name] = shard.full_tensor()
        assert whole["bias"].device.index == dist.get_rank()
    """
    ran = simulate(body, backend=None)
    ran.assert_clean()
    assert ran.report["rules"] == "nccl"


def test_a_lazy_groups_barrier_is_on_the_gpu_that_it_names(simulate, monkeypatch):
    monkeypatch.setenv("TORCH_DIST_USE_NCCL2", "0")
    body = "dist.barrier(device_ids=[rank + 1])\ndist.all_reduce(torch.ones(1).cuda(rank + 1))"
    simulate(body, "--gpus", 3, backend="nccl").assert_clean()
