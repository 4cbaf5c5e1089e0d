"""The BiCGSTAB recurrence. SciPy's version sums with BLAS, so its result depends on core count."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from mdpl.linalg.arrays import Vector
from mdpl.support.jit import CompiledKernel

type MatrixVectorProduct = Callable[[Vector, Vector], None]  # writes A x to its second argument


def iterate_bicgstab(multiply: MatrixVectorProduct, rhs: Vector, x: Vector) -> Iterator[float]:
    """Update `x` in place, from 0 toward the solution of A x = `rhs`.

    Yield the relative residual norm after each matrix-vector product. Return only on breakdown.
    """
    # The standard shadow residual, `rhs`, is often very sparse and causes an early breakdown.
    shadow_residual = np.random.default_rng(0).random(len(x))
    residual, direction = rhs.copy(), rhs.copy()
    direction_image, residual_image = np.empty_like(x), np.empty_like(x)
    multiply_pairs, take_step = _multiply_pairs.compiled, _take_step.compiled
    rhs_norm_squared, rho = multiply_pairs(rhs, shadow_residual)
    with suppress(ZeroDivisionError):
        while True:
            multiply(direction, direction_image)
            alpha = rho / multiply_pairs(direction_image, shadow_residual)[1]
            norm_squared, _ = take_step(x, residual, alpha, direction, direction_image, residual)
            yield math.sqrt(norm_squared / rhs_norm_squared)
            multiply(residual, residual_image)
            image_norm_squared, projection = multiply_pairs(residual_image, residual)
            omega, previous_rho = projection / image_norm_squared, rho
            norm_squared, rho = take_step(
                x, residual, omega, residual, residual_image, shadow_residual
            )
            yield math.sqrt(norm_squared / rhs_norm_squared)
            beta = rho / previous_rho * alpha / omega
            _update_direction.compiled(direction, residual, beta, omega, direction_image)


@CompiledKernel
def _multiply_pairs(left: Vector, right: Vector) -> tuple[float, float]:
    """Return the dot products `left` · `left` and `left` · `right`."""
    norm_squared = product = 0.0
    for index in range(len(left)):
        norm_squared += left[index] * left[index]
        product += left[index] * right[index]
    return norm_squared, product


@CompiledKernel
def _take_step(
    x: Vector,
    residual: Vector,
    step_size: float,
    vector: Vector,
    image: Vector,
    shadow_vector: Vector,
) -> tuple[float, float]:
    """Add `step_size` × `vector` to `x`, and subtract `step_size` × `image` from r = `residual`.

    Return r · r and r · `shadow_vector`.
    """
    norm_squared = product = 0.0
    for index in range(len(x)):
        x[index] += step_size * vector[index]
        residual[index] = value = residual[index] - step_size * image[index]
        norm_squared += value * value
        product += value * shadow_vector[index]
    return norm_squared, product


@CompiledKernel
def _update_direction(
    direction: Vector, residual: Vector, beta: float, omega: float, image: Vector
) -> None:
    for index in range(len(direction)):
        direction[index] = residual[index] + beta * (direction[index] - omega * image[index])
