"""The input and the output of a solution method.

The Bellman equation of a `Problem` has a unique, finite solution. Either γ < 1, or γ = 1 and the
stochastic shortest path (SSP) conditions hold: a proper policy exists, and every improper policy
has value −inf in some state. Policy evaluation is the case of one choice per state.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.graph.search import search_from_terminal_states, select_choices_toward
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Indices, Mask, Number, Numbers, Vector
from mdpl.solvers.bellman.backup import Backup, compute_backup
from mdpl.solvers.bellman.tolerance import MIN_SCALE, compute_cancellation_scale, compute_scales

DEFAULT_EPISODE_LENGTH = 1e4  # assumed at γ = 1 if the rewards give no bound
RESIDUAL_FRACTION = 0.3  # of the tolerance; the rest is for the slack of the bound
MAX_UNIFORM_RANGE = 1e3  # scales up to this far below the largest share one residual target
NOISE_RTOL = 64 * FLOAT.epsilon  # a smaller relative residual may be only rounding error


@dataclass(frozen=True, eq=False)
class Problem:
    """A Bellman equation for `mdp` and `gamma`, with its stopping criteria.

    The target error of a state is `tolerance` × min(`max_scale`, its scale).

    Methods first reach one residual for all states (`has_converged`). States on a much smaller
    scale than the largest then need further work (`find_unconverged_states`).
    """

    mdp: SparseMDP
    gamma: Number  # in the arithmetic of `mdp`
    tolerance: float = 0.0  # 0 requests full float64 precision
    initial_values: Numbers | None = None  # a warm start
    sweeps: int | None = None  # per iteration of modified policy iteration
    max_scale: float = 1.0
    max_residuals: Vector | None = None  # per state; replaces `tolerance` and `max_scale`
    max_value: float = math.inf  # a method may stop once a value exceeds this
    max_stalled_iterations: int | None = None  # or once it has made no progress for this long
    stop_mask: Mask | None = None  # choices that policy iteration abandons for any tied one

    def replace_states(self, mdp: SparseMDP, states: Indices) -> Problem:
        """Return a copy for `mdp`, whose nonterminal state i corresponds to `states[i]`."""

        def take_states(values: Vector | None) -> Vector | None:
            return None if values is None else np.where(mdp.terminal_mask, 0, values[states])

        values, max_residuals = take_states(self.initial_values), take_states(self.max_residuals)
        return replace(
            self, mdp=mdp, initial_values=values, max_residuals=max_residuals, stop_mask=None
        )

    def compute_backup(self, values: Numbers) -> Backup:
        return compute_backup(self.mdp, values, self.gamma)

    def compute_residual(self, backup: Backup) -> float:
        """Return half the span of Tv − v if γ < 1, and its maximum norm if γ = 1."""
        minimum, maximum = backup.residual_range
        return (maximum - minimum) / 2 if self.gamma < 1 else backup.residual_norm

    def compute_shift(self, backup: Backup) -> float:
        """Estimate v* − Tv from `backup` as a constant; 0 at γ = 1 or for mixed-sign residuals."""
        minimum, maximum = backup.residual_range
        if self.gamma == 1 or minimum <= 0 <= maximum:
            return 0.0
        return (minimum + maximum) / 2 * float(self.gamma) / (1 - float(self.gamma))

    def compute_target_residual(self, backup: Backup) -> float:
        """Return the stopping threshold for the residual of `backup`, at least rounding level."""
        target_residual = self._compute_uniform_residual(backup) / self._compute_log_range(backup)
        return max(target_residual, 4 * FLOAT.epsilon * backup.max_norm)

    def has_converged(self, backup: Backup) -> bool:
        return self.compute_residual(backup) <= self.compute_target_residual(backup)

    def compute_scales(self, values: Vector, selected_choices: Indices) -> Vector:
        return compute_scales(
            self.mdp, values, selected_choices, self.max_scale, self.cancellation_scale
        )

    def compute_max_residuals(self, backup: Backup) -> Vector:
        """Return the maximum residual per state at which `backup` meets the tolerance."""
        if self.max_residuals is not None:
            return self.max_residuals
        scales = self.compute_scales(backup.best_values, backup.selected_choices)
        scales *= self.compute_relative_residual(backup.max_norm) / self._compute_log_range(backup)
        return scales

    def compute_relative_residual(self, max_norm: float = math.inf) -> float:
        """Return the residual per unit of scale that meets `tolerance`, if |v| ≤ `max_norm`."""
        return RESIDUAL_FRACTION * self.tolerance / self.estimate_horizon(max_norm)

    def estimate_horizon(self, max_norm: float) -> float:
        """Estimate the number of steps over which residuals accumulate, if |v| ≤ `max_norm`."""
        if self.gamma < 1:
            return 1 / (1 - float(self.gamma))
        if self.min_cost > 0 and max_norm < math.inf:
            return max(max_norm / self.min_cost, 1)
        return DEFAULT_EPISODE_LENGTH

    def has_small_values(self, backup: Backup) -> bool:
        """Whether some state may need a smaller residual than `has_converged` requires."""
        if self.max_residuals is not None:
            return True
        small_mask = np.abs(backup.best_values) < backup.max_norm / MAX_UNIFORM_RANGE
        return int(np.count_nonzero(small_mask)) > self.mdp.terminal_count

    def find_unconverged_states(self, backup: Backup) -> Mask:
        """Return the mask of states whose residual in `backup` exceeds their per-state target.

        This requires that `has_converged` holds for `backup`.
        """
        if not self.has_small_values(backup):
            return np.zeros(self.mdp.state_count, dtype=bool)
        max_residuals = self.compute_max_residuals(backup)
        small_mask = max_residuals < self.compute_target_residual(backup) / 2
        if self.max_residuals is None:  # a scale is not small only because rounding is large
            small_mask &= np.abs(backup.best_values) < backup.max_norm / MAX_UNIFORM_RANGE
        if not (small_mask & ~self.mdp.terminal_mask).any():
            return np.zeros_like(small_mask)
        rounding_errors = NOISE_RTOL * np.where(small_mask, np.abs(backup.values), backup.max_norm)
        return np.abs(backup.residuals) > np.maximum(2 * max_residuals, rounding_errors)

    def _compute_uniform_residual(self, backup: Backup) -> float:
        if self.max_residuals is not None:
            smallest_scale, largest_scale = self._max_residual_range
            return max(smallest_scale, largest_scale / MAX_UNIFORM_RANGE)
        if not self.tolerance:
            return 0.0
        largest_scale = min(backup.max_norm, self.max_scale)
        smallest_scale = self.cancellation_scale or backup.min_magnitude
        scale = max(
            min(smallest_scale, largest_scale), largest_scale / MAX_UNIFORM_RANGE, MIN_SCALE
        )
        return self.compute_relative_residual(backup.max_norm) * scale

    def _compute_log_range(self, backup: Backup) -> float:
        """Return 1 + the log ratio of the largest to the smallest scale in `backup`, or 1.

        With a discount, the error bound of a small value grows by this factor.
        """
        if self.gamma == 1 or self.max_residuals is not None or not self.tolerance:
            return 1.0
        if self.cancellation_scale or not 0 < backup.max_norm < math.inf:
            return 1.0
        log_max_scale = math.log(min(backup.max_norm, self.max_scale))
        return 1 + max(log_max_scale - math.log(backup.min_magnitude), 0)

    @cached_property
    def _max_residual_range(self) -> tuple[float, float]:
        assert self.max_residuals is not None
        max_residuals = self.max_residuals[~self.mdp.terminal_mask]
        return float(max_residuals.min()), float(max_residuals.max())

    @cached_property
    def cancellation_scale(self) -> float:
        return compute_cancellation_scale(self.mdp, self.min_reward, -self.min_cost)

    @property
    def min_cost(self) -> float:
        """The smallest negated reward. If positive, mean episode length is ≤ |v| / `min_cost`."""
        return -float(self.mdp.rewards.reward_range[1])

    @property
    def min_reward(self) -> float:
        return float(self.mdp.rewards.reward_range[0])

    @cached_property
    def proper_policy(self) -> Indices:
        """At γ = 1, one choice per state such that episodes terminate with probability 1."""
        return select_choices_toward(self.mdp, search_from_terminal_states(self.mdp))


@dataclass(frozen=True, eq=False)
class MethodResult:
    """The last iterate of a method that has converged or has reached the rounding level."""

    backup: Backup  # from `Problem.compute_backup`, so that certification needs no further pass
    method: str
    iteration_count: int


type Method = Callable[[Problem], MethodResult]
