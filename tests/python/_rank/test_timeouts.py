"""timed_out."""

import pytest
from conftest import ON_GPU

GROUP = """
    from datetime import timedelta
    group = dist.new_group(timeout=timedelta(seconds=5))
    """


@pytest.mark.parametrize(
    "call",
    [
        "dist.barrier(group)",
        "dist.broadcast(torch.ones(1), 0, group)",
        "(dist.recv if rank else dist.send)(torch.ones(1), 1 - rank, group)",
        "dist.monitored_barrier(timeout=timedelta(seconds=5))",
    ],
)
def test_a_wait_past_the_groups_timeout_is_an_error(simulate, call):
    late = simulate((GROUP, f"rank or time.sleep(6)\n{call}"))
    late.assert_finds("timed_out", "rank 1 would time out", "6 s later", "job.py:8")
    simulate((GROUP, f"rank or time.sleep(4)\n{call}")).assert_clean()


def test_time_that_all_ranks_spend_is_no_wait(simulate):
    body = "for _ in range(3):\n    time.sleep(100 + 4 * rank)\n    dist.barrier(group)"
    simulate((GROUP, body)).assert_clean()


def test_nccl_has_its_default_of_ten_minutes(simulate):
    body = "time.sleep({} * rank)\ndist.all_reduce(x := torch.ones(1, device='cuda')); x.item()"
    simulate(body.format(601), backend=ON_GPU).assert_finds("timed_out", "is 600 s")
    simulate(body.format(599), backend=ON_GPU).assert_clean()
