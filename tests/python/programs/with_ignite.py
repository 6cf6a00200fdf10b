"""Starts its own ranks through ignite. The argument is the back end."""

import sys

import ignite.distributed as idist
import torch
from ignite.engine import create_supervised_evaluator, create_supervised_trainer
from ignite.metrics import Accuracy


def train(_local_rank):
    torch.manual_seed(0)
    rows = torch.randn(32, 4)
    data = torch.utils.data.TensorDataset(rows, (rows[:, 0] > 0).long())
    loader = idist.auto_dataloader(data, batch_size=8)
    model = idist.auto_model(torch.nn.Linear(4, 2))
    optimizer = idist.auto_optim(torch.optim.SGD(model.parameters(), lr=0.5))
    loss = torch.nn.CrossEntropyLoss()
    create_supervised_trainer(model, optimizer, loss, idist.device()).run(loader, max_epochs=5)
    evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy()}, idist.device())
    accuracy = evaluator.run(loader).metrics["accuracy"]
    assert idist.all_gather(accuracy) == [accuracy] * idist.get_world_size()
    print("result", idist.get_world_size(), accuracy > 0.8)


if __name__ == "__main__":
    with idist.Parallel(backend=sys.argv[1], nproc_per_node=2) as parallel:
        parallel.run(train)
