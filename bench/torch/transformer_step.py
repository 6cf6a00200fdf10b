"""Prints the least processor time of a small transformer's training step, on each device in turn."""

import json
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

WORDS, WIDTH, BATCH, LENGTH = 256, 64, 8, 32
ROUNDS, STEPS = 8, 5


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


if "--alone" not in sys.argv:
    dist.init_process_group("gloo")
steps = {device: make_step(device) for device in sys.argv[2].split(",")}
least = dict.fromkeys(steps, float("inf"))
for _ in range(ROUNDS):
    for device, step in steps.items():
        start = time.process_time()
        for _ in range(STEPS):
            step()
        least[device] = min(least[device], (time.process_time() - start) / STEPS)
with open(sys.argv[1], "w") as file:
    json.dump(least, file)
