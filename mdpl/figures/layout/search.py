"""Evaluates each candidate, refines the best few, and returns the highest-scoring layout."""

from collections.abc import Iterable
from heapq import nlargest
from math import sqrt

import numpy as np

from mdpl.figures.layout.assembly import MAX_SCALE, Layout, assemble_layout, fit_positions
from mdpl.figures.layout.candidates import Candidate
from mdpl.figures.layout.layout_graph import SELF_LOOP_EXTENT, LayoutGraph
from mdpl.figures.layout.placement import Placer
from mdpl.figures.layout.relaxation import relax_positions
from mdpl.figures.layout.scores import score_crossings, score_layout, score_positions, score_scale
from mdpl.figures.scene.geometry import Points

REINSERTION_COUNT, RELAXATION_COUNT = 2, 4  # how many of the best layouts get each refinement
# Above this edge count, only the best few candidates are routed, and half as many are refined.
MAX_SMALL_GRAPH_EDGES, ROUTED_CANDIDATE_COUNT = 26, 3
MIN_IMPROVEMENT = 1.02  # the score ratio at which a refined layout replaces the original
PRUNING_MARGIN = 1.05  # the assumed maximum ratio of `score_layout` to `score_positions`
MAX_REFINED_EDGES = 100  # above it, refinement takes seconds and improves little
EXPANSION_FACTORS = (1.12, 1.25, 1.5)


def estimate_scale(graph: LayoutGraph, viewport: complex) -> float:
    """Estimate the scale that fits `graph` in `viewport`, without computing a layout."""
    return min(1.1, sqrt(viewport.real * viewport.imag / graph.estimated_area))


def search_layout(graph: LayoutGraph, candidates: Iterable[Candidate], viewport: complex) -> Layout:
    """Return the best layout of `graph` found from `candidates`, in an area of size `viewport`."""
    search, scale = LayoutSearch(graph, viewport), estimate_scale(graph, viewport)
    is_small = len(graph.edges) <= MAX_SMALL_GRAPH_EDGES
    placers = dict[Candidate, Placer]()
    for candidate in sorted(candidates, key=lambda candidate: -candidate.weight):
        if candidate.weight * score_scale(MAX_SCALE) > search.best_score:
            placers[candidate] = Placer(graph, candidate, viewport / scale)
            if is_small:
                search.evaluate_positions(candidate, placers[candidate].positions)

    def estimate_score(candidate: Candidate) -> float:
        positions, scale = fit_positions(graph, placers[candidate].positions, viewport)
        crossing_score = score_crossings(graph.count_crossings(positions), len(graph.edges))
        return candidate.weight * score_positions(graph, positions, scale) * crossing_score

    for candidate in () if is_small else nlargest(ROUTED_CANDIDATE_COUNT, placers, estimate_score):
        search.evaluate_positions(candidate, placers[candidate].positions)

    if len(graph.edges) <= MAX_REFINED_EDGES:
        divisor = 1 if is_small else 2
        for candidate in search.get_best_candidates(REINSERTION_COUNT // divisor):
            if placers[candidate].reinsert_nodes():
                search.evaluate_positions(candidate, placers[candidate].positions)
        search.relax_layouts(search.get_best_candidates(RELAXATION_COUNT // divisor))
    return _resolve_overlaps(graph, search.layouts[search.get_best_candidates(1)[0]], viewport)


class LayoutSearch:
    """The best layout and score found so far for each candidate."""

    def __init__(self, graph: LayoutGraph, viewport: complex) -> None:
        self.graph, self.viewport = graph, viewport
        self.layouts: dict[Candidate, Layout] = {}
        self.scores: dict[Candidate, float] = {}

    @property
    def best_score(self) -> float:
        return max(self.scores.values(), default=-1)

    def get_best_candidates(self, candidate_count: int) -> list[Candidate]:
        return nlargest(candidate_count, self.scores, key=self.scores.__getitem__)

    def evaluate_positions(self, candidate: Candidate, positions: Points) -> None:
        """Store the layout for `positions` if it improves on the best one for `candidate`."""
        graph = self.graph
        positions, scale = fit_positions(graph, _sort_actions(graph, positions), self.viewport)
        upper_bound = PRUNING_MARGIN * candidate.weight * score_positions(graph, positions, scale)
        if upper_bound > self.best_score:
            layout = assemble_layout(graph, positions, self.viewport)
            score = candidate.weight * score_layout(graph, layout)
            if score > MIN_IMPROVEMENT * self.scores.get(candidate, -1):
                self.layouts[candidate], self.scores[candidate] = layout, score

    def relax_layouts(self, candidates: list[Candidate]) -> None:
        """Relax the layouts of `candidates`, in bounds that move them toward `estimate_scale`."""
        layouts = [self.layouts[candidate] for candidate in candidates]
        positions = np.array([layout.nodes / layout.scale for layout in layouts])
        min_scale = estimate_scale(self.graph, self.viewport)
        scales = np.clip([layout.scale for layout in layouts], min_scale, 1.15)
        bounds = (self.viewport - SELF_LOOP_EXTENT) / scales
        rigid_masks = np.array([candidate.rigid_mask for candidate in candidates])
        relaxed_positions = relax_positions(self.graph, positions, rigid_masks, bounds)
        for candidate, new_positions in zip(candidates, relaxed_positions, strict=True):
            self.evaluate_positions(candidate, new_positions)


def _sort_actions(graph: LayoutGraph, positions: Points) -> Points:
    """Permute the positions of interchangeable action nodes into declaration order."""
    sorted_positions = positions.copy()
    for actions in graph.interchangeable_actions:
        x, y = positions[actions].real, positions[actions].imag
        order = np.argsort(x if np.ptp(x) > 2 * np.ptp(y) else y)
        sorted_positions[actions] = positions[actions][order]
    return sorted_positions


def _resolve_overlaps(graph: LayoutGraph, layout: Layout, viewport: complex) -> Layout:
    """Expand `layout`, which shrinks its text, if that removes collisions or raises the score."""
    layouts = [layout]
    for factor in EXPANSION_FACTORS:
        if layouts[-1].collision_count or layouts[-1].occlusion_count:
            layouts.append(assemble_layout(graph, layout.nodes / layout.scale * factor, viewport))
    return max(layouts, key=lambda item: (-item.collision_count, score_layout(graph, item)))
