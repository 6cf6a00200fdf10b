"""For pytorch-ignite 0.4.2, on 2 ranks. The argument is Loss or Precision."""

import sys

import torch
import torch.distributed as dist
from ignite.metrics import Loss, Precision

dist.init_process_group("gloo")
metric = Loss(torch.nn.functional.cross_entropy) if sys.argv[1] == "Loss" else Precision()
if dist.get_rank() == 0:
    metric.update((torch.eye(3), torch.arange(3)))
print(metric.compute())
