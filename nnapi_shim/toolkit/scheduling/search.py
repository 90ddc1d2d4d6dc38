"""Finding a model's quickest schedule: algorithms first, then devices, then the proof."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nnapi_shim.tflite.library.devices import CPU, GPU, Choice
from nnapi_shim.tflite.plugin.schedule_file import Place
from nnapi_shim.toolkit.scheduling.costs import HOST, Costs, Flow, Seconds
from nnapi_shim.toolkit.scheduling.trials import Assignment, Bench, Offer, Places, Section, Trial

# A change must gain this share of a node's time, or it is taken for noise.
_MARGIN = 0.03
_CLEAR_WIN = 1.015  # In a race, whose runs are longer and less noisy than a node.
_PROFILE_ROUNDS = 5
_MAX_TRIALS = 12  # For each device.

# Is told what is being done, and what share of the search is over.
Progress = Callable[[str, float], None]


class Alone(NamedTuple):
    """A single device, in a race with the pick."""

    seconds: float
    speedup: float  # The pick's.


class Outcome(NamedTuple):
    pick: str  # A device's name, that with " tuned", or "mixed".
    assignment: Assignment
    seconds: float
    alone: Mapping[str, Alone]
    groups: Sequence[Places]
    costs: Costs | None  # Of those groups. None without a GPU.


class _Tuning(NamedTuple):
    """All that one device can run, with the best algorithms found."""

    assignment: Assignment
    sections: Sequence[Section]
    trial: Trial  # With the device's own algorithms.


def find_schedule(bench: Bench, devices: Sequence[str], progress: Progress) -> Outcome:
    """`devices` is the CPU, or the CPU and the GPU."""
    stages = len(devices) + 1

    def stage(number: int, text: str) -> Callable[[float], None]:
        progress(text, number / stages)
        return lambda share: progress(text, (number + share) / stages)

    singles, tunings = {}, {}
    for number, device in enumerate(devices):
        advance = stage(number, f"Profiling {device}")
        singles[device] = bench.open_device(device)
        tunings[device] = _tune(bench, singles[CPU].devices, device, advance)

    advance = stage(len(devices), "Checking the pick")
    candidates = [(f"{device} tuned", tuning.assignment) for device, tuning in tunings.items()]
    groups, costs = list[Places](), None
    if GPU in tunings:
        groups, costs = _costs(bench, tunings[CPU], tunings[GPU])
        candidates += [("mixed", each) for each in _cuts(groups, costs, tunings)]
    leader = _contest(bench, singles, candidates, advance)
    return Outcome(*_prove(bench, singles, *leader), groups, costs)


# Algorithms


def _tune(
    bench: Bench, places: Iterable[Place], device: str, advance: Callable[[float], None]
) -> _Tuning:
    """Each trial changes one decision of every group at once, and each group keeps what helps."""
    usual = bench.open(dict.fromkeys(places, Choice(device)))
    sections = usual.sections()
    groups = _merged([places for places, _ in sections] + [offer.places for offer in usual.offers])
    best = {place: Choice(usual.devices.get(place, CPU)) for place in places}
    offers = [each for each in usual.offers if all(best[p].device == device for p in each.places)]
    untried = {group: list(_alternatives(offers, group)) for group in groups}
    ratios = dict.fromkeys(groups, 1.0)  # Of the best time to the usual one.
    seconds = [_totals(groups, sections)]

    count = min(max(map(len, untried.values()), default=0), _MAX_TRIALS)
    for number in range(count):
        tried, changed = dict(best), [group for group in groups if number < len(untried[group])]
        for group in changed:
            name, option = untried[group][number]
            tried |= {p: Choice(device, {**best[p].algorithms, name: option}) for p in group}
        before, after = _profile_in_turns(groups, usual, bench.open(tried))
        seconds += before
        for group in changed:
            rounds = [
                new[group] / (old[group] or 1) for old, new in zip(before, after, strict=True)
            ]
            # All rounds but one must agree.
            if sorted(rounds)[-2] < ratios[group] * (1 - _MARGIN):
                ratios[group] = statistics.median(rounds)
                best |= {place: tried[place] for place in group}
        advance((number + 1) / count)

    times = (statistics.median(each[g] for each in seconds) * ratios[g] for g in groups)
    return _Tuning(best, list(map(Section, groups, times)), usual)


def _alternatives(offers: Sequence[Offer], group: Places) -> Iterable[tuple[str, str]]:
    own = (offer for offer in offers if offer.places <= group)
    return {(o.name, option): None for o in own for option in o.options if option != o.chosen}


def _profile_in_turns(
    groups: Sequence[Places], *trials: Trial
) -> list[list[Mapping[Places, float]]]:
    """For each trial and round, the seconds of each group."""
    rounds = [[_totals(groups, t.sections()) for t in trials] for _ in range(_PROFILE_ROUNDS)]
    return [list(each) for each in zip(*rounds, strict=True)]


def _merged(sets: Iterable[Places]) -> list[Places]:
    """Those that overlap become one. They come in the model's order."""
    group_of: dict[Place, Places] = {}
    for places in sets:
        met = {group_of[place] for place in places if place in group_of}
        joined = places.union(*met)
        group_of |= dict.fromkeys(joined, joined)
    return sorted({*group_of.values()}, key=min)


def _totals(groups: Sequence[Places], sections: Iterable[Section]) -> Mapping[Places, float]:
    group_of = {place: group for group in groups for place in group}
    totals = dict.fromkeys(groups, 0.0)
    for places, seconds in sections:
        if (group := group_of.get(min(places))) is not None:
            totals[group] += seconds
    return totals


# Devices


def _costs(bench: Bench, cpu: _Tuning, gpu: _Tuning) -> tuple[list[Places], Costs]:
    """Nodes that either device fuses stay together, since only their sum has been measured."""
    fused = [section.places for section in (*cpu.sections, *gpu.sections)]
    groups = _merged([*fused, *(frozenset([place]) for place in cpu.assignment)])
    number_of = {place: number for number, group in enumerate(groups) for place in group}
    flows = [
        Flow(size, sorted({number_of[p] for p in users} | ({HOST} if meets_host else set())), times)
        for size, users, meets_host, times in cpu.trial.wires()
    ]
    on_cpu, on_gpu = _totals(groups, cpu.sections), _totals(groups, gpu.sections)
    able = {group for group in groups if any(gpu.assignment[p].device == GPU for p in group)}
    seconds = [Seconds(on_cpu[group], on_gpu[group] if group in able else None) for group in groups]
    return groups, Costs(seconds, [flow for flow in flows if len(flow.users) > 1], bench.link())


def _cuts(
    groups: Sequence[Places], costs: Costs, tunings: Mapping[str, _Tuning]
) -> Iterator[Assignment]:
    """Tensors that cross together share a round trip, so the truth lies between two charges."""
    for link in (costs.link, costs.link._replace(round_trip_seconds=0.0)):
        on_gpu = costs._replace(link=link).cheapest()
        yield {
            place: tunings[GPU if number in on_gpu else CPU].assignment[place]
            for number, group in enumerate(groups)
            for place in group
        }


# The proof


def _contest(
    bench: Bench,
    singles: Mapping[str, Trial],
    candidates: Sequence[tuple[str, Assignment]],
    advance: Callable[[float], None],
) -> tuple[str, Assignment]:
    """The quicker device holds the lead until a candidate takes it by a clear win."""
    name = GPU if GPU in singles and bench.race(singles[GPU], singles[CPU]).speedup > 1 else CPU
    leader, trial = (name, _plain(singles[name])), singles[name]
    seen = list(map(_plain, singles.values()))
    for number, (name, assignment) in enumerate(candidates, 1):
        if assignment not in seen:
            seen.append(assignment)
            challenger = bench.open(assignment)
            if bench.race(challenger, trial).spread[0] > _CLEAR_WIN:
                leader, trial = (name, assignment), challenger
        advance(number / (len(candidates) + 1))
    return leader


def _prove(
    bench: Bench, singles: Mapping[str, Trial], pick: str, assignment: Assignment
) -> tuple[str, Assignment, float, Mapping[str, Alone]]:
    """The winner of several races has had luck. A new instance, in new races, has none."""
    trial = bench.open(assignment)
    races = {name: bench.race(trial, single) for name, single in singles.items()}
    rival = min(races, key=lambda name: races[name].speedup)
    seconds, base = races[rival].our_seconds, 1.0
    if pick in singles or races[rival].speedup < _CLEAR_WIN:
        pick, assignment = rival, _plain(singles[rival])
        seconds, base = races[rival].their_seconds, races[rival].speedup
    alone = {name: Alone(race.their_seconds, race.speedup / base) for name, race in races.items()}
    return pick, assignment, seconds, alone


def _plain(single: Trial) -> Assignment:
    return {place: Choice(device) for place, device in single.devices.items()}
