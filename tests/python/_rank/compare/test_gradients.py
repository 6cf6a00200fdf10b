"""compare, on training steps."""

import re

import pytest
from conftest import ON_GPU

HEAD = """
    import contextlib
    from torch import nn
    from torch.nn import functional as F
    from torch.nn.parallel import DistributedDataParallel as DDP
    from torch.utils.data import *
    device = "cuda" if dist.get_backend() == "nccl" else "cpu"
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(24, 4), torch.randn(24, 4))
    loader = DataLoader(data, 8 // size, sampler=DistributedSampler(data))
    def layers(*middle):
        return nn.Sequential(nn.Linear(4, 6), *middle, nn.ReLU(), nn.Linear(6, 4)).to(device)
    def right(net, x, y):
        return F.mse_loss(net(x), y)
    def wrong(net, x, y):  # a mean of means
        return (net(x) - y)[y > 0].square().mean()
    def train(net, loss_of=right, after=lambda: None):
        optimizer = torch.optim.SGD(net.parameters(), lr=0.05 * size, momentum=0.5)
        total = torch.zeros((), device=device)
        for x, y in loader:
            optimizer.zero_grad()
            loss = loss_of(net, x.to(device), y.to(device))
            loss.backward()
            after()
            optimizer.step()
            total += loss.detach()
            print("own loss", loss.item())
        dist.all_reduce(total)
        print("loss", total.item() / size / len(loader))
    """

FSDP2 = """
    from torch.distributed.fsdp import fully_shard
    net = layers(nn.LayerNorm(6))
    fully_shard(net[0]), fully_shard(net)
    """
FSDP1 = """
    from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
    net = FSDP(layers(nn.LayerNorm(6)), use_orig_params={})
    """
WRAPPERS = {
    "DDP": ("net = DDP(layers())", "gloo"),
    "DDP on GPUs": ("net = DDP(layers(), gradient_as_bucket_view=True)", ON_GPU),
    "DDP only on several ranks": ("net = DDP(layers()) if size > 1 else layers()", "gloo"),
    "dropout": ("net = DDP(layers(nn.Dropout()))", "gloo"),
    "BatchNorm": ("net = DDP(layers(nn.BatchNorm1d(6)))", "gloo"),
    "SyncBatchNorm": ("net = DDP(layers(nn.SyncBatchNorm(6)))", ON_GPU),
    "FSDP2": (FSDP2, ON_GPU),
    "FSDP1": (FSDP1.format(False), ON_GPU),
    "FSDP1 with its own parameters": (FSDP1.format(True), ON_GPU),
}


QUICK = ("DDP", "BatchNorm", "FSDP2", "FSDP1 with its own parameters")


@pytest.mark.parametrize(
    "name",
    [each if each in QUICK else pytest.param(each, marks=pytest.mark.full) for each in WRAPPERS],
)
def test_a_mean_of_means_is_found_and_the_right_loss_passes(compare, name):
    model, backend = WRAPPERS[name]
    compare((HEAD, model, "train(net)"), backend=backend).assert_compared(3, 1)
    found = compare((HEAD, model, "train(net, wrong)"), backend=backend)
    found.assert_finds("wrong_result", "at step 1, the gradient of")


LOADERS = [
    "DataLoader(data, 4, sampler=DistributedSampler(data), num_workers=2)",
    "DataLoader(Subset(data, range(rank, 24, size)), 4, shuffle=True)",
    "DataLoader(data, 4, sampler=DistributedSampler(data))\nif size == 1:\n"
    "    loader = DataLoader(data, 4, shuffle=True)",
    "DataLoader(Noisy(), 4)",
]
NOISY = """
    class Noisy(IterableDataset):
        def __len__(self):
            return 24 // size
        def __iter__(self):
            torch.manual_seed(rank)
            return ((x + torch.randn(4), y) for x, y in Subset(data, range(rank, 24, size)))
    """


@pytest.mark.parametrize("loader", LOADERS)
def test_the_one_rank_gets_the_very_samples_of_the_many(compare, loader):
    head = HEAD, NOISY, f"loader = {loader}"
    compare((*head, "train(DDP(layers()))")).assert_compared(3, 1)
    compare((*head, "train(DDP(layers()), wrong)")).assert_finds("wrong_result")


def test_dropout_is_off_in_attention_and_recurrent_layers_too(compare):
    body = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.attend = nn.TransformerEncoderLayer(2, 1, 8, 0.5, batch_first=True)
                self.recur = nn.GRU(2, 2, 2, dropout=0.5, batch_first=True)
            def forward(self, x):
                x = self.recur(self.attend(x.view(-1, 2, 2)))[0]
                return F.scaled_dot_product_attention(x, x, x, dropout_p=0.5).flatten(1)
        train(DDP(Net()))
        """
    compare((HEAD, body)).assert_compared(3, 1)


def test_gradients_that_are_reduced_by_hand(compare):
    body = """
        net = layers()
        def average():
            flat = torch.cat([each.grad.flatten() for each in [*net.parameters()][{}:]])
            dist.all_reduce(flat)
            for each in [*net.parameters()][{}:]:
                each.grad.copy_(flat[: each.numel()].view_as(each) / {})
                flat = flat[each.numel() :]
        train(net, after=average)
        """
    compare((HEAD, body.format(0, 0, "size"))).assert_compared(3, 1)
    forgotten = compare((HEAD, body.format(1, 1, "size")))
    forgotten.assert_finds("wrong_result", "gradient of 0.weight", "they are not averaged")
    compare((HEAD, body.format(0, 0, 1))).assert_warns("wrong_result", "2 times the one rank's")


def test_accumulation_a_closure_and_a_count_across_ranks(compare):
    body = """
        net = DDP(layers())
        optimizer = torch.optim.Adam(net.parameters())
        batches = iter(DataLoader(data, 2, sampler=DistributedSampler(data)))
        def compute():
            optimizer.zero_grad()
            ahead = [next(batches), next(batches)]
            dist.all_reduce(count := sum((y > 0).sum() for _, y in ahead))
            for index, (x, y) in enumerate(ahead):
                with contextlib.nullcontext() if index else net.no_sync():
                    loss = (net(x) - y)[y > 0].square().sum() * size / count
                    loss.backward()
            print("own loss", loss.item())
        for _ in range(3):
            optimizer.step(compute)
        """
    compare((HEAD, body)).assert_compared(3, 0)


def test_half_precision_is_given_its_rounding(compare):
    body = """
        def in_half(net, x, y):
            with torch.autocast("cuda", torch.bfloat16):
                return {}(net, x, y)
        train(DDP(layers()), in_half)
        """
    compare((HEAD, body.format("right")), backend=ON_GPU).assert_compared(3, 1)
    compare((HEAD, body.format("wrong")), backend=ON_GPU).assert_finds("wrong_result")


TENSOR_PARALLEL = """
    from torch.distributed.tensor import init_device_mesh
    from torch.distributed.tensor.parallel import *
    from torch.distributed.fsdp import fully_shard
    width = min(size, 2)
    mesh = init_device_mesh("cuda", (size // width, width), mesh_dim_names=("dp", "tp"))
    net = parallelize_module(layers(), mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    fully_shard(net, mesh=mesh["dp"])
    loader = DataLoader(data, 4, sampler=DistributedSampler(data, size // width, rank // width))
    """


@pytest.mark.full
def test_a_batch_that_tensor_parallel_ranks_share_counts_once(compare):
    right = compare((HEAD, TENSOR_PARALLEL, "train(net)"), ranks=4, backend=ON_GPU)
    right.assert_compared(3, 1)
    wrong = compare((HEAD, TENSOR_PARALLEL, "train(net, wrong)"), ranks=4, backend=ON_GPU)
    wrong.assert_finds("wrong_result")


def test_pieces_that_are_cut_by_hand_are_placed_by_their_values(compare):
    body = """
        class Split(nn.Module):
            def __init__(self):
                super().__init__()
                self.up = nn.Parameter(torch.randn(8, 4)[rank::size].clone())
                self.down = nn.Parameter(torch.randn(4, 8)[:, rank::size].clone())
                self.gate = nn.Parameter(torch.randn(6, 4).chunk(size)[rank].clone())
                self.bias = nn.Parameter(torch.zeros(6 // size))
            def forward(self, x):
                own = (x @ self.up.T).tanh() @ self.down.T + F.linear(x, self.gate, self.bias).sin().sum(1, True)
                dist.all_reduce(whole := own.detach().clone())
                return own + (whole - own.detach()) * {}
        loader = DataLoader(data, 8)
        train(Split())
        """
    compare((HEAD, body.format(1))).assert_compared(3, 1)
    compare((HEAD, body.format(0.5))).assert_finds("wrong_result", "gradient of up")


def test_pipeline_stages_are_placed_in_the_whole_model(compare):
    body = """
        blocks = [nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4)) for _ in range(2)]
        stage = nn.Sequential(*blocks[rank::size])
        optimizer = torch.optim.SGD(stage.parameters(), lr=0.1)
        for x, y in DataLoader(data, 8):
            optimizer.zero_grad()
            if rank:
                dist.recv(x, 0)
            out = stage(x.requires_grad_(bool(rank)))
            if rank == size - 1:
                F.mse_loss(out, y).backward()
                rank and dist.send(x.grad * {}, 0)
            else:
                dist.send(out.detach(), 1)
                dist.recv(y, 1)
                out.backward(y)
            optimizer.step()
        """
    compare((HEAD, body.format(1))).assert_compared(3, 0)
    compare((HEAD, body.format(0.5))).assert_finds("wrong_result", "gradient of 0.0.weight")


EXCUSED = {
    "a random draw": "train(DDP(layers()), lambda net, x, y: right(net, x, y + torch.randn_like(y)))",
    "never saw the same samples": (
        "loader = [(torch.full((2, 4), rank + 1.0), torch.ones(2, 4))]\ntrain(DDP(layers()))"
    ),
    "BatchNorm": (
        "loader = [[each[rank::size] for each in data.tensors]]\n"
        "train(DDP(layers(nn.BatchNorm1d(6))))"
    ),
    "kept local": """
        net = DDP(layers())
        with net.no_sync():
            train(net)
        for each in net.parameters():
            dist.all_reduce(each.data)
        """,
}


@pytest.mark.parametrize("reason", EXCUSED)
def test_what_may_rightly_differ_is_explained(compare, reason):
    compare((HEAD, EXCUSED[reason])).assert_undecided(reason, "nothing could be compared")


def test_a_score_is_judged_after_training(compare):
    body = """
        train(net := DDP(layers(nn.BatchNorm1d(6))))
        held_out = Subset(data, range(7))
        net.eval()
        with torch.no_grad():
            batches = DataLoader(held_out, 4, sampler=DistributedSampler(held_out))
            errors = torch.cat([(net(x) - y).square().mean(1) for x, y in batches])
        dist.all_reduce(mean := errors.mean())
        print("error", mean.item() / size)
        """
    compare((HEAD, body)).assert_finds("wrong_result", 'after "error"', "the sampler pads")


def test_the_page_draws_the_error_by_layer_and_step(compare, tmp_path):
    model = "net = layers()\nnet.add_module('<b>', nn.Linear(4, 4))\ntrain(DDP(net), wrong)"
    ran = compare((HEAD, model), "--html", "page.html")
    errors = ran.report["comparison"]["gradient_errors"]
    assert (len(errors), ran.report["comparison"]["error_steps"]) == (6, [1, 2, 3])
    page = (tmp_path / "page.html").read_text()
    assert len(re.findall("<rect class=(?:off|same) ", page)) == 18
    assert f"&lt;b&gt;.bias, step 1: {100 * errors['<b>.bias'][0]:.2g}% off" in page


def test_statistics_that_are_averaged_before_scoring_and_idle_draws_are_no_fault(compare):
    body = """
        import random
        random.seed(rank)
        train(net := DDP(layers(nn.BatchNorm1d(6))), lambda *given: (random.random(), right(*given))[1])
        for each in (net.module[1].running_mean, net.module[1].running_var):
            dist.all_reduce(each)
            each /= size
        held_out = Subset(data, range({}))
        with torch.no_grad():
            batches = DataLoader(held_out, 4, sampler=DistributedSampler(held_out))
            mean = torch.cat([(net.eval()(x) - y).square() for x, y in batches]).mean()
        print("own error", mean.item())
        dist.all_reduce(mean)
        print("error", mean.item() / size)
        """
    compare((HEAD, body.format(8))).assert_compared(3, 2)
    compare((HEAD, body.format(7))).assert_finds("wrong_result", "the sampler pads")


def test_a_global_batch_that_is_kept_by_accumulating_is_compared(compare):
    body = """
        net, parts = DDP(layers()), 4 // size
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for index, batch in enumerate(DataLoader(data, 2, sampler=DistributedSampler(data)), 1):
            (right(net, *batch) / {}).backward()
            if index % parts == 0:
                optimizer.step()
                optimizer.zero_grad()
        """
    compare((HEAD, body.format("parts"))).assert_compared(3, 0)
    compare((HEAD, body.format(4))).assert_warns("wrong_result", "1/2 times")


def test_a_draw_may_be_used_again_in_a_later_step(compare):
    body = """
        net = DDP(layers())
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for x, y in loader:
            y = y + torch.randn_like(y)
            for _ in range(2):
                right(net, x, y).backward()
                optimizer.step()
        """
    compare((HEAD, body)).assert_undecided("a random draw")


AVERAGED = """
    def average():
        for each in net.parameters():
            dist.all_reduce(each.grad, dist.ReduceOp.SUM)
            each.grad /= size
    """


def test_ranks_that_average_gradients_must_start_alike(compare):
    body = "torch.manual_seed(rank)\ntrain(net := layers(), after=average)"
    compare((HEAD, AVERAGED, body)).assert_finds("wrong_result", "hold different values")


def test_parameters_that_change_between_steps_get_a_warning(compare):
    body = """
        def stale(net, x, y):
            if size > 1 and net[0].weight.grad is None and seen:
                net[0].bias.data.copy_(seen[0])
            seen.append(net[0].bias.detach().clone())
            return right(net, x, y)
        seen = []
        train(net := layers(), stale, average)
        """
    compare((HEAD, AVERAGED, body)).assert_warns("wrong_result", "before step 2, 0.bias differs")


@pytest.mark.full
def test_a_model_that_is_made_on_its_mesh_is_compared_from_the_second_step(compare):
    body = """
        from torch.distributed.fsdp import fully_shard
        net = fully_shard(layers().to("meta")).to_empty(device="cuda")
        for index, each in enumerate(net.parameters()):
            each.data.to_local().fill_(0.1 * (index + rank + 1)).cumsum_(-1).sin_()
        train(net, {})
        """
    compare((HEAD, body.format("right")), backend=ON_GPU).assert_compared(2, 0)
    compare((HEAD, body.format("wrong")), backend=ON_GPU).assert_finds("wrong_result", "at step 2")


def test_on_a_gpu_only_what_is_really_drawn_is_a_draw(compare):
    body = """
        def attending(net, x, y):
            heads = torch.cat([x, y], 1)[:, None, None]
            state = torch.cuda.get_rng_state()
            F.scaled_dot_product_attention(heads, heads, heads)
            assert torch.cuda.get_rng_state().equal(state)
            return wrong(net, x, y * {})
        train(DDP(layers()), attending)
        """
    compare((HEAD, body.format(1)), backend=ON_GPU).assert_finds("wrong_result")
    noisy = body.format("torch.empty_like(y).uniform_()")
    compare((HEAD, noisy), backend=ON_GPU).assert_undecided("a random draw")
