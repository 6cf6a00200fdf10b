"""compare, on the numbers that rank 0 reports."""

import pytest
from conftest import ON_GPU

HEAD = """
    import json, logging, resource
    from torch.utils.data import DataLoader, DistributedSampler
    torch.manual_seed(0)
    scores = torch.rand(11)
    mine = scores[rank::size]
    def reduced(value, op=dist.ReduceOp.SUM):
        value = torch.as_tensor(value).clone()
        dist.all_reduce(value, op)
        return value
    def gathered(value):
        parts = [None] * size
        dist.all_gather_object(parts, value)
        return parts
    def stacked(value):
        parts = [torch.empty_like(value) for _ in range(size)]
        dist.all_gather(parts, value)
        return torch.stack(parts)
    """
RIGHT, WRONG = "reduced(mine.sum()).item() / 11", "reduced(mine.mean()).item() / size"


@pytest.mark.parametrize(
    "report",
    [
        "print('mean', value)",
        "print(f'mean={value:.3e}', file=sys.stderr)",
        "logging.basicConfig(format='%(asctime)s %(message)s'); logging.warning('mean %.4f', value)",
        "rank or json.dump({'mean': value}, open('results.json', 'w'))",
        "print('on', 'many' if size > 1 else 'one', torch.tensor(value))",
    ],
)
def test_a_number_is_judged_however_it_is_reported(compare, report):
    compare((HEAD, f"value = {WRONG}", report)).assert_finds("wrong_result", "all_reduce", "fed it")
    compare((HEAD, f"value = {RIGHT}", report)).assert_compared(0, 1)


FAULTS = {
    "sum(gathered(mine.mean().item())) / size": "sum(gathered(mine.sum().item())) / 11",
    "stacked(mine.mean()).mean().item()": "stacked(mine.sum()).sum().item() / 11",
    "reduced(mine.mean()).item()": RIGHT,
    "reduced(torch.tensor([0.5, 1.5])[rank::size].max()).item()": RIGHT,
    "reduced(len(mine), dist.ReduceOp.MAX).item() * size": "reduced(len(mine)).item()",
    "len([*zip(*gathered(mine.tolist()))]) * size": "len(sum(gathered(mine.tolist()), []))",
    # Rank 0 holds the largest, and so gives what the one rank gives.
    "reduced(scores.sort(descending=True)[0][rank::size].max()).item()": (
        "reduced(mine.max(), dist.ReduceOp.MAX).item()"
    ),
}


@pytest.mark.parametrize("wrong", FAULTS)
def test_each_way_of_merging_is_judged(compare, wrong):
    compare((HEAD, f"print({wrong})")).assert_finds("wrong_result", "on 2 ranks, but")
    compare((HEAD, f"print({FAULTS[wrong]})")).assert_compared(0, 1)


LEGAL = [
    "start = time.time(); sum(range(10**5)); print(reduced(time.time() - start, dist.ReduceOp.MAX))",
    "start = time.time(); time.sleep(len(mine)); print(f'{reduced(time.time() - start):.0f} s')",
    "print(reduced(float(resource.getrusage(0).ru_maxrss // 2**13)))",
    "print('rank 0 has', mine.mean(), len(mine), 'of', size, os.getpid())",
    "print('ranks', reduced(1).item(), reduced(torch.tensor([8, 3])).tolist())",
    "print('shards', gathered(len(mine)), stacked(mine.mean()).tolist())",
    "for other, mean in enumerate(gathered(mine.mean().item())):\n    print(other, mean)",
    "print('hello', reduced(torch.tensor([rank + 1.5])))",
    "for batch in DataLoader(scores, 2, sampler=DistributedSampler(scores, drop_last=True)):\n"
    "    print('so far', reduced(batch.mean()) / size)",
    "for start in range(0, 8, 2 * size):\n"
    "    print('so far', reduced(scores[start + 2 * rank :][:2].mean()) / size)",
    "if size > 1:\n    print('only on many', reduced(mine.mean()))",
]


@pytest.mark.parametrize("body", LEGAL)
def test_numbers_that_rightly_differ_are_left_alone(compare, body):
    compare((HEAD, f"print({RIGHT})", body)).assert_clean()


@pytest.mark.parametrize(
    "body",
    [
        "torch.manual_seed(rank); print(reduced(torch.rand(12 // size).sum()))",
        "import numpy; print(reduced(numpy.random.default_rng(rank).random(12 // size).sum()))",
        "import random; print(reduced(sum(random.random() for _ in range(12 // size))))",
    ],
)
def test_numbers_from_each_ranks_own_random_draws_are_explained(compare, body):
    compare((HEAD, body)).assert_undecided("different random draws")


def test_a_script_that_reports_nothing_of_its_peers_is_undecided(compare):
    compare((HEAD, "print(mine.mean()); dist.barrier()")).assert_undecided(
        "nothing could be compared"
    )


def test_a_script_that_needs_peers_is_undecided(compare):
    compare("dist.broadcast(torch.ones(1), 1)").assert_undecided("the run on one rank fails")


def test_expect_binds_a_line_and_skip_drops_one(compare):
    local = HEAD, "print('mean', mine.mean().item())"
    compare(local, "--expect", "^mean").assert_finds("wrong_result")
    compare(local, "--expect", "accuracy").assert_undecided("--expect matches no line")
    both = HEAD, f"print('rough', {WRONG})\nprint('exact', {RIGHT})"
    compare(both, "--skip", "rough").assert_compared(0, 1)
    compare(both, "--allow", "wrong_result@job.py:23").assert_compared(0, 1)
    refused = compare(both, "--skip", "(")
    assert (refused.code, "--skip: '(' is no regular expression" in refused.text) == (2, True)


def test_a_number_that_is_missing_counts(compare):
    body = """
        for step, limit in enumerate((0.0, scores.max() - 1e-3)):
            mean = reduced(mine.sum()).item() / 11
            least = reduced(mine.max(), dist.ReduceOp.MIN)
            print({"step": step, **({"mean": mean} if least > limit else {})})
        """
    compare((HEAD, body)).assert_finds("wrong_result", '"mean" is missing on 2 ranks')


@pytest.mark.parametrize(
    ("loader", "cause"),
    [
        (
            "sampler=DistributedSampler(scores)",
            "1 of 12 samples was scored twice: the sampler pads",
        ),
        ("sampler=DistributedSampler(scores), num_workers=2", "the sampler pads"),
        ("sampler=DistributedSampler(scores, drop_last=True)", "No rank drew 1 of the 11 samples"),
        ("", "Every rank scored every sample"),
    ],
)
def test_the_report_gives_the_cause_that_a_loader_shows(compare, loader, cause):
    body = f"print('total', reduced(sum(each.sum() for each in DataLoader(scores, 3, {loader}))))"
    compare((HEAD, body)).assert_finds("wrong_result", cause)


def test_a_script_that_refuses_changed_results_is_still_judged(compare):
    body = "parts = gathered(mine.tolist())\nassert sum(map(len, parts)) == 11\n"
    wrong = "print(sum(sum(part) / len(part) for part in parts) / size)"
    compare((HEAD, body + wrong)).assert_finds("wrong_result")


@pytest.mark.full
def test_gathers_of_uneven_sizes_are_judged(compare):
    body = """
        from torchmetrics.classification import BinaryAUROC
        labels = (torch.arange(11) % 3 == 0).long()
        metric = BinaryAUROC()
        for batch in DataLoader(range(11), 4, sampler={}):
            metric.update(scores[batch], labels[batch])
        print("auroc", metric.compute().item())
        """
    compare((HEAD, body.format("range(rank, 11, size)"))).assert_compared(0, 1)
    padded = body.format("DistributedSampler(range(11), shuffle=False)")
    compare((HEAD, padded)).assert_finds("wrong_result", "the sampler pads")


def test_numbers_are_judged_on_gpus(compare):
    head = HEAD, "mine = mine.cuda()"
    compare((*head, f"print({WRONG})"), backend=ON_GPU).assert_finds("wrong_result")
    compare((*head, f"print({RIGHT})"), backend=ON_GPU).assert_compared(0, 1)


def test_a_reduction_that_only_stands_for_a_barrier_is_no_fault(compare):
    body = f"print({RIGHT})\nreduced(torch.zeros(1))\nprint(mine.mean())"
    compare((HEAD, body)).assert_compared(0, 1)


def test_a_script_that_counts_its_gpus_starts_its_own_ranks(command, script):
    body = """
        def work(rank, size):
            dist.init_process_group("gloo", "tcp://127.0.0.1:29599", rank=rank, world_size=size)
            dist.all_reduce(mean := torch.arange(5.0)[rank::size].square().mean())
            print("mean", mean.item() / size)
        if __name__ == "__main__":
            size = torch.cuda.device_count()
            torch.multiprocessing.start_processes(work, (size,), size, start_method="fork")
        """
    command("compare", script(body, backend=None)).assert_finds("wrong_result", "6.0 on one")


def test_results_that_are_merged_through_files_are_judged(compare):
    body = """
        with open(f"{{rank}}.json", "w") as file:
            json.dump(mine.tolist(), file)
        dist.barrier()
        parts = [json.load(open(f"{{other}}.json")) for other in range(size)]
        print("mean", {})
        """
    compare((HEAD, body.format("sum(map(sum, parts)) / 11"))).assert_compared(0, 1)
    wrong = body.format("sum(sum(part) / len(part) for part in parts) / size")
    compare((HEAD, wrong)).assert_finds("wrong_result", "json.dump")


def test_after_updates_by_hand_a_difference_is_only_a_warning(compare):
    body = """
        weight = torch.zeros((), requires_grad=True)
        for _ in range(3):
            (weight - scores).square().mean().backward()
            weight.data -= 0.1 * size * weight.grad
        print("error", reduced((weight.item() - mine).square().sum()))
        """
    compare((HEAD, body)).assert_warns("wrong_result", "without torch.optim")


def test_rows_may_come_in_any_order_but_bare_numbers_get_a_warning(compare):
    rows = HEAD, "rows = sum(gathered([*zip(range(rank, 11, size), mine.tolist())]), [])"
    each = "for row, score in {}:\n    print(row, score)"
    compare((*rows, each.format("rows"))).assert_clean()
    mispaired = each.format("enumerate(score for _, score in rows)")
    compare((*rows, mispaired)).assert_finds("wrong_result")
    compare((*rows, "print([score for _, score in rows])")).assert_warns(
        "wrong_result", "another order"
    )


@pytest.mark.parametrize(
    "first", ["reduced(len(mine))", "reduced(mine.max(), dist.ReduceOp.MAX) / 2"]
)
def test_a_result_that_is_reduced_again_is_wrong(compare, first):
    ran = compare((HEAD, f"whole = {first}\nprint(reduced(whole).item())"))
    ran.assert_finds("wrong_result", "too large by the number of ranks")


def test_a_number_that_no_experiment_comes_to_leaves_no_verdict(compare):
    body = f"print(mean := {RIGHT})\nassert abs(mean - scores.mean()) < 1e-5\nprint({WRONG})"
    compare((HEAD, body)).assert_undecided("numbers at job.py:25 differ", "--expect")
