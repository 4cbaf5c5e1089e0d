"""Checks a `ChoiceBatch` against the model invariants, and reports the first violation of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdpl.core import invariants
from mdpl.core.batches import ChoiceBatch
from mdpl.core.model import CHANCE_ACTION
from mdpl.core.names import Names
from mdpl.core.rounded_probabilities import diagnose_rescaling
from mdpl.linalg.arrays import Indices, Mask, Vector, compute_segment_ids, reduce_segments
from mdpl.linalg.sparse import JIT_MIN_ENTRIES, CSRMatrix
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError, SourceLocation


@dataclass(frozen=True, eq=False)
class BatchValidator:
    """Validates the `batch` of all `states`. Normalization reuses its cached properties."""

    batch: ChoiceBatch
    states: Names
    actions: Names

    @cached_property
    def probabilities(self) -> Vector:
        return self.batch.distributions.data.astype(float, copy=False)

    @cached_property
    def min_probability(self) -> float:
        return float(self.probabilities.min(initial=1))

    @cached_property
    def probability_sums(self) -> Vector:
        matrix = self.batch.distributions
        if matrix.entry_count <= JIT_MIN_ENTRIES:  # both sum in order, unlike `reduceat`
            rows = compute_segment_ids(matrix.indptr)
            return np.bincount(rows, self.probabilities, matrix.row_count).astype(float, copy=False)
        columns = np.zeros(len(self.probabilities), matrix.indptr.dtype)
        column_matrix = CSRMatrix(matrix.indptr, columns, self.probabilities).to_scipy(1)
        return np.asarray(column_matrix @ np.ones(1))

    @cached_property
    def _sum_masks(self) -> tuple[Mask, Mask]:
        indptr, tolerance = self.batch.distributions.indptr, self.batch.tolerance
        return invariants.classify_sums(
            self.probabilities, indptr, self.probability_sums, tolerance
        )

    def diagnose_rounded_choices(self) -> Iterator[Diagnostic]:
        """Yield a warning if a distribution of `batch` sums to 1 only up to decimal rounding."""
        if self.batch.is_normalized or not (rounded_mask := self._sum_masks[1]).any():
            return
        choices = np.flatnonzero(self.batch.gather_by_choice(rounded_mask))
        probability_sum = self.probabilities[self._get_entries(choices[0])].sum()
        description, _ = self._describe_choices(choices, is_located=False)
        yield diagnose_rescaling(description, probability_sum)

    def check_invariants(self, terminal_mask: Mask | None) -> None:
        """Raise ModelError if `batch` violates a limit, an invariant or `terminal_mask`."""
        limits.check_size(len(self.states), limits.MAX_STATES, "states")
        limits.check_size(self.batch.choice_count, limits.MAX_CHOICES, "state-action pairs")
        limits.check_size(self.batch.distributions.entry_count, limits.MAX_OUTCOMES, "outcomes")
        if not self.states:
            raise ModelError("the model has no states")
        diagnostics = [
            *self._diagnose_probabilities(),
            *self._diagnose_rewards(),
            *(() if terminal_mask is None else self._diagnose_terminal_states(terminal_mask)),
            *self._diagnose_chance_states(),
        ]
        if diagnostics:
            raise ModelError(*diagnostics)

    def _diagnose_probabilities(self) -> Iterator[Diagnostic]:
        if self.batch.is_normalized:
            return
        # Non-negative numbers that sum to 1 are at most 1, so valid input needs no maximum.
        invalid_sum_mask = self._sum_masks[0]
        if self.min_probability >= 0 and not invalid_sum_mask.any():
            return
        if (invalid_mask := invariants.is_invalid_probability(self.probabilities)).any():
            entry, description, location = self._describe_entries(invalid_mask)
            yield invariants.diagnose_probability(description, self.probabilities[entry], location)
        else:
            choices = np.flatnonzero(self.batch.gather_by_choice(invalid_sum_mask))
            description, location = self._describe_choices(choices)
            probabilities = self.probabilities[self._get_entries(choices[0])].tolist()
            yield invariants.diagnose_probability_sum(description, probabilities, location)

    def _diagnose_rewards(self) -> Iterator[Diagnostic]:
        rewards = self.batch.rewards.astype(float, copy=False)
        if not (invalid_mask := invariants.is_nonfinite(rewards)).any():
            return
        if self.batch.has_choice_rewards:
            choices = np.flatnonzero(invalid_mask)
            description, location = self._describe_choices(choices)
            yield invariants.diagnose_reward(description, rewards[choices[0]], location)
        elif (invalid_mask := invalid_mask & (self.probabilities > 0)).any():
            entry, description, location = self._describe_entries(invalid_mask)
            yield invariants.diagnose_reward(description, rewards[entry], location)

    def _diagnose_terminal_states(self, terminal_mask: Mask) -> Iterator[Diagnostic]:
        has_choice = np.diff(self.batch.choice_offsets) > 0
        if (states := np.flatnonzero(~has_choice & ~terminal_mask)).size:
            yield invariants.diagnose_missing_action(self.states[states[0]], len(states) - 1)
        if (has_choice & terminal_mask).any():
            choices = np.flatnonzero(terminal_mask[self.batch.state_of_choice])
            description, location = self._describe_choices(choices)
            message = f"{description} leaves a terminal state"
            yield Diagnostic(message, location, "a terminal state must have no outcomes")

    def _diagnose_chance_states(self) -> Iterator[Diagnostic]:
        offsets = self.batch.choice_offsets
        choices = np.flatnonzero(self.batch.action_of_choice == CHANCE_ACTION)
        states = np.searchsorted(offsets, choices.astype(offsets.dtype), side="right") - 1
        if (choices := choices[offsets[states + 1] - offsets[states] > 1]).size:
            description, location = self._describe_choices(choices)
            message = f"{description} has actions, and also an outcome with no action"
            yield Diagnostic(message, location)

    def _describe_choices(
        self, choices: Indices, entry: int | None = None, *, is_located: bool = True
    ) -> tuple[str, SourceLocation | None]:
        """Return a description of the invalid `choices`, and the location of the first."""
        choice = int(choices[0])
        state, action = self.batch.state_of_choice[choice], self.batch.action_of_choice[choice]
        action_name = None if action == CHANCE_ACTION else self.actions[action]
        description = invariants.format_choice(self.states[state], action_name, len(choices) - 1)
        entries = self._get_entries(choice)
        if entries.start == entries.stop or not is_located:
            return description, None
        return description, self.batch.locate(choice, entries.start if entry is None else entry)

    def _describe_entries(self, entry_mask: Mask) -> tuple[int, str, SourceLocation | None]:
        """Return the first entry in `entry_mask`, in choice order, its description and location."""
        row_mask = reduce_segments(np.logical_or, entry_mask, self.batch.distributions.indptr)
        choices = np.flatnonzero(self.batch.gather_by_choice(row_mask))
        entries = self._get_entries(choices[0])
        entry = entries.start + int(entry_mask[entries].argmax())
        return entry, *self._describe_choices(choices, entry)

    def _get_entries(self, choice: int) -> slice:
        indptr = self.batch.distributions.indptr
        [row] = self.batch.get_rows(np.array([choice]))
        return slice(int(indptr[row]), int(indptr[row + 1]))
