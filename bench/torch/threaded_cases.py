"""Prints the cases a second of PyTorch's own threaded group, over as many cases as the argument says.

A case here is the least that one can be: one batch a rank, one compute, and nothing compared.
"""

import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.testing._internal.distributed import multi_threaded_pg as threaded
from torchmetrics.classification import MulticlassAccuracy

RANKS, CASES = 4, int(sys.argv[1])
SCORES, LABELS = torch.rand(64, 3), torch.arange(64) % 3


def score(rows: slice) -> torch.Tensor:
    metric = MulticlassAccuracy(3)
    metric.update(SCORES[rows], LABELS[rows])
    return metric.compute()


def be_rank(rank: int, store: dist.Store) -> None:
    dist.init_process_group("threaded", rank=rank, world_size=RANKS, store=store)
    score(slice(3 * rank, 3 * rank + 3))
    dist.destroy_process_group()


torch.set_num_threads(1)
torch._C._distributed_c10d._set_thread_isolation_mode(True)
threaded._install_threaded_pg()
began = time.perf_counter()
for _ in range(CASES):
    score(slice(3 * RANKS))  # the reference
    store = dist.HashStore()
    threads = [threading.Thread(target=be_rank, args=(rank, store)) for rank in range(RANKS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
print(CASES / (time.perf_counter() - began))
