import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler

dist.init_process_group("gloo")
is_right = torch.tensor([0, 0, 1, 1, 1, 0, 1, 1, 1, 1])
totals = torch.zeros(2)
for batch in DataLoader(is_right, 2, sampler=DistributedSampler(is_right, shuffle=False)):
    totals += torch.tensor([batch.sum(), len(batch)])
dist.all_reduce(totals)
if dist.get_rank() == 0:
    print(f"accuracy {totals[0] / totals[1]:.3f}")
