"""A search imports once what its first run imported late, unless a rank could tell."""

import os

import pytest

COUNTS_LOADS = """
import os, torch
with open(os.environ["LOADS"] + str(os.getpid()), "x"):
    pass
"""


@pytest.fixture
def search(start, tmp_path, monkeypatch):
    """Returns how many processes have loaded the library."""

    def run(library, body):
        for folder in "site-packages", "loads":
            (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / "site-packages/library.py").write_text(COUNTS_LOADS + library)
        (tmp_path / "job.py").write_text(
            f"import os, torch\ntorch.distributed.init_process_group('gloo')\n{body}\n"
        )
        variables = {"PYTHONPATH": f"{tmp_path}/site-packages", "LOADS": f"{tmp_path}/loads/"}
        words = "fuzz", "--ranks", 2, "--cases", 4, "--in-place", "job.py"
        process = start(*words, env={**os.environ, **variables, "PYTHONHASHSEED": "1"})
        text = process.communicate()[0]
        assert process.returncode == 0, text
        return len(os.listdir(tmp_path / "loads"))

    return run


def test_only_the_first_ranks_and_the_pool_load_a_library(search):
    assert search("", "import library") == 2 + 1


@pytest.mark.full
def test_so_with_one_that_uses_scipy(search):
    pytest.importorskip("scipy")
    assert search("import scipy.stats", "import library") == 2 + 1


@pytest.mark.full
def test_the_pool_loads_a_package_whose_module_draws_a_number(search, tmp_path):
    (package := tmp_path / "site-packages/package").mkdir(parents=True)
    (package / "__init__.py").write_text("import library")
    (package / "drawing.py").write_text("import random; random.random()")
    assert search("", "import package.drawing") == 2 + 2  # the pool starts again without it


@pytest.mark.parametrize(
    ("library", "body"),
    [
        pytest.param(
            "MODE = os.environ.get('MODE')",
            "os.environ['MODE'] = 'fast'\nimport library\nassert library.MODE == 'fast'",
            marks=pytest.mark.full,
        ),
        pytest.param(
            "RANK = os.environ.get('RANK')",
            "import library\nassert library.RANK == os.environ['RANK']",
            marks=pytest.mark.full,
        ),
        pytest.param(
            "TABLE = torch.ones(2)",
            "torch.set_default_dtype(torch.float64)\nimport library\n"
            "assert library.TABLE.dtype == torch.float64",
            marks=pytest.mark.full,
        ),
        pytest.param(
            "TABLE = torch.rand(2)",
            "torch.manual_seed(0)\nimport library\ntorch.manual_seed(0)\n"
            "assert torch.equal(library.TABLE, torch.rand(2))",
            marks=pytest.mark.full,
        ),
        pytest.param(
            "import numpy; NAME = numpy.random.default_rng().integers(2**62)",
            "import library\nopen(f'shard-{library.NAME}', 'x')\n"
            "torch.distributed.barrier()\nos.remove(f'shard-{library.NAME}')",
            marks=pytest.mark.full,
        ),
        pytest.param(
            "HAS_GROUP = torch.distributed.is_initialized()",
            "import library\nassert library.HAS_GROUP",
            marks=pytest.mark.full,
        ),
        (
            "import sys; NAME = sys.argv[0]",
            "import library\nassert library.NAME.endswith('job.py')",
        ),
    ],
    ids=[
        "a variable",
        "the rank",
        "the default dtype",
        "a generator",
        "a generator of its own",
        "the group",
        "other state",
    ],
)
def test_each_rank_loads_a_library_that_reads_what_the_program_has_set(search, library, body):
    assert search(library, body) >= 2 * 4


@pytest.mark.full
def test_a_kernel_of_the_programs_own_is_covered_as_in_a_single_run(search):
    body = """import library
own = torch.library.Library("aten", "IMPL")
own.impl("neg", lambda tensor: 1 / 0, "CUDA")
torch.ones(1, device="cuda").neg()"""
    assert search("", body) == 2 + 1
