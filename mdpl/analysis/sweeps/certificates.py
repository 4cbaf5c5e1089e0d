"""Decides whether one policy is optimal on a whole interval of a `ParametricMDP`.

The policy's values are approximated by polynomials v̂ in the parameter. The advantages
r + γ P v̂ − v̂ are then polynomials of known degree, whose maxima can be bounded. The advantages of
the policy's own choices are its Bellman residuals, which bound the error of v̂.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdpl.analysis.sweeps.parametric import ParametricMDP
from mdpl.analysis.sweeps.polynomials import (
    bound_magnitude,
    bound_maximum,
    compute_interpolation_matrix,
    get_nodes,
)
from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import get_source_states, make_choice_mask, select_first_choices
from mdpl.graph.end_components import find_end_components
from mdpl.graph.search import search_breadth_first
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.linalg.errors import PrecisionError

VALUE_NODE_COUNT = 11  # one more than the degree of v̂
RELATIVE_TOLERANCE = 1e-9  # an advantage this small, relative to its state's value, is a tie
ERROR_FACTOR = 4  # an advantage within this multiple of the interpolation error is a tie
STAGE_ROUNDING_ERROR = 1e-13  # covers the rounding of one stage, relative to the largest value


class IntervalResult(NamedTuple):
    is_optimal: bool  # False if it is disproved, or if the bounds are inconclusive
    counterexample: float | None = None  # a setting at which another action is better


class Advantages(NamedTuple):
    polynomials: Vector  # of the choices that the policy does not select
    error: float  # bounds the distance from the true advantages
    scales: Vector  # for each polynomial, the magnitude of its state's value
    max_tolerance: float  # limits the part of a tie's tolerance that is due to `error`


@dataclass(frozen=True, eq=False)
class PolicyCertifier:
    """Checks that the policy `selected_choices` is optimal on intervals of `parametric_mdp`.

    With a horizon, `selected_choices` is the decision rule of the first stage.
    """

    parametric_mdp: ParametricMDP
    selected_choices: Indices
    stage_count: int | None  # the remaining decisions, with a horizon
    tie_tolerance: float  # the largest advantage that the solver may have reported as a tie

    @property
    def is_applicable(self) -> bool:
        return self.stage_count is not None or self._active_mask is not None

    def check_interval(self, low: float, high: float) -> IntervalResult:
        def compute_weights(nodes: Vector) -> Vector:
            return self.parametric_mdp.compute_weights(low + (nodes + 1) / 2 * (high - low))

        weights = compute_weights(self._nodes)
        try:
            with np.errstate(all="ignore"):  # near a pole, the error is inf or NaN
                if self.stage_count is None:
                    value_weights = compute_weights(get_nodes(VALUE_NODE_COUNT))
                    advantages = self._compute_stationary_advantages(value_weights, weights)
                else:
                    advantages = self._compute_staged_advantages(self.stage_count, weights)
        except PrecisionError:
            return IntervalResult(False)
        polynomials, error, scales, max_tolerance = advantages
        if not error < math.inf:
            return IntervalResult(False)
        error_tolerance = min(ERROR_FACTOR * error, max_tolerance)
        tolerances = self.tie_tolerance + np.maximum(RELATIVE_TOLERANCE * scales, error_tolerance)
        excesses = polynomials - tolerances[:, None]
        upper_bound, lower_bound, maximizer = bound_maximum(excesses, floor=-error)
        if lower_bound > error:
            return IntervalResult(False, low + (maximizer + 1) / 2 * (high - low))
        return IntervalResult(upper_bound <= -error)

    @property
    def _mdp(self) -> SparseMDP:
        """The first MDP of `parametric_mdp`. All have the same graph, except at isolated roots."""
        return self.parametric_mdp.mdps[0]

    @cached_property
    def _nodes(self) -> Vector:
        """The Chebyshev nodes that determine the advantage polynomials."""
        return get_nodes(VALUE_NODE_COUNT + self.parametric_mdp.degree)

    @cached_property
    def _interpolation_matrix(self) -> Vector:
        return compute_interpolation_matrix(get_nodes(VALUE_NODE_COUNT), self._nodes)

    @cached_property
    def _policy_mask(self) -> Mask:
        return make_choice_mask(self._mdp, self.selected_choices)

    @cached_property
    def _reward_mask(self) -> Mask:
        mask: Mask = np.any([mdp.choice_rewards != 0 for mdp in self.parametric_mdp.mdps], axis=0)
        return mask

    @cached_property
    def _active_mask(self) -> Mask | None:
        """The mask of states whose values are unknowns; None if the policy's system is singular.

        The others have value 0: they reach no reward or, for the average, they anchor the bias.
        """
        mdp, criterion = self._mdp, self.parametric_mdp.objectives[0].criterion
        policy_mask = self._policy_mask
        sources = get_source_states(mdp, policy_mask & self._reward_mask)
        search = search_breadth_first(mdp, sources, "backward", choice_mask=policy_mask)
        active_mask = search.reached_mask
        if criterion == "discounted":
            return active_mask
        classes = find_end_components(mdp, policy_mask)
        if criterion == "total":
            return None if (classes.state_mask & active_mask).any() else active_mask
        if mdp.terminal_mask.any() or np.ptp(classes.component_of_state[classes.state_mask]):
            return None
        return np.not_equal(np.arange(mdp.state_count), classes.state_mask.argmax())

    @cached_property
    def _zero_reward_mask(self) -> Mask:
        """The states in zero-reward end components, which advantages at γ = 1 do not detect."""
        if self.parametric_mdp.objectives[0].criterion != "total":
            return np.zeros(self._mdp.state_count, dtype=bool)
        return find_end_components(self._mdp, ~self._reward_mask).state_mask

    def _compute_stationary_advantages(self, value_weights: Vector, weights: Vector) -> Advantages:
        parametric_mdp, active_mask = self.parametric_mdp, self._active_mask
        assert active_mask is not None
        is_average = parametric_mdp.objectives[0].is_average
        states = np.flatnonzero(active_mask | is_average)
        choices = self.selected_choices[states]
        rewards = np.zeros((len(active_mask), VALUE_NODE_COUNT))
        rewards[states] = parametric_mdp.compute_rewards(value_weights)[choices]
        values, step_counts = np.empty_like(rewards), np.empty_like(rewards)
        matrices = parametric_mdp.build_policy_matrices(states, choices, active_mask, value_weights)
        for node, solver in enumerate(map(FLOAT.create_solver, matrices)):
            values[:, node] = solver.solve(rewards[:, node])
            step_counts[:, node] = solver.solve((active_mask | is_average).astype(float))
        gains = np.zeros(VALUE_NODE_COUNT)
        if is_average:  # the reward of a cycle through the anchor, divided by its length
            gains = values[~active_mask][0] / step_counts[~active_mask][0]
        values = (values - gains * step_counts) * active_mask[:, None] @ self._interpolation_matrix
        step_counts = step_counts * active_mask[:, None] @ self._interpolation_matrix
        advantages = (
            parametric_mdp.compute_rewards(weights)
            - gains @ self._interpolation_matrix
            + parametric_mdp.compute_expectation(values, weights)
            - values[self._mdp.state_of_choice]
        )
        # The error of v̂ is at most the residual times the expected number of steps, and it enters
        # an advantage twice. The error of the gain is at most the residual, and doubles it.
        residual = bound_magnitude(advantages[choices]) * (1 + is_average)
        error = residual * (2 * self._bound_steps(step_counts, active_mask, weights) + is_average)
        scales = np.maximum(np.abs(values).max(axis=1), np.abs(gains).max())
        return Advantages(
            np.vstack([advantages[~self._policy_mask], -values[self._zero_reward_mask]]),
            error,
            np.append(self._select_scales(scales), scales[self._zero_reward_mask]),
            RELATIVE_TOLERANCE * float(scales.max()),
        )

    def _select_scales(self, scales: Vector) -> Vector:
        """Return the entry of `scales` for the state of each choice that the policy omits."""
        return scales.take(self._mdp.state_of_choice[~self._policy_mask])

    def _bound_steps(self, step_counts: Vector, active_mask: Mask, weights: Vector) -> float:
        """Bound the expected discounted steps in `active_mask`, from estimated `step_counts`."""
        expectation = self.parametric_mdp.compute_expectation(step_counts, weights)
        choices = self.selected_choices[active_mask]
        residual = bound_magnitude(1 + expectation[choices] - step_counts[active_mask])
        return bound_magnitude(step_counts) / (1 - residual) if residual < 1 else math.inf

    def _compute_staged_advantages(self, stage_count: int, weights: Vector) -> Advantages:
        """Return the advantage polynomials after `stage_count` stages of backward induction."""
        parametric_mdp, mdp = self.parametric_mdp, self._mdp
        restriction_matrix = compute_interpolation_matrix(self._nodes, get_nodes(VALUE_NODE_COUNT))
        projection, rewards = (
            restriction_matrix @ self._interpolation_matrix,
            parametric_mdp.compute_rewards(weights),
        )
        values, error = parametric_mdp.compute_final_rewards(weights), 0.0
        advantages = np.zeros_like(rewards)
        for remaining_stage_count in range(1, stage_count + 1):
            error += bound_maximum(advantages, floor=0.0)[0]
            projected_values = values @ projection
            error += bound_magnitude(values - projected_values)
            q = rewards + parametric_mdp.compute_expectation(projected_values, weights)
            stage_choices = self.selected_choices
            if remaining_stage_count < stage_count:
                means = q.mean(axis=1)
                is_best = means == mdp.max_by_state(means)[mdp.state_of_choice]
                stage_choices = select_first_choices(mdp, is_best)
            values = np.zeros_like(values)
            values[stage_choices != NO_CHOICE] = q[stage_choices[stage_choices != NO_CHOICE]]
            advantages = q - values[mdp.state_of_choice]
        scales = np.abs(values).max(axis=1)
        return Advantages(
            advantages[~self._policy_mask],
            2 * error,
            self._select_scales(scales),
            # `error` includes the losses of later stages in any state, which must not widen a tie.
            STAGE_ROUNDING_ERROR * stage_count * float(scales.max()),
        )
