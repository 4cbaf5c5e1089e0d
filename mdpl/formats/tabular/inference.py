"""Inference of the column roles of a transition table from its cells, where titles define no role.

States and next states are the two columns that share the most names. The probability is the column
that sums to 1 over each state and action.
"""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from mdpl.formats.arrays.layouts import SUM_TOLERANCE
from mdpl.formats.roles import find_amount_role, find_role
from mdpl.formats.tabular.columns import is_index_sequence, is_marker, simplify_integer
from mdpl.formats.tabular.number_parser import is_number, parse_cell_number
from mdpl.formats.tabular.table import Table
from mdpl.formats.transition_list import create_index_mask
from mdpl.linalg.arrays import Indices, Vector
from mdpl.support.errors import ModelError
from mdpl.support.messages import Option

MAX_UNKNOWN_COLUMNS = 7
MAX_TESTED_STATES = 2_000  # whose sums are tested


class Assignment(NamedTuple):
    """The column indices of the state, action, next state and probability in a table."""

    state: int
    action: int | None
    next_state: int
    probability: int | None

    def get_roles(self) -> dict[str, int]:
        return {role: index for role, index in self._asdict().items() if index is not None}


def infer_roles(table: Table, is_log: bool) -> Table:
    """Return `table` with roles inferred from its cells, without `probability` if `is_log`."""
    is_complete = all(role in table for role in Assignment._fields)
    if not is_complete and 0 < len(table.unknown_indices) <= MAX_UNKNOWN_COLUMNS:
        assignment = _RoleInference(table, is_log).select_assignment()
        table = table.add_roles(assignment.get_roles() if assignment else {})
    for index in table.unknown_indices if table.sheet.titles is None else ():
        column = table.sheet.columns[index]
        if _has_row_numbers(table, index):
            table = replace(table, ignored_indices={*table.ignored_indices, index})
        elif column.is_boolean and "done" not in table:
            table = table.add_roles({"done": index})
        elif column.is_numeric and not table.directions:
            is_cost = find_amount_role(table.sheet.caption) == "cost"
            table = table.add_roles({"cost" if is_cost else "reward": index})
    return table


def measure_unit_sums(sums: Vector) -> float:
    """Return the fraction of `sums` that are within SUM_TOLERANCE of 1, or NaN (a remainder)."""
    return np.count_nonzero(~(np.abs(sums - 1) > SUM_TOLERANCE)) / max(1, len(sums))


def _has_row_numbers(table: Table, index: int) -> bool:
    return index == 0 and is_index_sequence(table.sheet.columns[0].sample)


class _RoleInference:
    def __init__(self, table: Table, is_log: bool) -> None:
        self.table, self.columns, self.is_log = table, table.sheet.columns, is_log
        self.has_titles = table.sheet.titles is not None
        self.encode_column = cache(self._encode_column)
        self.count_shared_names = cache(self._count_shared_names)
        self.measure_sums = cache(self._measure_sums)

    def select_assignment(self) -> Assignment | None:
        """Return the best-scoring role assignment, or None; raise ModelError if ambiguous."""
        assignments = sorted(self._generate_assignments(), key=self._get_precedence)
        if not self.has_titles:  # prefer the assignments that leave at most a reward column
            indices = {i for i in self.table.unknown_indices if not self.columns[i].is_boolean}
            indices -= {0} if len(indices) > 5 and _has_row_numbers(self.table, 0) else set()
            assignments = [
                assignment for assignment in assignments if len(indices - set(assignment)) <= 1
            ] or assignments
        if not assignments:
            return None
        indices = {
            index
            for assignment in assignments
            for index in (assignment.state, assignment.next_state)
        }
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.encode_column, indices))
        max_overlap = max(map(self._measure_overlap, assignments))
        candidates = [
            assignment
            for assignment in assignments
            if self._measure_overlap(assignment) == max_overlap
        ]
        best_assignment = next(
            (assignment for assignment in candidates if self._compute_score(assignment) == 1), None
        )
        best_assignment = best_assignment or max(candidates, key=self._compute_score)
        best_score = self._compute_score(best_assignment)
        for alternative in assignments:
            if (
                self._is_alternative(alternative, best_assignment)
                and self._compute_score(alternative) == 1
            ):
                if best_score == 1 and not self._has_precedence(alternative, best_assignment):
                    raise self._create_ambiguity_error(alternative, best_assignment)
                return alternative
        if best_assignment.probability is not None:  # ModelBuilder then reports an invalid sum
            return best_assignment if best_score > 0 or not self.has_titles else None
        return best_assignment if max_overlap > 0 and best_score > 0 else None

    def _has_precedence(
        self, conventional_assignment: Assignment, best_assignment: Assignment
    ) -> bool:
        """Return whether `conventional_assignment` takes precedence over `best_assignment`.

        Its next states must all be states, and `best_assignment` must have Jaccard index below 1.
        """
        states, next_states = (
            self.encode_column(index)[0] for index in conventional_assignment[:3:2]
        )
        is_closed = conventional_assignment[:3] != best_assignment[:3] and next_states <= states
        return is_closed and not self.is_log and self._measure_overlap(best_assignment) < 1

    def _is_alternative(self, alternative: Assignment, best_assignment: Assignment) -> bool:
        """Return whether `alternative` outranks `best_assignment` or has other probabilities."""
        if (
            self.is_log and alternative[:2] == best_assignment[:2]
        ):  # no order of reward and next state is usual
            return alternative != best_assignment and 2 * self._measure_overlap(
                alternative
            ) >= self._measure_overlap(best_assignment)
        if alternative[:3] != best_assignment[:3]:
            is_ordered = alternative.state < (alternative.action or 0) < alternative.next_state
            has_precedence = self._get_precedence(alternative) < self._get_precedence(
                best_assignment
            )
            is_eligible = is_ordered and has_precedence and not self.has_titles
            return is_eligible and self._measure_overlap(alternative) > 0
        if alternative.probability is None or best_assignment.probability in (
            None,
            alternative.probability,
        ):
            return False
        values = (
            self.table.add_roles(a.get_roles()).parse_probabilities()
            for a in (alternative, best_assignment)
        )
        return not np.array_equal(next(values), next(values), equal_nan=True)

    def _generate_assignments(self) -> Iterator[Assignment]:
        indices, columns = self.table.unknown_indices, self.columns
        sample_of_column = {
            i: _parse_sample(columns[i].sample) for i in indices if columns[i].is_numeric
        }
        fractional_indices = [
            index for index in sample_of_column if (sample_of_column[index] % 1).any()
        ]
        titles = enumerate(self.table.sheet.titles or ())
        other_indices = fractional_indices + [i for i, t in titles if find_role(t) == "step"]
        if len(columns) == 3 and not self.is_log and set(columns[2].sample) == {"1"}:
            other_indices.append(2)  # triplets of a deterministic action
        key_indices = [i for i in indices if i not in other_indices and not columns[i].is_boolean]
        probability_indices: list[int | None] = [
            index
            for index in (fractional_indices if self.has_titles else sample_of_column)
            if ((sample_of_column[index] >= 0) & (sample_of_column[index] <= 1)).all()
            and not self.is_log
        ]
        if not set(probability_indices) & set(fractional_indices):
            probability_indices.append(None)
        candidates: list[Sequence[int | None]] = [
            key_indices,
            [*key_indices, None],
            key_indices,
            probability_indices,
        ]
        role_candidates = zip(
            map(self.table.index_of_role.get, Assignment._fields), candidates, strict=True
        )
        text_indices = (
            set() if self.has_titles else {i for i in key_indices if i not in sample_of_column}
        )
        for values in product(
            *(options if index is None else [index] for index, options in role_candidates)
        ):
            used_indices = [index for index in values if index is not None]
            if len(set(used_indices)) == len(used_indices) and text_indices <= set(used_indices):
                yield Assignment._make(values)

    def _get_precedence(self, assignment: Assignment) -> tuple[int, ...]:
        """Return the sort key of `assignment`, lowest for the conventional column order."""
        state, action, next_state, probability = assignment
        if action is None:
            rank = 0 if self.has_titles else 1
        else:
            is_conventional = action < next_state or not self.columns[action].is_numeric
            rank = 0 if is_conventional and not self.has_titles else 2
        return rank, state, action or 0, next_state, probability is None, probability or 0

    def _measure_overlap(self, assignment: Assignment) -> float:
        """Return the Jaccard index of the states and the next states of `assignment`."""
        indices = sorted([assignment.state, assignment.next_state])
        shared_count = self.count_shared_names(*indices)
        name_count = sum(len(self.encode_column(index)[0]) for index in indices)
        return shared_count / max(1, name_count - shared_count)

    def _count_shared_names(self, first_index: int, second_index: int) -> int:
        return len(self.encode_column(first_index)[0] & self.encode_column(second_index)[0])

    def _compute_score(self, assignment: Assignment) -> float:
        state, action, _, probability = assignment
        return 1.0 if self.is_log else self.measure_sums(state, action, probability)

    def _measure_sums(
        self, state_index: int, action_index: int | None, probability_index: int | None
    ) -> float:
        """Return the fraction of the choices whose column `probability_index` sums to 1 or 0."""
        states = self.encode_column(state_index)[1]
        rows = np.flatnonzero(states < states.min() + MAX_TESTED_STATES)
        keys = states[rows].astype(np.complex128)
        keys.imag = 0 if action_index is None else self.encode_column(action_index)[1][rows]
        sheet = self.table.sheet.select_rows(rows)
        table = Table(
            sheet, {} if probability_index is None else {"probability": probability_index}
        )
        weights = table.parse_probabilities().clip(-2, 2)
        sums: Vector = np.bincount(np.unique(keys, return_inverse=True)[1], weights).astype(float)
        # Zero rows are unavailable actions, but a reward column of 0 and 1 could imitate them.
        is_valid = (weights % 1).any() and measure_unit_sums(sums[sums != 0]) == 1
        return 1.0 if is_valid else measure_unit_sums(sums)

    def _encode_column(self, index: int) -> tuple[set[str | int], Indices]:
        """Return the distinct names in column `index`, and a code for the name in each row."""
        column = self.columns[index]
        if (integers := column.plain_integers) is not None and integers.max() < len(integers):
            is_used = create_index_mask(integers, len(integers))
            return set(np.flatnonzero(is_used).tolist()), integers
        names = column.names
        names = list(map(simplify_integer, names)) if "." in "".join(names) else names
        keys = {int(name) if name.isdecimal() and len(name) < 20 else name for name in names}
        return keys - {""}, column.encoded.codes

    def _create_ambiguity_error(self, *assignments: Assignment) -> ModelError:
        titles = self.table.sheet.titles or [""] * len(self.columns)
        first_option, second_option = (
            Option("columns", ",".join(f"{role}={titles[i] or i + 1}" for role, i in roles.items()))
            for roles in map(Assignment.get_roles, assignments)
        )
        return ModelError(
            f"the columns of {self.table.sheet.name} have two valid role assignments",
            hint=t"pass {first_option} or {second_option}, or name the columns in a header",
        )


def _parse_sample(texts: list[str]) -> Vector:
    """Parse the distinct numbers in `texts`, replacing an infinity by the non-integer 2.5."""
    numbers = [parse_cell_number(t, {"."}) for t in set(texts) if not is_marker(t) and is_number(t)]
    return np.array([number if math.isfinite(number) else 2.5 for number in numbers])
