"""Classify each end component by the sign of its maximum gain (long-run average reward)."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import get_source_states, restrict_choices, shape_rewards
from mdpl.graph.end_components import NO_COMPONENT, EndComponents, find_end_components
from mdpl.linalg.arrays import Mask, Numbers, Vector
from mdpl.linalg.errors import PrecisionError
from mdpl.solvers.bellman.rounding import (
    IndeterminateSignError,
    bound_reward_errors,
    bound_shaping_error,
)
from mdpl.solvers.methods.average_reward import (
    run_multichain_policy_iteration,
    select_myopic_choices,
)
from mdpl.solvers.methods.vanishing_discount import generate_bias_estimates

MAX_ITERATIONS = 50  # of policy iteration in floating point


@dataclass(frozen=True, eq=False)
class GainClassification:
    """The positive-gain and zero-gain parts of end components; the others have negative gain."""

    positive_gain_choices: Mask  # moving toward these within their component has positive gain
    zero_gain_components: EndComponents  # every recurrent class in these has gain 0
    potential: Numbers  # h, with r + P h = h in `zero_gain_components`


def find_zero_reward_components(mdp: SparseMDP, components: EndComponents) -> EndComponents:
    """Return the end components within `components` in which every expected reward is 0."""
    rewards = mdp.choice_rewards
    errors = bound_reward_errors(mdp)
    zero_mask = components.choice_mask & (np.abs(rewards) <= errors)
    if not np.array_equal(zero_mask, components.choice_mask):
        components = find_end_components(mdp, zero_mask)
    if (indeterminate_mask := components.choice_mask & (errors > 0)).any():
        states = get_source_states(mdp, indeterminate_mask)
        raise IndeterminateSignError(components.get_first_component(states))
    return components


def classify_components(mdp: SparseMDP, components: EndComponents) -> GainClassification:
    """Classify the end `components` of `mdp` by the sign of their maximum gain.

    They must contain no zero-reward end component.
    """

    def expand_to_components(choice_mask: Mask) -> Mask:
        """Return the mask of the choices of every component with a choice in `choice_mask`."""
        state_mask = components.expand_to_components(get_source_states(mdp, choice_mask))
        return state_mask[mdp.state_of_choice]

    # A reward whose sign is indeterminate counts as both.
    rewards, reward_errors = mdp.choice_rewards, bound_reward_errors(mdp)
    positive_reward_mask = components.choice_mask & (rewards > -reward_errors)
    has_negative_reward = expand_to_components(components.choice_mask & (rewards < reward_errors))
    positive_gain_mask = positive_reward_mask & ~has_negative_reward
    undecided_mask = (
        components.choice_mask & has_negative_reward & expand_to_components(positive_reward_mask)
    )

    # For any h, a gain is also the average of r + P h − h, which has one sign if h is the bias.
    undecided_state_mask = get_source_states(mdp, undecided_mask)
    mixed_sign_components = EndComponents(
        np.where(undecided_state_mask, components.component_of_state, NO_COMPONENT),
        undecided_mask.copy(),
    )
    potentials = _generate_potentials(mdp, mixed_sign_components)
    float_mdp = mdp.convert_to_float()
    while undecided_mask.any() and (potential := next(potentials, None)) is not None:
        shaped_rewards = shape_rewards(float_mdp, potential).choice_rewards
        errors = bound_shaping_error(float_mdp, potential)
        positive_mask = undecided_mask & (shaped_rewards > errors)
        positive_gain_mask |= find_end_components(mdp, positive_mask).choice_mask
        undecided_mask &= expand_to_components(undecided_mask & (shaped_rewards >= -errors))
        undecided_mask &= ~expand_to_components(positive_gain_mask)

    potential = mdp.arithmetic.zeros(mdp.state_count)
    if undecided_mask.any():
        if not mdp.is_exact:
            undecided_state_mask = get_source_states(mdp, undecided_mask)
            raise IndeterminateSignError(components.get_first_component(undecided_state_mask))
        restricted_mdp = restrict_choices(mdp, undecided_mask)
        iterates = run_multichain_policy_iteration(
            restricted_mdp, select_myopic_choices(restricted_mdp)
        )
        _, ranking = deque(iterates, maxlen=1)[0]
        potential = ranking.bias
        shaped_rewards = shape_rewards(mdp, potential).choice_rewards
        positive_mask = undecided_mask & (shaped_rewards > 0)
        positive_gain_mask |= find_end_components(mdp, positive_mask).choice_mask
        undecided_mask &= (shaped_rewards == 0) & (ranking.gain == 0)[mdp.state_of_choice]
    return GainClassification(
        positive_gain_mask, find_end_components(mdp, undecided_mask), potential
    )


def _generate_potentials(mdp: SparseMDP, components: EndComponents) -> Iterator[Vector]:
    """Yield increasingly accurate estimates of the optimal bias within `components`."""
    restricted_mdp = restrict_choices(mdp, components.choice_mask).convert_to_float()
    selected_choices = select_myopic_choices(restricted_mdp)
    all_choices_mask = np.ones(restricted_mdp.choice_count, dtype=bool)
    restricted_components = EndComponents(components.component_of_state, all_choices_mask)
    for estimate in generate_bias_estimates(restricted_mdp, restricted_components):
        yield estimate.bias
        selected_choices = estimate.selected_choices
    with suppress(PrecisionError):
        iterates = run_multichain_policy_iteration(restricted_mdp, selected_choices)
        for _, ranking in islice(iterates, MAX_ITERATIONS):
            yield ranking.bias
