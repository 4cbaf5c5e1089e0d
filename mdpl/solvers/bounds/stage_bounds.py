"""Error bounds and ties under a finite horizon, where rounding is the solver's only error."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mdpl.core.solution import Certificate
from mdpl.core.stage_operators import BackupBounds, StageOperators
from mdpl.core.transforms import broadcast_states, make_deterministic_policy, select_first_choices
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Numbers, Vector
from mdpl.solvers.bellman.greedy import find_ties
from mdpl.solvers.bellman.rounding import bound_relative_error
from mdpl.solvers.methods.backward_induction import Stage, StagePolicy, run_backward_induction
from mdpl.solvers.methods.stage_backups import StageBackups
from mdpl.solvers.task import Task

MAX_CANCELLATION = 16  # the ratio of the error of the rewards to that of the values


class StageCertifier:
    """Runs backward induction on `task`, and bounds the rounding error at each of `stages`.

    Each q has an absolute bound, and a bound relative to the total magnitude of its rewards. Both
    also hold for a minimum, a mean or a soft maximum of q.
    """

    def __init__(
        self,
        task: Task,
        stages: range,  # before the horizon
        stage_policy: StagePolicy | None,
        operators: StageOperators | None,
        is_policy_stored: bool = True,  # False if `stage_policy` knows only the current stage
    ) -> None:
        self._task, self._stages, self._horizon = task, stages, task.objective.horizon or 0
        self._stage_policy, self._is_policy_stored = stage_policy, is_policy_stored
        self._backups = StageBackups(task, operators)
        self._temperature = 0 if stage_policy else task.objective.temperature or 0
        self._final_values, self._final_errors = task.model.compute_final_values(self._horizon)
        self.has_large_cancellation = False  # in `operators`, at a stage that misses its tolerance

    def run_induction(self) -> Iterator[Stage]:
        """Yield each of `stages`, last first. Certify a stage before requesting the next."""
        return run_backward_induction(
            self._backups,
            self._final_values,
            self._horizon,
            self._stages,
            self._stage_policy,
            self._temperature,
        )

    def certify_final_stage(self) -> Certificate:
        """Return the certificate of the values at the horizon, where q is NaN."""
        mdp, values = self._task.mdp, self._final_values
        q = np.full(mdp.choice_count, np.nan, dtype=values.dtype)
        greedy_mask = np.zeros(mdp.choice_count, dtype=bool)
        choices = select_first_choices(mdp, greedy_mask)
        if mdp.is_exact:
            return Certificate.create_exact(values, q, choices, greedy_mask)
        errors = bound_relative_error(mdp) * np.abs(values) + self._final_errors
        tolerances = self._task.compute_tolerances(values)
        return Certificate(values, q, choices, greedy_mask, errors, tolerances)

    def select_policy(self, stage: Stage) -> Numbers:
        """Return the policy of `stage`, which is certified only if it has inexact ties."""
        model, mdp = stage.model, stage.model.tensors
        if stage.policy is not None:
            return stage.policy
        if not mdp.is_exact:
            gaps = model.negate_opponent_values(broadcast_states(mdp, stage.values) - stage.q)
            error_bound = sum(self._bound_absolute_errors(stage, self._compute_bounds(stage)))
            if np.array_equal(tie_mask := gaps == 0, gaps <= 4 * error_bound):
                return make_deterministic_policy(mdp, select_first_choices(mdp, tie_mask))
        return make_deterministic_policy(mdp, self.certify_stage(stage).selected_choices)

    def certify_stage(self, stage: Stage) -> Certificate:
        task, mdp = self._task, stage.model.tensors
        q = stage.model.negate_opponent_values(stage.q)
        if mdp.is_exact:
            greedy_mask = find_ties(mdp, q, 0)
            choices = select_first_choices(mdp, greedy_mask)
            return Certificate.create_exact(stage.values, stage.q, choices, greedy_mask)
        bounds = self._compute_bounds(stage)
        tolerances = task.compute_tolerances(stage.values)
        value_error, reward_error = self._bound_absolute_errors(stage, bounds)
        error_bound = value_error + reward_error
        cancellation_scale = max(
            min(bounds.max_gain, bounds.max_loss),
            bounds.reward_error / bounds.relative_error,
            self._temperature,
        )
        max_tolerance = task.tolerance * min(cancellation_scale, task.max_scale)
        # A pass over the magnitudes would evaluate a model that reads `stage` a second time.
        sufficient_error = max(
            tolerances.min(initial=math.inf, where=~mdp.terminal_mask),
            max_tolerance if task.model.stage_models else 0,
        )
        if not cancellation_scale:  # q is its own magnitude
            q_errors = self._bound_relative_errors(stage, bounds, stage.q)
        elif error_bound <= sufficient_error:
            q_errors = np.full(mdp.choice_count, error_bound)
        else:
            magnitudes = next(
                item.q for item in self._magnitude_stages if item.index == stage.index
            )
            magnitudes = magnitudes + self._bound_entropy(stage)
            q_errors = self._bound_relative_errors(stage, bounds, magnitudes)
        margins = np.minimum(q_errors, error_bound)
        greedy_mask = find_ties(mdp, q + margins, 0, mdp.max_by_state(q - margins))
        if self._temperature:
            errors = mdp.max_by_state(q_errors)
        elif stage.policy is None:
            errors = mdp.max_by_state(np.where(greedy_mask, q_errors, 0))
        else:
            errors = mdp.sum_by_state(stage.policy * q_errors)
        errors = np.minimum(errors, error_bound)
        # Losses from near-ties accumulate, so the policy tolerance is divided among the stages.
        divisor = 2 * self._horizon
        tolerances = np.maximum(tolerances, np.minimum(4 * divisor * errors, max_tolerance))
        slack = np.maximum(tolerances - errors, errors)
        choices = select_first_choices(mdp, greedy_mask & find_ties(mdp, q, slack / divisor))
        certificate = Certificate(stage.values, stage.q, choices, greedy_mask, errors, tolerances)
        if self._backups.operators and not reward_error <= MAX_CANCELLATION * value_error:
            self.has_large_cancellation |= not certificate.meets_tolerance
        return certificate

    def _compute_bounds(self, stage: Stage) -> BackupBounds:
        """Return the bounds of the backups so far, with the final values and the means of q."""
        bounds = self._backups.bounds.join(self._final_bounds)
        relative_error = bounds.relative_error + stage.max_term_count * FLOAT.epsilon
        return bounds._replace(relative_error=relative_error * (2 if self._temperature else 1))

    def _bound_absolute_errors(self, stage: Stage, bounds: BackupBounds) -> tuple[float, float]:
        """Bound the error of every value: the part that scales with the values, and the rest."""
        magnitude_sum = stage.magnitude_sum + self._bound_entropy(stage)
        return (
            (bounds.relative_error + 2 * bounds.absolute_error) * magnitude_sum,
            (bounds.reward_error + bounds.underflow_error) * stage.step_sum,
        )

    def _bound_entropy(self, stage: Stage) -> float:
        """Bound the terms that the soft maxima add to the rewards, and round, from `stage` on."""
        return self._temperature * (stage.max_term_count + 1) * stage.step_sum

    def _bound_relative_errors(
        self, stage: Stage, bounds: BackupBounds, magnitudes: Vector
    ) -> Vector:
        """Bound the error of each q of `stage`, relative to its entry of `magnitudes`.

        Each stage multiplies the error of a sum of same-sign terms by 1 + `bounds.relative_error`.
        """
        relative_error = math.expm1(2 * (self._horizon - stage.index) * bounds.relative_error)
        absolute_error = 2 * bounds.absolute_error * stage.magnitude_sum
        return relative_error * np.abs(magnitudes) + (
            absolute_error + bounds.underflow_error * stage.step_sum
        )

    @cached_property
    def _final_bounds(self) -> BackupBounds:
        values, errors = self._final_values, self._final_errors
        states = np.flatnonzero(errors)
        return BackupBounds(
            float((errors[states] / np.abs(values[states])).max(initial=0)),
            max_gain=float(values.max()),
            max_loss=-float(values.min()),
        )

    @cached_property
    def _magnitude_stages(self) -> Iterator[Stage]:
        """Per stage, the largest total |reward| after each choice. It includes reward errors."""
        backups = StageBackups(self._task, self._backups.operators, is_magnitude=True)
        stage_policy = self._stage_policy if self._is_policy_stored else None
        final_magnitudes = np.abs(self._final_values)
        return run_backward_induction(
            backups, final_magnitudes, self._horizon, self._stages, stage_policy
        )
