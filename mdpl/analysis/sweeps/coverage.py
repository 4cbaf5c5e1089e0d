"""Certifies that the policy of a segment is optimal between its solved points."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from mdpl.analysis.sweeps.certificates import VALUE_NODE_COUNT, PolicyCertifier
from mdpl.analysis.sweeps.changes import Segment
from mdpl.analysis.sweeps.costs import MAX_SEARCH_COST, estimate_solve_cost
from mdpl.analysis.sweeps.matching import match_points
from mdpl.analysis.sweeps.parametric import ParametricMDP
from mdpl.analysis.sweeps.polynomials import get_nodes
from mdpl.core.analysis_results import ChoiceLayout, Interval, SweepPoint
from mdpl.core.model import Degrees, Model
from mdpl.core.objective import Objective
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.core.transforms import select_first_choices
from mdpl.graph.search import search_breadth_first, select_choices_toward
from mdpl.linalg.arrays import Indices, Mask
from mdpl.linalg.factored import FactoredMatrix
from mdpl.support import progress
from mdpl.support.errors import MdplError

MAX_DEGREE = 32
TIE_ERROR_FACTOR = 8  # a greedy choice is within this many error bounds of the best one


@dataclass
class Coverage:
    """The parts of a segment that are not certified, and settings at which to solve next."""

    uncertified_intervals: list[Interval] = field(default_factory=list)
    next_settings: list[Fraction] = field(default_factory=list)


@dataclass(eq=False)
class SegmentCertifier:
    degrees: Degrees
    build_problem: Callable[[Fraction], tuple[Model, Objective]]
    bounds: Interval  # of the sweep
    resolution: Fraction
    round_setting: Callable[[Fraction | float], Fraction]
    stage: int  # with a horizon, the stage whose policy is reported
    remaining_cost: float = MAX_SEARCH_COST
    _coverages: dict[tuple[Interval, bytes], Coverage] = field(default_factory=dict)

    def certify_segment(self, segment: Segment) -> Coverage:
        first_point, last_point = segment.points[0], segment.points[-1]
        interval = Interval(first_point.setting, last_point.setting)
        if interval.width <= self.resolution or self.degrees == (0, 0):
            return Coverage()
        if self.degrees == (0, 1) and first_point.objective.horizon is None:
            # Every policy's value is affine, so v* is convex: it is below the chord of its ends.
            # That decides every interval, except one in which a value becomes infinite.
            intervals = [
                Interval(low.setting, high.setting)
                for low, high in pairwise(segment.points)
                if high.setting - low.setting > self.resolution
                and not np.array_equal(abs(low.values) == math.inf, abs(high.values) == math.inf)
            ]
            return Coverage(intervals, [self.round_setting(item.center) for item in intervals])
        key = interval, segment.persistent_mask.tobytes()
        if key not in self._coverages:
            certifier = self._create_certifier(segment)
            coverage = (
                self._subdivide_interval(certifier, interval) if certifier else Coverage([interval])
            )
            self._coverages[key] = coverage
        return self._coverages[key]

    @cached_property
    def _interpolation(self) -> tuple[ChoiceLayout, ParametricMDP] | None:
        """The choice layout and polynomial interpolant over `bounds`; None if unavailable."""
        if (degree := max(self.degrees)) > MAX_DEGREE:
            return None
        low, width = self.bounds.low, self.bounds.width
        nodes = get_nodes(int(degree) + 1)
        settings = [self.round_setting(low + (x + 1) / 2 * width) for x in nodes]
        try:
            models, objectives = zip(*map(self.build_problem, settings), strict=True)
        except MdplError:
            return None
        mdps = [model.tensors.convert_to_float() for model in models]
        if not all(np.array_equal(mdp.choice_offsets, mdps[0].choice_offsets) for mdp in mdps):
            return None
        matrix = mdps[0].transitions  # policy evaluation requires the product of the factors
        if isinstance(matrix, FactoredMatrix) and matrix.has_larger_product(MAX_SEARCH_COST):
            return None
        # The first MDP gives the graph, so it must not be one at the root of a probability.
        order = np.argsort([-mdp.entry_count for mdp in mdps], kind="stable").tolist()
        parametric_mdp = ParametricMDP(
            np.array(settings, dtype=float)[order],
            [mdps[index] for index in order],
            [objectives[index] for index in order],
        )
        return ChoiceLayout.from_model(models[0]), parametric_mdp

    def _create_certifier(self, segment: Segment) -> PolicyCertifier | None:
        last_point = segment.points[-1]
        min_cost = len(last_point.greedy) * VALUE_NODE_COUNT
        if min_cost > self.remaining_cost or not self._interpolation:
            return None
        layout, parametric_mdp = self._interpolation
        if _estimate_check_cost(parametric_mdp) > self.remaining_cost:
            return None
        middle_point = segment.points[len(segment.points) // 2]
        matching = match_points(last_point, layout)
        mask = matching.transfer_mask(segment.persistent_mask, last_point, layout)
        selected_choices = _select_policy(parametric_mdp, mask, middle_point)
        if ((selected_choices == NO_CHOICE) != parametric_mdp.mdps[0].terminal_mask).any():
            return None
        horizon = last_point.objective.horizon
        stage_count = None if horizon is None else horizon - self.stage
        median_error = float(np.median([float(point.error_bound) for point in segment.points]))
        tie_tolerance = TIE_ERROR_FACTOR * median_error
        certifier = PolicyCertifier(parametric_mdp, selected_choices, stage_count, tie_tolerance)
        return certifier if certifier.is_applicable else None

    def _subdivide_interval(self, certifier: PolicyCertifier, interval: Interval) -> Coverage:
        """Bisect `interval`, widest first, until each subinterval is certified or refuted."""
        check_cost = _estimate_check_cost(certifier.parametric_mdp)
        coverage, pending_intervals = Coverage(), deque([interval])
        while pending_intervals and self.remaining_cost >= check_cost:
            self.remaining_cost -= check_cost
            progress.report_progress("Certifying", MAX_SEARCH_COST - self.remaining_cost)
            low, high = subinterval = pending_intervals.popleft()
            is_optimal, counterexample = certifier.check_interval(float(low), float(high))
            if counterexample is not None:
                coverage.uncertified_intervals.append(subinterval)
                coverage.next_settings.append(self.round_setting(counterexample))
            elif not is_optimal and subinterval.width > self.resolution:
                midpoint = self.round_setting((low + high) / 2)
                pending_intervals += [Interval(low, midpoint), Interval(midpoint, high)]
        coverage.uncertified_intervals += pending_intervals
        return coverage


def _estimate_check_cost(parametric_mdp: ParametricMDP) -> int:
    entry_count = parametric_mdp.entry_count * (VALUE_NODE_COUNT + parametric_mdp.degree)
    return estimate_solve_cost(entry_count, parametric_mdp.objectives[0].horizon)


def _select_policy(parametric_mdp: ParametricMDP, choice_mask: Mask, point: SweepPoint) -> Indices:
    """Select a choice per state from `choice_mask`; at γ = 1, toward states of value 0."""
    mdp = parametric_mdp.mdps[0]
    selected_choices = select_first_choices(mdp, choice_mask)
    if parametric_mdp.objectives[0].criterion != "total" or len(point.values) != mdp.state_count:
        return selected_choices
    sources = mdp.terminal_mask | (np.abs(point.values.astype(float)) <= float(point.error_bound))
    search = search_breadth_first(mdp, sources, "backward", choice_mask=choice_mask)
    proper_choices = select_choices_toward(mdp, search, choice_mask)
    return np.where(proper_choices == NO_CHOICE, selected_choices, proper_choices)
