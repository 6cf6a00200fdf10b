"""Outputs that share memory, and values whose names live in the objects that own them."""

import pytest

METERS = """
    class Meter:
        def __init__(self, name, value):
            self.name, self.sum, self.count = name, value, 2
            self.total = torch.tensor(value)
        def sync(self):
            dist.all_reduce(torch.tensor([self.sum, self.count]))
    meters = [Meter("loss", 1.5 + rank), Meter("accuracy", 7.25)]
    """


@pytest.mark.parametrize("sync", ["dist.all_reduce(meter.total)", "meter.sync()"])
def test_objects_in_another_order_are_crossed(simulate, sync):
    loop = "for meter in meters[:: {}]:\n    " + sync
    crossed = simulate((METERS, loop.format("1 - 2 * rank")))
    crossed.assert_finds("order_mismatch", "mixes 'loss' with 'accuracy'")
    simulate((METERS, loop.format(1))).assert_clean()


def test_a_word_that_is_the_ranks_own_names_no_value(simulate):
    body = "for meter in meters:\n    meter.host = ['north', 'south'][rank]\n    meter.sync()"
    simulate((METERS, body)).assert_clean()


@pytest.mark.parametrize("outputs", ["[torch.zeros(2)] * 2", "[flat[:2], flat[1:3]]"])
def test_outputs_that_overlap_are_an_error(simulate, outputs):
    ran = simulate(f"flat = torch.zeros(4)\ndist.all_gather({outputs}, torch.ones(2))")
    ran.assert_finds("buffer_race", "outputs 0 and 1 of all_gather")


@pytest.mark.parametrize("outputs", ["flat.chunk(2)", "flat.view(2, 2).unbind(1)"])
def test_outputs_may_be_parts_of_one_tensor(simulate, outputs):
    simulate(f"flat = torch.zeros(4)\ndist.all_gather([*{outputs}], torch.ones(2))").assert_clean()
