import torch
import torch.distributed as dist
from torchmetrics.classification import BinaryF1Score

import ranksim

guesses, answers = torch.randint(2, (2, 32), generator=torch.Generator().manual_seed(0))


def accuracy(batches):  # runs on every rank, on that rank's batches
    tally = torch.zeros(2, dtype=torch.int64)
    for guess, answer in batches:
        tally += torch.tensor([(guess == answer).sum(), len(answer)])
    dist.all_reduce(tally)
    return tally[0] / tally[1]


def test_accuracy_survives_any_sharding():
    ranksim.check(accuracy, data=(guesses, answers))


def test_f1_survives_any_sharding():
    ranksim.check_metric(lambda: BinaryF1Score(compute_with_cache=False), data=(guesses, answers))
