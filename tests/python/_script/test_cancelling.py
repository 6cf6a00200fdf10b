"""A command ends when it is told to, whole and with no verdict."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

BUSY_SCRIPTS = {
    "computing": """
        open("busy", "a").close()
        while True:
            pass
    """,
    "communicating": """
        dist.barrier()
        open("busy", "a").close()
        while True:
            dist.all_reduce(torch.zeros(1))
    """,
    "with_a_worker": """
        import signal
        for number in signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, lambda *_: None)  # as for a checkpoint on preemption
        import multiprocessing.util
        multiprocessing.util.get_temp_dir()  # as a loader's workers do
        if os.fork() == 0:
            open("busy", "a").close()
            time.sleep(300)
            os._exit(0)
        while True:
            dist.all_reduce(torch.zeros(1))
    """,
}


def living_in(session):
    """The ids of a session's processes, zombies aside."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            fields = stat.read_text().rpartition(")")[2].split()
            if int(fields[3]) == session and fields[0] != "Z":
                found.append(int(stat.parent.name))
    return found


def comes_true(condition, seconds):
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        time.sleep(0.1)
    return condition()


@pytest.mark.parametrize(
    ("name", "verb", "how"),
    [
        ("with_a_worker", "run", signal.SIGTERM),
        ("communicating", "fuzz -j 2 --in-place", signal.SIGINT),
        ("communicating", "compare --in-place", signal.SIGTERM),
        pytest.param("computing", "run", signal.SIGTERM, marks=pytest.mark.full),
        pytest.param("communicating", "run", signal.SIGTERM, marks=pytest.mark.full),
        pytest.param("with_a_worker", "run", signal.SIGHUP, marks=pytest.mark.full),
    ],
)
def test_a_signal_to_the_process_group(start, script, tmp_path, name, verb, how):
    report = tmp_path / "report.json"
    report.write_text('{"verdict": "clean"}')
    (temporary := tmp_path / "temporary").mkdir()
    process = start(
        *(*verb.split(), "-n", 2, "--json", report, script(BUSY_SCRIPTS[name])),
        env={**os.environ, "PYTHONHASHSEED": "1", "TMPDIR": str(temporary)},  # one seed, one import
        start_new_session=True,
        preexec_fn=lambda: signal.signal(how, signal.SIG_DFL),
    )
    try:
        assert comes_true((tmp_path / "busy").exists, 120)
        os.killpg(process.pid, how)
        assert (process.wait(60), report.exists()) == (128 + how, False)
        assert comes_true(lambda: not living_in(process.pid), 10), "processes were left behind"
        assert (process.stdout.read(), list(temporary.iterdir())) == ("", [])
    finally:
        for pid in living_in(process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def test_time_ends_an_endless_loop_of_collectives(simulate):
    ran = simulate("while True: dist.all_reduce(torch.zeros(1))", "--time", 1)
    assert (ran.code, "--time of 1 s" in ran.report["reason"]) == (3, True), ran.text


def test_time_leaves_a_short_script_clean(simulate):
    simulate("dist.barrier()", "--time", 600).assert_clean()


def test_time_hides_no_fault_that_has_shown(simulate):
    body = "alone = dist.new_subgroups(1)[0]\nassert rank\nwhile True: dist.barrier(alone)"
    simulate(body, "--time", 3).assert_finds("rank_error")
