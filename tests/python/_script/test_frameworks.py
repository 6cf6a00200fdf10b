"""Small real programs, unmodified. Those on the heavy frameworks run under `make test-full`."""

from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parents[1] / "programs"


@pytest.mark.parametrize(
    ("package", "flags", "arguments"),
    [
        ("torchmetrics", "-n 2", ""),
        pytest.param("ignite", "", "nccl", marks=pytest.mark.full),
        ("accelerate", "-n 2", ""),
        ("lightning", "-n 2", ""),
        ("lightning", "", ""),
    ],
)
def test_a_program_runs_clean(command, package, flags, arguments):
    pytest.importorskip(package)
    ran = command("run", *flags.split(), PROGRAMS / f"with_{package}.py", *arguments.split())
    ran.assert_clean()
    assert "[rank1]: result 2 True" in ran.text
