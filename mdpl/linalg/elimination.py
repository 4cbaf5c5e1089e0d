"""Policy evaluation by state elimination, as functions that kernels call.

This is sparse Gaussian elimination in approximate Markowitz order. Each pivot is a sum of
probabilities and never a difference (Grassmann, Taksar and Heyman), so values keep their relative
precision however long episodes are.
"""

import numpy as np
from numpy.typing import NDArray

from mdpl.linalg.arrays import Indices, Vector
from mdpl.linalg.sparse import CSRMatrix

type Records = NDArray[np.void]
type Factors = tuple[Records, Records]  # of STATE_DTYPE and ENTRY_DTYPE

NO_ENTRY = -1
ELIMINATED = -1  # the out-degree of an eliminated state
CLOSED_CLASS_EXIT = 1e-30  # the exit probability assumed for a recurrent class

# Beyond these, another solver is cheaper. The constant terms are its overhead in Python.
MAX_OPERATIONS_PER_ENTRY, MIN_OPERATION_LIMIT = 60, 400_000
MAX_FILL_FACTOR, MIN_CAPACITY = 6, 50_000

# The entries of a chain with no self-loops are linked by row and by column.
ENTRY_DTYPE = np.dtype(
    [
        ("probability", float),
        ("row", np.int32),
        ("column", np.int32),
        ("next_in_row", np.int32),
        ("next_in_column", np.int32),
    ]
)
STATE_DTYPE = np.dtype(
    [
        ("rhs", float),
        ("pivot", float),  # the sum of the row when the state was eliminated
        ("exit_probability", float),
        ("matrix_row", np.int64),  # the row that was loaded
        ("row_head", np.int32),
        ("column_head", np.int32),  # its list includes the entries of eliminated rows
        ("out_degree", np.int32),
        ("in_degree", np.int32),
        ("last_entry", np.int32),  # the most recently visited entry of this column
        ("order", np.int32),  # a permutation of the states, which starts with the eliminated ones
    ]
)


def allocate_factors(state_count: int, entry_count: int) -> Factors:
    """Allocate state and entry records for up to `state_count` states and `entry_count` entries."""
    capacity = min(MAX_FILL_FACTOR * entry_count + MIN_CAPACITY, state_count**2, 2**31 - 1)
    return np.empty(state_count, STATE_DTYPE), np.empty(capacity, ENTRY_DTYPE)


def factorize_chain(
    matrix: CSRMatrix,
    exit_probabilities: Vector,
    rows: Indices,
    state_count: int,
    max_operations: float,
    factors: Factors,
) -> bool:
    """Factorize I − P into `factors`; return False beyond `max_operations` or the fill-in limit.

    Row s < `state_count` of P is row `rows[s]` of `matrix`, and has no diagonal entry.
    `exit_probabilities` holds 1 minus the sum of each row of `matrix`.
    """
    states, entries = factors
    entry_count = _load_chain(matrix, exit_probabilities, rows, state_count, factors)
    operation_budget = min(
        max_operations, MAX_OPERATIONS_PER_ENTRY * entry_count + MIN_OPERATION_LIMIT
    )
    capacity = min(MAX_FILL_FACTOR * entry_count + MIN_CAPACITY, 2**31 - 1)
    eliminated_count, max_cost = 0, 2
    while eliminated_count < state_count:
        start = eliminated_count
        for index in range(start, state_count):
            state = states[index]["order"]
            cost = 1.0 * states[state]["in_degree"] * states[state]["out_degree"]
            if cost > max_cost:
                continue
            if operation_budget < cost or entry_count + cost > capacity:
                states[0]["matrix_row"] = NO_ENTRY
                return False
            states[index]["order"] = states[eliminated_count]["order"]
            states[eliminated_count]["order"] = state
            eliminated_count += 1
            entry_count, operation_count = _eliminate_state(states, entries, state, entry_count)
            operation_budget -= int(cost) + operation_count
        if 4 * (eliminated_count - start) < state_count - start:
            max_cost += max_cost // 2 + 1
    return True


def is_factorized(rows: Indices, state_count: int, factors: Factors) -> bool:
    """Return whether `factors` were computed from the first `state_count` of `rows`."""
    state = 0
    while state < state_count and factors[0][state]["matrix_row"] == rows[state]:
        state += 1
    return state == state_count


def solve_factorized_chain(
    rewards: Vector, state_count: int, factors: Factors, values: Vector
) -> None:
    """Solve v = r + P v into `values`, where `rewards` holds r for each row of the matrix."""
    states, entries = factors
    for state in range(state_count):
        states[state]["rhs"] = rewards[states[state]["matrix_row"]]
    for index in range(state_count):
        state = states[index]["order"]
        values[state] = value = states[state]["rhs"] / states[state]["pivot"]
        entry = states[state]["column_head"]
        while entry != NO_ENTRY:  # the `rhs` of an earlier state is not read again
            states[entries[entry]["row"]]["rhs"] += entries[entry]["probability"] * value
            entry = entries[entry]["next_in_column"]
    for index in range(state_count - 1, -1, -1):
        state = states[index]["order"]
        value, entry = values[state], states[state]["row_head"]
        while entry != NO_ENTRY:
            value += entries[entry]["probability"] * values[entries[entry]["column"]]
            entry = entries[entry]["next_in_row"]
        values[state] = value


def _load_chain(
    matrix: CSRMatrix, exit_probabilities: Vector, rows: Indices, state_count: int, factors: Factors
) -> int:
    """Load `rows` of `matrix` into the linked lists of `factors`; return the entry count."""
    states, entries = factors
    for state in range(state_count):
        record = states[state]
        record["row_head"] = record["column_head"] = record["last_entry"] = NO_ENTRY
        record["out_degree"] = record["in_degree"] = 0
        record["order"], record["matrix_row"] = state, rows[state]
        record["exit_probability"] = exit_probabilities[rows[state]]
    entry_count = 0
    for state in range(state_count):
        for entry in range(matrix.indptr[rows[state]], matrix.indptr[rows[state] + 1]):
            entry_count = _add_entry(
                states, entries, state, matrix.indices[entry], matrix.data[entry], entry_count
            )
    return entry_count


def _eliminate_state(
    states: Records, entries: Records, state: int, entry_count: int
) -> tuple[int, int]:
    """Substitute the row of `state` into its predecessors. Return the entry and operation count."""
    _normalize_row(states, entries, state)
    pivot, operation_count = states[state], 0
    incoming_entry = pivot["column_head"]
    while incoming_entry != NO_ENTRY:
        source, weight = entries[incoming_entry]["row"], entries[incoming_entry]["probability"]
        if states[source]["out_degree"] != ELIMINATED:
            operation_count += int(states[source]["out_degree"])
            _remove_entry(states, entries, source, incoming_entry)
            states[source]["exit_probability"] += weight * pivot["exit_probability"]
            entry = pivot["row_head"]
            while entry != NO_ENTRY:
                successor, probability = entries[entry]["column"], entries[entry]["probability"]
                if successor != source:
                    entry_count = _add_entry(
                        states, entries, source, successor, weight * probability, entry_count
                    )
                entry = entries[entry]["next_in_row"]
        incoming_entry = entries[incoming_entry]["next_in_column"]
    return entry_count, operation_count


def _normalize_row(states: Records, entries: Records, state: int) -> None:
    """Divide the row of `state` by its sum, which removes self-loops, and mark it eliminated."""
    pivot = states[state]
    row_sum, entry = pivot["exit_probability"], pivot["row_head"]
    while entry != NO_ENTRY:
        row_sum += entries[entry]["probability"]
        states[entries[entry]["column"]]["in_degree"] -= 1
        entry = entries[entry]["next_in_row"]
    if row_sum == 0:
        row_sum = pivot["exit_probability"] = CLOSED_CLASS_EXIT
    pivot["pivot"] = row_sum
    pivot["exit_probability"] /= row_sum
    pivot["out_degree"], entry = ELIMINATED, pivot["row_head"]
    while entry != NO_ENTRY:
        entries[entry]["probability"] /= row_sum
        entry = entries[entry]["next_in_row"]


def _remove_entry(states: Records, entries: Records, state: int, removed_entry: int) -> None:
    """Unlink `removed_entry` from the row of `state`, and record that row in `last_entry`."""
    states[state]["out_degree"] -= 1
    if states[state]["row_head"] == removed_entry:
        states[state]["row_head"] = entries[removed_entry]["next_in_row"]
    entry = states[state]["row_head"]
    while entry != NO_ENTRY:
        states[entries[entry]["column"]]["last_entry"] = entry
        if entries[entry]["next_in_row"] == removed_entry:
            entries[entry]["next_in_row"] = entries[removed_entry]["next_in_row"]
        entry = entries[entry]["next_in_row"]


def _add_entry(
    states: Records,
    entries: Records,
    state: int,
    successor: int,
    probability: float,
    entry_count: int,
) -> int:
    """Add `probability` to the entry from `state` to `successor`; return the new `entry_count`.

    An existing entry is found only if the successor's `last_entry` refers to it.
    """
    source_record, successor_record = states[state], states[successor]
    last_entry = successor_record["last_entry"]
    if last_entry != NO_ENTRY and entries[last_entry]["row"] == state:
        entries[last_entry]["probability"] += probability
        return entry_count
    entry = entries[entry_count]
    entry["row"], entry["column"], entry["probability"] = state, successor, probability
    entry["next_in_row"] = source_record["row_head"]
    entry["next_in_column"] = successor_record["column_head"]
    source_record["row_head"] = successor_record["column_head"] = entry_count
    successor_record["last_entry"] = entry_count
    source_record["out_degree"] += 1
    successor_record["in_degree"] += 1
    return entry_count + 1
