"""bad_sampling."""

import pytest

HEAD = """
    from torch import nn
    from torch.utils.data import *
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(24, 3))
    net = nn.parallel.DistributedDataParallel(nn.Linear(3, 1))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    torch.manual_seed(rank)
    class Stream(IterableDataset):
        def __init__(self, start, step):
            self.rows = data.tensors[0][start::step]
        def __iter__(self):
            return ((row,) for row in self.rows)
    def train(loader, sets_epoch=True, part=slice(None), after=lambda: None):
        for epoch in range(2):
            if sets_epoch and hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            for (x,) in loader:
                net(x[part]).square().mean().backward()
                after()
                optimizer.step()
    """

BAD = {
    "DataLoader(data, 4)": "the same samples, in the same order",
    "DataLoader(data, 4, num_workers=1)": "the same samples, in the same order",
    "DataLoader(data, 4, shuffle=True)": "24 of 48 samples again",
    "DataLoader(data, 4, sampler=DistributedSampler(data, 2, 0))": "the same samples",
    "DataLoader(data, 2, sampler=DistributedSampler(data, 4, rank))": "miss 12 of 24 samples",
    "DataLoader(data, 4, sampler=DistributedSampler(data)), False": "set_epoch",
    "DataLoader(own := random_split(data, [16, 8])[0], 4, sampler=DistributedSampler(own))": "a different subset",
    "DataLoader(Stream(0, 1), 4)": "only 24 of 48 are distinct",
}

GOOD = [
    "DataLoader(data, 4, sampler=DistributedSampler(data), num_workers=2, persistent_workers=True)",
    "DataLoader(data, 5, sampler=DistributedSampler(data), drop_last=True)",
    "DataLoader(data, 4, sampler=DistributedSampler(data, shuffle=False)), False",
    "DataLoader(Subset(data, range(rank, 24, size)), 4)",
    "DataLoader(TensorDataset(torch.randn(24, 3)), 4, shuffle=True)",
    "DataLoader(data, 4, sampler=RandomSampler(data, replacement=True))",
    "DataLoader(data, 2, sampler=SubsetRandomSampler(range(rank, 8, size)))",
    "DataLoader(Stream(rank, size), 4)",
    "DataLoader(data, 4), part=slice(rank, None, size)",
]


@pytest.mark.parametrize("arguments", BAD)
def test_samples_that_are_shared_out_badly_get_a_warning(simulate, arguments):
    simulate((HEAD, f"train({arguments})")).assert_warns("bad_sampling", BAD[arguments])


@pytest.mark.parametrize("arguments", GOOD)
def test_other_ways_of_sharing_them_out_are_legal(simulate, arguments):
    simulate((HEAD, f"train({arguments})")).assert_clean()


def test_padding_is_a_notice(simulate):
    ran = simulate((HEAD, "train(DataLoader(data, 4, sampler=DistributedSampler(data)))"), ranks=5)
    ran.assert_clean()
    assert "pads: 1 of 25 samples in an epoch is repeated" in ran.text


def test_a_loader_that_is_scored_between_steps_does_not_train(simulate):
    body = """
        import itertools
        held_out = itertools.cycle(DataLoader(data, 2))
        loader = DataLoader(data, 4, sampler=DistributedSampler(data))
        train(loader, after=lambda: net.module(next(held_out)[0]).mean().item())
        """
    simulate((HEAD, body)).assert_clean()


def test_only_ranks_that_average_their_gradients_are_judged(simulate):
    body = "train(DataLoader(data, 4), after=lambda: {})"
    alone = HEAD.replace("nn.parallel.DistributedDataParallel(nn.Linear(3, 1))", "nn.Linear(3, 1)")
    simulate((alone, body.format("dist.all_reduce(torch.ones(1))"))).assert_clean()
    by_hand = "[dist.all_reduce(each.grad) for each in net.parameters()]"
    simulate((alone, body.format(by_hand))).assert_warns("bad_sampling")


def test_odd_loaders_are_watched_without_harm(simulate):
    body = """
        class Endless(Sampler):
            def __iter__(self):
                return iter(range(24))
            def __len__(self):
                raise RuntimeError("it has no end")
        class Unhashable(DataLoader):
            __hash__ = None
        (x,) = next(iter(Unhashable(data, 4, sampler=Endless())))
        torch.utils.swap_tensors(x, torch.ones(1))
        """
    simulate((HEAD, body)).assert_clean()
