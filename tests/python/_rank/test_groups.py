"""Groups are made, and take their calls, as in PyTorch's own back ends."""

import pytest
from conftest import ON_GPU

from ranksim._rank.dist import versions

BOUND = """\
torch.cuda.set_device(rank := int(os.environ["RANK"]))
dist.init_process_group(device_id=torch.device("cuda", rank))
"""
IS_EAGER = versions.RELEASE >= versions.FIRST_WITH_EAGER_NCCL

EXCHANGE = """
if rank < 2:
    pairs = (dist.isend, torch.ones(1).cuda()), (dist.irecv, torch.ones(1).cuda())
    for work in dist.batch_isend_irecv([dist.P2POp(*pair, 1 - rank) for pair in pairs]):
        work.wait()
"""


def test_with_a_bound_device_every_rank_must_come_to_new_group(simulate):
    body = """
if rank == 1: dist.recv(got := torch.ones(1).cuda(), 0), got.item()
dist.new_group([0])
if rank == 0: dist.send(torch.ones(1).cuda(), 1)
"""
    simulate(BOUND + body, backend=None).assert_finds("deadlock", "new_group")
    assert simulate(body, backend=ON_GPU).code == IS_EAGER
    simulate(body.replace(".cuda()", "")).assert_clean()


def test_local_synchronization_does_not_excuse_a_rank_from_a_split(simulate):
    group = "dist.new_group({}, use_local_synchronization=True)"
    simulate(BOUND + group.format([0]), backend=None).assert_finds("missing_rank", "new_group")
    simulate(BOUND + group.format("[rank]"), backend=None).assert_clean()


def test_a_groups_first_batch_of_messages_needs_every_member(simulate):
    simulate(EXCHANGE, ranks=3, backend=ON_GPU).assert_finds(
        "missing_rank", "waited in batch_isend_irecv for rank 2", "job.py:8"
    )
    for legal in "dist.barrier()" + EXCHANGE, EXCHANGE + "dist.barrier()":
        simulate(legal, ranks=3, backend=ON_GPU).assert_clean()
    simulate(BOUND + EXCHANGE, ranks=3, backend=None).assert_clean()
    simulate(EXCHANGE.replace(".cuda()", ""), ranks=3).assert_clean()


@pytest.mark.skipif(not IS_EAGER, reason="older releases give None to the other ranks")
def test_split_group_keeps_its_order_and_counts_ranks_within_its_parent(simulate):
    body = """
        part = dist.split_group(split_ranks=[[3, 0, 2]])
        if rank == 1:
            assert part == dist.GroupMember.NON_GROUP_MEMBER
        else:
            ranks = [None] * 3
            dist.all_gather_object(ranks, rank, part)
            assert ranks == dist.get_process_group_ranks(part) == [3, 0, 2]
            inner = dist.split_group(part, [[2, 0], [1]])
            assert dist.get_process_group_ranks(inner) == ([0] if rank == 0 else [2, 3])
            dist.barrier(inner)
            dist.destroy_process_group(inner)
    """
    simulate(body, ranks=4, backend=ON_GPU).assert_clean()
    lone = "if rank: dist.split_group(split_ranks=[[1]])"
    simulate(lone, backend=ON_GPU).assert_finds("missing_rank", "split_group")


@pytest.mark.parametrize(
    "call",
    [
        "dist.broadcast(torch.ones(1, dtype=torch.uint32).cuda(), 0)",
        "dist.all_reduce(torch.ones(1, dtype=torch.uint64).cuda())",
        "dist.all_reduce(torch.ones(1, dtype=torch.int32).cuda(), dist._make_nccl_premul_sum(2.0))",
    ],
)
def test_what_torch_does_not_pass_to_nccl_is_refused(simulate, call):
    simulate(call, backend=ON_GPU).assert_finds("invalid_call", "PyTorch")


@pytest.mark.parametrize("backend", ["nccl", "nccl2"] if IS_EAGER else ["nccl"])
def test_a_group_answers_for_its_back_end(simulate, backend):
    body = """
        group, total = dist.group.WORLD, torch.ones(1).cuda(rank)
        before = group._get_sequence_number_for_group()
        dist.all_reduce(total, async_op=True)
        group._wait_for_pending_works()
        assert (total.item(), group._get_sequence_number_for_group()) == (2, before + 1)
        inner = group._get_backend(torch.device("cuda"))
        assert (inner.name(), inner.size(), inner.supports_splitting) == ("nccl", 2, True)
        assert getattr(dist, "get_backend_impl", lambda: inner)() is inner
    """
    simulate(body, backend=backend).assert_clean()


def test_the_rest_of_a_back_end_is_undecided_by_name(simulate):
    ran = simulate(
        "dist.group.WORLD._get_backend('cuda').eager_connect_single_device(0)", backend=ON_GPU
    )
    assert (ran.code, "eager_connect_single_device" in ran.report["reason"]) == (3, True), ran.text


@pytest.mark.parametrize(
    "free", ["tensor.untyped_storage().resize_(0)", "torch._C.StorageBase.resize_(storage, 0)"]
)
@pytest.mark.parametrize("elements", [4, 2**22])
def test_freeing_a_pending_buffer_is_a_race(simulate, elements, free):
    body = f"""
        storage = (tensor := torch.ones({elements})).untyped_storage()
        work = dist.all_reduce(tensor, async_op=True)
        {{}}
        {{}}
    """
    assert simulate(body.format(free, "work.wait()")).kinds == ["buffer_race"]
    simulate(body.format("work.wait()", free)).assert_clean()
