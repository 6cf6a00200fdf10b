import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(1, 1)
loader = torch.utils.data.DataLoader(torch.arange(11.0)[:, None], batch_size=2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
seen = []
for batch in loader:
    accelerator.backward(model(batch).sum())
    optimizer.step()
    seen += accelerator.gather_for_metrics(batch).flatten().tolist()
accelerator.wait_for_everyone()
print("result", accelerator.num_processes, sorted(seen) == list(range(11)))
accelerator.end_training()
