"""Estimate an average-optimal policy and its bias from discounted problems as γ approaches 1.

Multichain policy iteration can encounter a policy whose bias exceeds float64 precision. Discounting
bounds the values, and allows the use of `solve_auto`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import restrict_choices
from mdpl.graph.end_components import EndComponents
from mdpl.graph.policies import lift_choices
from mdpl.linalg.arrays import Indices, Vector
from mdpl.solvers.bellman.backup import Backup
from mdpl.solvers.bellman.problem import RESIDUAL_FRACTION, Problem
from mdpl.solvers.methods.auto.strategy import solve_auto

MIN_ESTIMATION_STATES = 100  # a smaller model is solved faster without estimates
DISCOUNT_RATES = (1e-2, 1e-4, 1e-6, 1e-9, 1e-12)  # 1 − γ
ESTIMATE_RTOL = 0.1  # relative to the span of the bias


class BiasEstimate(NamedTuple):
    gamma: float
    bias: Vector  # its maximum in each end component is 0
    selected_choices: Indices  # NO_CHOICE for a state outside the end components


def generate_bias_estimates(mdp: SparseMDP, components: EndComponents) -> Iterator[BiasEstimate]:
    """Yield an estimate within `components` per discount rate, each warm-started from the last."""
    if mdp.state_count < MIN_ESTIMATION_STATES or not components.choice_mask.any():
        return
    restricted_mdp = restrict_choices(mdp, components.choice_mask).convert_to_float()
    gain, bias = np.zeros(mdp.state_count), np.zeros(mdp.state_count)

    def compute_maxima(values: Vector) -> Vector:
        return np.where(components.state_mask, components.compute_component_maxima(values), 0)

    for discount_rate in DISCOUNT_RATES:
        backup = solve_gain_adjusted_problem(restricted_mdp, 1 - discount_rate, gain, bias)
        max_values = compute_maxima(backup.values)
        gain += compute_maxima(backup.best_values - backup.values) + discount_rate * max_values
        bias = backup.values - max_values
        selected_choices = lift_choices(backup.selected_choices, components.choice_mask)
        yield BiasEstimate(1 - discount_rate, bias, selected_choices)


def solve_gain_adjusted_problem(mdp: SparseMDP, gamma: float, gain: Vector, bias: Vector) -> Backup:
    """Approximately solve the discounted problem with rewards r − `gain`, starting from `bias`.

    Since v ≈ gain / (1 − γ) + bias, subtracting the gain keeps v on the scale of the bias.
    """
    adjusted_mdp = mdp.replace_rewards(mdp.choice_rewards - gain[mdp.state_of_choice])
    tolerance = ESTIMATE_RTOL * max(float(np.abs(mdp.choice_rewards).mean()), -bias.min())
    max_residuals = np.full(mdp.state_count, RESIDUAL_FRACTION * tolerance * (1 - gamma))
    initial_values = bias if bias.any() else None
    problem = Problem(
        adjusted_mdp, gamma, initial_values=initial_values, max_residuals=max_residuals
    )
    return solve_auto(problem).backup
