"""Trains, scores and saves a small classifier under DDP: training_job.py WIDTH EPOCHS."""

import sys
import tempfile

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

WIDTH, EPOCHS = map(int, sys.argv[1:])
BATCH, STEPS_IN_EPOCH = 32, 50

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
rows = torch.randn(2 * BATCH * STEPS_IN_EPOCH, WIDTH)
data = TensorDataset(rows, rows[:, :10].argmax(1))
sampler = DistributedSampler(data)
loader = DataLoader(data, BATCH, sampler=sampler)
held_out = DataLoader(data, BATCH, sampler=range(rank, 500, size))
hidden = [each for _ in range(3) for each in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
model = nn.parallel.DistributedDataParallel(nn.Sequential(*hidden, nn.Linear(WIDTH, 10)))
optimizer = torch.optim.AdamW(model.parameters())

for epoch in range(EPOCHS):
    sampler.set_epoch(epoch)
    for step, (x, y) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 10 == 0:
            print(f"step {step} loss {loss.item():.4f}")
    with torch.no_grad():
        hits = sum((model(x).argmax(1) == y).sum() for x, y in held_out)
    dist.all_reduce(hits)
    if rank == 0:
        print(f"epoch {epoch} accuracy {hits / 500:.3f}")
        with tempfile.NamedTemporaryFile() as file:
            torch.save(model.state_dict(), file.name)
