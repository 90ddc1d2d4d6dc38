"""Reading a .tflite file with no host: the delegate's answers, or one line about the damage."""

import numpy as np
import pytest

from nnapi_shim import Session
from nnapi_shim.tflite.file.reader import FileModel
from nnapi_shim.toolkit.editing import pack, unpack
from nnapi_shim.toolkit.interpreters import open_delegated, run
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, write_model
from tests.fuzz.models import quantized, stateful
from tests.support import subgraphs
from tests.support.memory import capped
from tests.support.packages import elementwise
from tests.support.shared import shared


def looping():
    return write_model(*subgraphs.counted_loop(5, lambda g, x: g.add("TANH", [x], subgraphs.row())))


def check_as_delegated(content):
    session, (interpreter, _) = Session(content, threads=1), open_delegated(content)
    rng, inputs = np.random.default_rng(0), RandomInputs(content)
    for values in (inputs.draw(rng) for _ in range(2)):
        for ours, theirs in zip(
            session.run(values).values(), run(interpreter, values), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("make", [quantized, stateful, looping])
def test_the_answers_are_the_delegates(make):
    check_as_delegated(make())


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "models/dtln_lstm_int8",
        "models/face_detection_128_fp16",
        "models/gru_64_while_float32",
        "models/keyword_svdf_int8",
        "models/ssd_mobilenet_v1_300_uint8",
        "modern/minilm_l6_seq128_dynamic_int4_block32",
    ],
)
def test_a_real_model(name):
    check_as_delegated(shared(f"{name}.tflite").read_bytes())


def test_weights_are_read_where_they_lie():
    content = elementwise(("MUL", np.ones(4)))
    [node] = FileModel(memoryview(content)).subgraph(0).nodes
    assert np.shares_memory(node.inputs[1].value, np.frombuffer(content, np.uint8))


def test_an_old_reshape_whose_second_input_has_no_data():
    graph = GraphWriter()
    operands = [graph.input(TensorSpec((4,))), TensorSpec((2,), "int32")]
    y = graph.add("RESHAPE", operands, TensorSpec((2, 2)), new_shape=[2, 2])
    [result] = Session(write_model(graph.returning(y))).run([[1, 2, 3, 4]]).values()
    assert result.tolist() == [[1, 2], [3, 4]]


def changed(make, path, value):
    """The model with another value at a path such as `subgraphs.0.inputs`."""
    holder = model = unpack(make())
    *steps, last = path.split(".")
    for step in steps:
        holder = holder[int(step)] if step.isdigit() else getattr(holder, step)
    setattr(holder, last, value)
    return pack(model)


def chain():
    return elementwise(("MUL", np.ones(4)), "NEG")


MAIN = "subgraphs.0"
SPARSE = f"{MAIN}.tensors.6"
DAMAGE = {
    "names subgraph 0, but there are 0": (chain, "subgraphs", []),
    "node 1 of subgraph 0 names tensor 9": (chain, f"{MAIN}.operators.1.inputs", [9]),
    "names tensor -2": (chain, f"{MAIN}.operators.1.inputs", [-2]),
    "names operator 2, but there are 2": (chain, f"{MAIN}.operators.0.opcodeIndex", 2),
    "tensor 1 of subgraph 0 names buffer 7": (chain, f"{MAIN}.tensors.1.buffer", 7),
    "takes 4294967296 bytes, but its buffer has 16": (chain, f"{MAIN}.tensors.1.shape", [1 << 30]),
    "negative size": (chain, f"{MAIN}.tensors.0.shape", [-4]),
    "has not computed tensor 3 for node 0": (chain, f"{MAIN}.operators.0.inputs", [3, 1]),
    "overwrites tensor 2 in node 1": (chain, f"{MAIN}.operators.1.outputs", [2]),
    "listed twice": (chain, f"{MAIN}.inputs", [0, 0]),
    "scales or zero points": (quantized, f"{MAIN}.tensors.1.quantization.scale", [1, 2, 3]),
    "is sparse, with 1073741824 elements": (quantized, f"{SPARSE}.shape", [1 << 15] * 2),
    "indices that do not fit": (quantized, f"{SPARSE}.sparsity.dimMetadata.0.denseSize", 1 << 30),
    "a signature names subgraph 8": (stateful, "signatureDefs.1.subgraphIndex", 8),
    "subgraph 0 calls itself": (looping, f"{MAIN}.operators.0.builtinOptions.bodySubgraphIndex", 0),
    "subgraph 2 does not fit": (looping, "subgraphs.2.outputs", [0]),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_is_named(words, tmp_path):
    (path := tmp_path / "a.tflite").write_bytes(changed(*DAMAGE[words]))
    with (
        capped(),
        pytest.raises(ValueError, match=f"^{path}: it is cut short or damaged: .*{words}"),
    ):
        Session(path)


def test_a_file_that_is_cut_anywhere():
    content = chain()
    for size in range(len(content) - 8):
        with pytest.raises(ValueError, match=r"^the model.* (cut short|empty|not a TFLite)"):
            Session(content[:size])
