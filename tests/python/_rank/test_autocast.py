"""CUDA's mixed precision gives the same dtypes on the CPU."""

import pytest
import torch

import ranksim


def test_a_narrow_loss_meets_a_plain_zero(simulate):
    body = """
        model = torch.nn.Linear(2, 1).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            score = torch.zeros(1).cuda() if rank else model(torch.ones(2).cuda())
        dist.all_reduce(score.detach(){})
    """
    simulate(body.format(""), backend="nccl").assert_finds("dtype_mismatch", "bfloat16")
    simulate(body.format(".float()"), backend="nccl").assert_clean()


def test_operators_give_the_dtypes_that_they_give_on_cuda(simulate):
    simulate(
        """
        from torch.nn import functional as F
        wide = torch.ones(2, 2).cuda()
        with torch.autocast("cuda"):
            narrow = wide @ wide
            stay = [narrow, narrow + narrow, narrow.mean(), wide.mv(wide[0]), narrow[0].dot(narrow[0])]
            stay += [layer(2, 2)(wide)[0] for layer in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN)]
            stay.append(torch.nn.SyncBatchNorm(2)(narrow))
            widen = [narrow.sum(), narrow.softmax(0), narrow.exp(), narrow**2, narrow[0].dot(wide[0]),
                     F.layer_norm(narrow, (2,)), F.mse_loss(narrow, narrow)]
            with torch.autocast("cuda", enabled=False):
                widen.append(wide @ wide)
        assert {each.dtype for each in stay} == {torch.float16}
        assert {each.dtype for each in [*widen, wide @ wide]} == {torch.float32}
        with torch.autocast("cuda", torch.bfloat16):
            assert (wide @ wide).dtype is torch.bfloat16
        with torch.autocast(wide.device.type):
            assert (wide @ wide).dtype is torch.float16
        with torch.autocast("cpu"):
            assert (wide @ wide).dtype is torch.bfloat16
        """,
        backend="nccl",
    ).assert_clean()


def test_a_scaler_scales_and_skips_a_step_that_overflowed(simulate):
    simulate(
        """
        weight = torch.nn.Parameter(torch.ones(1).cuda())
        optimizer, scaler = torch.optim.SGD([weight], 1), torch.amp.GradScaler(init_scale=4)
        for factor in (torch.inf, 1):
            optimizer.zero_grad()
            scaler.scale(weight * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        assert (weight.item(), scaler.get_scale()) == (0, 2)
        """,
        backend="nccl",
    ).assert_clean()


def test_what_was_begun_before_the_first_use_of_cuda_takes_effect_then(simulate):
    simulate("""
        scaler, wide = torch.amp.GradScaler("cuda", 4), torch.ones(2, 2)
        with torch.autocast("cuda"):
            assert (wide @ wide).dtype is torch.float32 and not scaler.is_enabled()
            assert (wide.cuda() @ wide).dtype is torch.float16 and scaler.get_scale() == 4
        assert (wide @ wide).dtype is torch.float32
    """).assert_clean()


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch turns it off only without a GPU")
@pytest.mark.filterwarnings("ignore:.*Disabling")
def test_a_region_that_torch_turned_off_before_it_reached_the_ranks_is_undecided():
    @torch.autocast("cuda")
    def square():
        return torch.ones(2, 2).cuda() @ torch.ones(2, 2)

    with pytest.raises(ranksim.Undecided, match="autocast that was made outside the ranks"):
        ranksim.run(square)
