"""CUDA's mixed precision gives the same dtypes on the CPU."""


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
            widen = [narrow.sum(), narrow.softmax(0), narrow.exp(), narrow**2, narrow[0].dot(wide[0]),
                     F.layer_norm(narrow, (2,)), F.mse_loss(narrow, narrow)]
            with torch.autocast("cuda", enabled=False):
                widen.append(wide @ wide)
        assert {each.dtype for each in stay} == {torch.float16}
        assert {each.dtype for each in [*widen, wide @ wide]} == {torch.float32}
        with torch.autocast("cuda", torch.bfloat16):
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
