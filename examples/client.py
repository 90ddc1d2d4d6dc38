"""Builds a linear classifier from NumPy arrays and runs it, first simply and then quickly."""

import numpy as np

from nnapi_shim.client import (
    Compilation,
    Execution,
    FuseCode,
    Model,
    OperandCode,
    OperandType,
    OperationCode,
)


def rows(width):
    return OperandType(OperandCode.TENSOR_FLOAT32, (0, width))  # 0: any number of rows.


random = np.random.default_rng(0)
weights, bias = random.normal(size=(3, 8)), random.normal(size=3)

model = Model()
features = model.add_operand(rows(8))
scores = model.add_operation(
    OperationCode.FULLY_CONNECTED, [features, weights, bias, FuseCode.NONE], rows(3)
)
probabilities = model.add_operation(OperationCode.SOFTMAX, [scores, 1.0], rows(3))
model.finish([features], [probabilities])
compilation = Compilation(model)

# run() converts its inputs and allocates its outputs.
batch = random.normal(size=(5, 8))
[result] = compilation.run(batch)
exponentials = np.exp(batch @ weights.T + bias)
np.testing.assert_allclose(result, exponentials / exponentials.sum(1, keepdims=True), atol=1e-5)
print("as a batch:", result.argmax(axis=1).tolist())

# A reusable execution works in the caller's arrays, and copies and allocates nothing.
row, answer = np.empty((1, 8), np.float32), np.empty((1, 3), np.float32)
execution = Execution(compilation, reusable=True)
execution.set_input(0, row)
execution.set_output(0, answer)
classes = []
for sample in batch:
    row[0] = sample
    execution.compute()
    classes.append(int(answer.argmax()))
print("one by one:", classes)
