from itertools import groupby

from nnapi_shim.toolkit.timing import Race, race


def test_blocks_alternate_and_so_does_the_side_that_starts():
    calls = []
    outcome = race(lambda: calls.append("ours"), lambda: calls.append("theirs"), 2, block_seconds=0)
    blocks = [(side, len(list(runs))) for side, runs in groupby(calls)]
    assert blocks == [("theirs", 4), ("ours", 8), ("theirs", 4)]
    assert len(outcome.ours) == len(outcome.theirs) == 2


def test_speedups_are_taken_round_by_round():
    outcome = Race(ours=(1, 10, 1, 1, 1), theirs=(2, 20, 1, 3, 4))
    assert (outcome.speedup, outcome.spread) == (2, (2, 3))
