"""The invariants of a model, as predicates, and the diagnostics for their violation.

`ModelBuilder` enforces them. The compiler applies the same predicates earlier, where it can attach
source locations.
"""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from mdpl.core.model import Model
from mdpl.core.rounded_probabilities import diagnose_rescaling, find_rounded_rows
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Numbers,
    Vector,
    compute_offsets,
    gather_segment_indices,
)
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation

PROBABILITY_SUM_TOLERANCE = 1e-9


def is_invalid_probability(numbers: Numbers) -> Mask:
    """Return the mask of the `numbers` that are NaN or outside [0, 1]."""
    return ~((numbers >= 0) & (numbers <= 1 + PROBABILITY_SUM_TOLERANCE))


def is_invalid_sum(sums: Numbers, tolerance: float = PROBABILITY_SUM_TOLERANCE) -> Mask:
    """Return the mask of the `sums` that are NaN or differ from 1 by more than `tolerance`."""
    is_valid: Mask = np.abs(sums - 1) <= tolerance
    return ~is_valid


def classify_sums(
    probabilities: Vector,
    offsets: Indices,
    sums: Vector,
    tolerance: float = PROBABILITY_SUM_TOLERANCE,
) -> tuple[Mask, Mask]:
    """Return the masks of the `sums` that are invalid, and that are 1 only up to rounding."""
    invalid_mask, rounded_mask = is_invalid_sum(sums, tolerance), np.zeros(len(sums), dtype=bool)
    if (rows := np.flatnonzero(invalid_mask)).size:
        entries = probabilities[gather_segment_indices(offsets, rows)]
        rounded_mask[rows] = find_rounded_rows(entries, compute_offsets(np.diff(offsets)[rows]))
    return invalid_mask & ~rounded_mask, rounded_mask


def is_nonfinite(rewards: Numbers) -> Mask:
    is_finite: Mask = np.isfinite(rewards.astype(float, copy=False))
    return ~is_finite


def check_attributes(model: Model, tolerance: float = PROBABILITY_SUM_TOLERANCE) -> None:
    """Check the start probabilities (to `tolerance`), final rewards and policies of `model`."""
    if model.start_probabilities is not None:
        check_start_probabilities(model.start_probabilities, tolerance)
    for name, rewards in model.auxiliary_rewards.items():
        if (choices := np.flatnonzero(is_nonfinite(rewards.choice_rewards))).size:
            state = model.states[model.tensors.state_of_choice[choices[0]]]
            raise ModelError(
                f"reward model `{name}` has a reward that is not finite:"
                f" {rewards.choice_rewards[choices[0]]} in state `{state}`"
            )
    for rewards in model.reward_models.values():
        if rewards.final_rewards is not None:
            check_final_rewards(model, rewards.final_rewards)
    for name, policy in model.policies.items():
        check_policy(model, name, policy)


def check_start_probabilities(
    probabilities: Numbers, tolerance: float = PROBABILITY_SUM_TOLERANCE
) -> None:
    """Raise ModelError unless `probabilities` is a distribution, to within `tolerance`."""
    float_probabilities = probabilities.astype(float, copy=False)
    if not (min_probability := float_probabilities.min(initial=0)) >= 0:
        raise ModelError(f"a `start` probability is {min_probability:.12g}, expected 0 to 1")
    sums = float_probabilities.sum(keepdims=True)
    if classify_sums(float_probabilities, np.array([0, len(float_probabilities)]), sums, tolerance)[
        0
    ].any():
        raise ModelError(f"`start` probabilities sum to {sums[0]:.12g}, expected 1")


def check_final_rewards(model: Model, final_rewards: Numbers) -> None:
    """Raise ModelError unless `final_rewards` is finite, and 0 in the terminal states."""
    if (states := np.flatnonzero(is_nonfinite(final_rewards))).size:
        description = format_choice(model.states[states[0]], None, len(states) - 1)
        raise ModelError(diagnose_reward(description, final_rewards[states[0]]))
    if (states := np.flatnonzero((final_rewards != 0) & model.tensors.terminal_mask)).size:
        raise ModelError(
            f"terminal state `{model.states[states[0]]}` has a nonzero `final_reward`",
            hint="the value of a terminal state is 0; put the reward on its incoming transitions",
        )


def check_policy(model: Model, name: str, policy: Numbers) -> None:
    """Raise ModelError unless `policy` is a distribution over the choices of each state."""
    mdp, probabilities = model.tensors, policy.astype(float, copy=False)
    if (choices := np.flatnonzero(is_invalid_probability(probabilities))).size:
        state = model.states[mdp.state_of_choice[choices[0]]]
        raise ModelError(
            f"policy `{name}` has probability {probabilities[choices[0]]:.12g} in state `{state}`,"
            " expected 0 to 1"
        )
    probability_sums = mdp.sum_by_state(probabilities)
    invalid_mask = classify_sums(probabilities, mdp.choice_offsets, probability_sums)[0]
    if (states := np.flatnonzero(invalid_mask & ~mdp.terminal_mask)).size:
        raise ModelError(
            f"probabilities of policy `{name}` in state `{model.states[states[0]]}`"
            f" sum to {probability_sums[states[0]]:.12g}, expected 1"
        )


def diagnose_rounded_attributes(model: Model, tolerance: float) -> Iterator[Diagnostic]:
    """Yield a warning for the initial distribution and each policy of `model` that is rescaled."""
    if model.start_probabilities is not None:
        probability_sum = model.start_probabilities.astype(float).sum()
        if is_invalid_sum(probability_sum, tolerance):
            yield diagnose_rescaling("`start`", probability_sum)
    for name, policy in model.policies.items():
        sums = model.tensors.sum_by_state(policy.astype(float))
        if (states := np.flatnonzero(is_invalid_sum(sums) & ~model.tensors.terminal_mask)).size:
            description = format_choice(model.states[states[0]], None, len(states) - 1)
            yield diagnose_rescaling(f"policy `{name}` in {description}", sums[states[0]])


def format_choice(state: str, action: str | None, other_count: int = 0) -> str:
    """Format `state`, its `action` unless None, and `other_count` further cases for a message."""
    description = f"state `{state}`" if action is None else f"action `{action}` in state `{state}`"
    return f"{description} (and {other_count:,} more)" if other_count else description


def diagnose_probability(
    description: str, probability: float, location: SourceLocation | None = None
) -> Diagnostic:
    message = f"an outcome of {description} has probability {probability:.12g}"
    return Diagnostic(message, location, "a probability must be from 0 to 1")


def diagnose_probability_sum(
    description: str, probabilities: list[float], location: SourceLocation | None = None
) -> Diagnostic:
    probability_sum = sum(probabilities)
    sum_hint = (
        f"{1 - probability_sum:.9g} is missing"
        if probability_sum < 1
        else f"the sum exceeds 1 by {probability_sum - 1:.9g}"
    )
    message = f"probabilities of {description} sum to {probability_sum:.12g}, expected 1"
    return Diagnostic(message, location, _suggest_fraction(probabilities) or sum_hint)


def diagnose_reward(
    description: str, reward: float, location: SourceLocation | None = None
) -> Diagnostic:
    return Diagnostic(f"a reward of {description} is {reward}", location, "a reward must be finite")


def diagnose_missing_action(
    state: str, other_count: int = 0, location: SourceLocation | None = None
) -> Diagnostic:
    message = f"{format_choice(state, None, other_count)} has no action and is not terminal"
    return Diagnostic(message, location, "add an action, or declare the state `terminal`")


def _suggest_fraction(probabilities: list[float]) -> str | None:
    """Suggest 1/3 for 0.33 if `probabilities` are rounded repeating decimals that sum to 1."""
    if not 0 < len(probabilities) <= 100:
        return None
    pairs = [
        (probability, Fraction(probability).limit_denominator(12)) for probability in probabilities
    ]
    is_close = all(abs(probability - fraction) <= 0.007 for probability, fraction in pairs)
    if not is_close or sum(fraction for _, fraction in pairs) != 1:
        return None
    decimal, fraction = max(pairs, key=lambda pair: abs(pair[0] - pair[1]))
    is_repeating = fraction.denominator % 3 == 0 or fraction.denominator in (7, 11)
    return f"write `{fraction}` for `{decimal:.12g}`" if is_repeating else None
