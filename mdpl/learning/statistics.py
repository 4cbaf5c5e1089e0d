"""The learning curves of runs, as statistics that can be merged."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpl.core.episodes import compute_confidence_margin
from mdpl.core.learned import METRICS, compute_bin_means
from mdpl.learning.experiment import Run
from mdpl.learning.metrics import (
    CHECKPOINT_STEPS,
    EPISODE_COUNT_INDEX,
    OPTIMAL_STEP_COUNT_INDEX,
    REWARD_INDEX,
    SQUARED_ERROR_INDEX,
)
from mdpl.linalg.arrays import Indices, Vector


@dataclass(frozen=True, eq=False)
class Moments:
    """The elementwise mean and variance of a sample of arrays. `+` merges two samples.

    Arrays of different lengths are truncated to the shortest, along the last axis.
    """

    sample_count: int
    mean: Vector
    squared_deviations: Vector  # Σ (x − mean)²

    @classmethod
    def from_stack(cls, stack: Vector) -> Moments:
        """Return the moments of `stack` along its first axis, overwriting `stack`."""
        if len(stack) == 1:
            return cls(1, stack[0], np.zeros(stack.shape[1:]))
        with np.errstate(over="ignore", invalid="ignore"):
            stack -= (mean := stack.mean(axis=0))
            return cls(len(stack), mean, np.einsum("i...,i...->...", stack, stack))

    def __add__(self, other: Moments) -> Moments:
        sample_count = self.sample_count + other.sample_count
        common_slice = np.s_[..., : min(self.mean.shape[-1], other.mean.shape[-1])]
        with np.errstate(over="ignore", invalid="ignore"):
            delta = other.mean[common_slice] - self.mean[common_slice]
            deviations = (
                self.squared_deviations[common_slice] + other.squared_deviations[common_slice]
            )
            deviations += np.square(delta) * (self.sample_count * other.sample_count / sample_count)
            return Moments(
                sample_count,
                self.mean[common_slice] + delta * (other.sample_count / sample_count),
                deviations,
            )

    @property
    def confidence_margin(self) -> Vector:
        """The half-width of the confidence interval of `mean`; 0 for a single array."""
        if self.sample_count == 1:
            return np.zeros(self.mean.shape)
        return compute_confidence_margin(
            self.squared_deviations / (self.sample_count - 1), self.sample_count
        )


class CurveStatistics(NamedTuple):
    """The moments of the metrics of runs. The first four have a row per item of `METRICS`."""

    by_episode: Moments
    by_bin: Moments  # of consecutive episodes
    by_step: Moments  # at the CHECKPOINT_STEPS that every run has reached
    by_run: Moments  # the mean over the episodes; for the cumulative reward, the last value
    greedy_values: Moments  # one row, with the values of `GreedyCurve`

    def merge(self, other: CurveStatistics) -> CurveStatistics:
        return CurveStatistics(*(a + b for a, b in zip(self, other, strict=True)))


class CurveRecorder:
    """Collects the metrics of `run_count` finished runs."""

    def __init__(self, run_count: int, episode_count: int) -> None:
        self._episodes = np.empty((run_count, len(METRICS), episode_count))
        self._checkpoints: list[Vector] = []
        self._greedy_values: list[list[float]] = []

    def add_run(self, run: Run, greedy_values: list[float]) -> None:
        self._greedy_values.append(greedy_values)
        metrics = run.metrics
        rows = self._episodes[len(self._checkpoints)]
        rows[0], rows[1], rows[2] = metrics.returns, metrics.lengths, metrics.squared_errors
        rows[3] = metrics.optimal_actions != 0  # an episode with no decision counts as optimal
        rows[4] = metrics.cumulative_rewards
        self._checkpoints.append(metrics.checkpoints[: metrics.checkpoint_count[0]].copy())

    def compute_statistics(self, bin_edges: Indices, is_average: bool) -> CurveStatistics:
        """Return the curve statistics, with episodes binned by `bin_edges`.

        If `is_average`, a return is the mean reward per step.
        """
        episodes = self._episodes
        returns, lengths, errors, _, cumulative_rewards = episodes.swapaxes(0, 1)
        np.sqrt(errors, out=errors)
        if is_average:
            returns /= np.maximum(lengths, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            bin_means = compute_bin_means(episodes, bin_edges)
            run_means = bin_means @ (np.diff(bin_edges) / bin_edges[-1])
            run_means[:, -1] = cumulative_rewards[:, -1]
            greedy_values = np.array(list(zip(*self._greedy_values, strict=False)))
            greedy_values = greedy_values.reshape(
                -1, len(episodes)
            ).T  # truncated to the shortest run
            stacks = self._compute_step_curves(), run_means, greedy_values
        by_episode = Moments.from_stack(episodes)
        by_bin = by_episode if bin_means is episodes else Moments.from_stack(bin_means)
        return CurveStatistics(by_episode, by_bin, *map(Moments.from_stack, stacks))

    def _compute_step_curves(self) -> Vector:
        """Return each run's metrics by time step, at the checkpoints that all runs reached.

        The reward per step replaces the return, and the episode count replaces the episode length.
        """
        checkpoint_count = min(map(len, self._checkpoints))
        checkpoint_totals = np.array(
            [rows[:checkpoint_count].T for rows in self._checkpoints]
        ).swapaxes(0, 1)
        step_counts = np.diff(CHECKPOINT_STEPS[:checkpoint_count], prepend=0)
        curves = (
            np.diff(checkpoint_totals[REWARD_INDEX], prepend=0) / step_counts,
            checkpoint_totals[EPISODE_COUNT_INDEX],
            np.sqrt(checkpoint_totals[SQUARED_ERROR_INDEX]),
            np.diff(checkpoint_totals[OPTIMAL_STEP_COUNT_INDEX], prepend=0) / step_counts,
            checkpoint_totals[REWARD_INDEX],
        )
        return np.stack(curves, axis=1)
