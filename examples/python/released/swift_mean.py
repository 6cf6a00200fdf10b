"""For ms-swift 4.0.0, on 2 ranks."""

import numpy as np
import torch.distributed as dist
from swift.metrics.utils import MeanMetric

dist.init_process_group("gloo")
metric = MeanMetric(device="cpu")
metric.update([np.True_, np.False_] if dist.get_rank() == 0 else [True])
print(metric.compute())
