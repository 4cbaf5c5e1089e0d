"""The quotient MDP in which each end component is one state, and maps to and from it.

The states of an end component are mutually reachable. If its choices have zero reward, they all
have the same value: that of the best choice that leaves the component.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import (
    derive_mdp,
    expand_distributions,
    make_choice_mask,
    select_first_choices,
)
from mdpl.graph.end_components import NO_COMPONENT, EndComponents
from mdpl.graph.policies import break_cycles
from mdpl.graph.search import search_breadth_first, select_choices_toward
from mdpl.linalg.arrays import Indices, Mask, Numbers, compute_offsets
from mdpl.linalg.sparse import CSRMatrix


@dataclass(frozen=True, eq=False)
class Quotient:
    original: SparseMDP
    components: EndComponents  # of `original`
    mdp: SparseMDP
    state_map: Indices  # per original state, its state in `mdp`
    original_choices: Indices  # per choice of `mdp`; NO_CHOICE for a stop choice

    def project_components(self, components: EndComponents) -> EndComponents:
        """Map `components` to the quotient. None of them may partially overlap a collapsed set."""
        choice_mask = np.append(components.choice_mask, False)[self.original_choices]
        component_of_state = np.full(self.mdp.state_count, NO_COMPONENT)
        member_states = self.original.state_of_choice[self.original_choices[choice_mask]]
        component_ids = np.unique(
            components.component_of_state[member_states], return_inverse=True
        )[1]
        component_of_state[self.state_map[member_states]] = component_ids
        return EndComponents(component_of_state, choice_mask)

    def lift_policy(self, selected_choices: Indices) -> Indices:
        """Map the deterministic policy `selected_choices` of the quotient to the original MDP.

        The states of a component move toward the state that has the selected exit choice. If the
        stop choice is selected, they remain in the component.
        """
        original_mdp, internal_mask = self.original, self.components.choice_mask
        if not internal_mask.any():
            return selected_choices
        exit_choices = np.append(self.original_choices, NO_CHOICE)[selected_choices]
        exit_choices = exit_choices[exit_choices != NO_CHOICE]
        lifted_choices = select_first_choices(original_mdp, internal_mask)
        lifted_choices[original_mdp.state_of_choice[exit_choices]] = exit_choices
        exit_mask = np.zeros(original_mdp.state_count, dtype=bool)
        exit_mask[original_mdp.state_of_choice[exit_choices]] = True
        search = search_breadth_first(
            original_mdp, exit_mask, "backward", choice_mask=internal_mask
        )
        choices_toward_exit = select_choices_toward(original_mdp, search, internal_mask)
        return np.where(choices_toward_exit == NO_CHOICE, lifted_choices, choices_toward_exit)

    def lift_first_choices(self, selected_choices: Indices, exit_mask: Mask) -> Indices:
        """Like `lift_policy`, but select in each component the first choices that can leave it.

        The candidates are the internal choices and the exits in `exit_mask`, which must include
        `selected_choices`. A policy may remain in a component whose stop choice is in `exit_mask`.
        """
        original_mdp, components = self.original, self.components
        if not components.choice_mask.any():
            return selected_choices
        exit_choices = self.original_choices[exit_mask]
        stop_mask = np.zeros(self.mdp.state_count, bool)
        stop_mask[self.mdp.state_of_choice[exit_mask][exit_choices == NO_CHOICE]] = True
        choice_mask = components.choice_mask | make_choice_mask(original_mdp, exit_choices)
        choices = select_first_choices(original_mdp, choice_mask)
        internal_mask = components.state_mask & components.choice_mask[choices]
        target_mask = ~internal_mask | stop_mask[self.state_map]
        select_fallback_choices = partial(self.lift_policy, selected_choices)
        return break_cycles(original_mdp, choices, target_mask, select_fallback_choices)


def collapse_components(
    mdp: SparseMDP, components: EndComponents, stop_rewards: Numbers | None = None
) -> Quotient:
    """Replace each of `components` by one state, which keeps the choices that leave it.

    If `stop_rewards` (one per state) is given, each component also gets a stop choice with that
    reward, which leads to a new terminal state.
    """
    states = np.arange(mdp.state_count)
    if not components.choice_mask.any():
        return Quotient(mdp, components, mdp, states, np.arange(mdp.choice_count))
    representatives = _find_representatives(components)
    is_representative = representatives == states
    state_map = (np.cumsum(is_representative) - 1)[representatives]
    terminal_state = state_map.max() + 1
    stop_states = np.flatnonzero(
        components.state_mask & is_representative & (stop_rewards is not None)
    )
    stop_count, kept_choices = len(stop_states), np.flatnonzero(~components.choice_mask)

    # Append the stop choices, and then sort all choices by their quotient state.
    rewards = mdp.rewards
    if stop_rewards is not None:
        rewards = replace(
            rewards,
            choice_rewards=np.append(rewards.choice_rewards, stop_rewards[stop_states]),
            errors=None if rewards.errors is None else np.pad(rewards.errors, (0, stop_count)),
        )
    indptr, successors, probabilities = expand_distributions(mdp).distributions
    extended_matrix = CSRMatrix(
        np.append(indptr, indptr[-1] + 1 + np.arange(stop_count)),
        np.append(state_map[successors], np.full(stop_count, terminal_state)),
        np.append(probabilities, np.full(stop_count, mdp.arithmetic.convert(1))),
    )
    source_states = state_map[np.append(mdp.state_of_choice[kept_choices], stop_states)]
    choices = np.append(kept_choices, mdp.choice_count + np.arange(stop_count))
    choices = choices[np.argsort(source_states, kind="stable")]

    indptr, successors, probabilities = extended_matrix.take_rows(choices)
    quotient_mdp = derive_mdp(
        mdp,
        compute_offsets(np.bincount(source_states, minlength=terminal_state + 1)),
        CSRMatrix(indptr, successors.astype(indptr.dtype), probabilities),
        rewards.take_choices(choices),
    )
    original_choices = np.where(choices < mdp.choice_count, choices, NO_CHOICE)
    return Quotient(mdp, components, quotient_mdp, state_map, original_choices)


def _find_representatives(components: EndComponents) -> Indices:
    """Return each state's first state in its end component of `components`; itself if in none."""
    component_of_state = components.component_of_state
    states = np.arange(len(component_of_state))
    first_states = np.full(len(states) + 1, len(states))
    np.minimum.at(first_states, component_of_state, states)
    return np.where(components.state_mask, first_states[component_of_state], states)
