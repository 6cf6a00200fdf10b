"""A small job for torchrun. With --hang, the last rank skips the metric's sync."""

import sys

import torch
import torch.distributed as dist
from torchmetrics.classification import MulticlassAccuracy

dist.init_process_group("gloo")
metric = MulticlassAccuracy(3)
metric.update(torch.rand(8, 3), torch.arange(8) % 3)
if "--hang" not in sys.argv or dist.get_rank() < dist.get_world_size() - 1:
    metric.compute()
dist.destroy_process_group()
