"""Notes what each pattern asks of NCCL on one rank of three, and what waits for it.

nccl_patterns.py OUT       under ranksim-torch, for the simulated group
nccl_patterns.py OUT RANK  by itself, for PyTorch's own group over the stand-in for NCCL
"""

import json
import os
import sys

from ranksim._rank import spawned

IS_REAL = len(sys.argv) > 2
if IS_REAL:
    os.environ.update(LOCAL_RANK=sys.argv[2], LOCAL_WORLD_SIZE="3")
    spawned.prepare_gpus()

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

from ranksim._rank import runtime, takeover  # noqa: E402
from ranksim._rank.device import streams  # noqa: E402
from ranksim._rank.dist.calls import Calls  # noqa: E402

SIZE, RANK = 3, int(os.environ["LOCAL_RANK"])
gpus, seen = runtime.device(), []  # each call, with its stream and its mark there


def serve_as_nccl(step):
    if step.name in ("ncclCommCount", "ncclCommUserRank"):
        return 1 + (SIZE, RANK)[step.value]
    if step.call[0] != "barrier":  # which stands for no call
        stream = step.stream or RANK
        seen.append((step.call, stream, gpus.mark(stream)))
    return 1


def post_and_note(calls, kind, blocks, send=None, recv=None, *, launch=None, **given):
    loan = post(calls, kind, blocks, send, recv, launch=launch, **given)
    if launch is not None:
        like = given.get("like", torch.empty(1))
        count, dtype = given.get("count", like.numel()), str(like.dtype).removeprefix("torch.")
        call = kind, count, dtype, given.get("op", "sum"), given.get("peer", 0)
        seen.append((call, launch.stream, launch.mark))
    return loan


def ones(*shape, dtype=torch.float32):
    return torch.empty(shape or 4, dtype=dtype, device="cuda")


def parts():
    return [ones() for _ in range(SIZE)]


def exchange(**_):
    pairs = (dist.isend, (RANK + 1) % SIZE), (dist.irecv, (RANK - 1) % SIZE)
    return dist.batch_isend_irecv([dist.P2POp(call, ones(), peer) for call, peer in pairs])[0]


def message(**how):
    send, recv = (dist.isend, dist.irecv) if how["async_op"] else (dist.send, dist.recv)
    return send(ones(), 1) if RANK == 0 else recv(ones(), 0) if RANK == 1 else None


Op = dist.ReduceOp
PATTERNS = {
    "all_reduce": lambda **how: dist.all_reduce(ones(2, 3), **how),
    "average": lambda **how: dist.all_reduce(ones(dtype=torch.int64), Op.AVG, **how),
    "narrow maximum": lambda **how: dist.all_reduce(ones(dtype=torch.bfloat16), Op.MAX, **how),
    "complex": lambda **how: dist.all_reduce(ones(dtype=torch.complex64), **how),
    "broadcast": lambda **how: dist.broadcast(ones(), 1, **how),
    "reduce": lambda **how: dist.reduce(ones(), 2, Op.MIN, **how),
    "gather to one tensor": lambda **how: dist.all_gather_into_tensor(ones(12), ones(), **how),
    "gather to a list": lambda **how: dist.all_gather(parts(), ones(), **how),
    "gather unevenly": lambda **how: dist.all_gather(
        [*map(ones, (1, 2, 3))], ones(RANK + 1), **how
    ),
    "scatter sums": lambda **how: dist.reduce_scatter_tensor(ones(), ones(12), **how),
    "scatter sums of a list": lambda **how: dist.reduce_scatter(ones(), parts(), **how),
    "all_to_all": lambda **how: dist.all_to_all_single(ones(6), ones(6), **how),
    "barrier": lambda **how: dist.barrier(**how),
    "message": message,
    "exchange": exchange,
    "on the host": lambda **how: dist.all_reduce(torch.ones(4), **how),
    "to the host": lambda **how: dist.all_gather_into_tensor(torch.ones(12), ones(), **how),
    "on another GPU": lambda **how: dist.all_reduce(ones().to((RANK + 1) % SIZE), **how),
    "with gaps": lambda **how: dist.all_reduce(ones(8)[::2], **how),
    "of int16": lambda **how: dist.all_reduce(ones(dtype=torch.int16), **how),
    "bitwise": lambda **how: dist.all_reduce(ones(dtype=torch.int32), Op.BOR, **how),
}


def observe(pattern, is_async, then):
    torch.cuda.synchronize()
    seen.clear()
    current = streams.current(RANK)
    try:
        work = pattern(async_op=is_async)
    except (RuntimeError, TypeError, ValueError):
        return "raises"
    if then == "wait" and isinstance(work, dist.Work):
        work.wait()
    marks = [mark for _, _, mark in seen]
    host_waits = all(map(gpus.knows, marks))
    gpus.wait(gpus.mark(current), False)
    return {
        "calls": [call for call, _, _ in seen],
        "on the current stream": all(stream == current for _, stream, _ in seen),
        "the host waits": host_waits,
        "the current stream waits": all(map(gpus.knows, marks)),
    }


if IS_REAL:
    takeover.install()
    runtime.host.serve_other = serve_as_nccl
else:
    post, Calls.post = Calls.post, post_and_note
torch.cuda.set_device(RANK)
place = {"store": dist.HashStore(), "rank": RANK, "world_size": SIZE}
dist.init_process_group("nccl", device_id=torch.device("cuda", RANK), **place if IS_REAL else {})
found = {
    f"{name}, {'async' if is_async else 'blocking'}, then {then}": observe(pattern, is_async, then)
    for name, pattern in PATTERNS.items()
    for is_async, then in ((False, "wait"), (True, "nothing"), (True, "wait"))
}
with open(f"{sys.argv[1]}.{RANK}", "w") as file:
    json.dump(found, file)
if IS_REAL:
    os._exit(0)  # its threads would wait for events that nothing ends
