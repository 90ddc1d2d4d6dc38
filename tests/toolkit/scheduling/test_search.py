"""The search, on a machine that is played from a table of costs."""

import json
from pathlib import Path

import numpy as np
import pytest

from nnapi_shim.tflite.library.devices import CPU, GPU, Choice
from nnapi_shim.tflite.plugin.schedule_file import Place
from nnapi_shim.toolkit.scheduling.costs import HOST, Costs, Flow, Link, Seconds
from nnapi_shim.toolkit.scheduling.search import find_schedule
from nnapi_shim.toolkit.scheduling.trials import Offer, Section, Wire
from nnapi_shim.toolkit.timing import Race

# The "costs" of `nnapi-shim schedule --json` on an H200 and a Xeon, and what won the races there.
RECORDED = json.loads(Path(__file__).with_name("recorded_costs.json").read_text())


def places(*numbers):
    return frozenset(Place("model", number) for number in numbers if number != HOST)


class Played:
    """A Bench. `factors` holds, by node, what each decision's options do to its time.

    `surprise` is the seconds that a run takes beyond what its profile shows.
    """

    def __init__(self, costs, factors=None, noise=0.0, surprise=lambda trial: 0.0, seed=0):
        self.costs, self.factors, self.surprise = costs, factors or {}, surprise
        self._noise, self._rng = noise, np.random.default_rng(seed)

    def measure(self, seconds):
        return seconds * (1 + self._rng.exponential(self._noise))

    def open(self, assignment):
        return PlayedTrial(self, assignment)

    def open_device(self, name):
        return self.open(dict.fromkeys(places(*range(len(self.costs.groups))), Choice(name)))

    def link(self):
        return self.costs.link

    def race(self, *trials):
        return Race(*(tuple(self.measure(t.seconds) for _ in range(8)) for t in trials))

    def search(self, *devices):
        shares = []
        outcome = find_schedule(self, devices or (CPU, GPU), lambda _, share: shares.append(share))
        assert shares == sorted(shares) and 0 <= shares[0] <= shares[-1] <= 1
        return outcome


class PlayedTrial:
    def __init__(self, bench, assignment):
        self._bench, self._times, self.devices, self.offers = bench, {}, {}, []
        for place, (device, algorithms) in sorted(assignment.items()):
            cpu, gpu = bench.costs.groups[place.node]
            self.devices[place] = device = CPU if gpu is None else device
            self._times[place] = gpu if device == GPU else cpu
            for name, factors in bench.factors.get((place.node, device), {}).items():
                chosen = algorithms.get(name, "usual")
                self.offers.append(Offer(places(place.node), name, ["usual", *factors], chosen))
                self._times[place] *= factors.get(chosen, 1)
        self.on_gpu = {place.node for place, device in self.devices.items() if device == GPU}
        moving = bench.costs.transfer_seconds(self.on_gpu)
        self.seconds = sum(self._times.values()) + moving + bench.surprise(self)

    def sections(self):
        return [Section(places(p.node), self._bench.measure(t)) for p, t in self._times.items()]

    def wires(self):
        for size, users, times in self._bench.costs.flows:
            yield Wire(size, places(*users), HOST in users, times)


def row(*seconds):
    users = [HOST, *range(len(seconds)), HOST]
    flows = [Flow(1, users[i : i + 2]) for i in range(len(seconds) + 1)]
    return Costs([Seconds(*pair) for pair in seconds], flows, Link(2, 0))


def choices(outcome):
    return [choice for _, choice in sorted(outcome.assignment.items())]


def test_each_node_keeps_the_algorithms_that_help_it():
    factors = {
        (0, CPU): {"method": {"a": 0.8, "b": 0.5, "c": 0.7}, "threads": {"one": 0.9}},
        (1, CPU): {"method": {"a": 1.5}},
        (2, CPU): {"threads": {"one": 0.99}},
    }
    outcome = Played(row(*[(100, None)] * 3), factors).search(CPU)
    assert [each.algorithms for each in choices(outcome)] == [
        {"method": "b", "threads": "one"},
        {},
        {},
    ]
    assert (outcome.pick, outcome.seconds) == ("shim-cpu tuned", 245)
    assert outcome.alone == {CPU: (300, 300 / 245)}


def test_devices_are_compared_at_their_best():
    costs = row((100, 10), (10, 40), (20, 60), (100, None))
    outcome = Played(costs, {(2, GPU): {"tile": {"small": 0.1}}}).search()
    assert [each.device for each in choices(outcome)] == [GPU, CPU, GPU, CPU]
    assert (outcome.pick, outcome.seconds) == ("mixed", 10 + 10 + 6 + 100 + 4)


@pytest.mark.parametrize(("seconds", "device"), [((100, 10), GPU), ((1, 10), CPU)])
def test_a_device_that_is_better_at_everything_gets_everything(seconds, device):
    outcome = Played(row(seconds, seconds)).search()
    assert (outcome.pick, choices(outcome)) == (device, [Choice(device)] * 2)


def test_a_mixed_pick_that_is_slower_than_it_looked_is_dropped():
    def waking_the_cpu(trial):
        return 40 if len(trial.on_gpu) == 1 else 0

    costs = row((100, 10), (10, 40))
    assert Played(costs).search().pick == "mixed"
    assert Played(costs, surprise=waking_the_cpu).search().pick == GPU


def test_so_is_one_that_won_its_first_race_by_luck():
    delays = iter([0, 40])
    played = Played(
        row((100, 10), (10, 40)), surprise=lambda t: next(delays) if len(t.on_gpu) == 1 else 0
    )
    assert played.search().pick == GPU


def recorded(model):
    groups, flows, link = (RECORDED[model][part] for part in ("groups", "flows", "link"))
    return Costs([Seconds(*each) for each in groups], [Flow(*each) for each in flows], Link(*link))


@pytest.mark.parametrize("model", RECORDED)
def test_the_cut_of_recorded_costs_is_what_won_on_that_machine(model):
    assert sorted(recorded(model).cheapest()) == RECORDED[model]["on_gpu"]


@pytest.mark.parametrize("model", RECORDED)
@pytest.mark.parametrize("noise", [0, 0.03, 0.1])
def test_on_recorded_costs_no_device_alone_is_5_percent_quicker(model, noise):
    for seed in range(10):
        played = Played(recorded(model), noise=noise, seed=seed)
        best_single = min(played.open_device(device).seconds for device in (CPU, GPU))
        assert played.open(played.search().assignment).seconds <= 1.05 * best_single
