"""Reader for one or more sheets: a table or matrix for each action, and sheets of rewards."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from mdpl.core import validators
from mdpl.core.model import CHANCE_ACTION
from mdpl.formats.arrays.layouts import UNORIENTED, orient_matrices
from mdpl.formats.read_options import ReadOptions
from mdpl.formats.roles import find_role, is_comment_title
from mdpl.formats.tabular.labels import LabelMatcher, remove_affixes, remove_common_affixes
from mdpl.formats.tabular.logs import reject_trajectory_rows
from mdpl.formats.tabular.matrices import read_matrix
from mdpl.formats.tabular.misspellings import find_similar_name
from mdpl.formats.tabular.reward_sheets import add_sheet_rewards
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import sort_names
from mdpl.formats.tabular.transition_table import read_transition_table
from mdpl.formats.transition_list import (
    EDGE_FIELDS,
    NO_SUCCESSOR,
    NameSequence,
    TransitionList,
    convert_percentages,
)
from mdpl.linalg.arrays import Indices
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError, OptionError, SourceLocation, format_list
from mdpl.support.messages import Option

REWARD_NAME_PATTERN = re.compile(
    r"(?i)(?:^|[\W_]+)(?:rewards?|costs?|payoffs?|penalt(?:y|ies))(?:[\W_]+|$|(?=\d))"
)
# `R` denotes rewards only beside `P` or `T`, since it may also be the action "right".
SHORT_REWARD_PATTERN = re.compile(r"(?i)^r(?:[\W_]+|$|(?=\d))")
SHORT_TRANSITION_PATTERN = re.compile(r"(?i)(?:p|t|transitions?)(?:[\W_\d].*)?")


def read_sheets(
    name: str, sheets: Sequence[Sheet], options: ReadOptions, skipped_names: Sequence[str] = ()
) -> TransitionList:
    """Read the transitions and rewards in `sheets`, whose names may be action names."""
    limits.check_size(len(sheets), limits.MAX_SHEETS, "sheets")
    reward_sheets: list[Sheet] = []
    if len(sheets) > 1:
        skipped_sheets = [sheet for sheet in sheets if _is_skipped(sheet, options)]
        skipped_names = [*skipped_names, *(sheet.stem for sheet in skipped_sheets)]
        sheets = [sheet for sheet in sheets if sheet not in skipped_sheets]
        has_short_names = any(SHORT_TRANSITION_PATTERN.fullmatch(sheet.stem) for sheet in sheets)
        patterns = REWARD_NAME_PATTERN, *[SHORT_REWARD_PATTERN] * has_short_names
        reward_sheets = [sheet for sheet in sheets if any(p.search(sheet.stem) for p in patterns)]
        sheets = [sheet for sheet in sheets if sheet not in reward_sheets]
    if not sheets:
        raise ModelError(f"{name} has no sheet of transitions")
    parts = [_read_sheet(sheet, options, len(sheets) > 1) for sheet in sheets]
    transitions = parts[0] if len(parts) == 1 else _merge_transition_lists(sheets, parts)
    if options.layout and transitions.layout is None:
        raise OptionError(
            t"{Option('layout')} does not apply to {name}, whose labels give the layout"
        )
    layout = options.layout or ("pymdptoolbox" if options.estimate else None)
    transitions = orient_matrices(transitions, layout)
    if skipped_names:
        transitions = transitions.add_description(f"skipped {format_list(skipped_names)}")
    return add_reward_sheets(transitions, reward_sheets, options, has_action_sheets=len(sheets) > 1)


def add_reward_sheets(
    transitions: TransitionList,
    sheets: Sequence[Sheet],
    options: ReadOptions,
    *,
    has_action_sheets: bool = False,
) -> TransitionList:
    """Return `transitions` with the rewards in `sheets` added.

    A sheet named after an action applies only to that action if `sheets` has several items, or if
    `has_action_sheets` is true and the sheet has a name such as `rewards_run`.
    """
    actions: Sequence[int | None] = [None] * len(sheets)
    if len(sheets) > 1 or (has_action_sheets and any(map(_get_qualifier, sheets))):
        actions = _match_actions(sheets, LabelMatcher(transitions.actions, has_affixes=True))
    for sheet, action in zip(sheets, actions, strict=True):
        transitions = add_sheet_rewards(transitions, sheet, options.drop_column_numbers(), action)
    return transitions


def _match_actions(sheets: Sequence[Sheet], matcher: LabelMatcher) -> list[int | None]:
    """Return the action in the name of each of the reward `sheets`, or None for all actions."""
    actions = [matcher.find_index(sheet.stem) for sheet in sheets]
    is_by_action = any(action is not None for action in actions)
    for sheet, action in zip(sheets, actions, strict=True):
        qualifier = _get_qualifier(sheet)
        similar_name = find_similar_name(qualifier, map(remove_affixes, matcher.names))
        is_unnamed = len(sheets) > 1 and not REWARD_NAME_PATTERN.search(sheet.stem)
        if action is None and (is_unnamed or similar_name or (qualifier and is_by_action)):
            raise ModelError(
                f"the name of {sheet.name} is not an action, `rewards` or `costs`",
                hint=similar_name and f"did you mean `{similar_name}`?",
            )
    return actions


def _get_qualifier(sheet: Sheet) -> str:
    """Return `run` for a `sheet` named `rewards_run`, and "" for `rewards` or `state_rewards`."""
    qualifier = remove_affixes(sheet.stem)
    return "" if qualifier == sheet.stem or find_role(qualifier) == "state" else qualifier


def _is_skipped(sheet: Sheet, options: ReadOptions) -> bool:
    is_list = len(sheet.columns) < 2 and not sheet.has_numbers
    return is_list or options.is_ignored(sheet.stem) or is_comment_title(sheet.stem)


def _read_sheet(sheet: Sheet, options: ReadOptions, has_other_sheets: bool) -> TransitionList:
    try:
        if options.estimate and not options.get_titles("state"):
            reject_trajectory_rows(sheet)
        if (matrix := read_matrix(sheet, options)) is None:
            return read_transition_table(sheet.trimmed, options)
        return matrix if options.estimate else convert_percentages(matrix)
    except ModelError as error:
        diagnostic = error.diagnostics[0]
        if not has_other_sheets or (diagnostic.location and diagnostic.hint):
            raise
        option = Option("columns", f"ignore={sheet.stem}")
        prefix = t"{diagnostic.hint}; or, " if diagnostic.hint else ""
        hint = t"{prefix}if {sheet.name} is not part of the model, pass {option}"
        raise ModelError(Diagnostic(diagnostic.message, diagnostic.location, hint)) from None


def _merge_transition_lists(
    sheets: Sequence[Sheet], parts: Sequence[TransitionList]
) -> TransitionList:
    """Concatenate the transition lists `parts`, matching states and actions by name.

    A part with no actions uses the name of its sheet in `sheets` as the action.
    """
    states = _merge_states(sheets, parts)
    stems = [sheet.stem for sheet, part in zip(sheets, parts, strict=True) if not part.actions]
    stem_names = iter(validators.validate_names(remove_common_affixes(stems), "action"))
    action_lists = [list(map(str, part.actions)) or [next(stem_names)] for part in parts]
    index_of_action = validators.build_index_map(dict.fromkeys(chain(*action_lists)))
    index_of_state = validators.build_index_map(map(str, states))
    remapped_parts: list[TransitionList] = []
    terminal_rewards: dict[tuple[int, int], float] = {}
    for part, action_names in zip(parts, action_lists, strict=True):
        state_map = _map_names(part.states, index_of_state, NO_SUCCESSOR)
        chance_index = CHANCE_ACTION if part.actions else index_of_action[action_names[0]]
        action_map = _map_names(action_names, index_of_action, chance_index)
        state, next_state = state_map[part.state], state_map[part.next_state]
        action = action_map[part.action]
        remapped_parts.append(replace(part, state=state, action=action, next_state=next_state))
        terminal_rewards |= {
            (int(state_map[s]), int(action_map[a])): reward
            for (s, a), reward in part.terminal_rewards.items()
        }
    offsets = np.cumsum([0, *(len(part.state) for part in parts)])

    def locate(index: int) -> SourceLocation | None:
        part = int(np.searchsorted(offsets, index, side="right")) - 1
        return parts[part].locate(index - offsets[part])

    arrays: dict[str, Any] = {
        name: np.concat([getattr(part, name) for part in remapped_parts]) for name in EDGE_FIELDS
    }
    transitions = replace(
        parts[0],
        **arrays,
        states=states,
        actions=list(index_of_action),
        locate=locate,
        directions=frozenset().union(*(part.directions for part in parts)),
        has_absorbing_terminals=True,
        layout=UNORIENTED if all(part.layout == UNORIENTED for part in parts) else None,
        rounding_scale=max(part.rounding_scale for part in parts),
        descriptions=tuple(dict.fromkeys(chain(*(part.descriptions for part in parts)))),
        notes=tuple(note for part in parts for note in part.notes if note.severity == "warning"),
    )
    is_terminal = ~transitions.has_transitions
    terminal_rewards = {key: r for key, r in terminal_rewards.items() if is_terminal[key[0]]}
    description = f"a sheet or file for each action: {format_list(index_of_action)}"
    return replace(transitions, terminal_rewards=terminal_rewards).add_description(description)


def _merge_states(sheets: Sequence[Sheet], parts: Sequence[TransitionList]) -> NameSequence:
    if not any(isinstance(part.states, range) for part in parts):
        sheet_counts = Counter(str(name) for part in parts for name in part.states)
        for sheet, part in sorted(zip(sheets, parts, strict=True), key=lambda p: len(p[1].state)):
            if not part.actions and all(sheet_counts[str(name)] == 1 for name in part.states):
                hint = t"if it is not an action, pass {Option('columns', f'ignore={sheet.stem}')}"
                raise ModelError(f"{sheet.name} shares no state with the other sheets", hint=hint)
        return sort_names(list(sheet_counts))
    for sheet, part in zip(sheets, parts, strict=True):
        if list(map(str, part.states)) != list(map(str, parts[0].states)):
            raise ModelError(
                f"{sheets[0].name} and {sheet.name} have different states,"
                f" with state counts {len(parts[0].states):,} and {len(part.states):,}",
                hint="use matrices of equal shape, or label the rows and columns of each matrix",
            )
    return parts[0].states


def _map_names(names: NameSequence, index_of_name: dict[str, int], default: int) -> Indices:
    """Return the new index of each of `names`, followed by `default` for the old index -1."""
    return np.array([*(index_of_name[str(name)] for name in names), default], dtype=np.int32)
