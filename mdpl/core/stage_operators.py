"""The Bellman operators of a model that depends on the stage, without a model per stage."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import NamedTuple

from mdpl.linalg.arrays import Vector


class BackupBounds(NamedTuple):
    """Bounds on the errors and rewards of the Bellman backups of a set of stages."""

    relative_error: float = 0.0  # of each reward and each expectation
    absolute_error: float = 0.0  # as in `SparseMDP`
    reward_error: float = 0.0  # beyond `relative_error`
    underflow_error: float = 0.0
    max_gain: float = 0.0  # no reward is above this
    max_loss: float = 0.0  # no reward is below the negative of this

    def join(self, other: BackupBounds) -> BackupBounds:
        """Return bounds that hold for the stages of both `self` and `other`."""
        return BackupBounds(*map(max, self, other, strict=True))


class ActionValues(NamedTuple):
    q: Vector  # per choice of the stage's model
    # Stages with equal keys have the same choices and the same opponent's states. None for stage 0.
    choice_key: Hashable


class StageOperators(ABC):
    """The float Bellman operators of all stages, fastest in descending stage order.

    `values` is γ times the value function of the next stage. If `is_magnitude`, each reward is
    replaced by the sum of the absolute values of its terms. A method returns None if the stage may
    have an error, which building the model of that stage then reports.
    """

    @property
    @abstractmethod
    def bounds(self) -> BackupBounds:
        """Bounds that hold for all backups so far."""

    @abstractmethod
    def compute_action_values(
        self, stage: int, values: Vector, is_magnitude: bool
    ) -> ActionValues | None: ...

    @abstractmethod
    def compute_best_values(self, stage: int, values: Vector, is_magnitude: bool) -> Vector | None:
        """Return each state's maximum action value at `stage` given `values`; 0 if terminal."""
