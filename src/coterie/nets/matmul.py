"""Matrix products, in the shapes that XLA's fast CPU kernels take."""

import math

import jax
from jaxtyping import Array, Float

from coterie._internal.compilation import barrier

Rows = Float[Array, "*agents rows inputs"]
Weights = Float[Array, "*agents inputs outputs"]


def as_rows(x: Array, kept: int) -> Array:
    """Flatten the batch axes that follow the first `kept`. Several make gradients far slower."""
    return x.reshape(*x.shape[:kept], math.prod(x.shape[kept:-1]), x.shape[-1])


@jax.custom_vjp
def matmul(x: Rows, weight: Weights) -> Float[Array, "*agents rows outputs"]:
    """`x @ weight`, with a gradient that uses the fast kernels too."""
    return x @ weight


def _backward(saved: tuple[Rows, Weights], dy: Array) -> tuple[Rows, Weights]:
    """dW = xᵀ dy. The fast kernel needs a transposed copy, so copy the narrower of x and dy."""
    x, weight = saved
    if x.shape[-1] <= dy.shape[-1]:
        return dy @ weight.mT, barrier(x.mT) @ dy
    return dy @ weight.mT, barrier(barrier(dy.mT) @ x).mT


matmul.defvjp(lambda x, weight: (x @ weight, (x, weight)), _backward)
