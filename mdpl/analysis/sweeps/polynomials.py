"""Interpolation and bounds of polynomials on [−1, 1], given by their values at Chebyshev nodes.

In an array of values, each row is a polynomial and each column is a node.
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from mdpl.linalg.arrays import Vector

SAMPLE_POINTS = chebyshev.chebpts2(65)  # ascending, with both ends


def get_nodes(node_count: int) -> Vector:
    """Return `node_count` Chebyshev nodes of the first kind, which exclude −1 and 1."""
    return np.asarray(chebyshev.chebpts1(node_count), dtype=float)


def compute_interpolation_matrix(nodes: Vector, targets: Vector) -> Vector:
    """Return the matrix W such that `values @ W` interpolates from `nodes` to `targets`."""
    degree = len(nodes) - 1
    basis, target_basis = (chebyshev.chebvander(x, degree).T for x in (nodes, targets))
    return np.asarray(np.linalg.solve(basis, target_basis), dtype=float)


def bound_magnitude(values: Vector) -> float:
    """Bound the magnitude of the polynomials in `values` on [−1, 1], by the Lebesgue constant."""
    lebesgue_constant = 1 + 2 / math.pi * math.log(values.shape[-1])
    return lebesgue_constant * float(np.abs(values).max(initial=0))


def bound_maximum(values: Vector, floor: float) -> tuple[float, float, float]:
    """Return upper and lower bounds on the maximum of `floor` and the polynomials in `values`.

    The third result is an argument in [−1, 1] at which the lower bound is attained.
    """
    degree = values.shape[1] - 1
    coefficients = values @ _get_coefficient_matrix(degree + 1)
    is_candidate = coefficients[:, 0] + np.abs(coefficients[:, 1:]).sum(axis=1) > floor
    if not len(coefficients := coefficients[is_candidate]):
        return floor, floor, 0.0
    samples = coefficients @ chebyshev.chebvander(SAMPLE_POINTS, degree).T
    # By Markov's inequality, |Tₖ″| ≤ k²(k² − 1) / 3. Between two samples, a polynomial is below
    # a parabola of that curvature, which is below its Bézier control points.
    squared_degrees = np.arange(degree + 1) ** 2
    curvatures = np.abs(coefficients) @ (squared_degrees * (squared_degrees - 1) / 3)
    margins = np.outer(curvatures, np.diff(SAMPLE_POINTS) ** 2 / 4)
    control_points = (samples[:, :-1] + samples[:, 1:]) / 2 + margins
    envelope = samples.max(axis=0)
    lower_bound = max(floor, float(envelope.max()))
    upper_bound = max(lower_bound, float(control_points.max()))
    return upper_bound, lower_bound, float(SAMPLE_POINTS[envelope.argmax()])


@cache
def _get_coefficient_matrix(node_count: int) -> Vector:
    """Return the matrix that converts values at `node_count` nodes to Chebyshev coefficients."""
    basis = chebyshev.chebvander(get_nodes(node_count), node_count - 1).T
    return np.asarray(np.linalg.inv(basis), dtype=float)
