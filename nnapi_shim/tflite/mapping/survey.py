"""Finding the true shape of every tensor by asking our library.

The shapes in a file are hints that the host never checks. This is the slow way, for when they
cannot be trusted or a model built on them has failed.
"""

from collections.abc import Sequence
from contextlib import suppress

from nnapi_shim.client import NnapiError
from nnapi_shim.tflite.library.target import own_target
from nnapi_shim.tflite.mapping.translation import NodesDeclined, Translation, noting_refusal
from nnapi_shim.tflite.model.graph import Declined, Node, Tensor

_READS_ONLY_THE_SHAPE = ("RANK", "SHAPE")


def survey(nodes: Sequence[Node]) -> set[Tensor]:
    """Corrects the shapes of the nodes' outputs, and returns those that depend on data.

    Raises NodesDeclined for the nodes that cannot take their inputs.
    """
    return set() if _survey_at_once(nodes) else _survey_one_by_one(nodes)


def _survey_at_once(nodes: Sequence[Node]) -> bool:
    """Works if no shape depends on data, and the hints were right as far as the mappings relied."""
    results = [tensor for node in nodes if not node.is_folded for tensor in node.outputs]
    try:
        probe = Translation(nodes, results, own_target(), extended=True)
        shapes = probe.infer()
    except (Declined, NodesDeclined, NnapiError):
        return False
    known = {t: shape for t, shape in zip(results, shapes, strict=True) if shape is not None}
    if len(known) < len(results) or any(
        shape != tensor.shape if probe.is_pinned else len(shape) != tensor.rank
        for tensor, shape in known.items()
    ):
        return False
    for tensor, shape in known.items():
        tensor.shape = shape
    return True


def _survey_one_by_one(nodes: Sequence[Node]) -> set[Tensor]:
    dynamic: set[Tensor] = set()
    reasons: dict[Node, str] = {}
    # For a tensor whose value follows from shapes and constants: the nodes that compute it.
    derivations: dict[Tensor, list[Node]] = {}
    for node in nodes:
        if node.is_folded:
            continue
        computed = [tensor for tensor in node.inputs if not tensor.is_constant]
        earlier = (step for tensor in computed for step in derivations.get(tensor, ()))
        steps = [*dict.fromkeys(earlier), node]
        with noting_refusal(node, reasons):
            probe = Translation(
                steps, node.outputs, own_target(), extended=True, unranked=node.outputs
            )
            if dynamic.isdisjoint(computed):
                _learn_shapes(node, probe, dynamic)
            else:
                # The probe has only guesses to go by, so its refusal of them would prove nothing.
                with suppress(Declined):
                    _learn_shapes(node, probe, dynamic)
                dynamic.update(node.outputs)
            if node.name in _READS_ONLY_THE_SHAPE or all(t in derivations for t in computed):
                derivations.update(dict.fromkeys(node.outputs, steps))
    if reasons:
        raise NodesDeclined(reasons)
    return dynamic


def _learn_shapes(node: Node, probe: Translation, dynamic: set[Tensor]) -> None:
    for tensor, shape in zip(node.outputs, probe.infer(), strict=True):
        if shape is None:
            dynamic.add(tensor)
        else:
            tensor.shape = shape
