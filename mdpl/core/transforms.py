"""Masks, policies and derived MDPs over the states of a `SparseMDP`, in either arithmetic.

A policy is an array of π(a | s) with one entry per choice. A deterministic policy may also be given
as `selected_choices`: the index of one choice per state, or `NO_CHOICE` for a terminal state.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mdpl.core.sparse_mdp import NO_CHOICE, RewardModel, SparseMDP
from mdpl.linalg.arithmetic import EXTRA_ULPS
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Number,
    Numbers,
    compute_offsets,
    compute_segment_ids,
    has_short_segments,
    reduce_segments,
)
from mdpl.linalg.factored import FactoredMatrix, compose_matrices, to_factored
from mdpl.linalg.products import multiply_matrices
from mdpl.linalg.sparse import CSRMatrix

MAX_EXPANSION_FACTOR = 4  # the growth in size up to which shared distributions are copied
# Of a policy's explicit chain to its factors, up to which computing it takes little more memory.
MAX_CHAIN_RATIO = 0.25
MAX_CHAIN_ROW_LENGTH = 100  # a sparser chain is always explicit, because it may need factorizing


def has_multiple_choices(mdp: SparseMDP, choice_mask: Mask | None = None) -> bool:
    """Return whether a state of `mdp` has several choices in `choice_mask` (default: all).

    Each nonterminal state must have at least one choice in `choice_mask`.
    """
    choice_count = mdp.choice_count if choice_mask is None else np.count_nonzero(choice_mask)
    return bool(choice_count > mdp.state_count - mdp.terminal_count)


def count_transitions(mdp: SparseMDP) -> int:
    """Count the (choice, successor) entries of `mdp`, with shared distributions expanded.

    For factored transitions, the result is an upper bound.
    """
    if isinstance(mdp.transitions, FactoredMatrix):
        return int(broadcast_to_choices(mdp, mdp.transitions.bound_row_lengths()).sum())
    if mdp.distribution_of_choice is None:
        return mdp.entry_count
    return int(mdp.distributions.row_lengths[mdp.distribution_of_choice].sum())


def get_distribution_indices(mdp: SparseMDP, choices: Indices) -> Indices:
    """Return the row of `mdp.distributions` for each of `choices`."""
    return choices if mdp.distribution_of_choice is None else mdp.distribution_of_choice[choices]


def broadcast_to_choices(mdp: SparseMDP, distribution_values: Numbers) -> Numbers:
    """Convert `distribution_values` to an array with one entry per choice of `mdp`."""
    indices = mdp.distribution_of_choice
    return distribution_values if indices is None else distribution_values[indices]


def broadcast_states(mdp: SparseMDP, state_values: Numbers) -> Numbers:
    """Convert `state_values` to an array with one entry per choice of `mdp`."""
    if has_short_segments(mdp.choice_offsets):
        return state_values[mdp.state_of_choice]
    return state_values.repeat(mdp.choice_offsets[1:] - mdp.choice_offsets[:-1])


def get_source_states(mdp: SparseMDP, choice_mask: Mask) -> Mask:
    """Return the mask of the states that have a choice in `choice_mask`."""
    state_mask = np.zeros(mdp.state_count, dtype=bool)
    state_mask[mdp.state_of_choice[choice_mask]] = True
    return state_mask


def select_first_choices(mdp: SparseMDP, choice_mask: Mask) -> Indices:
    """Return each state's first choice in `choice_mask`, or `NO_CHOICE`."""
    choices = choice_mask.nonzero()[0][::-1]
    selected_choices = np.full(mdp.state_count, NO_CHOICE)
    selected_choices[mdp.state_of_choice[choices]] = choices  # the last write wins
    return selected_choices


def make_choice_mask(mdp: SparseMDP, selected_choices: Indices) -> Mask:
    choice_mask = np.zeros(mdp.choice_count, dtype=bool)
    choice_mask[selected_choices[selected_choices != NO_CHOICE]] = True
    return choice_mask


def make_deterministic_policy(mdp: SparseMDP, selected_choices: Indices) -> Numbers:
    policy = mdp.arithmetic.zeros(mdp.choice_count)
    policy[selected_choices[selected_choices != NO_CHOICE]] = mdp.arithmetic.convert(1)
    return policy


def make_uniform_policy(mdp: SparseMDP) -> Numbers:
    choice_counts = np.maximum(np.diff(mdp.choice_offsets), 1)
    return broadcast_states(mdp, 1 / (mdp.arithmetic.zeros(mdp.state_count) + choice_counts))


def make_epsilon_soft(mdp: SparseMDP, policy: Numbers, epsilon: Number) -> Numbers:
    """Return the mixture of `policy` with the uniform policy, which has weight `epsilon`."""
    if not epsilon:
        return policy
    epsilon = mdp.arithmetic.convert(epsilon)
    mixture: Numbers = (1 - epsilon) * policy + epsilon * make_uniform_policy(mdp)
    return mixture


def restrict_choices(mdp: SparseMDP, choice_mask: Mask) -> SparseMDP:
    """Return `mdp` with only the choices in `choice_mask`. A state with none becomes terminal."""
    if choice_mask.all():
        return mdp
    choices = np.flatnonzero(choice_mask)
    choice_offsets = compute_offsets(choice_mask.view(np.int8))[mdp.choice_offsets]
    if len(choices) > MAX_EXPANSION_FACTOR * mdp.distribution_count and has_heavy_sharing(mdp):
        return replace(
            mdp,
            choice_offsets=choice_offsets,
            rewards=mdp.rewards.take_choices(choices),
            distribution_of_choice=get_distribution_indices(mdp, choices),
        )
    return gather_choices(mdp, choices, choice_offsets)


def expand_distributions(mdp: SparseMDP) -> SparseMDP:
    """Return an equivalent of `mdp` in which no two choices share a distribution."""
    if mdp.distribution_of_choice is None:
        return mdp
    return replace(mdp, transitions=mdp.take_distributions(), distribution_of_choice=None)


def has_heavy_sharing(mdp: SparseMDP) -> bool:
    """Return whether `expand_distributions` grows `mdp` by more than MAX_EXPANSION_FACTOR."""
    if mdp.distribution_of_choice is None:
        return False
    mean_row_length = mdp.entry_count / mdp.distribution_count
    stored_size = mdp.entry_count + mdp.choice_count
    return mdp.choice_count * (mean_row_length + 1) > MAX_EXPANSION_FACTOR * stored_size


def flatten_distributions(mdp: SparseMDP) -> SparseMDP:
    """Return `mdp` without shared distributions, preserving its state indices and approximate size.

    If `has_heavy_sharing`, each distribution becomes a further chance state with reward 0, so that
    every transition takes two steps.
    """
    rows = mdp.distribution_of_choice
    if rows is None or not has_heavy_sharing(mdp):
        return expand_distributions(mdp)
    indptr, successors, probabilities = mdp.distributions
    transitions = CSRMatrix(
        np.append(np.arange(mdp.choice_count, dtype=indptr.dtype), mdp.choice_count + indptr),
        np.append(mdp.state_count + rows, successors),
        np.append(np.full(mdp.choice_count, mdp.arithmetic.convert(1)), probabilities),
    )
    return _append_chance_states(mdp, mdp.distribution_count, transitions, None)


def unfold_factors(mdp: SparseMDP) -> SparseMDP:
    """Return `mdp` with a further chance state, of reward 0, for each row of each factor.

    The states and choices of `mdp` keep their indices, reachability and total rewards.
    """
    if not isinstance(matrix := mdp.transitions, FactoredMatrix):
        return mdp
    row_count, dtype = matrix.factor_row_count, mdp.choice_offsets.dtype
    rows = row_count + get_distribution_indices(mdp, np.arange(mdp.choice_count, dtype=dtype))
    rows = np.append(rows, np.arange(row_count, dtype=dtype))
    return _append_chance_states(mdp, row_count, matrix.stack_layers(), rows)


def unfold_transitions(mdp: SparseMDP) -> SparseMDP:
    """Return `mdp` with an explicit row per choice, in about the same memory.

    Factors and heavily shared distributions become chance states after those of `mdp`, so any
    algorithm for reachability, end components or total reward applies to the result.
    """
    return flatten_distributions(unfold_factors(mdp))


def _append_chance_states(
    mdp: SparseMDP, state_count: int, transitions: CSRMatrix, rows: Indices | None
) -> SparseMDP:
    """Return `mdp` and `state_count` chance states, whose choices have `rows` of `transitions`."""
    offsets = mdp.choice_count + np.arange(1, state_count + 1, dtype=mdp.choice_offsets.dtype)
    rewards = np.append(mdp.choice_rewards, mdp.arithmetic.zeros(state_count))
    errors = None if mdp.reward_errors is None else np.pad(mdp.reward_errors, (0, state_count))
    return replace(
        mdp,
        choice_offsets=np.append(mdp.choice_offsets, offsets),
        transitions=transitions,
        rewards=RewardModel(rewards, None, errors),
        distribution_of_choice=rows,
    )


def pad_mask(mask: Mask, length: int, value: bool) -> Mask:
    """Return `mask` of an MDP, extended with `value` to the `length` of its unfolded MDP."""
    return mask if len(mask) == length else np.append(mask, np.full(length - len(mask), value))


def derive_mdp(
    mdp: SparseMDP,
    choice_offsets: Indices,
    transitions: CSRMatrix | FactoredMatrix,
    rewards: RewardModel,
) -> SparseMDP:
    """Return the MDP of `choice_offsets`, `transitions` and `rewards` with the errors of `mdp`."""
    return SparseMDP(
        choice_offsets, transitions, rewards, None, mdp.relative_error, mdp.absolute_error
    )


def gather_choices(mdp: SparseMDP, choices: Indices, choice_offsets: Indices) -> SparseMDP:
    """Return the MDP of `choices`, grouped into states by `choice_offsets`, with no sharing."""
    transitions, rewards = mdp.take_transitions(choices), mdp.rewards.take_choices(choices)
    return derive_mdp(mdp, choice_offsets, transitions, rewards)


def induce_markov_chain(mdp: SparseMDP, policy: Numbers) -> SparseMDP:
    """Return the Markov reward process of `policy`, with one choice per nonterminal state."""
    support_mask = policy > 0
    support_sizes = np.diff(compute_offsets(support_mask.view(np.int8))[mdp.choice_offsets])
    if support_sizes.max(initial=0) <= 1:
        return restrict_choices(mdp, support_mask)
    choices = np.arange(mdp.choice_count, dtype=mdp.choice_offsets.dtype)
    weights, selected_rewards = policy, mdp.rewards
    if not support_mask.all():
        choices = choices[support_mask]
        weights, selected_rewards = policy[choices], mdp.rewards.take_choices(choices)
    choice_offsets = compute_offsets(np.sign(support_sizes))
    offsets = compute_offsets(support_sizes[support_sizes > 0])

    def compute_policy_mean(choice_values: Numbers) -> Numbers:
        return reduce_segments(np.add, weights * choice_values, offsets)

    rewards = compute_policy_mean(selected_rewards.choice_rewards)
    if mdp.is_exact:  # concatenate each state's distributions; a successor may repeat
        indptr, successors, probabilities = mdp.take_distributions(choices)
        probabilities = probabilities * weights[compute_segment_ids(indptr)]
        distributions = CSRMatrix(indptr[offsets], successors, probabilities)
        return SparseMDP(choice_offsets, distributions, RewardModel(rewards))
    term_count = np.diff(offsets).max() + mdp.max_term_count + EXTRA_ULPS
    relative_error = term_count * mdp.arithmetic.epsilon
    cancellation = compute_policy_mean(np.abs(selected_rewards.choice_rewards)) - np.abs(rewards)
    errors = (relative_error + mdp.relative_error) * cancellation
    if selected_rewards.errors is not None:
        errors += compute_policy_mean(selected_rewards.errors)
    reward_model = RewardModel(rewards, None, errors if errors.any() else None)
    rows = get_distribution_indices(mdp, choices).astype(offsets.dtype, copy=False)
    weight_sums = np.repeat(reduce_segments(np.add, weights, offsets), np.diff(offsets))
    mixture = CSRMatrix(offsets, rows, np.divide(weights, weight_sums, out=weight_sums))
    transitions: CSRMatrix | FactoredMatrix
    has_long_rows = mdp.entry_count > MAX_CHAIN_ROW_LENGTH * mdp.state_count
    if mdp.is_factored or has_heavy_sharing(mdp) or has_long_rows:
        matrix = compose_matrices(mixture, to_factored(mdp.transitions, mdp.state_count))
        transitions = matrix.simplify(MAX_CHAIN_RATIO)
    else:
        transitions = multiply_matrices(mixture, mdp.distributions, mdp.state_count)
    chain = derive_mdp(mdp, choice_offsets, transitions, reward_model)
    return replace(chain, relative_error=float(2 * mdp.relative_error + relative_error))


def shape_rewards(mdp: SparseMDP, potential: Numbers, discount_rate: Number = 0) -> SparseMDP:
    """Replace r by r + γ P h − h, with h = `potential` and γ = 1 − `discount_rate`.

    This lowers every value by h. Differences of h are summed, so the rounding error scales with
    the change in h over one transition, and not with the magnitude of h.
    """
    drift = sum_potential_differences(mdp, potential, np.asarray)
    source_potential = broadcast_states(mdp, potential)
    rewards = mdp.choice_rewards + drift - discount_rate * (source_potential + drift)
    return mdp.replace_reward_model(replace(mdp.rewards, choice_rewards=rewards))


def sum_potential_differences(
    mdp: SparseMDP, potential: Numbers, transform: Callable[[Numbers], Numbers]
) -> Numbers:
    """Return each choice's expected `transform`(h(s′) − h(s)), for h = `potential`.

    If distributions are factored or heavily shared, the difference is split at the mean of each
    stored row, and `transform` applies to each part. Their magnitudes then add up to at most
    2k + 1 times that of the difference, for k layers.
    """
    if mdp.is_factored or (has_heavy_sharing(mdp) and not mdp.is_exact):
        matrix = to_factored(mdp.transitions, mdp.state_count)
        row_means, deviation_sums = matrix.sum_deviations(potential, transform)
        expected_differences = transform(
            broadcast_to_choices(mdp, row_means) - broadcast_states(mdp, potential)
        )
        expected_differences += broadcast_to_choices(mdp, deviation_sums)
        return expected_differences
    mdp = expand_distributions(mdp)
    terms = mdp.probabilities * transform(compute_potential_differences(mdp, potential))
    return reduce_segments(np.add, terms, mdp.entry_offsets)


def compute_potential_differences(mdp: SparseMDP, potential: Numbers) -> Numbers:
    """Return h(s′) − h(s) for each entry of `mdp`, which must have no shared distribution."""
    indptr, successors, _ = mdp.distributions
    entry_counts = np.diff(indptr[mdp.choice_offsets])
    differences: Numbers = potential[successors] - np.repeat(potential, entry_counts)
    return differences
