"""A torch that lacks something which ranksim replaces gets no verdict."""

import os


def test_a_missing_function_is_named(start, script, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import sys\n"
        "if sys.argv[0] == '-c':  # the pool\n"
        "    import torch\n"
        "    del torch.futures.wait_all\n"
    )
    variables = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    process = start("run", "-n", 1, script("dist.barrier()"), env=variables)
    text = process.communicate()[0]
    assert (process.returncode, "wait_all" in text) == (3, True), text
