"""Reader for recorded episodes: the CSV or JSON of `simulate`, other tables, or Python lists."""

import math
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from numbers import Real
from os import PathLike

import numpy as np

from mdpl.core.episodes import EPISODES_FORMAT_VERSION, StepBatch, Transition
from mdpl.core.model import Model
from mdpl.formats.episodes.matcher import RecordedSteps, StepErrorFactory, match_steps
from mdpl.formats.roles import is_comment_title, normalize_title
from mdpl.formats.tabular.delimited import parse_delimited_text
from mdpl.formats.tabular.headers import split_header
from mdpl.formats.tabular.table import Table, create_table
from mdpl.support import files
from mdpl.support.errors import ModelError, suggest_spelling
from mdpl.support.json_codec import parse_lenient_json

type EpisodeSource = str | PathLike[str] | Iterable[Iterable[Sequence[object]]]
type StepFields = tuple[str, str, float, str, str]  # in the order of STEP_FIELD_NAMES

STEP_FIELD_NAMES = (*Transition._fields, "next_action")
STEP_KEYS = (*STEP_FIELD_NAMES, "cost")
COLUMN_ROLES = (*STEP_KEYS, "episode", "step", "done", "truncated")
DERIVED_FIELD_NAMES = ("return", "g")  # they follow from the rewards
UNQUOTED_NAME_PATTERN = re.compile(r"(^|,) *+(\w++\([^()\n]*+\)) *+(?=,|\r?$)", re.MULTILINE)


def read_episodes(source: EpisodeSource, model: Model) -> tuple[StepBatch, StepErrorFactory]:
    """Return the steps of `source` as outcomes of `model`, and a factory of errors for a step."""
    if not isinstance(source, str | PathLike):
        recorded_steps = _parse_episode_lists(source, "")
    elif (text := files.read_text(source)).lstrip().startswith(("{", "[")):
        episodes = _parse_episode_json(text, str(source))
        recorded_steps = _parse_episode_lists(episodes, f" in `{source}`")
    else:
        recorded_steps = _parse_episode_table(text, str(source))
    if not recorded_steps.states:
        raise ModelError("the recorded episodes have no steps")
    return match_steps(recorded_steps, model)


def _parse_episode_table(text: str, file_name: str) -> RecordedSteps:
    """Parse `text` as a table with a row per step, forward-filling empty `episode` cells."""
    if '"' not in text:  # accept an unquoted name that contains a comma, such as cell(0, 1)
        text = UNQUOTED_NAME_PATTERN.sub(r'\1"\2"', text)
    sheet = parse_delimited_text(text.encode(), file_name).drop_blank_rows()
    table = create_table(split_header(sheet), COLUMN_ROLES)
    table.require_roles("state")
    for index in table.unknown_indices:
        title = table.sheet.first_row[index]
        if not _is_skipped_field(title):
            message = f"`{file_name}` has the unknown column `{title or index + 1}`"
            raise ModelError(message, hint=_suggest_field(title, COLUMN_ROLES))
    return RecordedSteps(
        episode_ids=_list_episode_ids(table),
        states=table.list_names("state"),
        actions=table.list_names("action"),
        rewards=table.parse_rewards({"": math.nan})[0].tolist(),
        next_states=table.list_names("next_state"),
        next_actions=table.list_names("next_action"),
        create_error=table.sheet.create_error,
    )


def _list_episode_ids(table: Table) -> list[str]:
    """Return the episode id of each row of `table`.

    Without an `episode` column, the ids are derived from `step`, `done` or `truncated`.
    """
    cells = table.list_names("episode")
    episode_ids: list[str] = list(
        accumulate(cells, lambda previous_id, cell: str(cell or previous_id))
    )
    time_steps = table.parse_numbers("step", {"": math.nan})
    is_reset = np.diff(time_steps) <= 0
    # A log may end an episode with a row that holds only its terminal state.
    has_step = np.ones(len(table), dtype=bool)
    if "action" in table and "next_state" not in table:
        has_step = ~table.get_column("action").match_text("")
    is_last = table.parse_flags("done") | table.parse_flags("truncated")
    is_after_episode_end = is_last[:-1] & has_step[1:]
    first_rows = np.flatnonzero(is_reset | is_after_episode_end) + 1
    if "episode" not in table and ("step" in table or is_last.any()):
        return list(map(str, np.searchsorted(first_rows, range(len(table)), side="right")))
    for row in first_rows.tolist():
        if episode_ids[row] != episode_ids[row - 1]:
            continue
        if is_after_episode_end[row - 1]:
            message = f"the previous row has already ended episode {episode_ids[row]}"
            raise table.sheet.create_error(row, message, "give the next episode a new number")
        message = f"step {time_steps[row]:g} follows step {time_steps[row - 1]:g}"
        raise table.sheet.create_error(row, message, "list the steps of an episode in order")
    return episode_ids


def _is_skipped_field(name: str) -> bool:
    return normalize_title(name) in DERIVED_FIELD_NAMES or is_comment_title(name)


def _suggest_field(name: str, field_names: Sequence[str]) -> str:
    return suggest_spelling(name, field_names) or (
        f"delete it, or rename it to `note` or to one of {', '.join(field_names)}"
    )


def _parse_episode_json(text: str, file_name: str) -> object:
    document = parse_lenient_json(text, file_name)
    if not isinstance(document, dict):
        return document
    if (version := document.get("version", EPISODES_FORMAT_VERSION)) != EPISODES_FORMAT_VERSION:
        raise ModelError(
            f"`{file_name}` has format version {reprlib.repr(version)},"
            f" expected {EPISODES_FORMAT_VERSION}"
        )
    return document.get("episodes")


def _parse_episode_lists(episodes: object, file_clause: str) -> RecordedSteps:
    """Parse `episodes`, a list of lists of steps. `file_clause` is appended in errors."""
    locations: list[tuple[int, int]] = []  # episode number and step number, from 1
    steps: list[StepFields] = []

    def create_error(row: int, message: str, hint: str | None) -> ModelError:
        episode_number, step_number = locations[row]
        prefix = f"step {step_number} of episode {episode_number}{file_clause}"
        return ModelError(f"{prefix}: {message}", hint=hint)

    for episode_number, episode in enumerate(
        _validate_iterable(episodes, f"episodes{file_clause}"), 1
    ):
        raw_steps = episode.get("steps") if isinstance(episode, Mapping) else episode
        description = f"steps in episode {episode_number}{file_clause}"
        for step_number, raw_step in enumerate(_validate_iterable(raw_steps, description), 1):
            locations.append((episode_number, step_number))
            for key in map(str, raw_step) if isinstance(raw_step, Mapping) else ():
                if key not in STEP_KEYS and not _is_skipped_field(key):
                    hint = _suggest_field(key, STEP_KEYS)
                    raise create_error(-1, f"the step has the unknown key `{key}`", hint)
            try:
                steps.append(_parse_step(raw_step))
            except TypeError, ValueError, OverflowError:
                hint = f"a step has the fields {', '.join(Transition._fields)}"
                message = f"the step is malformed, got {reprlib.repr(raw_step)}"
                raise create_error(-1, message, hint) from None
    columns = zip(*steps, strict=True) if steps else [()] * len(STEP_FIELD_NAMES)
    states, actions, rewards, next_states, next_actions = columns
    episode_ids = [str(episode_number) for episode_number, _ in locations]
    return RecordedSteps(
        episode_ids, states, actions, rewards, next_states, next_actions, create_error
    )


def _validate_iterable(value: object, description: str) -> Iterable[object]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise ModelError(
            f"expected a list of {description}, got {type(value).__name__}",
            hint="`mdpl simulate --format json` writes the expected layout",
        )
    return value


def _parse_step(step: object) -> StepFields:
    if isinstance(step, Mapping):
        fields = dict(step)
        if "cost" in step:
            fields["reward"] = (step.get("reward") or 0) - step["cost"]
        step = [fields.get(name) for name in STEP_FIELD_NAMES]
    if not isinstance(step, tuple | list):
        raise TypeError
    values = [*step, None] if len(step) == len(STEP_FIELD_NAMES) - 1 else step
    state, action, reward, next_state, next_action = ("" if v is None else v for v in values)
    if not (reward == "" or isinstance(reward, Real)):
        raise TypeError
    reward_value = math.nan if reward == "" else float(reward)
    return str(state), str(action), reward_value, str(next_state), str(next_action)
