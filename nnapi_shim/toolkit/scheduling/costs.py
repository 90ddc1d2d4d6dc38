"""What an assignment to the two devices costs, and the one that costs least."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

HOST = -1  # Stands for the caller among a tensor's users. It is always on the CPU.

_Edge = tuple[Hashable, Hashable, float]  # From, to, and the capacity.


class Seconds(NamedTuple):
    """Of a group of nodes, in one run of the model."""

    cpu: float
    gpu: float | None  # None if the GPU declines it.


class Flow(NamedTuple):
    """A tensor. It is copied once if its users, the writer among them, are not on one device."""

    bytes: int
    users: Sequence[int]  # Groups, or HOST.
    times: float = 1.0  # In a run of the model. A loop's body has many.


class Link(NamedTuple):
    """What copies cost. Each is charged half a round trip."""

    round_trip_seconds: float
    seconds_per_byte: float


class Costs(NamedTuple):
    groups: Sequence[Seconds]
    flows: Sequence[Flow]
    link: Link

    def transfer_seconds(self, on_gpu: Collection[int]) -> float:
        crossing = (flow for flow in self.flows if len({g in on_gpu for g in flow.users}) > 1)
        return sum(map(self._copy_seconds, crossing))

    def seconds(self, on_gpu: Collection[int]) -> float:
        computing = (
            cpu if gpu is None or group not in on_gpu else gpu
            for group, (cpu, gpu) in enumerate(self.groups)
        )
        return sum(computing) + self.transfer_seconds(on_gpu)

    def cheapest(self) -> frozenset[int]:
        """The groups on the GPU in an assignment of least `seconds`, found as a minimum cut.

        The cut parts the host from the GPU. A tensor is an edge that all its users lead into
        and that leads to them all, so it counts only once.
        """
        edges: list[_Edge] = []
        for group, (cpu, gpu) in enumerate(self.groups):
            edges += [(group, "GPU", cpu), (HOST, group, math.inf if gpu is None else gpu)]
        for number, flow in enumerate(self.flows):
            entry, exit = f"into {number}", f"out of {number}"
            edges.append((entry, exit, self._copy_seconds(flow)))
            for user in flow.users:
                edges += [(user, entry, math.inf), (exit, user, math.inf)]
        gpu_side = _sink_side(edges, HOST, "GPU")
        return frozenset(group for group in range(len(self.groups)) if group in gpu_side)

    def _copy_seconds(self, flow: Flow) -> float:
        once = self.link.round_trip_seconds / 2 + flow.bytes * self.link.seconds_per_byte
        return once * flow.times


def _sink_side(edges: Iterable[_Edge], source: Hashable, sink: Hashable) -> Collection[Hashable]:
    """The smallest one of any minimum cut, by Edmonds and Karp's shortest augmenting paths."""
    spare: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for tail, head, capacity in edges:
        spare[head][tail] += capacity  # By head, as the search goes back from the sink.
    while True:
        onward, queue = {sink: sink}, [sink]
        for head in queue:
            for tail, capacity in spare[head].items():
                if capacity > 0 and tail not in onward:
                    onward[tail] = head
                    queue.append(tail)
            if source in onward:
                break
        else:
            return onward
        path, tail = [], source
        while tail != sink:
            path.append((tail, onward[tail]))
            tail = onward[tail]
        flow = min(spare[head][tail] for tail, head in path)
        for tail, head in path:
            spare[head][tail] -= flow
            spare[tail][head] += flow
