"""Makes many kinds of call on 3 ranks, and writes what each gave to FOLDER/BACKEND-RANK.json."""

import json
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.nn.functional as differentiable
from torch.distributed import ReduceOp
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo", timeout=timedelta(seconds=30))
rank, size = dist.get_rank(), dist.get_world_size()
after, before = (rank + 1) % size, (rank - 1) % size
PATTERNS = {}


def pattern(function, name=None):
    PATTERNS[name or function.__name__] = function


def mine(*shape, dtype=torch.float32):
    return (torch.arange(torch.Size(shape).numel()).reshape(shape) + 3 * rank + 1).to(dtype)


def blanks(*shape):
    return [torch.zeros(shape) for _ in range(size)]


def through(call, tensor, *args, **kwargs):
    call(tensor, *args, **kwargs)
    return tensor


for op in ("SUM", "PRODUCT", "MIN", "MAX", "AVG", "BAND", "BOR", "BXOR"):
    for dtype in ("float32", "float16", "bfloat16", "int8", "uint8", "int64", "bool"):
        pattern(
            lambda op=op, dtype=dtype: through(
                dist.all_reduce,
                mine(3, dtype=getattr(torch, dtype)) if dtype != "bool" else mine(3) > 2,
                getattr(ReduceOp, op),
            ).double(),
            f"all_reduce {op} {dtype}",
        )

for dtype in ("int16", "uint32", "float8_e4m3fn", "float64", "int32"):
    pattern(
        lambda dtype=dtype: (
            through(dist.broadcast, mine(2, dtype=getattr(torch, dtype)), 1).to(torch.cfloat).real
        ),
        f"broadcast {dtype}",
    )

for name, function in {
    "all_reduce of a scalar": lambda: through(dist.all_reduce, torch.tensor(rank)),
    "all_reduce of nothing": lambda: through(dist.all_reduce, torch.zeros(0)),
    "all_reduce of a transpose": lambda: through(dist.all_reduce, mine(2, 3).t()),
    "all_reduce that needs grad": lambda: through(dist.all_reduce, mine(2).requires_grad_()),
    "all_reduce of complex": lambda: through(dist.all_reduce, mine(2) * 1j).imag,
    "all_reduce that wraps": lambda: through(dist.all_reduce, mine(2, dtype=torch.int8) * 14),
    "reduce": lambda: through(dist.reduce, mine(3), 1) * (rank == 1),
    "all_gather": lambda: through(dist.all_gather, blanks(2, 2), mine(2, 2)),
    "all_gather with gaps": lambda: through(dist.all_gather, blanks(2), mine(4)[::2]),
    "all_gather of a scalar into vectors": lambda: through(dist.all_gather, blanks(1), mine(1)[0]),
    "all_gather of uneven parts": lambda: through(
        dist.all_gather, [torch.zeros(n + 1) for n in range(size)], mine(rank + 1)
    ),
    "all_gather into a short list": lambda: through(dist.all_gather, blanks(2)[1:], mine(2)),
    "all_gather joined": lambda: through(
        dist.all_gather_into_tensor, torch.zeros(6, 2), mine(2, 2)
    ),
    "all_gather stacked": lambda: through(
        dist.all_gather_into_tensor, torch.zeros(3, 2, 2), mine(2, 2)
    ),
    "all_gather of scalars, joined": lambda: through(
        dist.all_gather_into_tensor, torch.zeros(3), mine(1)[0]
    ),
    "scatter": lambda: through(
        dist.scatter, torch.zeros(2), list(mine(3, 2)) if rank == 2 else None, 2
    ),
    "reduce_scatter": lambda: through(dist.reduce_scatter, torch.zeros(2), list(mine(3, 2))),
    "reduce_scatter of uneven parts": lambda: through(
        dist.reduce_scatter, torch.zeros(rank + 1), [mine(n + 1) for n in range(size)]
    ),
    "reduce_scatter joined": lambda: through(dist.reduce_scatter_tensor, torch.zeros(2), mine(6)),
    "all_to_all": lambda: through(dist.all_to_all, blanks(2), list(mine(3, 2))),
    "all_to_all_single": lambda: through(dist.all_to_all_single, torch.zeros(3, 2), mine(3, 2)),
    "all_to_all_single that does not divide": lambda: through(
        dist.all_to_all_single, torch.zeros(4), mine(4)
    ),
    "all_to_all_single with splits": lambda: through(
        dist.all_to_all_single, torch.zeros(3 * rank, 2), mine(3, 2), [rank] * 3, [0, 1, 2]
    ),
    "all_reduce_coalesced": lambda: through(dist.all_reduce_coalesced, [mine(2), mine(1, 3)]),
    "all_gather_coalesced": lambda: through(
        dist.all_gather_coalesced,
        [[torch.zeros(2), torch.zeros(1)] for _ in range(size)],
        [mine(2), mine(1)],
    ),
    "all_gather_object": lambda: through(dist.all_gather_object, [None] * size, {"n": "x" * rank}),
    "broadcast_object_list": lambda: through(dist.broadcast_object_list, [rank, [rank] * rank], 2),
    "scatter_object_list": lambda: through(dist.scatter_object_list, [None], ["a", "bb", ["c"]], 0),
    "send with gaps": lambda: dist.isend(mine(4)[::2], after),
    "monitored_barrier": dist.monitored_barrier,
    "functional all_reduce": lambda: functional.all_reduce(mine(2), "sum", dist.group.WORLD) + 1,
    "functional all_gather": lambda: functional.all_gather_tensor(mine(2), 0, dist.group.WORLD) + 1,
    "functional reduce_scatter": lambda: (
        functional.reduce_scatter_tensor(mine(6), "sum", 0, dist.group.WORLD) + 1
    ),
    "functional all_to_all": lambda: (
        functional.all_to_all_single(mine(3), None, None, dist.group.WORLD) + 1
    ),
    "functional broadcast": lambda: functional.broadcast(mine(3), 1, dist.group.WORLD) + 1,
    "a method of the group": lambda: through(
        lambda x: dist.group.WORLD.allreduce(x).wait(), mine(2)
    ),
    "names": lambda: [dist.get_backend(), dist.get_process_group_ranks(dist.group.WORLD)],
}.items():
    pattern(function, name)


@pattern
def gathers():
    parts, objects = (blanks(2), [None] * size) if rank == 1 else (None, None)
    dist.gather(mine(2), parts, dst=1)
    dist.gather_object("x" * rank, objects, dst=1)
    return parts, objects


@pattern
def ring():
    inbox = torch.full((3,), -1.0)  # longer than the message
    sending = dist.isend(mine(2), after)
    sender = dist.recv(inbox, before)
    sending.wait()
    return inbox, sender


@pattern
def tags_out_of_order():
    works = [dist.isend(mine(1) * tag, after, tag=tag) for tag in (1, 2)]
    inboxes = [through(dist.recv, torch.zeros(1), before, tag=tag) for tag in (2, 1)]
    return inboxes, [work.wait() for work in works]


@pattern
def any_source():
    if rank != 0:
        return dist.send(mine(1, dtype=torch.int16), 0, tag=9)
    inbox = torch.zeros(1, dtype=torch.int16)
    return sorted((dist.recv(inbox, tag=9), inbox.item()) for _ in range(size - 1))


@pattern
def batched_messages():
    inbox = torch.zeros(2)
    operations = [dist.P2POp(dist.irecv, inbox, before), dist.P2POp(dist.isend, mine(2), after)]
    return [work.wait() for work in dist.batch_isend_irecv(operations)], inbox


@pattern
def object_messages():
    parcel = [{"from": rank}, None]
    if rank < 2:
        (dist.recv_object_list if rank else dist.send_object_list)(parcel, 1 - rank)
    return parcel


@pattern
def asynchronous_work():
    a, b, parts = mine(2), mine(3), blanks(1)
    works = [dist.all_reduce(a, async_op=True), dist.all_gather(parts, mine(1), async_op=True)]
    doubled = dist.all_reduce(b, async_op=True).get_future().then(lambda done: done.value()[0] * 2)
    while not works[1].is_completed():
        pass
    return [work.wait() for work in reversed(works)], a, parts, doubled.wait()


@pattern
def sub_groups():
    local = dist.new_group([0, 1, 2], use_local_synchronization=True)
    ends, alone = dist.new_group([2, 0]), dist.new_subgroups(1)[0]
    value = mine(2)
    if rank != 1:
        dist.broadcast(value, src=2, group=ends)
    for group in (local, alone):
        dist.all_reduce(value, group=group)
    return value, dist.get_rank(ends), dist.get_world_size(ends)


@pattern
def device_mesh():
    mesh = init_device_mesh("cpu", (1, size), mesh_dim_names=("outer", "inner"))
    return through(dist.all_reduce, mine(2), group=mesh.get_group("inner")), mesh.get_coordinate()


@pattern
def store():
    shared = dist.PrefixStore("ours", dist.distributed_c10d._get_default_store())
    shared.set(f"key{rank}", f"value{rank}")
    shared.add("count", 2)
    shared.wait([f"key{after}"])
    dist.barrier()
    swaps = [shared.compare_set(f"own{rank}", old, "new").decode() for old in ("x", "", "y")]
    found = (
        shared.check([f"own{rank}"]),
        shared.delete_key(f"own{rank}"),
        shared.check([f"own{rank}"]),
    )
    return shared.get(f"key{after}").decode(), shared.add("count", 0), swaps, found


@pattern
def gradient_through_a_gather():
    value = mine(2).requires_grad_()
    (differentiable.all_reduce(value) * (rank + 1)).sum().backward()
    return value.grad


def train(steps, hook=None, **options):
    torch.manual_seed(rank)
    model = DistributedDataParallel(torch.nn.Linear(2, 1), **options)
    if hook:
        model.register_comm_hook(None, hook)
    with model.join(enable=steps != 3):
        for _ in range(steps % 3 + 2 if steps != 3 else 3):
            model.zero_grad()
            (3 * model(mine(2, 2)).sum()).backward()
    return model.module.weight.data, model.module.weight.grad


pattern(lambda: train(3), "DDP")
pattern(lambda: train(rank), "DDP with join")
pattern(lambda: train(3, fp16_compress_hook), "DDP with a hook")
pattern(lambda: train(3, static_graph=True), "DDP with a static graph")
pattern(
    lambda: train(3, find_unused_parameters=True, gradient_as_bucket_view=True), "DDP with views"
)

results = {}
between_patterns = (
    dist.new_group()
)  # an older Gloo raises a failed call's error at its next barrier
for name, function in PATTERNS.items():
    try:
        results[name] = function()
    except (RuntimeError, ValueError, TypeError) as error:
        results[name] = "raises"
        print(name, "raises", error)
    dist.barrier(between_patterns)
which = "simulated" if hasattr(dist.group.WORLD, "calls") else "real"
text = json.dumps(results, default=lambda tensor: tensor.tolist())
Path(sys.argv[1], f"{which}-{rank}.json").write_text(text)
