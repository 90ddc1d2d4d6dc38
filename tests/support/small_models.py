"""Small models built through the C API."""

from nnapi_shim.client import Model, OperandCode, OperandType, OperationCode


def floats(*shape):
    """A size of 0 is unknown."""
    return OperandType(OperandCode.TENSOR_FLOAT32, shape)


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
