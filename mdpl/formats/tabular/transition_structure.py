"""Finds the header and the column roles of a table of transitions or samples."""

import re
from dataclasses import replace

from mdpl.formats.read_options import ReadOptions, suggest_roles
from mdpl.formats.roles import find_role, normalize_title
from mdpl.formats.tabular.columns import is_index_sequence
from mdpl.formats.tabular.headers import drop_units_row, has_word_above_numbers, split_header
from mdpl.formats.tabular.inference import infer_roles
from mdpl.formats.tabular.number_parser import is_number
from mdpl.formats.tabular.sheet import Sheet
from mdpl.formats.tabular.table import Table, create_table
from mdpl.support.errors import ModelError, OptionError
from mdpl.support.messages import Option

MODEL_ROLES = ("state", "action", "next_state", "probability", "reward", "cost", "done")
LOG_ROLES = (*MODEL_ROLES, "next_action", "episode", "step", "truncated", "count")
# Titles that have these roles only in a log: elsewhere, `month` may be the state.
LOG_TITLE_PATTERNS = {
    "episode": "id|(?:patient|subject|person|user|customer|session|unit|case|game)(?:id|no)?",
    "step": "date|datetime|day|week|month|year|cycle|visit|wave",
    "return": "g|return|(?:cum|cumulative|total|episode)(?:reward|return|cost)",
}
PREVIOUS_STATE_PATTERN = "(?:prev|previous|old|last)state"


def classify_columns(sheet: Sheet, options: ReadOptions) -> Table:
    if not len(sheet := _separate_header(sheet, options)):
        raise ModelError(f"{sheet.name} has no rows{' below its header' if sheet.titles else ''}")
    table = create_table(sheet, LOG_ROLES if options.estimate else MODEL_ROLES, options)
    if options.estimate and "probability" in table:
        raise OptionError(
            t"{Option('estimate', True)} requires samples, and {sheet.name} has probabilities",
            hint=t"omit {Option('estimate', True)}",
        )
    if not options.estimate:
        _reject_log_columns(table)
    table = _assign_implied_roles(table, options.estimate) if sheet.titles else table
    if not (options.estimate and sheet.titles):
        table = infer_roles(table, options.estimate)
    if "state" not in table and sheet.titles is None:
        raise ModelError(
            f"{sheet.name} has no header, and is neither a matrix nor a table of transitions",
            hint=t"number the columns, as in {Option('columns', 'state=1,action=2,next_state=3')};"
            t" a log needs {Option('estimate', True)}, and a row per step, not per trajectory",
        )
    table.require_roles("state", *(() if options.estimate else ["next_state"]))
    optional_roles = ["action", "next_state" if options.estimate else "probability"]
    missing_roles = [role for role in optional_roles if role not in table]
    table.reject_unknown_columns(missing_roles if table.directions else [*missing_roles, "reward"])
    if "count" in table and not options.get_titles("count"):
        [title] = table.get_titles("count")
        if title.casefold() == "n" and is_index_sequence(table.get_column("count").sample):
            message = f"`{title}` in {sheet.name} is either the row number or a sample count"
            raise ModelError(message, hint=suggest_roles(title, "count"))
    return table


def _separate_header(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Return `sheet` with `titles` set if the first row is a header."""
    cells = list(filter(None, sheet.first_row))
    if len(sheet) > 1 and len(cells) > 2 and cells[0] == "0" and is_index_sequence(cells):
        # The default titles of pandas. With four columns of numbers, they may be a transition.
        has_text = not all(column.is_numeric for column in sheet.body.columns)
        if has_text or len(cells) > 4 or not sheet.first_row[0]:
            return replace(sheet.body, titles=None)
    words = cells[:-1] if cells[-1:] == ["0"] else cells  # the title of an unnamed Series
    roles = set(map(find_role, words)) - {None}
    has_titles = len(roles) > 2 or "state" in map(str.casefold, cells)
    has_titles |= words == cells and (len(roles) > 1 or has_word_above_numbers(sheet))
    is_assigned = any(options.drop_column_numbers().resolve_columns(cells))
    if sheet.titles is not None or is_assigned or (has_titles and not any(map(is_number, words))):
        return drop_units_row(split_header(sheet))
    return sheet


def _assign_implied_roles(table: Table, is_log: bool) -> Table:
    """Assign the roles in `table` that depend on other columns or on `is_log`."""
    for index in table.unknown_indices:
        title = normalize_title(table.sheet.first_row[index])
        role = next((r for r, p in LOG_TITLE_PATTERNS.items() if re.fullmatch(p, title)), None)
        has_only_state = "state" in table and "next_state" not in table
        if has_only_state and re.fullmatch(PREVIOUS_STATE_PATTERN, title):
            table = table.add_roles({"state": index, "next_state": table.index_of_role["state"]})
        elif is_log and role == "return" and table.directions:
            table = replace(table, ignored_indices={*table.ignored_indices, index})
        elif is_log and role in ("episode", "step") and role not in table:
            table = table.add_roles({role: index})
    return table


def _reject_log_columns(table: Table) -> None:
    for index in table.unknown_indices if table.sheet.titles and "probability" not in table else ():
        role, texts = find_role(table.sheet.first_row[index]), table.sheet.columns[index].sample
        if role in ("episode", "truncated") or (role == "count" and all(map(str.isdecimal, texts))):
            raise create_log_error(table, "has the columns of a log, and no probabilities")


def create_log_error(table: Table, message: str) -> ModelError:
    return ModelError(
        f"{table.sheet.name} {message}",
        hint=t"add a column `probability` or, if each row is a sample,"
        t" pass {Option('estimate', True)}",
    )
