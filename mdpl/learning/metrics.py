"""The per-episode and per-step metrics of a run. Learners do not read them."""

import math
from typing import NamedTuple

import numpy as np

from mdpl.learning.indexing import read_index
from mdpl.linalg.arrays import Indices, Mask, Vector

NO_DECISION = -1  # in `RunMetrics.optimal_actions`
CHECKPOINTS_PER_OCTAVE = 32
# The step counts at which the totals are stored. They do not depend on the length of a run, so the
# runs of an experiment can be averaged.
CHECKPOINT_STEPS = np.concatenate(
    [np.arange(1, CHECKPOINTS_PER_OCTAVE)]
    + [np.arange(CHECKPOINTS_PER_OCTAVE, 2 * CHECKPOINTS_PER_OCTAVE) << i for i in range(40)]
)
# Indices into `RunMetrics.running_totals`. A checkpoint stores those before PEAK_ERROR_INDEX.
(
    REWARD_INDEX,
    OPTIMAL_STEP_COUNT_INDEX,
    EPISODE_COUNT_INDEX,
    SQUARED_ERROR_INDEX,
    PEAK_ERROR_INDEX,
) = range(5)
# A running sum that has fallen below this fraction of its peak has lost digits.
MIN_ERROR_FRACTION = 1e-4


class ReferenceValues(NamedTuple):
    """The true values and optimal choices from which the error metrics are computed."""

    values: Vector  # per state; NaN in states that are excluded from the RMS error
    state_weight: float  # 1 / the number of included states; NaN if there is none
    optimal_mask: Mask  # the optimal choices
    gain: float = math.nan  # under the average criterion, R̄ is compared with it instead


class RunMetrics(NamedTuple):
    reference: ReferenceValues
    returns: Vector  # this field and the next five are per episode
    lengths: Indices
    truncated_mask: Mask
    optimal_actions: Indices  # 1 if the first decision was optimal, 0 if not, or NO_DECISION
    cumulative_rewards: Vector
    squared_errors: Vector  # the mean of (V(s) − reference.values(s))² after the episode
    state_errors: Vector  # the current terms of that mean
    running_totals: Vector
    checkpoints: Vector  # a row of `running_totals` for each of CHECKPOINT_STEPS
    checkpoint_count: Indices
    history: Vector  # a ring buffer of 0 or 2ᵏ rows (choice, reward, successor)


class StepTotals(NamedTuple):
    """The metrics that change in every step, which the loop holds in registers."""

    episode_return: float
    first_decision: int  # as in `RunMetrics.optimal_actions`
    reward: float  # this and the next are over all episodes
    optimal_step_count: int


def create_metrics(
    reference: ReferenceValues, values: Vector, episode_count: int, history_length: int
) -> RunMetrics:
    """Return the metrics of a run whose initial estimates are `values`."""
    metrics = RunMetrics(
        reference=reference,
        returns=np.zeros(episode_count),
        lengths=np.zeros(episode_count, dtype=np.int64),
        truncated_mask=np.zeros(episode_count, dtype=bool),
        optimal_actions=np.full(episode_count, NO_DECISION, dtype=np.int8),
        cumulative_rewards=np.zeros(episode_count),
        squared_errors=np.zeros(episode_count),
        state_errors=np.zeros(0),
        running_totals=np.zeros(PEAK_ERROR_INDEX + 1),
        checkpoints=np.empty((len(CHECKPOINT_STEPS), PEAK_ERROR_INDEX)),
        checkpoint_count=np.zeros(1, dtype=np.uint32),
        history=np.zeros((history_length, 3)),
    )
    return replace_reference(metrics, reference, values)


def replace_reference(
    metrics: RunMetrics, reference: ReferenceValues, values: Vector
) -> RunMetrics:
    """Return `metrics` with the errors of the estimates `values` measured from `reference`."""
    with np.errstate(over="ignore"):
        state_errors = np.fmax(np.square(values - reference.values), 0)  # NaN becomes 0
        metrics.running_totals[SQUARED_ERROR_INDEX:] = state_errors.sum()
    return metrics._replace(reference=reference, state_errors=state_errors)


def load_totals(metrics: RunMetrics, episode: int) -> StepTotals:
    return StepTotals(
        metrics.returns[episode],
        read_index(metrics.optimal_actions, episode),
        metrics.running_totals[REWARD_INDEX],
        int(metrics.running_totals[OPTIMAL_STEP_COUNT_INDEX]),
    )


def store_totals(metrics: RunMetrics, episode: int, totals: StepTotals) -> None:
    metrics.returns[episode], metrics.optimal_actions[episode] = totals[:2]
    metrics.running_totals[REWARD_INDEX], metrics.running_totals[OPTIMAL_STEP_COUNT_INDEX] = totals[
        2:
    ]


def record_estimate(metrics: RunMetrics, state: int, value: float) -> None:
    """Record that the estimate of `state` is now `value`."""
    running_totals, reference_value = metrics.running_totals, metrics.reference.values[state]
    if not math.isnan(reference_value):
        squared_error = (value - reference_value) * (value - reference_value)
        running_totals[SQUARED_ERROR_INDEX] += squared_error - metrics.state_errors[state]
        if running_totals[SQUARED_ERROR_INDEX] > running_totals[PEAK_ERROR_INDEX]:
            running_totals[PEAK_ERROR_INDEX] = running_totals[SQUARED_ERROR_INDEX]
        metrics.state_errors[state] = squared_error


def compute_squared_error(metrics: RunMetrics, average_reward: float) -> float:
    """Return the current mean squared error, after restoring the precision of its sum."""
    running_totals, gain = metrics.running_totals, metrics.reference.gain
    if not math.isnan(gain):
        return (average_reward - gain) * (average_reward - gain)
    if (
        not running_totals[SQUARED_ERROR_INDEX]
        >= MIN_ERROR_FRACTION * running_totals[PEAK_ERROR_INDEX]
    ):
        squared_error_sum = 0.0
        for state in range(len(metrics.state_errors)):
            squared_error_sum += metrics.state_errors[state]
        running_totals[SQUARED_ERROR_INDEX] = running_totals[PEAK_ERROR_INDEX] = squared_error_sum
    return float(running_totals[SQUARED_ERROR_INDEX] * metrics.reference.state_weight)


def store_checkpoint(metrics: RunMetrics, episode_count: int, average_reward: float) -> None:
    row = metrics.checkpoint_count[0]
    metrics.checkpoints[row, REWARD_INDEX] = metrics.running_totals[REWARD_INDEX]
    metrics.checkpoints[row, OPTIMAL_STEP_COUNT_INDEX] = metrics.running_totals[
        OPTIMAL_STEP_COUNT_INDEX
    ]
    metrics.checkpoints[row, EPISODE_COUNT_INDEX] = episode_count
    metrics.checkpoints[row, SQUARED_ERROR_INDEX] = compute_squared_error(metrics, average_reward)
    metrics.checkpoint_count[0] = row + 1
