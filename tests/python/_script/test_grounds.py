"""A run gets a verdict only if there are grounds for one."""

import pytest

RUNS_ALONE = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--local-rank", type=int, default=-1)
    if parser.parse_args().local_rank != -1:
        dist.init_process_group("gloo")
"""


@pytest.mark.parametrize(
    ("body", "ranks", "words"),
    [
        (RUNS_ALONE, 2, "nothing was checked"),
        ("print('needs 8 GPUs'); sys.exit()", 2, "nothing was checked"),
        ("sys.exit('needs 8 GPUs')", 2, "rank 0 exited with the message: needs 8 GPUs"),
        ("os._exit(1)", 2, "rank 0 exited with status 1"),
        (
            "torch.multiprocessing.start_processes(lambda _: sys.exit(1), start_method='fork')",
            None,
            "exit code 1",
        ),
        ("sys.exit(1)", None, "the script exited with status 1"),
    ],
)
def test_a_run_in_which_no_rank_joins_a_group_is_undecided(simulate, body, ranks, words):
    ran = simulate(body, ranks=ranks, backend=None)
    assert (ran.code, words in ran.report["reason"]) == (3, True), ran.text


def test_so_is_a_search(command, script):
    assert command("fuzz", "--cases", 4, script(RUNS_ALONE, None)).code == 3


def test_a_run_that_joins_a_group_and_makes_no_call_is_clean(simulate):
    simulate("dist.destroy_process_group()").assert_clean()


@pytest.mark.parametrize(
    "body", ["1 / 0", "sys.exit(1) if os.environ['RANK'] == '1' else dist.init_process_group()"]
)
def test_an_exception_or_a_lone_exit_before_the_group_is_a_finding(simulate, body):
    simulate(body, backend=None).assert_finds("rank_error")


@pytest.mark.parametrize(
    ("ending", "status"),
    [("sys.exit(0)", 0), ("sys.exit(3)", 3), ("sys.exit('no')", 1), ("1 / 0", 1)],
)
def test_a_forked_child_is_no_rank_and_its_status_is_its_parents_business(simulate, ending, status):
    simulate(f"""
        child = os.fork()
        if child == 0:
            {ending}
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == {status}
        dist.barrier()
    """).assert_clean()
