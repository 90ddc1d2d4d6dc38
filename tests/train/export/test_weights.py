"""Stock LiteRT computes with the new weights, in whatever form the file stores them."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from nnapi_shim.toolkit.editing import op_name, pack, stored_values, type_name, unpack
from nnapi_shim.toolkit.interpreters import Kernels
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model
from nnapi_shim.train.export import trained
from tests.support.classifiers import FORMS, classifier, examples, layers, real_outputs, weights

X = examples(16)
ERRORS = {"float": 1e-6, "float16": 1e-3}  # As shares of the largest logit. 8 bits give 3%.


def retrained(content, new, chosen=slice(None)):
    model = unpack(content)
    ops = [op for op in model.subgraphs[0].operators if op_name(model, op) != "DEQUANTIZE"]
    indices = [*ops[0].inputs[1:], *ops[2].inputs[1:]]
    hidden, logits = layers(X, *new)
    results = zip(ops, (hidden, hidden.mean((1, 2)), logits, logits), strict=False)
    ranges = {op.outputs[0]: (value.min(), value.max()) for op, value in results}
    return trained(content, 0, dict(zip(indices[chosen], new[chosen], strict=True)), ranges), logits


def quantization(content):
    tensors = unpack(content).subgraphs[0].tensors
    return [
        q and (q.scale.tolist(), q.zeroPoint.tolist()) for q in (t.quantization for t in tensors)
    ]


@pytest.mark.parametrize("kernels", [Kernels.DEFAULT, Kernels.BUILTIN])
@pytest.mark.parametrize("size", [0.02, 8])
@pytest.mark.parametrize("form", FORMS)
def test_weights_far_outside_the_old_ranges(form, size, kernels):
    content, logits = retrained(old := classifier(form), weights(1, size=size))
    limit = ERRORS.get(form, 0.03) * np.abs(logits).max()
    np.testing.assert_allclose(real_outputs(content, X, kernels), logits, atol=limit)
    types = [[type_name(t) for t in unpack(c).subgraphs[0].tensors] for c in (old, content)]
    assert types[0] == types[1]
    assert len(content) <= len(old) + 128


@pytest.mark.parametrize("form", ["int8", "uint8"])
def test_a_frozen_layer_after_a_trained_one_has_its_bias_rescaled(form):
    new = [*weights(1, size=0.05)[:2], *weights(0)[2:]]
    content, logits = retrained(classifier(form), new, slice(2))
    np.testing.assert_allclose(real_outputs(content, X), logits, atol=0.02)


def test_the_frozen_part_and_a_softmax_keep_their_scales():
    old = classifier("int8", softmax=True)
    content, _ = retrained(old, [*weights(0)[:2], *weights(1, size=3)[2:]], slice(2, None))
    pairs = enumerate(zip(quantization(old), quantization(content), strict=True))
    assert [index for index, (before, after) in pairs if before != after] == [5, 6, 7, 9]
    assert quantization(content)[7] == quantization(content)[9]


def test_a_bias_fits_beside_weights_that_have_died():
    new = weights(1)
    new[2][0], new[2][1], new[3][:2] = 0, 1e-12, (3, -3)
    content, logits = retrained(classifier("int8"), new)
    np.testing.assert_allclose(real_outputs(content, X, Kernels.REFERENCE), logits, atol=0.1)


@pytest.mark.parametrize("kernels", Kernels)
@pytest.mark.parametrize("form", ["int8", "uint8"])
def test_layers_that_were_all_but_zero_on_the_data_still_load(form, kernels):
    ranges = dict.fromkeys(range(20), (0, 1e-9))
    content = trained(classifier(form, softmax=True), 0, {1: weights(1)[0]}, ranges)
    np.testing.assert_allclose(real_outputs(content, X, kernels), 0.2, atol=0.03)


def test_weights_past_float16_are_refused():
    with pytest.raises(ValueError, match="do not fit in float16"):
        retrained(classifier("float16"), weights(1, size=1e6))


def dense(stored):
    graph = GraphWriter()
    x = graph.input(TensorSpec((1, 32)))
    if stored.sparsity:
        stored = graph.add("DENSIFY", [stored], TensorSpec(stored.shape))
    y = graph.add("FULLY_CONNECTED", [x, stored, None], TensorSpec((1, 2)))
    return write_model(graph.returning(y))


def sparse():
    levels = [schema.DimensionMetadataT(denseSize=size) for size in (2, 32)]
    sparsity = schema.SparsityParametersT([0, 1], None, levels)
    return dense(constant(np.ones((2, 32), np.float32), sparsity=sparsity))


def in_blocks():
    model = unpack(dense(constant(np.ones((2, 32)), "int4", scale=1)))
    quantization = model.subgraphs[0].tensors[1].quantization
    quantization.detailsType, quantization.details = 2, schema.BlockwiseQuantizationT(blockSize=32)
    return pack(model)


@pytest.mark.parametrize(
    ("make", "kind", "error"),
    [
        (lambda: dense(constant(np.ones((2, 32)), "int4", scale=[1, 1])), "int4", 0.08),
        (lambda: dense(constant(np.ones((2, 32)), "uint8", scale=1, zero_point=3)), "int8", 0.005),
        (sparse, "float32", 0),
        (in_blocks, "float32", 0),
    ],
)
def test_rarer_forms(make, kind, error):
    new = np.random.default_rng(0).uniform(-1, 1, (2, 32)).astype(np.float32)
    model = unpack(content := trained(make(), 0, {1: new}, {}))
    graph = model.subgraphs[0]
    tensor = graph.tensors[graph.operators[-1].inputs[1]]
    scales = tensor.quantization.scale[:, None] if tensor.quantization else 1
    assert type_name(tensor) == kind
    np.testing.assert_allclose(stored_values(model, tensor) * scales, new, atol=error)
    if not error:
        np.testing.assert_allclose(real_outputs(content, np.eye(32)), new.T)


def test_a_table_and_the_rows_looked_up_in_it_share_their_scale():
    graph = GraphWriter()
    rows = graph.input(TensorSpec((1,), "int32"))
    table = constant(np.ones((3, 2)), "int8", scale=0.01)
    y = graph.add("GATHER", [table, rows], TensorSpec((1, 2), "int8", 0.01))
    new = np.float32([[1, 2], [-30, 4], [5, 60]])
    content = trained(write_model(graph.returning(y)), 0, {1: new}, {2: (0, 2)})
    np.testing.assert_allclose(real_outputs(content, np.arange(3)), new, atol=0.24)
