"""The graph stage: every input format and the compiler create their `Model` here.

The graph is held as columns. A batch can have tens of millions of entries, so valid arrays are
adopted without copying.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from mdpl.core import invariants
from mdpl.core.annotations import Annotations
from mdpl.core.batch_validation import BatchValidator
from mdpl.core.batches import (
    UNIT_ROUNDOFF,
    ChoiceBatch,
    EdgeColumns,
    get_no_location,
)
from mdpl.core.model import Model, ModelSource
from mdpl.core.names import Names
from mdpl.core.objective import PartialObjective
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import Outcomes, RewardModel, SparseMDP
from mdpl.linalg.arithmetic import EXTRA_ULPS, FLOAT, RATIONAL, Arithmetic, get_arithmetic
from mdpl.linalg.arrays import (
    Indices,
    Mask,
    Numbers,
    compute_offsets,
    gather_segment_indices,
    reduce_segments,
    select_index_dtype,
)
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support.errors import Diagnostic

ROWS_PER_BLOCK = 1 << 13  # the products of a block stay in the CPU cache


class ModelBuilder:
    """Validates choices or edges, and builds a `Model` from them.

    Without a `source`, the numbers may be floats or Fractions. They are normalized and converted
    to floats, and `Model.outcomes` and `Model.exact` are derived from them. With a `source`, which
    builds those two, the numbers are adopted unchanged.
    """

    def __init__(self, states: Names, actions: Names, *, source: ModelSource | None = None) -> None:
        self._states, self._actions, self._source = states, actions, source
        self._batch: ChoiceBatch | None = None
        self._terminal_mask: Mask | None = None
        self._transitions: _Transitions | None = None
        self._rescaling_notes: tuple[Diagnostic, ...] = ()

    def add_choices(self, batch: ChoiceBatch) -> None:
        """Add `batch`, the choices of all states. Call either this or `add_edges`, once."""
        if self._batch:
            raise ValueError("`add_choices` was already called")
        if batch.state_count != len(self._states):
            raise ValueError(
                f"`batch` has {batch.state_count} states, expected {len(self._states)}"
            )
        self._batch = batch

    def add_edges(self, edges: EdgeColumns, terminal_mask: Mask) -> None:
        """Add the `edges` of all states. Exactly the states in `terminal_mask` have no edge."""
        self.add_choices(edges.group_by_choice(len(self._states)))
        self._terminal_mask = terminal_mask

    def build_model(
        self,
        *,
        default_objective: PartialObjective | None = None,
        start_probabilities: Numbers | None = None,
        final_rewards: Numbers | None = None,
        policies: Mapping[str, Numbers] | None = None,
        auxiliary_rewards: Mapping[str, RewardModel] | None = None,
        state_labels: Mapping[str, Mask] | None = None,
        annotations: Annotations | None = None,
        notes: tuple[Diagnostic, ...] = (),
        validate: bool = True,
    ) -> Model:
        """Return the model; if `validate`, raise ModelError for a violated limit or invariant.

        A further call reuses the transitions, so attributes can be resolved against a first model.
        `validate=False` is for a compiler that has reported errors and continues to find more.
        """
        if self._transitions is None:
            self._transitions = self._build_transitions(validate)
        batch, mdp = self._transitions.batch, self._transitions.mdp
        if final_rewards is not None:
            mdp = replace(mdp, rewards=replace(mdp.rewards, final_rewards=final_rewards))
        model = Model(
            states=self._states,
            actions=self._actions,
            action_of_choice=batch.action_of_choice,
            tensors=mdp,
            source=self._source or ModelSource(),
            default_objective=default_objective or PartialObjective(),
            start_probabilities=start_probabilities,
            policies=policies or {},
            auxiliary_rewards=auxiliary_rewards or {},
            state_labels=state_labels or {},
            annotations=annotations or Annotations(),
            notes=notes,
        )
        if validate:
            invariants.check_attributes(model, batch.tolerance)
        if self._source:
            return model
        notes += (
            *self._rescaling_notes,
            *invariants.diagnose_rounded_attributes(model, batch.tolerance),
        )
        return _convert_model(replace(model, notes=notes), self._transitions)

    def _build_transitions(self, validate: bool) -> _Transitions:
        batch = self._batch
        assert batch
        validator = BatchValidator(batch, self._states, self._actions)
        if validate:
            validator.check_invariants(self._terminal_mask)
        if self._source:
            return _Transitions.create(batch, batch.distributions.data, batch.rewards)
        self._rescaling_notes = tuple(validator.diagnose_rounded_choices())
        if not batch.is_normalized and validator.min_probability <= 0:
            batch = _select_entries(batch, validator.probabilities > 0)
            validator = replace(validator, batch=batch)
        probabilities = _normalize_float_rows(validator)
        return _Transitions.create(batch, probabilities, FLOAT.convert_array(batch.rewards))


@dataclass(frozen=True, eq=False)
class _Transitions:
    """A valid batch, and the MDP that represents it in one arithmetic."""

    batch: ChoiceBatch  # with the numbers as given
    mdp: SparseMDP
    rewards: Numbers  # `batch.rewards` in the arithmetic of `mdp`

    @classmethod
    def create(cls, batch: ChoiceBatch, probabilities: Numbers, rewards: Numbers) -> _Transitions:
        indptr, successors, _ = batch.distributions
        dtype = select_index_dtype(max(len(successors), batch.state_count))
        indptr, successors = indptr.astype(dtype, copy=False), successors.astype(dtype, copy=False)
        reward_model = _create_reward_model(batch, probabilities, rewards)
        distributions = CSRMatrix(indptr, successors, probabilities)
        mdp = SparseMDP(
            batch.choice_offsets, distributions, reward_model, batch.distribution_of_choice
        )
        # `locate` is unpicklable and references the input text, which the model must not retain.
        return cls(replace(batch, locate=get_no_location), mdp, rewards)

    def convert_to_rational(self) -> _Transitions:
        indptr, _, probabilities = self.batch.distributions
        probabilities = _normalize_segments(RATIONAL.convert_input(probabilities), indptr)
        return self.create(self.batch, probabilities, RATIONAL.convert_input(self.batch.rewards))


@dataclass(frozen=True, eq=False)
class _BatchSource(ModelSource):
    """Derives the outcomes and the exact model from the input of a `ModelBuilder`."""

    input_model: Model  # with start probabilities, policies and final rewards as given
    transitions: _Transitions

    @override
    def build_outcomes(self) -> Outcomes:
        mdp, rewards = self.transitions.mdp, self.transitions.rewards
        if self.transitions.batch.has_choice_rewards:
            return Outcomes.from_mean_rewards(mdp)
        if mdp.distribution_of_choice is not None:
            rewards = rewards[gather_segment_indices(mdp.entry_offsets, mdp.distribution_of_choice)]
        return Outcomes(mdp.take_distributions(), rewards)

    @override
    def build_outcome_graph(self) -> OutcomeGraph | None:
        mdp, rewards = self.transitions.mdp, self.transitions.rewards
        if (rows := mdp.distribution_of_choice) is None or mdp.is_exact:
            return None
        if self.transitions.batch.has_choice_rewards:
            return OutcomeGraph(mdp.distributions, np.zeros(mdp.entry_count), rows, rewards)
        return OutcomeGraph(mdp.distributions, rewards, rows, np.zeros(mdp.choice_count))

    @override
    def build_exact(self) -> Model:
        return _convert_model(self.input_model, self.transitions.convert_to_rational())


def _create_reward_model(
    batch: ChoiceBatch, probabilities: Numbers, rewards: Numbers
) -> RewardModel:
    """Return the expected rewards of `batch`, with a bound on the cancellation error of each."""
    canceled_magnitudes: Numbers | float = batch.rounding_scale
    if not batch.has_choice_rewards:
        means, magnitudes = _sum_products(probabilities, rewards, batch.distributions.indptr)
        canceled_magnitudes += batch.gather_by_choice(magnitudes - abs(means))
        rewards = batch.gather_by_choice(means)
    if get_arithmetic(rewards).is_exact or not np.any(canceled_magnitudes):
        return RewardModel(rewards)
    term_counts = batch.gather_by_choice(batch.distributions.row_lengths) + EXTRA_ULPS
    return RewardModel(rewards, errors=term_counts * FLOAT.epsilon * canceled_magnitudes)


def _sum_products(left: Numbers, right: Numbers, indptr: Indices) -> Numbers:
    """Return two rows: the sums of `left * right` and of its magnitude, per `indptr` segment."""
    sums = np.empty((2, len(indptr) - 1), np.result_type(left, right))
    for start in range(0, len(indptr) - 1, ROWS_PER_BLOCK):
        offsets = indptr[start : start + ROWS_PER_BLOCK + 1]
        terms = left[offsets[0] : offsets[-1]] * right[offsets[0] : offsets[-1]]
        for row, values in enumerate((terms, abs(terms))):
            block_sums = reduce_segments(np.add, values, offsets - offsets[0])
            sums[row, start : start + ROWS_PER_BLOCK] = block_sums
    return sums


def _convert_model(input_model: Model, transitions: _Transitions) -> Model:
    """Normalize the attributes of `input_model` in the arithmetic of `transitions`."""
    mdp, start_probabilities = transitions.mdp, input_model.start_probabilities
    arithmetic = mdp.arithmetic
    if (final_rewards := input_model.final_rewards) is not None:
        rewards = replace(mdp.rewards, final_rewards=arithmetic.convert_input(final_rewards))
        mdp = replace(mdp, rewards=rewards)
    if start_probabilities is not None:
        start_probabilities = _normalize_segments(
            arithmetic.convert_input(start_probabilities), np.array([0, len(start_probabilities)])
        )
    return replace(
        input_model,
        tensors=mdp,
        source=_BatchSource(input_model, transitions),
        start_probabilities=start_probabilities,
        policies={
            name: _normalize_segments(arithmetic.convert_input(policy), mdp.choice_offsets)
            for name, policy in input_model.policies.items()
        },
        auxiliary_rewards={
            name: _convert_rewards(rewards, arithmetic)
            for name, rewards in input_model.auxiliary_rewards.items()
        },
    )


def _convert_rewards(rewards: RewardModel, arithmetic: Arithmetic) -> RewardModel:
    final_rewards = rewards.final_rewards
    return RewardModel(
        arithmetic.convert_input(rewards.choice_rewards),
        None if final_rewards is None else arithmetic.convert_input(final_rewards),
        None if arithmetic.is_exact else rewards.errors,
    )


def _select_entries(batch: ChoiceBatch, entry_mask: Mask) -> ChoiceBatch:
    indptr, successors, probabilities = batch.distributions
    row_lengths = reduce_segments(np.add, entry_mask.astype(indptr.dtype), indptr)
    return replace(
        batch,
        distributions=CSRMatrix(
            compute_offsets(row_lengths), successors[entry_mask], probabilities[entry_mask]
        ),
        rewards=batch.rewards if batch.has_choice_rewards else batch.rewards[entry_mask],
    )


def _normalize_float_rows(validator: BatchValidator) -> Numbers:
    """Return the probabilities of `validator`, rescaling rows whose sum is not 1 in float64."""
    if validator.batch.is_normalized:
        return validator.probabilities
    sums, row_lengths = validator.probability_sums, validator.batch.distributions.row_lengths
    if not (rescale_mask := abs(sums - 1) > row_lengths * UNIT_ROUNDOFF).any():
        return validator.probabilities
    divisors = np.repeat(np.where(rescale_mask, sums, 1), row_lengths)
    normalized_probabilities: Numbers = validator.probabilities / divisors
    return normalized_probabilities


def _normalize_segments(weights: Numbers, offsets: Indices) -> Numbers:
    """Scale each segment of `weights`, delimited by `offsets`, to sum to 1."""
    sums = reduce_segments(np.add, weights, offsets)
    normalized_probabilities: Numbers = weights / np.repeat(sums, np.diff(offsets))
    return normalized_probabilities
