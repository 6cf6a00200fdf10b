"""Ranks that sleep, or wait for something outside the simulator."""


def test_sleep_moves_one_clock_and_not_the_real_one(simulate):
    simulate("""
        began = time.time(), time.monotonic()
        if rank == 0:
            time.sleep(86400)
            open("ready", "w").close()
        else:
            for _ in range(30):
                if not os.path.exists("ready"):
                    time.sleep(3600)
        dist.barrier()
        assert 86400 <= time.time() - began[0] < 95000 > time.monotonic() - began[1] >= 86400
    """).assert_clean()


def test_a_rank_blocked_on_a_lock_does_not_freeze_the_rest(simulate):
    ran = simulate("""
        import fcntl
        lock = open("lock", "w")
        if rank == 0:
            fcntl.flock(lock, fcntl.LOCK_EX)
        dist.barrier()
        if rank == 0:
            time.sleep(0.05)
            fcntl.flock(lock, fcntl.LOCK_UN)
        else:
            fcntl.flock(lock, fcntl.LOCK_EX)
        dist.barrier()
    """)
    ran.assert_clean()
    assert "waited outside" in ran.report["notices"][0]


def test_a_rank_that_waits_for_ever_is_stalled_at_its_line(simulate):
    simulate(
        """
        if rank == 0:
            os.read(os.pipe()[0], 1)
        dist.barrier()
    """,
        "--timeout",
        0.5,
    ).assert_finds("stalled", "rank 0 made no call", "job.py:7")


def test_polling_for_what_never_comes_is_named(simulate):
    simulate("""
        while rank == 0 and not os.path.exists("never"):
            time.sleep(0.5)
        dist.barrier()
    """).assert_finds("stalled", "keeps sleeping", "job.py:7")


def test_a_key_that_no_rank_sets_times_out_at_once(simulate):
    simulate("dist.distributed_c10d._get_default_store().get('x')").assert_finds(
        "rank_error", "no rank set"
    )


def test_a_sleep_is_real_while_the_rank_has_a_child_to_wait_for(simulate):
    simulate("""
        import subprocess
        child = subprocess.Popen(["sleep", "0.2"])
        for _ in range(200):
            if child.poll() is None:
                time.sleep(0.1)
        assert child.poll() == 0
    """).assert_clean()


def test_another_thread_may_make_the_call_that_a_peer_waits_for(simulate):
    simulate("""
        import threading
        side = dist.new_group()
        def later():
            time.sleep(0.1)
            dist.all_reduce(torch.ones(1), group=side)
        thread = threading.Thread(target=later)
        thread.start()
        if rank == 1:
            thread.join()
        dist.barrier()
        thread.join()
    """).assert_clean()
