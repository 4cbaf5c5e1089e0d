"""Plane geometry. Points and sizes are complex numbers x + iy, and y increases downward."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdpl.linalg.arrays import Indices, Mask, Vector

type Points = NDArray[np.complex128]
type Curve = Points  # the four control points of a cubic Bézier curve

ARC_CONTROL_DISTANCE = 0.5523  # of the cubic Bézier curve that approximates a unit quarter circle
MOVE, LINE, QUADRATIC, CURVE, CLOSE = 1, 2, 3, 4, 79  # matplotlib's path codes


class Outline(NamedTuple):
    """A compound path, with a code per point. A CURVE segment has three points."""

    points: Points
    codes: Indices

    @classmethod
    def from_polylines(cls, polylines: Iterable[Points]) -> Outline:
        lines = list(polylines)
        codes = [LINE if index else MOVE for line in lines for index in range(len(line))]
        return cls(np.concatenate([np.zeros(0, complex), *lines]), np.array(codes, dtype=int))

    @classmethod
    def from_polygons(cls, polygons: Points) -> Outline:
        """Return the outline with one closed polygon for each row of `polygons`."""
        codes = [MOVE, *[LINE] * (polygons.shape[1] - 1), CLOSE]
        return cls(np.hstack([polygons, polygons[:, :1]]).ravel(), np.tile(codes, len(polygons)))

    @classmethod
    def from_spline(cls, points: Points, *, is_closed: bool = False) -> Outline:
        """Return the cubic Bézier spline with control `points`."""
        codes = [MOVE, *[CURVE] * (len(points) - 1), *[CLOSE] * is_closed]
        return cls(np.append(points, points[: int(is_closed)]), np.array(codes))

    @classmethod
    def from_vertices(cls, vertices: Vector, codes: Indices) -> Outline:
        """Convert the (x, y) rows of a matplotlib path, raising quadratic segments to cubic."""
        points = vertices[:, 0] + 1j * vertices[:, 1]
        last_moves = np.maximum.accumulate(np.where(codes == MOVE, np.arange(len(codes)), 0))
        points = np.where(codes == CLOSE, points[last_moves], points)
        controls = np.flatnonzero(codes == QUADRATIC)[::2]
        first_controls = (points[controls - 1] + 2 * points[controls]) / 3
        points[controls] = (points[controls + 1] + 2 * points[controls]) / 3
        codes = np.where(codes == QUADRATIC, CURVE, codes)
        return cls(np.insert(points, controls, first_controls), np.insert(codes, controls, CURVE))

    @classmethod
    def concatenate(cls, outlines: Iterable[Outline]) -> Outline:
        return cls(*map(np.concatenate, zip(*outlines, strict=True)))

    def transform(self, offset: complex, factor: float = 1) -> Outline:
        return Outline(offset + factor * self.points, self.codes)

    def format_segments(self, template: str) -> Iterator[tuple[int, list[str]]]:
        """Yield the code of each segment, and its points as `template.format(x, y)`."""
        points = (template.format(point.real, point.imag) for point in self.points.tolist())
        pairs = zip(self.codes.tolist(), points, strict=True)
        for code, point in pairs:
            other_points = [text for _, text in islice(pairs, 2 if code == CURVE else 0)]
            yield code, [] if code == CLOSE else [point, *other_points]


@dataclass(frozen=True)
class Shape:
    """A rounded rectangle. It is a circle if its width and height are both twice `radius`."""

    size: complex
    radius: float = 0

    @property
    def is_circle(self) -> bool:
        return self.size == 2 * self.radius * (1 + 1j)

    def compute_distance(self, offsets: Points) -> Vector:
        """Return the signed distance (negative inside) from each center offset to the outline."""
        x = np.abs(offsets.real) - self.size.real / 2 + self.radius
        y = np.abs(offsets.imag) - self.size.imag / 2 + self.radius
        outer_distance = np.hypot(np.maximum(x, 0), np.maximum(y, 0))
        distance: Vector = outer_distance + np.minimum(np.maximum(x, y), 0) - self.radius
        return distance

    def compute_outline(self) -> Points:
        """Return the control points of a closed cubic Bézier spline, relative to the center."""
        corner = self.size / 2 - self.radius * (1 + 1j)
        centers = corner, -corner.conjugate(), -corner, corner.conjugate()
        unit_arc = np.array([1, 1 + ARC_CONTROL_DISTANCE * 1j, ARC_CONTROL_DISTANCE + 1j, 1j])
        arcs = [center + self.radius * unit_arc * 1j**i for i, center in enumerate(centers)]
        sides = [np.linspace(arcs[i - 1][-1], arcs[i][0], 4) for i in range(4)]
        segments = [curve[1:] for pair in zip(sides, arcs, strict=True) for curve in pair]
        return np.concatenate([sides[0][:1], *segments])

    def scale_by(self, factor: float) -> Shape:
        return Shape(self.size * factor, self.radius * factor)


def sample_curves(curves: Points, sample_count: int) -> Points:
    """Return `sample_count` points of each of `curves`, at evenly spaced parameters from 0 to 1."""
    return curves @ _compute_bernstein_basis(sample_count)


@lru_cache(maxsize=256)
def _compute_bernstein_basis(sample_count: int) -> Points:
    t = np.linspace(0, 1, sample_count)
    return np.array([(1 - t) ** 3, 3 * (1 - t) ** 2 * t, 3 * (1 - t) * t**2, t**3], dtype=complex)


def extract_subcurve(curve: Curve, start: float, end: float) -> Curve:
    """Return `curve` restricted to the parameters [`start`, `end`], by de Casteljau's algorithm."""

    def evaluate_blossom(*parameters: float) -> complex:
        points = curve
        for t in parameters:
            points = (1 - t) * points[:-1] + t * points[1:]
        return complex(points[0])

    return np.array([evaluate_blossom(*[start] * (3 - i), *[end] * i) for i in range(4)])


def clip_curve(curve: Curve, tail: Shape, head: Shape) -> Curve:
    """Return the part of `curve` outside `tail` and `head`, which are centered on its endpoints."""
    t = np.linspace(0, 1, 600)
    points = sample_curves(curve, len(t))
    tail_distances = tail.compute_distance(points - curve[0])
    head_distances = head.compute_distance(points - curve[-1])
    outer_t = t[(tail_distances >= 0) & (head_distances >= 0)]
    return extract_subcurve(curve, outer_t[0], outer_t[-1]) if len(outer_t) > 1 else curve


def compute_bounds(points: Points) -> tuple[complex, complex]:
    """Return the top-left and bottom-right corners of the bounding box of `points`."""
    x, y = points.real, points.imag
    return complex(x.min(), y.min()), complex(x.max(), y.max())


def compute_overlap(offsets: Points, sizes: Points | complex) -> Vector:
    """Return the penetration depth of rectangle pairs with center `offsets` and mean `sizes`."""
    x, y = np.real(sizes) - np.abs(offsets.real), np.imag(sizes) - np.abs(offsets.imag)
    depth: Vector = np.maximum(np.minimum(x, y), 0)
    return depth


def is_crossing(
    first_start: Points, first_end: Points, second_start: Points, second_end: Points
) -> Mask:
    """Return whether the first segment properly intersects the second, given their endpoints."""

    def is_separated(start: Points, end: Points, first_point: Points, second_point: Points) -> Mask:
        rotation = np.conj(end - start)
        return np.less(
            ((first_point - start) * rotation).imag * ((second_point - start) * rotation).imag, -1
        )

    return is_separated(first_start, first_end, second_start, second_end) & is_separated(
        second_start, second_end, first_start, first_end
    )


def compute_projected_width(sizes: Points | complex, directions: Points) -> Vector:
    """Return the width of rectangles of `sizes`, measured perpendicular to `directions`."""
    units = normalize_vectors(directions)
    widths: Vector = np.real(sizes) * np.abs(units.imag) + np.imag(sizes) * np.abs(units.real)
    return widths


def is_obstructed(start: Points, end: Points, centers: Points, sizes: Points) -> Mask:
    """Return whether the segment from `start` to `end` passes within 10 pixels of a rectangle.

    The rectangles have `centers` and `sizes`. Only those between the endpoints count.
    """
    length = np.abs(end - start)
    offset = (centers - start) * normalize_vectors(end - start).conj()
    is_between = np.less(np.abs(offset.real - length / 2), length / 2 - 1)
    obstructed_mask: Mask = is_between & (
        np.abs(offset.imag) < compute_projected_width(sizes, end - start) / 2 + 10
    )
    return obstructed_mask


def is_oblique(vectors: Points) -> Mask:
    """Return whether each of `vectors` is neither horizontal nor vertical, to within 1 pixel."""
    return np.greater(np.minimum(np.abs(vectors.real), np.abs(vectors.imag)), 1)


def normalize_vectors(vectors: Points) -> Points:
    """Scale `vectors` to length 1. Zero vectors stay zero."""
    units: Points = vectors / (np.abs(vectors) + 1e-9)
    return units
