import sys

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True) if sys.argv[1] == "cpu" else Accelerator(mixed_precision="fp16")
model = torch.nn.Linear(1, 1)
loader = torch.utils.data.DataLoader(torch.arange(11.0)[:, None], batch_size=2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
assert isinstance(model, torch.nn.parallel.DistributedDataParallel)
assert accelerator.device.type == sys.argv[1]
seen = []
for batch in loader:
    accelerator.backward(model(batch).sum())
    optimizer.step()
    seen += accelerator.gather_for_metrics(batch).flatten().tolist()
accelerator.wait_for_everyone()
print("result", accelerator.num_processes, sorted(seen) == list(range(11)))
accelerator.end_training()
