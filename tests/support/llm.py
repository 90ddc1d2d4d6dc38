"""A tiny seeded language model, with the signatures that litert-torch gives a real one."""

import numpy as np

from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

VOCABULARY, WIDTH, PREFILL = 50, 16, 8


def language_model(layers=2, length=32, has_mask_input=False):
    graphs = [_step(count, layers, length, has_mask_input) for count in (PREFILL, 1)]
    return write_model(*graphs, signatures={f"prefill_{PREFILL}": 0, "decode": 1})


def _step(count, layers, length, has_mask_input):
    graph, rng = GraphWriter(), np.random.default_rng(0)

    def add(name, inputs, shape, dtype="float32", key=None, **options):
        return graph.add(name, inputs, TensorSpec(shape, dtype, key=key), **options)

    def dense(x, units, key=None):
        weights = constant(rng.normal(0, 0.4, (units, WIDTH)), "float32")
        shape = (1, count, units)
        return add("FULLY_CONNECTED", [x, weights, None], shape, key=key, keep_num_dims=True)

    tokens = graph.input(TensorSpec((1, count), "int32", key="tokens"))
    positions = graph.input(TensorSpec((count,), "int32", key="input_pos"))
    if has_mask_input:
        mask = graph.input(TensorSpec((1, count, length), key="mask"))
    else:
        causal = constant(np.triu(np.full((length, length), -np.inf), 1), "float32")
        mask = add("GATHER", [causal, positions], (count, length))
    first = add("SLICE", [positions, constant([0]), constant([1])], (1,), "int32")
    start = add("CONCATENATION", [constant([0]), first, constant([0])], (3,), "int32")

    def cached(x, key):
        old = graph.input(TensorSpec((1, length, WIDTH), key=key))
        new = add("DYNAMIC_UPDATE_SLICE", [old, dense(x, WIDTH), start], old.shape, key=key)
        graph.outputs.append(new)
        return new

    table = constant(rng.normal(0, 1, (VOCABULARY, WIDTH)), "float32")
    x = add("GATHER", [table, tokens], (1, count, WIDTH))
    for layer in range(layers):
        keys, values = (cached(x, f"kv_cache_{kind}_{layer}") for kind in "kv")
        scores = add("BATCH_MATMUL", [x, keys], (1, count, length), adj_y=True)
        scores = add("ADD", [scores, mask], scores.shape)
        shares = add("SOFTMAX", [scores], scores.shape, beta=0.1)
        seen = add("BATCH_MATMUL", [shares, values], x.shape)
        x = add("TANH", [add("ADD", [x, seen], x.shape)], x.shape)
    if count == 1:
        graph.outputs.append(dense(x, VOCABULARY, key="logits"))
    return graph
