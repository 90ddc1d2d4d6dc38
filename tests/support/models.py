"""Small models built with the client."""

import numpy as np

from nnapi_shim.client import Model, OperandCode, OperandType, OperationCode


def floats(*shape):
    return OperandType(OperandCode.TENSOR_FLOAT32, shape)


def ints(*shape):
    return OperandType(OperandCode.TENSOR_INT32, shape)


def adder(shape=(2,), output=None, library=None):
    """`x + y`. A 0 in a shape is an unknown size."""
    model = Model(library)
    x, y = (model.add_operand(floats(*shape)) for _ in range(2))
    total = floats(*(shape if output is None else output))
    model.finish([x, y], [model.add_operation(OperationCode.ADD, [x, y, 0], total)])
    return model


def dense(weights):
    """`x @ weights.T`, for one row."""
    units, depth = weights.shape
    model = Model()
    x = model.add_operand(floats(1, depth))
    operands = [x, weights, np.zeros(units), 0]
    y = model.add_operation(OperationCode.FULLY_CONNECTED, operands, floats(1, units))
    model.finish([x], [y])
    return model


def counter():
    """Adds 1 to its first input for as long as that is under the second."""

    def subgraph(code, operands, result):
        model = Model()
        inputs = [model.add_operand(floats(1)) for _ in range(2)]
        model.finish(inputs, [model.add_operation(code, operands(*inputs), result)])
        return model

    truth = OperandType(OperandCode.TENSOR_BOOL8, (1,))
    condition = subgraph(OperationCode.LESS, lambda count, end: [count, end], truth)
    body = subgraph(OperationCode.ADD, lambda count, _: [count, [1.0], 0], floats(1))
    model = Model()
    inputs = [model.add_operand(floats(1)) for _ in range(2)]
    loop = [model.add_constant(condition), model.add_constant(body), *inputs]
    model.finish(inputs, [model.add_operation(OperationCode.WHILE, loop, floats(1))])
    return model


def doubler(*shape):
    model = Model()
    x = model.add_operand(floats(*shape))
    model.finish([x], [model.add_operation(OperationCode.ADD, [x, x, 0], x.type)])
    return model


def reshaper():
    """Takes twelve numbers and the two sizes to give them."""
    model = Model()
    x = model.add_operand(floats(12))
    sizes = model.add_operand(OperandType(OperandCode.TENSOR_INT32, (2,)))
    model.finish([x, sizes], [model.add_operation(OperationCode.RESHAPE, [x, sizes], floats(0, 0))])
    return model
