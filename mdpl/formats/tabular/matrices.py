"""Reader for a sheet that has a probability column for each next state."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
from scipy.sparse import coo_array

from mdpl.core.model import CHANCE_ACTION
from mdpl.core.objective import Direction
from mdpl.formats.arrays.layouts import (
    NEXT_STATES,
    UNORIENTED,
    orient_matrices,
    read_transition_array,
)
from mdpl.formats.keyed_rewards import add_rewards
from mdpl.formats.read_options import ReadOptions
from mdpl.formats.roles import find_role, is_comment_title
from mdpl.formats.tabular.blocks import TOTAL_PATTERN, is_total
from mdpl.formats.tabular.columns import (
    MATRIX_MARKERS,
    SAMPLE_SIZE,
    Column,
    encode_values,
    is_index_sequence,
    is_word,
    simplify_integer,
)
from mdpl.formats.tabular.headers import drop_units_row, split_header
from mdpl.formats.tabular.inference import measure_unit_sums
from mdpl.formats.tabular.labels import LabelMatcher, remove_common_affixes
from mdpl.formats.tabular.misspellings import find_similar_name, normalize_name
from mdpl.formats.tabular.number_parser import is_number
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import (
    Table,
    create_table,
    create_unknown_column_error,
    encode_names,
)
from mdpl.formats.transition_list import TransitionList, create_transition_list, fill_remainders
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.support.errors import ModelError, format_list


def read_matrix(sheet: Sheet, options: ReadOptions) -> TransitionList | None:
    """Return the transitions of `sheet`, or None if `sheet` is not a matrix.

    The rows of a square matrix are read as source states; `orient_matrices` may transpose them.
    """
    original_sheet, sheet = sheet, sheet.trimmed
    if not len(sheet) or any(map(options.get_titles, ("next_state", "probability"))):
        return None
    if (table := _find_label_columns(sheet, options)) is not None:
        return _read_labeled_matrix(table, options)
    titles, column_count = sheet.first_row, len(sheet.columns)
    is_index_row = (
        is_index_sequence(list(map(simplify_integer, titles))) and len(sheet) % column_count == 1
    )
    if sheet.titles is not None or any(map(is_word, titles[1:])) or is_index_row:
        return _read_header_matrix(sheet.body, options)
    if not _is_matrix_column(sheet.columns[0]):
        names = sheet.columns[0].list_texts()
        return _read_square_matrix(sheet.select_columns(range(1, column_count)), names, options)
    # Keep the blank rows and columns that the shape of a matrix requires.
    if len(original_sheet) == len(original_sheet.columns) > column_count != len(sheet):
        sheet = original_sheet
    elif len(original_sheet) % column_count == 0:
        sheet = original_sheet.drop_blank_columns()
    return _read_unlabeled_matrix(sheet, options)


def _find_label_columns(sheet: Sheet, options: ReadOptions) -> Table | None:
    """Return `sheet` as a table with roles if its titles are state names, or else None."""
    titles = sheet.first_row
    indices = [index for index, title in enumerate(titles) if title.casefold() == "state"]
    indices += takewhile(lambda index: not is_number(titles[index]), range(min(3, len(titles))))
    indices += [len(titles) - 1] * (not titles[-1] or is_word(titles[-1]))
    if (assigned_index := options.resolve_columns(titles)[0].get("state")) is not None:
        indices = [assigned_index]
    for index in dict.fromkeys(i for i in indices if find_role(titles[i]) != "action"):
        if matched_indices := _match_titles(sheet, index):
            roles = {find_role(title) for i, title in enumerate(titles) if i not in matched_indices}
            has_keys = {"state", "next_state"} <= roles
            if has_keys and ("probability" in roles or len(matched_indices) < 2):
                return None  # a table in which a state is named like a column
            body = drop_units_row(split_header(sheet), titles)
            return _assign_label_roles(body, index, matched_indices, options)
    return None


def _match_titles(sheet: Sheet, label_index: int) -> list[int]:
    """Return the indices of the numeric columns whose titles occur in column `label_index`.

    Return an empty list if fewer than half of the labels are titles.
    """
    titles, columns = dict(enumerate(sheet.first_row)), sheet.body.columns
    corner_title, labels = titles.pop(label_index), columns[label_index]
    if not LabelMatcher(set(labels.sample)).count_matches(titles.values()):
        return []
    if len(names := set(labels.names) - {""}) > 2 * len(columns):
        return []
    matcher = LabelMatcher(names)
    matches = {i: matcher.find_index(t) for i, t in titles.items() if _is_matrix_column(columns[i])}
    match_count = len(set(matches.values()) - {None})
    # A blank first cell may instead be a zero of a matrix that has no labels.
    is_blank_corner = not corner_title and labels.is_numeric
    if is_blank_corner and ("" in labels.names or match_count < max(2, len(names))):
        return []
    return [i for i in matches if matches[i] is not None] if 2 * match_count >= len(names) else []


def _assign_label_roles(
    sheet: Sheet, state_index: int, matched_indices: Sequence[int], options: ReadOptions
) -> Table:
    """Assign roles to the columns of `sheet` that are not in `matched_indices`."""
    roles, label_indices = ("action", "reward", "cost"), {state_index, *matched_indices}
    table = create_table(sheet, roles, options, label_indices).add_roles({"state": state_index})
    for index in table.unknown_indices if "action" not in table else ():
        column = sheet.columns[index]
        is_caption = len(set(column.sample)) == 1 and not sheet.first_row[index]
        if index < min(matched_indices) and not is_caption and not _is_matrix_column(column):
            return table.add_roles({"action": index})
    return table


def _read_labeled_matrix(table: Table, options: ReadOptions) -> TransitionList:
    sheet, state_column = table.sheet, table.get_column("state")
    matcher = LabelMatcher(set(state_column.names) - {""})
    indices = [
        index
        for index, title in enumerate(sheet.first_row)
        if index not in (*table.index_of_role.values(), *table.ignored_indices)
        and (matcher.count_matches([title]) or (title and not is_comment_title(title)))
    ]
    if len(indices) > 1 and _has_row_totals(sheet.select_columns(indices), matcher):
        indices.pop()
    if not indices:
        raise ModelError(f"{sheet.name} has no column of probabilities")
    labels = _resolve_column_labels(table, indices, matcher, options)
    states, (row_states, column_states) = encode_names([state_column, encode_values(labels)])
    actions, [row_actions] = encode_names([table.get_column("action")])
    row_states, row_actions = table.fill_merged_keys(row_states, row_actions)
    values = sheet.parse_matrix(indices, "probability", MATRIX_MARKERS)
    clauses = table.describe_roles(indices, ("action", "reward", "cost"))
    clauses += _check_row_labels(sheet, [states[s] for s in row_states], labels, values.any(axis=1))
    transitions = _create_transitions(sheet, values, row_states, row_actions, column_states)
    transitions = replace(transitions, states=states, actions=actions)
    choices = replace(transitions, state=row_states, action=row_actions)
    if (row := choices.find_repeated_choice()) is not None:
        choice = transitions.describe_choice(row_states[row], row_actions[row])
        hint = "a matrix for several actions needs a column `action`"
        raise sheet.create_error(row, f"{choice} has more than one row", hint)
    transitions = _finalize_matrix(transitions, "a matrix with a column per next state", *clauses)
    if re.fullmatch(r"(?i)to\W+from", table.get_titles("state")[0]):
        transitions = orient_matrices(transitions, "pymdptoolbox-transposed")
    if not table.directions:
        return transitions
    rewards, rounding_scale = table.parse_rewards()
    keys = {"state": row_states, "action": row_actions}
    transitions = add_rewards(transitions, keys, rewards, Direction.MAXIMIZE, sheet.locate_row)
    return replace(
        transitions, directions=table.directions, rounding_scale=rounding_scale, layout=None
    )


def _has_row_totals(sheet: Sheet, matcher: LabelMatcher) -> bool:
    """Return whether the last column of `sheet` is the sum of the others, and is not a state."""
    title = sheet.first_row[-1]
    if not TOTAL_PATTERN.fullmatch(title) or matcher.find_index(title) is not None:
        return False
    return all(is_total(total or "0", terms) for *terms, total in sheet.list_rows())


def _resolve_column_labels(
    table: Table, indices: Sequence[int], matcher: LabelMatcher, options: ReadOptions
) -> list[str]:
    """Return the state name of each column at `indices`; an unmatched title is a new state."""
    sheet, titles = table.sheet, [table.sheet.first_row[index] for index in indices]
    labels = []
    for index, title, label in zip(indices, titles, remove_common_affixes(titles), strict=True):
        if (match := matcher.find_index(title)) is not None:
            labels.append(matcher.names[match])
        elif _is_matrix_column(sheet.columns[index]) and (
            options.estimate
            or _has_probabilities(sheet.parse_matrix([index], "probability", MATRIX_MARKERS))
        ):
            labels.append(label)
        else:
            raise create_unknown_column_error(sheet, index, () if table.directions else ["reward"])
    if len(set(labels)) < len(labels):
        duplicate = max(labels, key=labels.count)
        raise ModelError(f"{sheet.name} has duplicate columns for the state `{duplicate}`")
    return labels


def _check_row_labels(
    sheet: Sheet, row_labels: Sequence[str], column_labels: Sequence[str], has_entries: Mask
) -> list[str]:
    """Return descriptions of the states that have no row or no column.

    Raise ModelError if a row label appears to be a misspelling of one of `column_labels`.
    """
    column_set = set(column_labels)
    states_without_row = sorted(column_set - set(row_labels))
    states_without_column = {s: row for row, s in enumerate(row_labels) if s not in column_set}
    name_of_key = {normalize_name(label): label for label in column_labels}
    for label, row in islice(states_without_column.items(), SAMPLE_SIZE):
        name = name_of_key.get(normalize_name(label)) or find_similar_name(
            label, states_without_row
        )
        if len(row_labels) == len(column_labels) and column_labels[row] in states_without_row:
            name = column_labels[row]
        if name or not has_entries[row]:
            hint = name and f"write `{name}`, or add a column of zeros for `{label}`"
            raise sheet.create_error(row, f"state `{label}` has no column", hint)
    groups = {
        "terminal, with no row": states_without_row,
        "never entered, with no column": [*states_without_column],
    }
    return [f"{kind}: {format_list(labels)}" for kind, labels in groups.items() if labels]


def _read_header_matrix(sheet: Sheet, options: ReadOptions) -> TransitionList | None:
    """Read `sheet` as a transition matrix with state names as titles, or return None."""
    roles = {find_role(title) for title in sheet.first_row if title.casefold() != "start"}
    if {"state", "next_state"} <= roles:
        return None
    if not sheet.first_row[0] and is_index_sequence(sheet.columns[0].sample):
        sheet = sheet.select_columns(range(1, len(sheet.columns)))
    if sheet.first_row == list(map(str, range(len(sheet.columns)))):  # the default of pandas
        return _read_unlabeled_matrix(sheet, options)
    return _read_square_matrix(sheet, sheet.first_row, options)


def _read_square_matrix(
    sheet: Sheet, names: list[str], options: ReadOptions
) -> TransitionList | None:
    if not len(sheet) == len(sheet.columns) == len(names) == len(set(names) - {""}):
        return None
    transitions = _read_unlabeled_matrix(sheet, options)
    return transitions and replace(transitions, states=names)


def _read_unlabeled_matrix(sheet: Sheet, options: ReadOptions) -> TransitionList | None:
    indices = range(len(sheet.columns))
    if not len(sheet) or not indices or not all(map(_is_matrix_column, sheet.columns)):
        return None
    if options.layout is None and len(sheet) > SAMPLE_SIZE >= len(indices):  # may be a long table
        sample = sheet.select_rows(slice(SAMPLE_SIZE))
        if not _has_probabilities(sample.parse_matrix(indices, "number", MATRIX_MARKERS)):
            return None
    values = sheet.parse_matrix(indices, "probability", MATRIX_MARKERS)
    if options.layout is None and not _is_stochastic(values):
        return None
    rows, columns = map(np.arange, values.shape)
    markov_chain = _create_transitions(
        sheet, values, rows, np.full(len(rows), CHANCE_ACTION), columns
    )
    clauses = Table(sheet, {}).describe_roles(indices)
    if len(rows) == len(columns) and options.layout != NEXT_STATES:
        return _finalize_matrix(markov_chain, "a matrix", *clauses)
    values[markov_chain.state, markov_chain.next_state] = fill_remainders(markov_chain).probability
    transitions = read_transition_array(coo_array(values), sheet.name, options.layout)
    return transitions.add_description(*clauses)


def _create_transitions(
    sheet: Sheet, values: Numbers, row_states: Indices, row_actions: Indices, column_states: Indices
) -> TransitionList:
    rows, columns = values.nonzero()
    cells = row_states[rows], row_actions[rows], column_states[columns]
    transitions = create_transition_list(range(len(values)), [], cells, values[rows, columns])
    return replace(transitions, locate=lambda index: sheet.locate_row(rows[index]))


def _finalize_matrix(transitions: TransitionList, *clauses: str) -> TransitionList:
    """Compute the remainder (NaN) entries of `transitions`, or else set layout UNORIENTED."""
    layout = None if np.isnan(transitions.probability).any() else UNORIENTED
    return replace(fill_remainders(transitions), layout=layout).add_description(*clauses)


def _is_matrix_column(column: Column) -> bool:
    return column.is_parsable(MATRIX_MARKERS)


def _has_probabilities(values: Numbers) -> bool:
    return not ((values < 0) | (values > 1)).any()


def _is_stochastic(values: Numbers) -> bool:
    """Return whether `values` is a transition matrix, based on its range, shape and sums."""
    is_square = values.shape[0] == values.shape[1]
    has_index_columns = values.shape[1] > 2 and not (values[:, :2].clip(-2, 2) % 1).any()
    is_candidate = _has_probabilities(values) and not has_index_columns
    if max(values.shape) % min(values.shape) == 0:
        if is_candidate:
            return True
        is_candidate = _has_probabilities(values) or is_square
    axis_sums = map(values.clip(-2, 2).sum, (1, 0) if is_square else (1,))
    return is_candidate and any(measure_unit_sums(sums[sums != 0]) > 0.5 for sums in axis_sums)
