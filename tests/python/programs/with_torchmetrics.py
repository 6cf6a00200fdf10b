import torch
import torch.distributed as dist
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
metrics = MetricCollection([MulticlassAccuracy(3), MulticlassF1Score(3)])
answers = torch.arange(9) % 3
metrics.update(answers, answers)
print("result", dist.get_world_size(), all(value == 1 for value in metrics.compute().values()))
dist.destroy_process_group()
