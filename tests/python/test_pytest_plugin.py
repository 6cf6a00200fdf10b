import os
import subprocess
import sys

TESTS = """
import threading
import pytest, torch, torch.distributed as dist
import ranksim

@pytest.fixture
def scale():
    torch.set_num_threads(2)
    torch.ones(1000, 1000).matmul(torch.ones(1000, 1000))
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    return 2

def total(batches, start):
    value = torch.tensor(sum((sum(batch, 0.0) for batch in batches), start))
    dist.all_reduce(value)
    return value

def test_right(scale):
    report = ranksim.check(lambda batches: scale * total(batches, 0.0), ROWS, scalars="given").to_dict()
    assert (report["cases"], report["seed"]) == (7, 3)

def test_wrong(scale):
    ranksim.check(lambda batches: scale * total(batches, 0), ROWS, cases=100)

def test_allowed():
    ranksim.check(lambda batches: total(batches, 0), ROWS, cases=40, allow=["dtype_mismatch"])

ROWS = [1.0, 2.0, 3.0]
"""


def pytest_in(folder, *flags):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "ranksim._pytest_plugin",
        "-p",
        "xdist",
        *flags,
    ]
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def test_checks_take_the_flags_and_fail_with_their_report_under_xdist(tmp_path):
    (tmp_path / "test_total.py").write_text(TESTS)
    ran = pytest_in(tmp_path, "-n", "1", "--ranksim-cases", "7", "--ranksim-seed", "3")
    assert "1 failed, 2 passed" in ran.stdout
    remarks = ran.stdout.partition("ranksim: clean, with remarks")[2]
    assert "test_allowed" in remarks and "dtype_mismatch" in remarks
    assert "test_right" not in remarks
    assert "\nerror: dtype mismatch" in ran.stdout
    assert "test_total.py:15 in total" in ran.stdout
    assert len(list(tmp_path.glob(".ranksim/test_wrong-*.json"))) == 1


def test_other_tests_pay_nothing(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_it():\n    assert not {'torch', 'ranksim._core'} & set(sys.modules)"
    )
    assert pytest_in(tmp_path).returncode == 0


def test_a_bad_flag_is_a_usage_error(tmp_path):
    assert "--ranksim-cases" in pytest_in(tmp_path, "--ranksim-cases", "many").stderr
