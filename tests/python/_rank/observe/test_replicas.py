"""replica_drift, and what DDP pairs."""

import pytest
from conftest import ON_GPU

MODEL = """
    from torch import nn
    torch.manual_seed(0)
    device = "cuda" if dist.get_backend() == "nccl" else "cpu"
    x = torch.randn(6, 4, 3)[:, rank::size].to(device)
    net = nn.parallel.DistributedDataParallel(nn.Linear(3, 2).to(device))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    def backward(batch):
        optimizer.zero_grad()
        net(batch).square().mean().backward()
    def average():
        for each in net.parameters():
            dist.all_reduce(each.data)
            each.data /= size
    """

DRIFTS = {
    "no_sync": ("with net.no_sync():\n        backward(batch)", "different gradients"),
    "a local clip": ("backward(batch); net.module.bias.grad *= batch.std()", "copies of bias"),
    "a scheduler on rank 0": (
        "backward(batch); optimizer.param_groups[0]['lr'] /= 2 - rank",
        "the learning rates were not",
    ),
    "a load on rank 0": (
        "backward(batch); rank or net.module.weight.data.zero_()",
        "before the step already",
    ),
    "a step that one rank skips": (
        "backward(batch)\n    if rank == 1 and step == 5:\n        continue",
        "different numbers of steps",
    ),
}


def loop(body):
    return f"for step, batch in enumerate(x):\n    {body}\n    optimizer.step()"


@pytest.mark.parametrize("name", DRIFTS)
def test_copies_that_part_for_good_are_an_error_with_its_cause(simulate, name):
    body, cause = DRIFTS[name]
    simulate((MODEL, loop(body))).assert_finds("replica_drift", cause)


def test_it_is_found_on_gpus_and_can_be_allowed(simulate):
    body = MODEL, loop(DRIFTS["no_sync"][0])
    simulate(body, backend=ON_GPU).assert_finds("replica_drift")
    simulate(body, "--allow", "replica_drift", backend=ON_GPU).assert_clean()


@pytest.mark.parametrize("ending", ["    if step % 4 == 3:\n        average()", "average()"])
def test_copies_that_are_brought_together_again_are_legal(simulate, ending):
    simulate((MODEL, loop(DRIFTS["no_sync"][0]) + "\n" + ending)).assert_clean()


def test_what_rank_0_does_to_its_copy_after_training_is_its_own_affair(simulate):
    simulate(
        (MODEL, loop("backward(batch)"), "rank or net.module.weight.data.zero_()")
    ).assert_clean()


@pytest.mark.parametrize("backend", ["gloo", ON_GPU])
def test_a_sharded_optimizer_is_one_step(simulate, backend):
    zero = """
        from torch.distributed.optim import ZeroRedundancyOptimizer
        optimizer = ZeroRedundancyOptimizer(net.parameters(), torch.optim.Adam)
        """
    simulate((MODEL, zero, loop("backward(batch)")), backend=backend).assert_clean()


def test_a_mesh_holds_copies_too(simulate):
    body = """
        from torch.distributed.tensor import DTensor, Replicate, init_device_mesh
        mesh = init_device_mesh("cpu", (size,))
        gain = torch.nn.Parameter(DTensor.from_local(torch.ones(3), mesh, [Replicate()]))
        optimizer = torch.optim.SGD([gain], lr=0.1)
        (gain.to_local() * {}).sum().backward()
        optimizer.step()
        """
    simulate(body.format("rank")).assert_finds("replica_drift", "copies of gain")
    simulate(body.format("size")).assert_clean()


@pytest.mark.parametrize(
    ("register", "noun"),
    [
        ("register_buffer(name, torch.ones(2))", "buffer"),
        ("add_module(name, nn.Linear(2, 2))", "parameter"),
    ],
)
def test_ddp_pairs_what_the_ranks_registered_in_other_orders(simulate, register, noun):
    body = """
        from torch import nn
        net = nn.Linear(2, 2)
        for name in {}:
            net.{}
        nn.parallel.DistributedDataParallel(net)
        """
    crossed = simulate(body.format("['mean', 'scale'][:: 1 - 2 * rank]", register))
    crossed.assert_finds("order_mismatch", f"DDP pairs the {noun} mean")
    simulate(body.format("['mean', 'scale']", register)).assert_clean()


def test_a_layer_that_is_thawed_after_the_wrap_drifts(simulate):
    thawed = """
        inner = nn.Linear(3, 2)
        inner.bias.requires_grad_(False)
        net = nn.parallel.DistributedDataParallel(inner)
        inner.bias.requires_grad_()
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        """
    simulate((MODEL, thawed, loop("backward(batch)"))).assert_finds("replica_drift", "of bias")


def test_updates_by_hand_are_steps_too(simulate):
    body = """
        net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 2))
        for _ in range(3):
            net(torch.randn(3)).sum().backward()
            for each in net.parameters():
                each.data -= {} * each.grad
        """
    simulate(body.format("0.1 * rank")).assert_finds("replica_drift", "by hand")
    simulate(body.format("0.1")).assert_clean()


def test_one_meeting_does_not_excuse_a_long_drift(simulate):
    body = loop(DRIFTS["no_sync"][0]) + "\n    if step == 0:\n        average()"
    simulate((MODEL, body)).assert_finds("replica_drift", "after step 2")


def test_an_optimizer_on_rank_0_alone_drifts(simulate):
    body = """
        net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 2))
        optimizer = rank or torch.optim.SGD(net.parameters(), lr=0.1)
        for _ in range(3):
            net(torch.randn(3)).sum().backward()
            rank or optimizer.step()
        """
    simulate(body).assert_finds("replica_drift", "no optimizer")


def test_a_closure_keeps_its_arguments(simulate):
    body = """
        class Twice(torch.optim.SGD):
            def step(self, closure):
                closure(batch=x[0]), closure(x[1])
                super().step()
        optimizer = Twice(net.parameters())
        optimizer.step(backward)
        """
    simulate((MODEL, body)).assert_clean()
