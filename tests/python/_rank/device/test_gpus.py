"""Which GPUs a script sees, and the faults of choosing among them."""

import json

import pytest
import torch
import torch.distributed as dist
from conftest import ON_GPU

import ranksim

pytestmark = pytest.mark.usefixtures("own_folder")

COUNT = "print('sees', torch.cuda.is_available(), torch.cuda.device_count())"
ON_LOCAL_GPU = "dist.init_process_group('nccl')\ndist.all_reduce(torch.ones(1).cuda())"


@pytest.mark.parametrize(
    ("flags", "answer"),
    [("", "True 4"), ("--nnodes 2", "True 2"), ("--gpus 7", "True 7"), ("--gpus 0", "False 0")],
)
def test_a_script_sees_its_gpus_from_its_first_line(simulate, flags, answer):
    ran = simulate(
        COUNT + "\ndist.init_process_group('gloo')", *flags.split(), ranks=4, backend=None
    )
    ran.assert_clean()
    assert ran.text.count(f"sees {answer}") == 4


def test_with_no_gpus_a_script_that_needs_one_is_undecided(simulate):
    for body in "torch.ones(1).cuda()", "dist.new_group(backend='nccl')":
        ran = simulate(body, "--gpus", 0)
        assert (ran.code, "--gpus 0" in ran.report["reason"]) == (3, True), ran.text
    assert simulate("assert torch.cuda.is_available()", "--gpus", 0, backend=None).code == 3
    simulate("torch.cuda.is_available()\nassert rank", "--gpus", 0).assert_finds("rank_error")


def test_the_global_rank_is_no_device_on_a_second_node(simulate):
    ran = simulate("torch.cuda.set_device(rank)", "--nnodes", 2, ranks=4)
    ran.assert_finds("rank_error", "ranks 2-3", "invalid device ordinal")


def test_ranks_on_one_gpu_are_all_named(simulate):
    body = "dist.init_process_group('nccl', device_id=torch.device('cuda', 0))"
    simulate(body, ranks=3, backend=None).assert_finds(
        "invalid_call", "ranks 0-2", "GPU 0", "job.py:6"
    )
    simulate(ON_LOCAL_GPU, "--gpus", 1, backend=None).assert_finds("invalid_call", "on one GPU")
    simulate(ON_LOCAL_GPU, "--nnodes", 2, backend=None).assert_clean()


def test_a_script_may_show_each_rank_one_gpu(simulate, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # which is about the machine's real ones
    body = "os.environ['CUDA_VISIBLE_DEVICES'] = {}\n" + ON_LOCAL_GPU
    simulate(body.format("os.environ['LOCAL_RANK']"), backend=None).assert_clean()
    simulate(body.format("'1'"), backend=None).assert_finds("invalid_call", "GPU 1")
    too_late = "torch.cuda.is_available()\n" + body.format("os.environ['LOCAL_RANK']")
    simulate(too_late, backend=None).assert_finds("invalid_call")


def test_a_script_that_spawns_its_ranks_has_a_gpu_for_each(simulate):
    body = """
        def main(rank):
            torch.cuda.set_device(rank % torch.cuda.device_count())
            dist.init_process_group("nccl", rank=rank, world_size=3)
            dist.all_reduce(torch.ones(1).cuda())
        if __name__ == "__main__":
            torch.multiprocessing.start_processes(main, nprocs=3, start_method="fork")
    """
    simulate(body, ranks=None, backend=None).assert_clean()
    failing_later = body + "        assert torch.cuda.device_count() == 0"
    simulate(failing_later, ranks=None, backend=None).assert_finds("rank_error")


def test_a_failure_after_a_guessed_count_is_no_finding(simulate):
    body = """
        assert torch.cuda.device_count() == 8
        dist.init_process_group("nccl", rank=0, world_size=1)
    """
    ran = simulate(body, ranks=None, backend=None)
    assert (ran.code, "--gpus" in ran.report["reason"]) == (3, True), ran.text
    simulate(body, "--gpus", 8, ranks=None, backend=None).assert_clean()


def test_a_saved_case_keeps_the_count(command, script, tmp_path):
    job = script("assert torch.cuda.device_count() != 5")
    case = command("fuzz", "--ranks", 2, "--cases", 1, "--gpus", 5, job).report["case_file"]
    assert json.loads((tmp_path / case).read_text())["gpus"] == 5
    command("replay", case).assert_finds("rank_error")
    command("replay", case, "--gpus", 2).assert_clean()


def test_each_ranks_gpu_draws_its_own_numbers_from_the_seed(simulate):
    def draws(*flags):
        text = simulate("print('drew', torch.rand(1, device='cuda').item())", *flags).text
        return sorted(line for line in text.splitlines() if "drew" in line)

    first = draws()
    assert first == draws() != draws("--seed", 1)
    assert len({line.split()[-1] for line in first}) == 2


def test_the_real_gloo_carries_a_virtual_gpus_tensors(simulate):
    body = "total = torch.ones(2).cuda()\ndist.all_reduce(total)\nassert total.tolist() == [2, 2]"
    ran = simulate(body, "--backend", "gloo", backend=ON_GPU)
    assert (ran.code, ran.report["real"]["outcome"]) == (0, "agrees"), ran.text


def test_functions_get_gpus_only_if_they_ask():
    def place():
        return torch.cuda.is_available() and (torch.ones(1).cuda().device.index, dist.get_backend())

    assert ranksim.run(place) == [False, False]
    assert ranksim.run(lambda: torch.ones(1).cuda().item() and place()) == [False, False]
    assert ranksim.run(place, device="cuda") == [(0, "nccl"), (1, "nccl")]
    assert ranksim.run(lambda: {"sum": torch.ones(1).cuda()}, device="cuda")[1]["sum"].is_cpu
    with pytest.raises(ValueError, match="cpu or cuda"):
        ranksim.run(place, device="tpu")


def test_a_check_on_gpus_finds_the_sum_that_an_idle_rank_leaves_on_the_host():
    def total(batches, start):
        summed = sum((batch.sum() for batch in batches), start)
        dist.all_reduce(summed)
        return summed

    rows = torch.arange(6.0)
    with pytest.raises(ranksim.Failure, match=r"(?s)a tensor on cpu.*no standalone script"):
        ranksim.check(lambda batches: total(batches, torch.tensor(0.0)), rows, device="cuda")
    fixed = ranksim.check(
        lambda batches: total(batches, torch.tensor(0.0).cuda()), rows, device="cuda", cases=20
    )
    assert fixed.verdict == "clean"


def test_a_metric_is_moved_to_the_gpu():
    from torchmetrics import MeanSquaredError

    report = ranksim.check_metric(
        lambda: MeanSquaredError(compute_with_cache=False),
        (torch.arange(8.0), torch.ones(8)),
        device="cuda",
        cases=20,
    )
    assert report.verdict == "clean"


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch turns it off only without a GPU")
@pytest.mark.filterwarnings("ignore:.*Disabling")
def test_a_region_that_torch_turned_off_before_it_reached_the_ranks_is_undecided():
    @torch.autocast("cuda")
    def square():
        return torch.ones(2, 2).cuda() @ torch.ones(2, 2).cuda()

    with pytest.raises(ranksim.Undecided, match="autocast that was made outside the ranks"):
        ranksim.run(square, device="cuda")
