"""Bound the distance of a policy's computed gains from its true gains and from the optimum."""

from dataclasses import replace

import numpy as np

from mdpl.core.solution import Certificate
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import make_choice_mask, restrict_choices, shape_rewards
from mdpl.graph.end_components import EndComponents, find_end_components
from mdpl.graph.quotient import Quotient, collapse_components
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.solvers.bellman.rounding import bound_shaping_error
from mdpl.solvers.bounds.certified_solver import solve_and_certify_task
from mdpl.solvers.methods.average_reward import ChoiceRanking
from mdpl.solvers.task import Task


def bound_gain_error(
    task: Task, selected_choices: Indices, ranking: ChoiceRanking, estimated_bias: Vector | None
) -> float:
    """Bound the error of `ranking.gain`: for any h, a gain is an average of r + P h − h."""
    mdp = task.mdp

    def bound_one_side(sign: int, bias: Vector, choice_mask: Mask) -> float:
        rewards = sign * shape_rewards(mdp, bias).choice_rewards + bound_shaping_error(mdp, bias)
        restricted_mdp = restrict_choices(mdp.replace_rewards(rewards), choice_mask)
        return _bound_excess_gain(task, restricted_mdp, sign * ranking.gain)

    biases = [bias for bias in (ranking.bias, estimated_bias) if bias is not None]
    all_choices_mask = np.ones(mdp.choice_count, dtype=bool)
    upper_error = min(bound_one_side(1, bias, all_choices_mask) for bias in biases)
    lower_error = bound_one_side(-1, ranking.bias, make_choice_mask(mdp, selected_choices))
    return max(upper_error, lower_error)


def solve_component_selection(
    task: Task, mdp: SparseMDP, components: EndComponents
) -> tuple[Quotient, Certificate]:
    """Solve the SSP problem in which stopping in one of `components` earns its maximum reward."""
    zero_reward_mdp = mdp.replace_rewards(np.zeros(mdp.choice_count))
    stop_rewards = _compute_max_rewards(mdp, components)
    quotient = collapse_components(zero_reward_mdp, components, stop_rewards)
    selection_task = replace(
        task.to_total_reward(), mdp=quotient.mdp, method="auto", initial_values=None
    )
    return quotient, solve_and_certify_task(selection_task).certificate


def _bound_excess_gain(task: Task, mdp: SparseMDP, gain: Vector) -> float:
    """Bound the optimal gain of `mdp` minus `gain`, by each end component's maximum reward."""
    components = find_end_components(mdp)
    terminal_gain = 0 if mdp.terminal_mask.any() else -np.inf
    max_gain = max(_compute_max_rewards(mdp, components).max(), terminal_gain)
    if (global_bound := float(max(max_gain - gain.min(), 0))) <= task.tolerance:
        return global_bound
    quotient, certificate = solve_component_selection(task, mdp, components)
    excess_gain = (certificate.values[quotient.state_map] - gain).max()
    return min(global_bound, float(excess_gain + certificate.error_bound))


def _compute_max_rewards(mdp: SparseMDP, components: EndComponents) -> Vector:
    """Return, per state, the maximum reward of `mdp` within its end component in `components`."""
    internal_rewards = np.where(components.choice_mask, mdp.choice_rewards, -np.inf)
    return components.compute_component_maxima(mdp.max_by_state(internal_rewards))
