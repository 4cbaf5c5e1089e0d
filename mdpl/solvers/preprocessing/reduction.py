"""Reduce an MDP at γ = 1 to a stochastic shortest path (SSP) problem.

1. Collapse each zero-reward end component to one state, with a stop choice of reward 0.
2. Remove the states whose value is inf or −inf.
3. Shape the rewards of each zero-gain end component to 0, and collapse it too.

Only negative-gain end components remain.
"""

from dataclasses import dataclass

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import (
    get_source_states,
    make_choice_mask,
    restrict_choices,
    select_first_choices,
    shape_rewards,
)
from mdpl.graph.end_components import (
    NO_COMPONENT,
    EndComponents,
    find_candidate_choices,
    find_end_components,
)
from mdpl.graph.policies import lift_choices
from mdpl.graph.qualitative import find_safe_states
from mdpl.graph.quotient import Quotient, collapse_components
from mdpl.graph.search import (
    find_choices_into,
    get_choice_successors,
    search_breadth_first,
    search_from_terminal_states,
    select_choices_toward,
)
from mdpl.linalg.arrays import Indices, Mask, Numbers, Vector
from mdpl.solvers.bellman.rounding import bound_reward_errors
from mdpl.solvers.preprocessing.classification import (
    classify_components,
    find_zero_reward_components,
)


class MixedGainError(Exception):
    """`state` can reach a positive-gain recurrent class only by policies of undefined value."""

    def __init__(self, state: int, recurrent_mask: Mask) -> None:
        self.state, self.recurrent_mask = state, recurrent_mask


class ZeroGainError(Exception):
    """Remaining in a zero-gain end component, whose total reward is undefined, may be optimal."""

    def __init__(self, component_mask: Mask) -> None:
        self.component_mask = component_mask


@dataclass(frozen=True, eq=False)
class Reduction:
    """The SSP problem derived from an MDP at γ = 1, and the maps that lift its solution.

    The fields between the two quotients are indexed like `zero_reward_quotient.mdp`.
    """

    zero_reward_quotient: Quotient
    infinite_values: Numbers  # per state: inf, −inf, or 0 if the value is finite
    infinite_choices: Indices  # a policy for the states whose value is infinite
    finite_choice_mask: Mask
    potential: Numbers
    zero_gain_quotient: Quotient

    @property
    def mdp(self) -> SparseMDP:
        """The SSP problem."""
        return self.zero_gain_quotient.mdp

    @property
    def state_map(self) -> Indices:
        """Per original state, its state in `mdp`."""
        return self.zero_gain_quotient.state_map[self.zero_reward_quotient.state_map]

    @property
    def stop_mask(self) -> Mask:
        """The choices of `mdp` that remain in a zero-reward end component."""
        choices = self.zero_reward_quotient.original_choices[self.finite_choice_mask]
        return np.equal(choices[self.zero_gain_quotient.original_choices], NO_CHOICE)

    def project_values(self, values: Vector) -> Vector:
        """Map estimated `values` from the original states to those of `mdp`."""
        projected_values = np.zeros(self.mdp.state_count)
        potential = self.potential.astype(float)[self.zero_reward_quotient.state_map]
        projected_values[self.state_map] = values - potential
        return projected_values

    def lift_values(self, values: Numbers) -> Numbers:
        """Map `values` from the states of `mdp` to the original states."""
        potential = self.potential.astype(values.dtype)
        finite_values = values[self.zero_gain_quotient.state_map] + potential
        lifted_values = np.where(self.infinite_values == 0, finite_values, self.infinite_values)
        return lifted_values[self.zero_reward_quotient.state_map]

    def lift_policy(self, selected_choices: Indices, selectable_mask: Mask | None) -> Indices:
        """Map `selected_choices` from `mdp` to the original MDP, preferring the first ties.

        Any proper policy within `selectable_mask` must be as good as `selected_choices`.
        """
        if selectable_mask is None:
            selectable_mask = make_choice_mask(self.mdp, selected_choices)
        quotient = self.zero_gain_quotient
        choices = quotient.lift_first_choices(selected_choices, selectable_mask)
        choices = lift_choices(choices, self.finite_choice_mask)
        choices = np.where(self.infinite_values == 0, choices, self.infinite_choices)
        choice_mask = make_choice_mask(self.zero_reward_quotient.mdp, choices)
        selectable_choices = quotient.original_choices[selectable_mask]
        choice_mask[lift_choices(selectable_choices, self.finite_choice_mask)] = True
        return self.zero_reward_quotient.lift_first_choices(choices, choice_mask)

    def find_zero_gain_component(self, state_mask: Mask) -> Mask | None:
        """Return the state mask of a zero-gain end component that meets `state_mask`, or None."""
        components = self.zero_gain_quotient.components
        state_map = self.zero_reward_quotient.state_map
        quotient_mask = np.zeros(len(components.component_of_state), dtype=bool)
        quotient_mask[state_map[state_mask]] = True
        if not (quotient_mask & components.state_mask).any():
            return None
        return components.get_first_component(quotient_mask)[state_map]


def satisfies_ssp_conditions(mdp: SparseMDP) -> bool:
    """Whether `mdp` provably satisfies the stochastic shortest path (SSP) conditions.

    The test is sufficient: every state can terminate, and end components have only negative
    rewards, or rewards of 0 that form no end component by themselves.
    """
    candidate_mask, has_closed_component = find_candidate_choices(mdp)
    if has_closed_component or not candidate_mask.any():
        return not has_closed_component
    rewards, errors = mdp.choice_rewards, bound_reward_errors(mdp)
    negative_reward_mask = candidate_mask & (rewards < -errors)
    if not negative_reward_mask.any() or (candidate_mask & (rewards > -errors)).any():
        return not find_end_components(mdp).choice_mask.any()  # this one is cached
    return not find_end_components(mdp, candidate_mask & ~negative_reward_mask).choice_mask.any()


def reduce_to_ssp(original_mdp: SparseMDP, *, can_stop: bool = True) -> Reduction:
    """Reduce `original_mdp` at γ = 1 to a stochastic shortest path problem.

    Raise `MixedGainError` or `ZeroGainError` if an optimal value is undefined. Unless `can_stop`, a
    policy must leave every zero-reward end component.
    """
    components = find_end_components(original_mdp)
    quotient = collapse_components(
        original_mdp,
        find_zero_reward_components(original_mdp, components),
        stop_rewards=original_mdp.arithmetic.zeros(original_mdp.state_count) if can_stop else None,
    )
    mdp, components = quotient.mdp, quotient.project_components(components)
    classification = classify_components(mdp, components)
    positive_gain_choices = classification.positive_gain_choices
    zero_gain_components = classification.zero_gain_components

    negative_infinite_states = _find_negative_infinite_states(
        mdp,
        components,
        components.expand_to_components(get_source_states(mdp, positive_gain_choices)),
    )
    safe_choices = ~find_choices_into(mdp, negative_infinite_states)
    safe_choices &= ~negative_infinite_states[mdp.state_of_choice]
    positive_infinite_states, selected_choices = _find_positive_infinite_states(
        quotient, components, positive_gain_choices, safe_choices
    )
    if (undefined_states := negative_infinite_states & zero_gain_components.state_mask).any():
        raise ZeroGainError(
            zero_gain_components.get_first_component(undefined_states)[quotient.state_map]
        )

    finite_choice_mask = safe_choices & ~positive_infinite_states[mdp.state_of_choice]
    finite_mdp = restrict_choices(mdp, finite_choice_mask)
    zero_gain_states = zero_gain_components.state_mask & ~positive_infinite_states
    finite_zero_gain = EndComponents(
        np.where(zero_gain_states, zero_gain_components.component_of_state, NO_COMPONENT),
        zero_gain_components.choice_mask[finite_choice_mask],
    )
    potential = np.where(zero_gain_states, classification.potential, 0)
    if zero_gain_states.any():
        finite_mdp = shape_rewards(finite_mdp, potential)
    return Reduction(
        zero_reward_quotient=quotient,
        infinite_values=np.select(
            [positive_infinite_states, negative_infinite_states], [np.inf, -np.inf]
        ),
        infinite_choices=np.where(
            negative_infinite_states, mdp.choice_offsets[:-1], selected_choices
        ),
        finite_choice_mask=finite_choice_mask,
        potential=potential,
        zero_gain_quotient=collapse_components(finite_mdp, finite_zero_gain),
    )


def find_nearest_recurrent_class(
    mdp: SparseMDP, selected_choices: Indices, state: int, state_mask: Mask
) -> Mask:
    """Return the recurrent class of `selected_choices` in `state_mask` that is nearest `state`."""
    choice_mask = make_choice_mask(mdp, selected_choices)
    classes = find_end_components(mdp, choice_mask & state_mask[mdp.state_of_choice])
    search = search_breadth_first(mdp, classes.state_mask, "backward", choice_mask=choice_mask)
    while search.distance[state] > 0:
        successors = get_choice_successors(mdp, selected_choices[state])
        successors = successors[search.distance[successors] >= 0]
        state = successors[np.argmin(search.distance[successors])]
    return classes.get_first_component(np.arange(mdp.state_count) == state)


def _find_negative_infinite_states(
    mdp: SparseMDP, components: EndComponents, positive_gain_states: Mask
) -> Mask:
    """Return the mask of states that cannot almost surely terminate or reach a positive gain."""
    target_mask = mdp.terminal_mask | positive_gain_states
    if not components.choice_mask.any():
        return np.zeros(mdp.state_count, dtype=bool)
    if positive_gain_states.any():
        search = search_breadth_first(mdp, target_mask, "backward")
    else:
        search = search_from_terminal_states(mdp)
    if search.reached_mask.all():
        return np.zeros(mdp.state_count, dtype=bool)
    choice_mask = ~positive_gain_states[mdp.state_of_choice]
    other_components = EndComponents(
        np.where(positive_gain_states, NO_COMPONENT, components.component_of_state),
        components.choice_mask[choice_mask],
    )
    quotient = collapse_components(restrict_choices(mdp, choice_mask), other_components)
    sink_mask = np.zeros(quotient.mdp.state_count, dtype=bool)
    sink_mask[quotient.state_map[~target_mask]] = True
    sink_mask &= quotient.mdp.terminal_mask
    return ~find_safe_states(quotient.mdp, sink_mask).state_mask[quotient.state_map]


def _find_positive_infinite_states(
    quotient: Quotient, components: EndComponents, positive_gain_choices: Mask, safe_choices: Mask
) -> tuple[Mask, Indices]:
    """Return the states of `quotient.mdp` whose value is inf, and a policy that attains it."""
    mdp, state_map = quotient.mdp, quotient.state_map
    selected_choices = select_first_choices(mdp, positive_gain_choices)
    target_mask = selected_choices != NO_CHOICE
    if not target_mask.any():
        return target_mask, selected_choices
    # In a positive-gain component only internal choices are allowed: others may leave it.
    is_in_component = components.expand_to_components(target_mask)[mdp.state_of_choice]
    choice_mask = np.where(is_in_component, components.choice_mask, safe_choices)
    safe_search = search_breadth_first(mdp, target_mask, "backward", choice_mask=choice_mask)
    choices_toward_target = select_choices_toward(mdp, safe_search, choice_mask)
    selected_choices = np.where(target_mask, selected_choices, choices_toward_target)
    infinite_states = safe_search.reached_mask
    full_search = search_breadth_first(mdp, infinite_states, "backward")
    if (undefined_states := full_search.reached_mask & ~infinite_states).any():
        state = int(np.argmax(undefined_states[state_map]))
        choices_toward_infinite = select_choices_toward(mdp, full_search)
        selected_choices = np.where(undefined_states, choices_toward_infinite, selected_choices)
        recurrent_mask = find_nearest_recurrent_class(
            mdp, selected_choices, state_map[state], infinite_states
        )
        raise MixedGainError(state, recurrent_mask[state_map])
    return infinite_states, selected_choices
