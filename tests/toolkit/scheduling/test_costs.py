from itertools import chain, combinations

import numpy as np
import pytest

from nnapi_shim.toolkit.scheduling.costs import HOST, Costs, Flow, Link, Seconds

PER_BYTE = Link(round_trip_seconds=0, seconds_per_byte=1)


def row(*seconds, sizes):
    """Each group reads the one before."""
    users = [HOST, *range(len(seconds)), HOST]
    flows = [Flow(size, users[i : i + 2]) for i, size in enumerate(sizes)]
    return Costs([Seconds(*pair) for pair in seconds], flows, PER_BYTE)


def test_a_slower_node_stays_on_the_gpu_if_leaving_costs_more():
    seconds = (100, 1), (1, 10), (100, 1)
    assert row(*seconds, sizes=[1, 5, 5, 1]).cheapest() == {0, 1, 2}
    assert row(*seconds, sizes=[1, 4, 4, 1]).cheapest() == {0, 2}


def test_the_border_falls_where_the_tensor_is_small():
    costs = row((3, 1), (100, 1), (3, 1), (5, None), sizes=[50, 2, 2, 50, 1])
    assert (costs.cheapest(), costs.seconds({1})) == ({1}, 3 + 2 + 1 + 2 + 3 + 5)


def test_a_tensor_is_copied_once_for_all_its_readers_and_on_each_turn_of_a_loop():
    groups = [Seconds(4, 0)] * 3
    assert Costs(groups, [Flow(10, [HOST, 0, 1, 2])], PER_BYTE).cheapest() == {0, 1, 2}
    assert Costs(groups, [Flow(10, [HOST, 0, 1, 2], times=2)], PER_BYTE).cheapest() == set()


@pytest.mark.parametrize("seed", range(20))
def test_no_assignment_costs_less(seed):
    rng, count = np.random.default_rng(seed), 8
    groups = [
        Seconds(cpu, None if rng.random() < 0.2 else gpu)
        for cpu, gpu in rng.exponential([60e-6, 15e-6], (count, 2))
    ]
    flows = [
        Flow(int(rng.exponential(1e5)), rng.integers(HOST, count, rng.integers(2, 5)).tolist())
        for _ in range(10)
    ]
    costs = Costs(groups, flows, Link(15e-6, 1e-10))
    able = [number for number, group in enumerate(groups) if group.gpu is not None]
    every = chain.from_iterable(combinations(able, size) for size in range(count + 1))
    assert costs.cheapest() <= {*able}
    assert costs.seconds(costs.cheapest()) == pytest.approx(min(map(costs.seconds, every)))
