"""Runs that are repeated start from the same files, and change none of the user's."""

import os
import subprocess
import sys

import pytest

RESUMES = """
    import shutil, subprocess
    assert torch.load("checkpoint.pt") == "mine" and os.listdir("logs") == ["old"]
    assert not os.path.exists({elsewhere!r})
    dist.barrier()
    if rank == 0:
        torch.save("theirs", "checkpoint.pt")
        shutil.rmtree("logs")
        subprocess.run(["touch", {elsewhere!r}], check=True)
    dist.all_reduce(total := torch.arange(6.0)[rank::size].sum())
    assert torch.load("checkpoint.pt") == "theirs" and os.path.exists({elsewhere!r})
    print(total)
    """


@pytest.fixture
def job(script, tmp_path, tmp_path_factory):
    import torch

    torch.save("mine", tmp_path / "checkpoint.pt")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "old").touch()
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "new"
    yield script(RESUMES.format(elsewhere=str(elsewhere)))
    assert torch.load(tmp_path / "checkpoint.pt") == "mine"
    assert (os.listdir(tmp_path / "logs"), elsewhere.exists()) == (["old"], False)


@pytest.mark.parametrize("words", [["compare"], ["fuzz", "--cases", 4, "-j", 2]])
def test_each_run_has_a_layer_of_its_own(command, job, words):
    command(*words, job).assert_clean()


def without(privilege, *words):
    """In a user namespace, as a user with no rights there."""
    line = f'{privilege}; exec setpriv --bounding-set -all --inh-caps -all "$@"'
    arguments = ["unshare", "-Ur", "sh", "-c", line, "sh", sys.executable, "-m", "ranksim", *words]
    return subprocess.run(arguments, capture_output=True, text=True, check=False)


def test_it_needs_no_privileges(job, tmp_path):
    arguments = ["unshare", "--map-user=1000", "--map-group=1000", sys.executable, "-m", "ranksim"]
    ran = subprocess.run([*arguments, "compare", job], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_a_machine_with_no_namespaces_refuses_before_any_run(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = without("echo 0 > /proc/sys/user/max_user_namespaces", "compare", job)
    assert (ran.returncode, "--in-place" in ran.stdout, "[rank" in ran.stdout) == (3, True, False)


APPENDS = """
    with open(f"epochs-{rank}", "a") as file:
        file.write("done")
    dist.barrier()
    """


def test_only_the_real_run_writes_files(simulate, tmp_path):
    simulate(APPENDS, "--backend", "gloo").assert_clean()
    assert (tmp_path / "epochs-0").read_text() == "done"


@pytest.mark.full
@pytest.mark.parametrize(
    ("body", "flags", "code", "written"),
    [
        (APPENDS, [], 3, ["done"] * 2),
        (APPENDS, ["--in-place"], 0, ["donedone"] * 2),
        (APPENDS + "assert rank", [], 1, ["done"] * 2),
        ("os.mkdir(f'new-{rank}'); os.rename(f'new-{rank}', f'saved-{rank}')", [], 3, []),
        ("os.makedirs('logs', exist_ok=True); dist.barrier()", [], 0, []),
    ],
)
def test_with_no_namespaces_no_real_run_follows_one_that_wrote(
    script, tmp_path, monkeypatch, body, flags, code, written
):
    monkeypatch.chdir(tmp_path)
    words = "run", "-n", "2", "--backend", "gloo", *flags, script(body)
    ran = without("echo 0 > /proc/sys/user/max_user_namespaces", *words)
    assert (ran.returncode, "as the simulated one left it" in ran.stdout) == (code, code != 0)
    assert [each.read_text() for each in tmp_path.glob("epochs-*")] == written


@pytest.mark.full
def test_a_library_that_writes_as_it_is_imported_does_so_in_the_layer(
    command, tmp_path, monkeypatch
):
    (installed := tmp_path / "site-packages").mkdir()
    (installed / "logs_at_import.py").write_text("log = open('train.log', 'w')")
    monkeypatch.setattr(sys, "path", [*sys.path, str(installed)])
    (tmp_path / "train.log").write_text("last night's")
    (tmp_path / "job.py").write_text(
        "import logs_at_import, torch.distributed as dist\ndist.init_process_group('gloo')"
    )
    command("fuzz", "-n", 2, "--cases", 1, "job.py").assert_clean()
    assert (tmp_path / "train.log").read_text() == "last night's"
