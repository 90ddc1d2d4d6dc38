"""A tiny seeded language model, with the signatures that litert-torch gives a real one."""

import numpy as np
import pytest

from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

VOCABULARY, WIDTH, PREFILL = 50, 16, 8
GROUPS, SHARING, DEPTH = 2, 3, 8  # Heads of keys, the heads of queries for each, and their size.
HEADS = GROUPS * SHARING

# How attention and its cache are spelled, and whether the mask is an input.
LAYOUTS = {
    "default": False,
    "transposed": True,
    "export_hf": True,
    "export_hf_composites": True,  # Their bodies, with a boolean mask.
    "index_copy": True,
}


def language_model(layers=2, length=32, has_mask_input=False, layout=None):
    """Without a layout it has one head, and as few nodes as can be."""
    has_mask_input = LAYOUTS.get(layout, has_mask_input)
    graphs = [_Step(count, length, layout).build(layers, has_mask_input) for count in (PREFILL, 1)]
    if layout == "index_copy":
        old, new = TensorSpec(), TensorSpec()
        graphs.append(GraphWriter([old, new]).returning(new))
    return write_model(*graphs, signatures={f"prefill_{PREFILL}": 0, "decode": 1})


def save_tokenizer(path):
    """Token N is the word wN."""
    tokenizers = pytest.importorskip("tokenizers")
    words = {f"w{number}": number for number in range(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(path))


class _Step:
    def __init__(self, count, length, layout):
        self.count, self.length, self.layout = count, length, layout
        self.graph, self.rng, self.starts = GraphWriter(), np.random.default_rng(0), {}

    def build(self, layers, has_mask_input):
        graph, add, count, length = self.graph, self.add, self.count, self.length
        tokens = graph.input(TensorSpec((1, count), "int32", key="tokens"))
        self.positions = positions = graph.input(TensorSpec((count,), "int32", key="input_pos"))
        if has_mask_input:
            dtype = "bool" if self.layout == "export_hf_composites" else "float32"
            shape = (1, 1, count, length) if self.layout else (1, count, length)
            self.mask = graph.input(TensorSpec(shape, dtype, key="mask"))
        else:
            causal = constant(np.triu(np.full((length, length), -np.inf), 1), "float32")
            self.mask = add("GATHER", [causal, positions], (count, length))

        table = constant(self.rng.normal(0, 1, (VOCABULARY, WIDTH)), "float32")
        x = add("GATHER", [table, tokens], (1, count, WIDTH))
        for layer in range(layers):
            attend = self.grouped_attention if self.layout else self.attention
            seen = attend(x, f"kv_cache_k_{layer}", f"kv_cache_v_{layer}")
            x = add("TANH", [add("ADD", [x, seen], x.shape)], x.shape)
        if count == 1:
            graph.outputs.append(self.dense(x, VOCABULARY, key="logits"))
        return graph

    def attention(self, x, *names):
        keys, values = (self.cached(name, self.dense(x, WIDTH), 1) for name in names)
        scores = self.product(x, keys, adj_y=True)
        return self.product(
            self.softmax(self.add("ADD", [scores, self.mask], scores.shape)), values
        )

    def grouped_attention(self, x, keys_name, values_name):
        q, k, v = (
            self.reshape(self.dense(x, heads * DEPTH), 1, self.count, heads, DEPTH)
            for heads in (HEADS, GROUPS, GROUPS)
        )
        q = self.transpose(q, 0, 2, 1, 3)
        if self.layout == "default":
            k, v = (self.repeated(self.cached(*e, 1)) for e in ((keys_name, k), (values_name, v)))
        else:
            q = self.reshape(q, 1, GROUPS, SHARING * self.count, DEPTH)
            k = self.cached(keys_name, self.transpose(k, 0, 2, 1, 3), 2)
            v = self.cached(values_name, self.transpose(v, 0, 2, 3, 1), 3)
        shares = self.softmax(self.masked(self.product(q, k, adj_y=True)))
        seen = self.product(shares, v, adj_y=self.layout != "default")
        seen = self.transpose(self.reshape(seen, 1, HEADS, self.count, DEPTH), 0, 2, 1, 3)
        return self.dense(self.reshape(seen, 1, self.count, HEADS * DEPTH), WIDTH)

    def repeated(self, cache):
        shape = (1, self.length, GROUPS, SHARING, DEPTH)
        once = self.reshape(cache, 1, self.length, GROUPS, 1, DEPTH)
        copies = self.add("BROADCAST_TO", [once, constant(shape)], shape)
        return self.transpose(self.reshape(copies, 1, self.length, HEADS, DEPTH), 0, 2, 1, 3)

    def masked(self, scores):
        add, mask, stacked = self.add, self.mask, (1, 1, *scores.shape[2:])
        if self.layout == "export_hf":
            mask = add("CONCATENATION", [mask] * SHARING, stacked, axis=2)
            return add("ADD", [scores, mask], scores.shape)
        if self.layout == "export_hf_composites":
            copies = [add("CAST", [mask], mask.shape)] * SHARING
            mask = add("CONCATENATION", copies, (1, SHARING, *mask.shape[2:]), axis=1)
            mask = self.reshape(
                add("NOT_EQUAL", [mask, constant(0.0)], mask.shape, "bool"), *stacked
            )
            return add("SELECT_V2", [mask, scores, constant(-1e4)], scores.shape)
        by_head = self.reshape(scores, 1, HEADS, self.count, self.length)
        return self.reshape(add("ADD", [by_head, mask], by_head.shape), *scores.shape)

    def cached(self, key, new, axis):
        shape = (*new.shape[:axis], self.length, *new.shape[axis + 1 :])
        old = self.graph.input(TensorSpec(shape, key=key))
        if self.layout == "index_copy":
            updated = self.add(
                "STABLEHLO_SCATTER",
                [old, self.reshape(self.positions, self.count, 1), new],
                shape,
                key=key,
                update_window_dims=[each for each in range(len(shape)) if each != axis],
                inserted_window_dims=[axis],
                scatter_dims_to_operand_dims=[axis],
                index_vector_dim=1,
                update_computation_subgraph_index=2,
            )
        else:
            start = self.start(axis, len(shape))
            updated = self.add("DYNAMIC_UPDATE_SLICE", [old, new, start], shape, key=key)
        self.graph.outputs.append(updated)
        return updated

    def start(self, axis, rank):
        if axis not in self.starts:
            first = self.add("SLICE", [self.positions, constant([0]), constant([1])], (1,), "int32")
            parts = [first if each == axis else constant([0]) for each in range(rank)]
            self.starts[axis] = self.add("CONCATENATION", parts, (rank,), "int32")
        return self.starts[axis]

    def add(self, name, inputs, shape, dtype="float32", key=None, **options):
        return self.graph.add(name, inputs, TensorSpec(shape, dtype, key=key), **options)

    def dense(self, x, units, key=None):
        weights = constant(self.rng.normal(0, 0.4, (units, x.shape[-1])), "float32")
        shape = (1, self.count, units)
        return self.add("FULLY_CONNECTED", [x, weights, None], shape, key=key, keep_num_dims=True)

    def product(self, a, b, adj_y=False):
        shape = (*a.shape[:-1], b.shape[-2 if adj_y else -1])
        return self.add("BATCH_MATMUL", [a, b], shape, adj_y=adj_y)

    def softmax(self, x):
        return self.add("SOFTMAX", [x], x.shape, beta=0.1)

    def reshape(self, x, *shape):
        return self.add("RESHAPE", [x, constant(shape)], shape, x.dtype)

    def transpose(self, x, *order):
        return self.add("TRANSPOSE", [x, constant(order)], tuple(x.shape[axis] for axis in order))
