"""Finding the node at which a model's answers go wrong.

The model is cut short instead of being asked for all its tensors, which would undo the very
fusions that may be at fault.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from nnapi_shim.toolkit.accuracy import Verdict, worst
from nnapi_shim.toolkit.editing import Model, pack, type_name, unpack

_HANDLES = ("resource", "variant")


@dataclass(frozen=True)
class Difference:
    node: int  # In the first subgraph. All that is passed on from the nodes before it agrees.
    verdict: Verdict


def first_difference(
    content: bytes,
    verdict: Verdict,
    judge: Callable[[bytes], Iterable[Verdict]],
    track: Callable[[range], Iterable[int]] = iter,
) -> Difference:
    """`verdict` is one that the whole model fails."""
    model = unpack(content)
    agreeing, differing = 0, len(model.subgraphs[0].operators)  # Counts of nodes.
    for _ in track(range((differing - 1).bit_length())):
        count = (agreeing + differing) // 2
        if count == agreeing:
            break
        head = _first_nodes(model, count)
        found = worst(judge(head)) if head else None
        if found is None or found.holds:
            agreeing = count
        else:
            differing, verdict = count, found
    return Difference(differing - 1, verdict)


def _first_nodes(model: Model, count: int) -> bytes | None:
    """A model whose outputs are what these nodes pass on, or None if that is only constants."""
    head, graph = copy.copy(model), copy.copy(model.subgraphs[0])
    head.subgraphs, head.signatureDefs, head.metadata = [graph, *model.subgraphs[1:]], None, None
    kept, rest = graph.operators[:count], graph.operators[count:]
    needed = {*graph.outputs, *(index for op in rest for index in op.inputs)}
    varying = {*graph.inputs, *(i for i, t in enumerate(graph.tensors) if type_name(t) in _HANDLES)}
    outputs = []
    for op in kept:
        if not varying.isdisjoint(op.inputs):
            varying.update(op.outputs)
            outputs += [i for i in op.outputs if i in needed]
    graph.operators = kept
    graph.outputs = [i for i in outputs if type_name(graph.tensors[i]) not in _HANDLES]
    return pack(head) if graph.outputs else None
