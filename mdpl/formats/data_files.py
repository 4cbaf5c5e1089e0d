"""The readers of data files, which share the options for rewards, layouts, columns and logs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from mdpl.core.model import Model
from mdpl.formats.read_options import ReadOptions
from mdpl.formats.registry import ARRAY_READER, JSON_READER, ReadRequest
from mdpl.formats.roles import find_role
from mdpl.formats.transition_list import TransitionList
from mdpl.support import files
from mdpl.support.errors import ModelError, format_list
lazy from mdpl.formats import json_documents, prism_explicit
lazy from mdpl.formats.arrays.archives import is_mat_file, load_arrays
lazy from mdpl.formats.arrays.layouts import validate_file_layout
lazy from mdpl.formats.arrays.variables import Variables
lazy from mdpl.formats.estimation import attach_sample_counts, estimate_transitions
lazy from mdpl.formats.native import json_format, npz_format
lazy from mdpl.formats.tabular import sources
lazy from mdpl.formats.tabular.collection import add_reward_sheets, read_sheets
lazy from mdpl.formats.tabular.reward_sheets import infer_direction
lazy from mdpl.formats.tabular.sheet import Sheet
lazy from mdpl.formats.tabular.transition_table import read_transition_table
lazy from mdpl.support.json_codec import parse_lenient_json

type TitleLists = Sequence[Sequence[str]]  # what `ReadOptions.columns` may name

NATIVE_JSON_PATTERN = re.compile(r'"format"\s*:\s*"mdpl"')


def read_table_file(request: ReadRequest) -> Model:
    sheets = sources.parse_tables(request.content, request.file_name)
    return _build_from_sheets(f"`{request.file_name}`", sheets, request.options)


def read_directory(request: ReadRequest) -> Model:
    sheets, skipped_names = sources.load_directory(request.file_name, request.options.rewards)
    return _build_from_sheets(f"`{request.file_name}`", sheets, request.options, skipped_names)


def read_frame(frame: object, reward_frame: object, options: ReadOptions) -> Model:
    sheets = [sources.convert_frame(frame, "frame")]
    reward_sheets = [] if reward_frame is None else [sources.convert_frame(reward_frame, "rewards")]
    return _build_from_sheets("`frame`", sheets, options, reward_sheets=reward_sheets)


def read_array_file(request: ReadRequest) -> Model:
    options, name = request.options, f"`{request.file_name}`"
    arrays = load_arrays(request.content, request.file_name)
    if "header" in arrays:
        options.reject_options(f"{name}, a model that mdpl wrote")
        return npz_format.build_model(arrays, request.file_name)
    if "state" in map(find_role, arrays) and all(array.ndim == 1 for array in arrays.values()):
        return _build_from_sheets(name, [_convert_columns(arrays, request.file_name)], options)
    validate_file_layout(options.layout)
    variables = Variables(name, arrays, options, int(is_mat_file(request.content))).stack_matrices()
    title_lists = [list(arrays)]
    if (table := variables.find_table()) is None:
        options.reject_options(f"the arrays of {name}", ("rewards", "layout", "columns"))
        transitions = variables.read_probabilities()
    else:
        sheet = _convert_columns(dict(enumerate(table.T)), request.file_name)
        title_lists.append(sheet.first_row)
        transitions = variables.apply_names(read_transition_table(sheet, options))
        transitions = variables.apply_settings(transitions)
    transitions = reduce(variables.add_array_rewards, variables.amount_roles, transitions)
    return _build_model(transitions, name, options, title_lists)


def read_json_file(request: ReadRequest) -> Model:
    text, name = files.decode_text(request.content, request.file_name), f"`{request.file_name}`"
    if NATIVE_JSON_PATTERN.search(text):
        request.options.reject_options(f"{name}, a model that mdpl wrote")
        return json_format.parse_model(text, request.file_name)
    validate_file_layout(request.options.layout)
    document = parse_lenient_json(text, request.file_name)
    transitions, titles = json_documents.read_document(document, request.file_name, request.options)
    return _build_model(transitions, name, request.options, titles)


def read_explicit_file(request: ReadRequest) -> Model:
    options, name = request.options, f"`{request.file_name}`"
    options.reject_options(name, ["rewards"])
    is_explicit = (prism_explicit.find_kind(options.rewards or "") or "").endswith("rewards")
    transitions = prism_explicit.read_explicit_model(
        files.decode_text(request.content, request.file_name),
        request.file_name,
        request.is_path,
        options.rewards if is_explicit else None,
    )
    return _build_model(transitions, name, ReadOptions() if is_explicit else options, [])


def _convert_columns(arrays: Mapping[Any, Any], file_name: str) -> Sheet:
    """Convert the vectors `arrays` to a sheet. Unlike in a data frame, NaN is not a blank cell."""
    columns = {
        title: array.tolist() if array.dtype == float and np.isnan(array).any() else array
        for title, array in arrays.items()
    }
    return sources.convert_frame(columns, file_name)


def _build_from_sheets(
    name: str,
    sheets: Sequence[Sheet],
    options: ReadOptions,
    skipped_names: Sequence[str] = (),
    reward_sheets: Sequence[Sheet] = (),
) -> Model:
    validate_file_layout(options.layout)
    titles = [[sheet.stem for sheet in sheets], *(s.first_row for s in (*sheets, *reward_sheets))]
    if options.rewards is None:  # a misspelled title would otherwise cause a less direct error
        options.check_columns(titles)
    transitions = read_sheets(name, sheets, options, skipped_names)
    transitions = add_reward_sheets(transitions, reward_sheets, options)
    return _build_model(transitions, name, options, titles)


def _build_model(
    transitions: TransitionList, name: str, options: ReadOptions, title_lists: TitleLists
) -> Model:
    if options.rewards is not None:
        transitions, reward_titles = _add_reward_file(transitions, options.rewards, options)
        title_lists = [*title_lists, *reward_titles]
    options.check_columns(title_lists)
    if not options.estimate:
        return transitions.build_model(name)
    return attach_sample_counts(estimate_transitions(transitions).build_model(name), transitions)


def _add_reward_file(
    transitions: TransitionList, path: str, options: ReadOptions
) -> tuple[TransitionList, TitleLists]:
    suffix, stem = PurePath(path).suffix.lower(), PurePath(path).stem
    if Path(path).is_dir():
        sheets, skipped_names = sources.load_directory(path)
        if skipped_names:
            transitions = transitions.add_description(f"skipped {format_list(skipped_names)}")
    elif suffix in ARRAY_READER.suffixes:
        arrays = load_arrays(files.read_bytes(path), path)
        if len(arrays) == 1 and next(iter(arrays)).startswith("arr_"):
            is_cost = infer_direction(stem, f"`{path}`").is_minimize
            arrays = {"cost" if is_cost else "reward": arrays.popitem()[1]}
        variables = Variables(f"`{path}`", arrays, options.drop_column_numbers())
        if not (roles := variables.amount_roles):
            raise ModelError(f"`{path}` has no array of rewards", hint="name it R or rewards")
        variables.list_skipped_keys(roles)
        return reduce(variables.add_array_rewards, roles, transitions), [list(arrays)]
    elif suffix in JSON_READER.suffixes:
        document = parse_lenient_json(files.read_text(path), path)
        sheet = json_documents.convert_rewards_to_sheet(document, path, transitions)
        sheets = [replace(sheet, stem=stem)]
    else:
        sheets = sources.parse_tables(files.read_bytes(path), path)
    if not sheets:
        raise ModelError(f"`{path}` has no rewards")
    return add_reward_sheets(transitions, sheets, options), [sheet.first_row for sheet in sheets]
