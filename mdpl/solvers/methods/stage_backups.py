"""The Bellman backup of each stage of a finite horizon, whether or not the model depends on it."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from mdpl.core.model import Model
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.stage_operators import BackupBounds, StageOperators
from mdpl.linalg.arrays import Numbers
from mdpl.linalg.sparse import JIT_MIN_ENTRIES
from mdpl.solvers.bellman.backup import compute_backup, count_backup_operations
from mdpl.solvers.bellman.rounding import UNDERFLOW_ERROR, bound_relative_error, bound_reward_errors
from mdpl.solvers.task import Task


class StageBackups:
    """Backs up values by `operators` where they apply, and otherwise by the model of each stage.

    If `is_magnitude`, each reward is replaced by a bound on its magnitude that covers its error.
    """

    def __init__(
        self, task: Task, operators: StageOperators | None, is_magnitude: bool = False
    ) -> None:
        model = task.model
        self.model = model if task.mdp is model.tensors else replace(model, tensors=task.mdp)
        self.gamma = task.mdp.arithmetic.convert(task.objective.gamma)
        self.operators, self.is_magnitude = operators, is_magnitude
        self._model_bounds = BackupBounds(underflow_error=UNDERFLOW_ERROR)
        self._choice_model: tuple[Hashable, Model] | None = None
        self.stationary_mdp = None if model.stage_models else self._register_mdp(task.mdp)

    @property
    def bounds(self) -> BackupBounds:
        """Bounds that hold for all backups so far."""
        bounds = self._model_bounds
        return bounds.join(self.operators.bounds) if self.operators else bounds

    def compute_action_values(self, stage: int, values: Numbers) -> tuple[Model, Numbers]:
        """Return a model with the choices of `stage`, and their q given the next `values`."""
        if self.operators and (
            result := self.operators.compute_action_values(
                stage, self._discount_values(values), self.is_magnitude
            )
        ):
            if not self._choice_model or self._choice_model[0] != result.choice_key:
                model = self.model.get_stage_model(0 if result.choice_key is None else stage)
                self._choice_model = result.choice_key, model
            return self._choice_model[1], result.q
        model, mdp = self._build_stage(stage)
        return model, mdp.compute_action_values(values, self.gamma)

    def compute_best_values(self, stage: int, values: Numbers) -> Numbers:
        """Return the largest q of each state at `stage`, given the next `values`."""
        if self.operators:
            discounted_values = self._discount_values(values)
            best_values = self.operators.compute_best_values(
                stage, discounted_values, self.is_magnitude
            )
            if best_values is not None:
                return best_values
        _, mdp = self._build_stage(stage)
        if count_backup_operations(mdp) > JIT_MIN_ENTRIES:
            return compute_backup(mdp, values, self.gamma).best_values
        return mdp.max_by_state(mdp.compute_action_values(values, self.gamma))

    def _discount_values(self, values: Numbers) -> Numbers:
        return values if self.gamma == 1 else self.gamma * values

    def _build_stage(self, stage: int) -> tuple[Model, SparseMDP]:
        model = self.model.get_stage_model(stage)
        return model, self.stationary_mdp or self._register_mdp(model.tensors)

    def _register_mdp(self, mdp: SparseMDP) -> SparseMDP:
        """Include `mdp` in the bounds, and return it with the rewards that a backup adds."""
        if mdp.is_exact:
            return mdp
        rewards, reward_errors = mdp.choice_rewards, bound_reward_errors(mdp)
        relative_error = bound_relative_error(mdp)
        if self.is_magnitude:
            return mdp.replace_rewards(np.abs(rewards) + reward_errors / relative_error)
        bounds = BackupBounds(
            relative_error,
            mdp.absolute_error,
            float(np.max(reward_errors, initial=0)),
            max_gain=float(rewards.max(initial=0)),
            max_loss=-float(rewards.min(initial=0)),
        )
        self._model_bounds = self._model_bounds.join(bounds)
        return mdp
