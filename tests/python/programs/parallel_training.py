"""Trains on four GPUs in one of PyTorch's ways, and compares the loss with one GPU's.

parallel_training.py WAY FOLDER
"""

import copy
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.distributed.device_mesh import init_device_mesh
from torch.nn import functional as F

dist.init_process_group("nccl")
RANK, SIZE = dist.get_rank(), dist.get_world_size()
torch.cuda.set_device(RANK)
torch.manual_seed(0)
FIRST = nn.Sequential(
    *(nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 8)) for _ in range(2))
)
BATCHES = torch.randn(3, 8, 8).cuda()


def fresh():
    return copy.deepcopy(FIRST).cuda()


def train(model):
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    for batch in BATCHES:
        loss = model(batch).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item(), optimizer


def compare(model, tolerance=1e-4):
    loss, optimizer = train(model)
    torch.testing.assert_close(loss, train(fresh())[0], rtol=tolerance, atol=0)
    print("agrees")
    return optimizer


def grid():
    return init_device_mesh("cuda", (2, 2), mesh_dim_names=("outer", "inner"))


def ddp():
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

    wrap = nn.parallel.DistributedDataParallel
    compare(model := wrap(fresh(), find_unused_parameters=True))
    with model.join():
        for batch in BATCHES[: 1 + RANK % 2]:
            model(batch).sum().backward()
    model = wrap(fresh(), gradient_as_bucket_view=True, bucket_cap_mb=1e-4)
    model.register_comm_hook(None, fp16_compress_hook)
    compare(model, 0.02)


def fsdp1(**settings):
    policy = fsdp.wrap.ModuleWrapPolicy({nn.Linear})
    model = fsdp.FullyShardedDataParallel(
        fresh(), device_id=RANK, auto_wrap_policy=policy, **settings
    )
    optimizer = compare(model, 0.02 if "mixed_precision" in settings else 1e-4)
    assert model.state_dict()["0.0.weight"].shape == (16, 8)
    assert type(model).optim_state_dict(model, optimizer)["state"]


def fsdp1_variants():
    fsdp1(use_orig_params=True, forward_prefetch=True)
    fsdp1(cpu_offload=fsdp.CPUOffload(True))
    fsdp1(sharding_strategy=fsdp.ShardingStrategy.SHARD_GRAD_OP, sync_module_states=True)
    fsdp1(sharding_strategy=fsdp.ShardingStrategy.HYBRID_SHARD, device_mesh=grid())
    fsdp1(mixed_precision=fsdp.MixedPrecision(torch.bfloat16, torch.float32))


def sharded(model, **settings):
    for part in *model, model:
        fsdp.fully_shard(part, **settings)
    return model


def fsdp2_variants():
    compare(sharded(fresh(), reshard_after_forward=2))
    compare(sharded(fresh(), offload_policy=fsdp.CPUOffloadPolicy()))
    compare(sharded(fresh(), mesh=grid()))
    compare(sharded(fresh(), mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16)), 0.02)


def tensor_parallel():
    from torch.distributed import checkpoint, tensor
    from torch.distributed.tensor import parallel

    model, mesh = fresh(), grid()
    for block in model:
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        parallel.parallelize_module(block, mesh["inner"], plan)
    compare(sharded(model, mesh=mesh["outer"]))
    checkpoint.save(model.state_dict(), checkpoint_id=sys.argv[2])
    checkpoint.load(whole := fresh().state_dict(), checkpoint_id=sys.argv[2])
    assert whole["1.2.weight"].equal(model[1][2].weight.full_tensor())

    heads = torch.randn(1, 2, 3, 8).cuda()
    split = tensor.distribute_tensor(heads, mesh["inner"], [tensor.Shard(1)])
    attended = [
        F.scaled_dot_product_attention(each, each, each, is_causal=True) for each in (split, heads)
    ]
    torch.testing.assert_close(attended[0].full_tensor(), attended[1])


def pipelines():
    from torch.distributed import pipelining

    schedules = (pipelining.ScheduleGPipe, 1), (pipelining.ScheduleInterleaved1F1B, 2)
    for schedule, each in schedules:
        whole = nn.Sequential(*(nn.Linear(8, 8) for _ in range(SIZE * each))).cuda()
        places, losses, batch = range(RANK, len(whole), SIZE), [], BATCHES[0]
        stages = [
            pipelining.PipelineStage(whole[at], at, len(whole), batch.device) for at in places
        ]
        expected = F.mse_loss(whole(batch), batch)
        step = schedule(stages if each > 1 else stages[0], SIZE, loss_fn=F.mse_loss).step
        step(
            *[batch] * (RANK == 0),
            **{"target": batch, "losses": losses} if RANK == SIZE - 1 else {},
        )
        if losses:
            torch.testing.assert_close(torch.stack(losses).mean(), expected)
            print("agrees")


globals()[sys.argv[1]]()
dist.destroy_process_group()
