"""Writes the median time of a small transformer's training step on each device. They take turns.

transformer_step.py OUT WIDTH DEVICE ...
"""

import json
import statistics
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

WORDS, WIDTH, BATCH, LENGTH = 256, int(sys.argv[2]), 8, 32
ROUNDS, STEPS = 15, 5


def make_step(device):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True)
    layers = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), layers, nn.Linear(WIDTH, WORDS)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    words = torch.randint(WORDS, (BATCH, LENGTH)).to(device)

    def step():
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten()).backward()
        optimizer.step()

    return step


dist.init_process_group("gloo")
steps = {device: make_step(device) for device in sys.argv[3:]}
seconds = {device: [] for device in steps}
for _ in range(ROUNDS):
    for device, step in steps.items():
        start = time.process_time()
        for _ in range(STEPS):
            step()
        seconds[device].append((time.process_time() - start) / STEPS)
with open(sys.argv[1], "w") as file:
    json.dump({device: statistics.median(each) for device, each in seconds.items()}, file)
