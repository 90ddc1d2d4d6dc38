"""What an assignment to the two devices costs, and the one that costs least."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import networkx

HOST = -1  # Stands for the caller among a tensor's users. It is always on the CPU.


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

        The cut parts the host from the GPU. An edge with no capacity cannot be cut. A tensor is
        an edge that all its users lead into and that leads to them all, so it counts only once.
        """
        network = networkx.DiGraph()
        network.add_nodes_from([HOST, "GPU"])
        for group, (cpu, gpu) in enumerate(self.groups):
            network.add_edge(group, "GPU", **_capacity(cpu))
            network.add_edge(HOST, group, **({} if gpu is None else _capacity(gpu)))
        for number, flow in enumerate(self.flows):
            entry, exit = f"into {number}", f"out of {number}"
            network.add_edge(entry, exit, **_capacity(self._copy_seconds(flow)))
            network.add_edges_from(pair for g in flow.users for pair in ((g, entry), (exit, g)))
        _, (_, gpu_side) = networkx.minimum_cut(network, HOST, "GPU")
        return frozenset(gpu_side.intersection(range(len(self.groups))))

    def _copy_seconds(self, flow: Flow) -> float:
        once = self.link.round_trip_seconds / 2 + flow.bytes * self.link.seconds_per_byte
        return once * flow.times


def _capacity(seconds: float) -> dict[str, int]:
    """In picoseconds, since rounding errors can keep a flow from filling an edge."""
    return {"capacity": round(seconds * 1e12)}
