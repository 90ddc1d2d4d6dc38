"""Small models to train, written as converters write them: for one example, which is baked in."""

import numpy as np

from nnapi_shim import Session
from nnapi_shim.toolkit.writer import GraphWriter, TensorSpec, constant, write_model

TOKENS, VOCABULARY, WIDTH, HEADS = 6, 11, 8, 2


class Layers:
    """Writes a float model, and keeps its weights in the order in which they are used."""

    def __init__(self, seed=0):
        self.graph, self.random, self.weights = GraphWriter(), np.random.RandomState(seed), []

    def input(self, *shape, dtype="float32", **fields):
        return self.graph.input(TensorSpec(shape, dtype, **fields))

    def weight(self, *shape, mean=0.0):
        spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
        self.weights.append(self.random.normal(mean, spread, shape).astype(np.float32))
        return constant(self.weights[-1])

    def op(self, name, *operands, shape=(), dtype="float32", **options):
        inputs = [x if x is None or isinstance(x, TensorSpec) else constant(x) for x in operands]
        return self.graph.add(name, inputs, TensorSpec(shape, dtype), **options)

    def dense(self, x, depth, units, activation="NONE", **options):
        operands = x, self.weight(units, depth), self.weight(units)
        options |= {"fused_activation_function": activation, "shape": (1, units)}
        return self.op("FULLY_CONNECTED", *operands, **options)

    def conv(self, name, x, filter_shape, channels, activation, stride=1):
        options = {"padding": "SAME", "stride_w": stride, "stride_h": stride}
        operands = x, self.weight(*filter_shape), self.weight(channels)
        return self.op(name, *operands, fused_activation_function=activation, **options)

    def norm(self, x):
        centered = self.op("SUB", x, self.op("MEAN", x, [-1], keep_dims=True))
        variance = self.op("MEAN", self.op("MUL", centered, centered), [-1], keep_dims=True)
        x = self.op("MUL", centered, self.op("RSQRT", self.op("ADD", variance, [1e-5])))
        return self.op("ADD", self.op("MUL", x, self.weight(WIDTH, mean=1)), self.weight(WIDTH))

    def softmax(self, x):
        return self.op("SOFTMAX", x, beta=1.0, shape=x.shape)

    def content(self, *outputs, **options):
        return write_model(self.graph.returning(*outputs), **options)


def mlp(ending="SOFTMAX", batch=1, units=3):
    """Of 5 features."""
    m = Layers()
    x = m.dense(m.op("TANH", m.dense(m.input(batch, 5), 5, 7)), 7, units)
    if ending:
        x = m.softmax(x) if ending == "SOFTMAX" else m.op(ending, x, shape=x.shape)
    return m.content(x)


def blobs(count, depth=5, classes=3, seed=0):
    random = np.random.RandomState(seed)
    centres, labels = np.random.RandomState(1).normal(0, 2, (classes, depth)), np.arange(count)
    x = centres[labels % classes] + random.normal(0, 0.5, (count, depth))
    return x.astype(np.float32), labels % classes


def cnn():
    """From [8, 8, 3] to 4 classes. Gives the file and its weights."""
    m = Layers()
    x = m.conv("CONV_2D", m.input(1, 8, 8, 3), (6, 3, 3, 3), 6, "RELU")
    window = {"stride_w": 2, "stride_h": 2, "filter_width": 2, "filter_height": 2}
    x = m.op("MAX_POOL_2D", x, padding="VALID", **window)
    x = m.op("ADD", x, m.conv("DEPTHWISE_CONV_2D", x, (1, 3, 3, 6), 6, "RELU6"))
    x = m.op("HARD_SWISH", m.conv("CONV_2D", x, (8, 1, 1, 6), 8, "NONE", stride=2))
    return m.content(m.softmax(m.dense(m.op("RESHAPE", x, [1, 32]), 32, 4))), m.weights


def transformer():
    """From tokens to the logits of each next one. The embedding is also the last layer."""
    m, depth = Layers(), WIDTH // HEADS

    def dense(x, depth=WIDTH, units=WIDTH):
        return m.dense(x, depth, units, keep_num_dims=True)

    def heads(x):
        return m.op("TRANSPOSE", m.op("RESHAPE", x, [1, TOKENS, HEADS, depth]), [0, 2, 1, 3])

    table = m.weight(VOCABULARY, WIDTH)
    x = m.op("GATHER", table, m.input(1, TOKENS, dtype="int32"))
    normal = m.norm(x)
    q, k, v = (heads(dense(normal)) for _ in range(3))
    scores = m.op("MUL", m.op("BATCH_MATMUL", q, k, adj_y=True), [depth**-0.5])
    mask = np.triu(np.full((TOKENS, TOKENS), -1e9, np.float32), 1)
    mixed = m.op("BATCH_MATMUL", m.softmax(m.op("ADD", scores, mask)), v)
    mixed = m.op("RESHAPE", m.op("TRANSPOSE", mixed, [0, 2, 1, 3]), [1, TOKENS, WIDTH])
    x = m.op("ADD", x, dense(mixed))
    x = m.op("ADD", x, dense(m.op("GELU", dense(m.norm(x), units=16)), depth=16))
    return m.content(m.op("FULLY_CONNECTED", x, table, None, keep_num_dims=True)), m.weights


def predictions(content, *inputs):
    """The first output, from a Session that is given one example at a time."""
    session = Session(content, threads=1)

    def run(*example):
        session.reset()
        return next(iter(session.run([x[np.newaxis] for x in example]).values()))[0]

    return np.stack(list(map(run, *inputs)))
