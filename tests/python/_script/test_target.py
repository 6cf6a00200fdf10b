"""ranksim-torch fuzz and replay."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ranksim import _hash_seeds

FIXTURES = Path(__file__).parents[2] / "fixtures"
FAILS_FROM_THREE = (
    "for _ in range(10)[rank::size][: 9 if '--fixed' not in sys.argv else 1]:\n    dist.barrier()"
)


def test_a_search_finds_the_fewest_ranks_and_its_case_replays(command, script):
    job = script(FAILS_FROM_THREE)
    found = command("fuzz", "-n", "2-6", "-j", 2, "--timeout", 50, job)
    found.assert_finds("missing_rank", "replay: ranksim-torch replay .ranksim/job-", "--timeout 50")
    assert found.report["ranks"] == 3
    replayed = command("replay", found.report["case_file"])
    assert replayed.findings == found.findings
    assert "running job.py" in replayed.text
    assert "saved case" in command("fuzz", "-n", "2-6", job).text
    script("dist.barrier()")
    assert "missing_rank, is gone" in command("replay", found.report["case_file"]).text


def test_a_failure_that_does_not_repeat_is_still_shown(command, script):
    once = "if rank == 0 and not os.path.exists('ran'):\n    open('ran', 'w').close()\n"
    ran = command("fuzz", "-n", 2, "--in-place", script(once + "    raise KeyError('the cause')"))
    ran.assert_finds("nondeterminism", "KeyError: 'the cause'", "job.py:8")


def test_a_warning_that_does_not_repeat_is_still_shown(command, script):
    body = """
        shape = (2, 2) if rank == 0 and not os.path.exists('ran') else (4,)
        dist.all_reduce(torch.ones(shape))
        open('ran', 'w').close()
        """
    assert command("fuzz", "-n", 2, "--cases", 2, "--in-place", script(body)).kinds == [
        "shape_mismatch"
    ]


def test_a_clean_search_says_what_it_covered(command, script):
    ran = command("fuzz", "--cases", 8, script("dist.broadcast(torch.ones(1), 1)"))
    ran.assert_clean()
    assert ran.report["cases"] == 8
    coverage = ran.report["coverage"]
    assert (coverage["fewest_ranks"], coverage["most_ranks"], coverage["discarded"]) == (2, 4, 2)


def test_a_vector_whose_order_follows_the_hash_seed_is_found(command, script):
    body = "dist.all_reduce(torch.tensor([float(ord(name)) for name in {}('abcdefgh')]))"
    found = command("fuzz", "-n", 2, script(body.format("set")))
    found.assert_finds("order_mismatch", "follows its hash seed")
    command("replay", found.report["case_file"]).assert_finds("order_mismatch")
    command("fuzz", "-n", 2, "--cases", 2, script(body.format("sorted"))).assert_clean()


def test_hash_seeds_are_chosen_to_order_a_scripts_names_differently(tmp_path):
    (tmp_path / "job.py").write_text("print(list({'loss', 'accuracy'}))")
    for seed in range(3):
        orders = {
            subprocess.check_output(
                [sys.executable, "-S", tmp_path / "job.py"], env={"PYTHONHASHSEED": str(each)}
            )
            for each in _hash_seeds.for_script(str(tmp_path / "job.py"), seed)
        }
        assert len(orders) == 2


def test_a_case_of_the_first_format_opens_however_it_was_saved(command, script, tmp_path):
    script(FAILS_FROM_THREE)
    text = (FIXTURES / "script-case-v1.json").read_text()
    (tmp_path / "case.json").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    command("replay", "case.json").assert_finds("missing_rank")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ranks": 0}, "case.json: ranks: expected a whole number"),
        ({"rank": 2}, "rank: no such field"),
        ({"arguments": [1]}, "arguments[0]: expected a string"),
        ({"script": None}, '"script" is missing'),
        ({"version": 2}, "a later ranksim"),
        ({"kind": "scenario"}, "runs with: ranksim replay case.json"),
    ],
)
def test_a_broken_case_gets_its_file_field_and_cause(command, tmp_path, change, message):
    case = json.loads((FIXTURES / "script-case-v1.json").read_text())
    (tmp_path / "case.json").write_text(json.dumps(case | change))
    ran = command("replay", "case.json")
    assert (ran.code, message in ran.text) == (2, True), ran.text
