"""file_race."""

import pytest

HEAD = """
    import fcntl, glob, json, pathlib, shutil
    def write(name):
        with open(name, "w") as file:
            file.write("1")
    def read(name):
        with open(name) as file:
            return file.read()
    if rank == 0:
        write("old.txt"), write("0.part"), torch.save(torch.ones(1), "old.pt")
    dist.barrier()
    """

RACES = {
    "a read": ("write('old.txt')", "read('old.txt')", "reads old.txt"),
    "a test": ("write('new.txt')", "os.path.exists('new.txt')", "tests for new.txt"),
    "pathlib": ("pathlib.Path('n').touch()", "pathlib.Path('n').is_file()", "tests for n"),
    "torch.save": ("torch.save(1, 'old.pt')", "torch.load('old.pt')", "reads old.pt"),
    "a rename": ("write('t'); os.replace('t', 'old.txt')", "read('old.txt')", "replaces"),
    "a copy": ("shutil.copy('0.part', 'old.txt')", "read('old.txt')", "reads old.txt"),
    "a sleep": ("write('old.txt')", "time.sleep(5); read('old.txt')", "reads old.txt"),
    "a listing": (
        "time.sleep(1); write('1.part')",
        "[read(each) for each in glob.glob('*.part')]",
        "looks for 1.part",
    ),
    "a broadcast from the reader": (
        "write('old.txt'); dist.broadcast(torch.ones(1), 1)",
        "dist.broadcast(torch.ones(1), 1); read('old.txt')",
        "reads old.txt",
    ),
    "a poll for a file that is written in place": (
        "write('new.txt')",
        "while not os.path.exists('new.txt'):\n        time.sleep(1)\n    read('new.txt')",
        "reads new.txt",
    ),
}

WAIT = "while not os.path.exists({!r}):\n        time.sleep(1)\n    read('new.txt')"
LOCKED = "with open('lock', 'w') as lock:\n        fcntl.flock(lock, fcntl.LOCK_EX); {}"
ORDERED = {
    "a barrier": ("write('new.txt'); dist.barrier()", "dist.barrier(); read('new.txt')"),
    "a message": (
        "write('new.txt'); dist.send(torch.ones(1), 1)",
        "dist.recv(torch.ones(1)); read('new.txt')",
    ),
    "the store": (
        "time.sleep(1); write('new.txt'); dist.distributed_c10d._get_default_store().set('k', 'v')",
        "dist.distributed_c10d._get_default_store().get('k'); read('new.txt')",
    ),
    "a marker": ("write('new.txt'); write('done')", WAIT.format("done")),
    "a late marker": ("time.sleep(3); write('new.txt'); write('done')", WAIT.format("done")),
    "a folder": ("write('new.txt'); os.mkdir('done')", WAIT.format("done")),
    "a rename": ("write('t'); os.rename('t', 'new.txt')", WAIT.format("new.txt")),
    "a poll that gives up": (
        "write('t'); os.rename('t', 'new.txt')",
        "time.sleep(1)\n    for _ in range(9):\n        if os.path.exists('new.txt'):\n"
        "            break\n        time.sleep(1)\n    read('new.txt')",
    ),
    "a poll of a folder": (
        "write('t'); os.rename('t', '1.part')",
        "while len(glob.glob('*.part')) < 2:\n        time.sleep(1)\n    read('1.part')",
    ),
    "a lock": (LOCKED.format("write('old.txt')"), LOCKED.format("read('old.txt')")),
    "one folder": ("os.makedirs('a/b', exist_ok=True)", "os.makedirs('a/b', exist_ok=True)"),
    "a log of each": ("write('0.log')", "write('1.log'); os.listdir('.')"),
}


def roles(writer, reader):
    return HEAD, f"if rank == 0:\n    {writer}\nelse:\n    {reader}"


@pytest.mark.parametrize("name", RACES)
def test_a_look_and_a_change_that_nothing_orders_race(simulate, name):
    writer, reader, words = RACES[name]
    simulate(roles(writer, reader)).assert_warns("file_race", words)


@pytest.mark.parametrize("name", ORDERED)
@pytest.mark.parametrize("seed", [0, pytest.param(3, marks=pytest.mark.full)])
def test_calls_locks_and_polls_order_them(simulate, name, seed):
    simulate(roles(*ORDERED[name]), "--seed", seed).assert_clean()


def test_a_race_that_is_lost_leads_the_error_that_it_causes(simulate):
    ran = simulate(roles("time.sleep(1); write('new.txt')", "read('new.txt')"))
    ran.assert_finds("file_race", "FileNotFoundError")


def test_a_test_in_a_training_loop_is_no_poll(simulate):
    body = """
        for epoch in range(2):
            if rank == 0:
                time.sleep(1)
                write("old.txt")
            if os.path.exists("old.txt"):
                read("old.txt")
            dist.barrier()
        """
    assert set(simulate((HEAD, body)).kinds) == {"file_race"}


def test_safetensors_are_seen(simulate):
    pytest.importorskip("safetensors")
    body = """
        from safetensors.torch import load_file, save_file
        for _ in range(2 - rank):
            save_file({"a": torch.ones(1)}, f"{_}.safetensors")
        if rank == 1:
            time.sleep(1)
            load_file("1.safetensors")
        """
    simulate(body).assert_warns("file_race", "reads 1.safetensors")
