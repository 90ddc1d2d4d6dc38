"""What a stored claim must hold for Python to take it up again, when a new shape comes."""

from nnapi_shim.tflite.plugin.claim import Claim
from nnapi_shim.tflite.plugin.host import HostSubgraph
from nnapi_shim.tflite.plugin.partition import Partition, Setup


def is_lasting(claim: Claim) -> bool:
    """Whether another process would decide the same, and have nothing to warn of."""
    return not (
        claim.subgraph.excess
        or claim.gpu_failures
        or any(partition.may_use_gpu for partition in claim.partitions)
        or any("memory" in reason.lower() for reason in claim.reasons.values())
    )


def write_notes(claim: Claim) -> str:
    """A line for each partition: the indices of its nodes, a colon, and those of its outputs."""
    return "\n".join(
        ":".join(" ".join(str(each.index) for each in group) for group in (p.nodes, p.outputs))
        for p in claim.partitions or claim.dormant
    )


def read_notes(notes: str, subgraph: HostSubgraph, setup: Setup) -> list[Partition]:
    """They are built only when they are resized."""
    nodes = {str(node.index): node for node in subgraph.nodes}
    tensors = {str(tensor.index): tensor for node in subgraph.nodes for tensor in node.outputs}
    return [
        Partition(
            tuple(nodes[index] for index in members.split()),
            [tensors[index] for index in outputs.split()],
            setup,
            is_dormant=True,
        )
        for members, outputs in (line.split(":") for line in notes.splitlines())
    ]
