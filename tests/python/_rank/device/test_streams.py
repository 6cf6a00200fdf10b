"""Streams order a GPU's work, and the host waits only where a real one does."""

import pytest
from conftest import ON_GPU

SIDE = "side, data = torch.cuda.Stream(), torch.ones(4, 4).cuda()\n"
AHEAD = """
on_host, data = dist.new_group(backend="gloo"), torch.ones(1).cuda()
dist.all_reduce(data)
if rank: dist.barrier(on_host)
dist.all_reduce(data)
if not rank:
    {}
    dist.barrier(on_host)
"""


@pytest.fixture
def on_gpus(simulate):
    return lambda body, *flags, **options: simulate(body, *flags, backend=ON_GPU, **options)


def lines_in(ran):
    return sorted(side["stack"][0]["line"] for side in ran.findings[0]["sides"])


def test_a_race_names_both_lines_and_both_streams(on_gpus):
    ran = on_gpus(SIDE + "work = dist.all_reduce(data, async_op=True)\ndata.sum()")
    ran.assert_finds("buffer_race", "the stream of group world", "sum on the default stream")
    assert lines_in(ran) == [7, 8]


def test_an_allowed_race_lets_the_run_go_on(on_gpus):
    body = SIDE + "dist.all_reduce(data, async_op=True)\nprint('sum', data.sum().item())"
    ran = on_gpus(body, "--allow", "buffer_race@job.py:8")
    assert (ran.code, ran.text.count("sum 32")) == (0, 2), ran.text


@pytest.mark.parametrize(
    ("between", "races"),
    [
        ("pass", True),
        ("time.sleep(1)", True),
        ("side.wait_stream(torch.cuda.current_stream())", True),
        ("torch.cuda.current_stream().synchronize()", True),
        (
            "spare = torch.empty(1).cuda(); spare.record_stream(side); del spare; torch.ones(9).cuda()",
            True,
        ),
        ("torch.cuda.current_stream().wait_stream(side)", False),
        ("side.record_event().wait()", False),
        ("side.synchronize()", False),
        ("torch.cuda.synchronize()", False),
        ("event = side.record_event(); all(iter(lambda: not event.query(), False))", False),
    ],
)
def test_only_a_wait_for_its_stream_covers_a_call(on_gpus, between, races):
    ran = on_gpus(f"{SIDE}with torch.cuda.stream(side): dist.all_reduce(data)\n{between}\ndata + 1")
    assert ran.kinds == ["buffer_race"] * races, ran.text


def test_a_wait_orders_only_the_stream_that_it_is_made_on(on_gpus):
    body = "dist.all_reduce(data, async_op=True).wait()\nwith torch.cuda.stream(side): data + 1"
    on_gpus(SIDE + body).assert_finds("buffer_race")


def test_two_kernels_race_too(on_gpus):
    ran = on_gpus(SIDE + "with torch.cuda.stream(side): data + 1\ndata.zero_()")
    ran.assert_finds("buffer_race", "add on the stream from job.py:6")


def test_what_shares_no_written_element_is_no_race(on_gpus):
    body = """
work = dist.broadcast(data[0], 0, async_op=True)
data[1:].add_(1)
if not rank: data[0].sum()
work.wait()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side): data[:, :2].zero_()
data[:, {}:].fill_(1)
"""
    on_gpus(SIDE + body.format(2)).assert_clean()
    on_gpus(SIDE + body.format(1)).assert_finds("buffer_race")


def test_a_block_that_is_freed_under_a_call_is_a_race(on_gpus):
    body = """
with torch.cuda.stream(side): dist.all_reduce(data)
{}
del data
torch.zeros(4, 4, device="cuda")
"""
    on_gpus(SIDE + body.format("")).assert_finds("buffer_race", "record_stream")
    on_gpus(SIDE + body.format("data.record_stream(side)")).assert_clean()
    on_gpus(
        "dist.all_reduce(torch.ones(4).cuda(), async_op=True)\ntorch.zeros(4, device='cuda')"
    ).assert_clean()


@pytest.mark.parametrize(
    "step",
    ["data.item()", "data.cpu()", "data[data > 0]", "data.nonzero()", "torch.cuda.synchronize()"],
)
def test_the_host_waits_at_a_sync(on_gpus, step):
    on_gpus(AHEAD.format(step)).assert_finds("deadlock", "barrier", "all_reduce")


def test_a_call_does_not_block_the_host(on_gpus):
    on_gpus(AHEAD.format("torch.zeros(1, device='cuda') + 1")).assert_clean()


def test_a_cycle_that_only_a_kernels_wait_closes_is_undecided(on_gpus):
    ran = on_gpus(AHEAD.format("data + 1"))
    assert (ran.code, "all_reduce at" in ran.report["reason"]) == (3, True), ran.text
    on_gpus(AHEAD.format("(data + 1).item()")).assert_finds("deadlock")


def test_each_group_has_its_own_queue(on_gpus):
    body = """
groups = [dist.new_group(), dist.new_group()]
for group in groups: dist.barrier(group)
parts = [torch.ones(1).cuda(), torch.ones(2).cuda()]
works = [dist.all_reduce(parts[i], group=groups[i], async_op={}) for i in (rank, 1 - rank)]
for work in filter(None, works): work.wait()
assert torch.cat(parts).tolist() == [2, 2, 2]
"""
    on_gpus(body.format(True)).assert_clean()
    on_gpus(body.format(False)).assert_finds("deadlock", "job.py:9")


def test_a_call_that_nobody_meets_is_found_though_no_host_waits(on_gpus):
    on_gpus("if rank: dist.all_reduce(torch.ones(1).cuda())").assert_finds(
        "missing_rank", "job.py:6"
    )


def test_a_host_that_never_syncs_gets_right_results(on_gpus):
    body = """
        parts = torch.ones(600, 1).cuda()
        for part in parts: dist.all_reduce(part)
        for _ in range(9000): parts.add_(1)
        assert parts.eq(9002).all()
    """
    on_gpus(body).assert_clean()


def test_a_poll_of_the_generic_event_comes_true(on_gpus):
    body = """
        dist.all_reduce(torch.ones(1).cuda())
        (event := torch.Event("cuda")).record()
        assert any(event.query() or time.sleep(0.1) for _ in range(100))
    """
    on_gpus(body).assert_clean()


def test_a_call_lets_go_of_its_tensors_once_the_host_has_seen_it_end(on_gpus):
    body = """
        for _ in range(20):
            dist.all_reduce(torch.ones(1024).cuda(), async_op=True)
            torch.cuda.synchronize()
        assert torch.cuda.memory_allocated() <= 2 * 4096
    """
    on_gpus(body).assert_clean()


def test_a_prefetcher_needs_record_stream(on_gpus):
    body = """
for _ in range(3):
    with torch.cuda.stream(side): batch = torch.ones(4).pin_memory().cuda(non_blocking=True)
    torch.cuda.current_stream().wait_stream(side)
    {}
    data += batch
"""
    on_gpus(SIDE + body.format("")).assert_finds("buffer_race", "record_stream")
    on_gpus(SIDE + body.format("batch.record_stream(torch.cuda.current_stream())")).assert_clean()
