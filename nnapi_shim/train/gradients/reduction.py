"""Gradients of reductions, softmax and normalisation."""

from dataclasses import replace

from nnapi_shim._enums import ReduceFunction, UnaryFunction
from nnapi_shim.primitives.reduction import CumulativeSum, Norm, Reduce, Softmax, WindowSum
from nnapi_shim.train.gradients.table import Site, gradient_of
from nnapi_shim.train.gradients.terms import Term


def _product_of_others(x: Term) -> Term:
    """Along axis 1, without dividing by a zero."""
    is_zero = x.equals(0)
    zeros, factors = is_zero.select(1.0, 0.0), is_zero.select(1.0, x)
    quotients = factors.reduce(ReduceFunction.PROD, 1) / factors
    return zeros.sum(1).equals(zeros).select(quotients, 0.0)


@gradient_of(Reduce)
def _reduce(site: Site[Reduce], position: int) -> Term:
    x, function = site.input(), site.op.function
    outer, count, inner = x.shape
    dy = site.dy.reshape((outer, 1, inner))
    if function == ReduceFunction.PROD:
        return _product_of_others(x) * dy
    if function in (ReduceFunction.MAX, ReduceFunction.MIN):  # Equal extremes share it.
        is_extreme = x.equals(site.y.reshape(dy.shape))
        return is_extreme.select(dy / is_extreme.select(1.0, 0.0).sum(1), 0.0)
    return (dy / count if function == ReduceFunction.MEAN else dy).broadcast(x.shape)


@gradient_of(CumulativeSum)
def _cumulative_sum(site: Site[CumulativeSum], position: int) -> Term:
    return site.dy.apply(replace(site.op, reverse=not site.op.reverse))


@gradient_of(WindowSum)
def _window_sum(site: Site[WindowSum], position: int) -> Term:
    return site.dy.apply(site.op)


@gradient_of(Softmax)
def _softmax(site: Site[Softmax], position: int) -> Term:
    dy, y, axis = site.dy, site.y, len(site.y.shape) - 1
    if site.op.log:
        return (dy - y.unary(UnaryFunction.EXP) * dy.sum(axis)) * site.op.beta
    return (dy - (dy * y).sum(axis)) * y * site.op.beta


@gradient_of(Norm)
def _norm(site: Site[Norm], position: int) -> Term:
    """The statistics are computed again, so that only x is kept."""
    op, gain = site.op, site.input(1)
    shape = site.y.tensor.size // gain.shape[0], gain.shape[0]
    dy = site.dy.reshape(shape)
    if position == 2:
        return dy.sum(0)
    x = site.input().reshape(shape)
    deviations = x - x.mean(1) if op.centered else x
    scale = ((deviations * deviations).mean(1) + op.epsilon).unary(UnaryFunction.RSQRT)
    normal = deviations * scale
    if position == 1:
        return (dy * normal).sum(0)
    dn = dy * gain
    across = dn - normal * (dn * normal).mean(1)
    return (across - dn.mean(1) if op.centered else across) * scale
