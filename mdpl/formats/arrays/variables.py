"""Reader for named variables, such as `P`, `R` and `gamma`, from an NPZ, MAT or JSON file."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from mdpl.core import validators
from mdpl.core.objective import Direction
from mdpl.formats.arrays.archives import Array, stack_matrices
from mdpl.formats.arrays.layouts import (
    NEXT_STATES,
    UNORIENTED,
    get_sum_tolerance,
    is_transition_table,
    is_transposed,
    orient_matrices,
    read_transition_array,
)
from mdpl.formats.arrays.reader import convert_indices, convert_to_dense
from mdpl.formats.arrays.reward_arrays import add_reward_array
from mdpl.formats.attributes import parse_objective
from mdpl.formats.keyed_rewards import add_rewards
from mdpl.formats.read_options import ReadOptions, suggest_roles
from mdpl.formats.roles import COMMENT_PATTERN, normalize_title
from mdpl.formats.transition_list import TransitionList, create_transition_list
from mdpl.linalg.arrays import Indices, Numbers, Vector
from mdpl.support import limits
from mdpl.support.errors import ModelError, format_list
from mdpl.support.messages import Option

NEXT_STATE_PATTERN = "next(?:states?)?|successors?"
# The patterns of each role, by precedence. QuantEcon calls the probabilities Q.
VARIABLE_PATTERNS = {
    "probability": (
        "p(?:sas|ass|ssa)?|(?:trans|transitions?)(?:matrix|matrices|probs?|probability|probabilities|model|table|function)?",
        f"t|probs?|probability|probabilities|{NEXT_STATE_PATTERN}|edges|dynamics",
        "q|data",
    ),
    "reward": ("r(?:s|sa|sas)?|(?:expected)?rewards?(?:matrix|table|function)?", "pr"),
    "cost": ("c|costs?(?:matrix|table|function)?",),
    "gamma": ("gamma|γ|discount(?:factor)?", "beta"),
    "horizon": ("horizon",),
    "states": ("states|statenames|statelabels", "s"),
    "actions": ("actions|actionnames|actionlabels", "a"),
    "state_count": ("(?:n|num|numberof)(?:s|states)|statecount",),
    "action_count": ("(?:n|num|numberof)(?:a|actions)|actioncount",),
    "start": ("(?:start|initial|init)(?:state|distribution|statedistrib)?|isd|s0|p0|mu0?",),
    "terminal": ("(?:terminals?|end|final|absorbing)(?:states?)?|isterminal",),
    "state": ("sindices|stateofrow",),
    "action": ("aindices|actionofrow",),
    "title": ("title|name",),
}
METADATA_PATTERN = f"{COMMENT_PATTERN}|env(?:id|name)?|source|author|version|date"
# The variable of one action, such as `P1`, `P_run`, or the field `P.run` of a struct.
ACTION_VARIABLE_PATTERN = re.compile(r"(?i)(?:\w+\.)?([ptrc]|[a-z]{4,12})(?:[._]|(?=\d))(\w+)")
COUNT_ROLES = {"states": "state_count", "actions": "action_count"}
DIRECTION_OF_ROLE = {"reward": Direction.MAXIMIZE, "cost": Direction.MINIMIZE}


@dataclass(frozen=True, eq=False)
class Variables:
    name: str  # of the file, with backticks
    values: Mapping[str, Any]
    options: ReadOptions
    index_base: int = 0  # MATLAB counts from 1

    @cached_property
    def key_of_role(self) -> dict[str, str]:
        """The variable name for each role. A field of a struct is named `struct.field`."""
        keys = [key for key in self.values if not self.options.is_ignored(key)]
        index_of_role, _ = self.options.drop_column_numbers().resolve_columns(keys)
        key_of_role = {role: keys[index] for role, index in index_of_role.items()}
        if "next_state" in key_of_role:
            key_of_role["probability"] = key_of_role.pop("next_state")
        titles = {key: normalize_title(key.rpartition(".")[2]) for key in keys}
        free_values = {key: self.values[key] for key in keys if key not in key_of_role.values()}
        titles |= _infer_positional_titles(free_values)
        for role, patterns in VARIABLE_PATTERNS.items():
            for pattern in patterns:
                free_keys = (key for key in keys if key not in key_of_role.values())
                if key := next((k for k in free_keys if re.fullmatch(pattern, titles[k])), None):
                    key_of_role.setdefault(role, key)
        return key_of_role

    def stack_matrices(self) -> Variables:
        """Return a copy in which each group of per-action arrays is stacked into one array."""
        values, key = dict(self.values), self.key_of_role.get("probability")
        groups = {key: dict(values.pop(key))} if key and isinstance(values[key], dict) else {}
        for group in groups.values():  # a mapping of matrices may also have the rewards
            values |= {k: group.pop(k) for k in list(group) if k.lower() in ("rewards", "costs")}
        for name in () if key else self.values:
            match = ACTION_VARIABLE_PATTERN.fullmatch(name)
            if match and _find_array_role(match[1]) and not self.options.is_ignored(name):
                groups.setdefault(match[1], {})[match[2]] = values.pop(name)
        key = key or next((name for name in groups if _find_array_role(name) == "probability"), "")
        if not groups.get(key):
            return self
        actions = list(groups[key])
        declared_actions = self.list_names("actions")
        if all(map(str.isdecimal, actions)) and set(actions) != set(declared_actions):
            actions.sort(key=lambda action: (len(action), action))
        elif declared_actions:
            actions = declared_actions
        for name, group in groups.items():
            if group.keys() != set(actions):
                keys, expected_keys = format_list(group), format_list(actions)
                raise ModelError(f"`{name}` has the actions {keys}, expected {expected_keys}")
            arrays = [_convert_array(group[action], f"`{name}.{action}`") for action in actions]
            values[name] = stack_matrices(arrays, f"`{name}`")
        names = {} if declared_actions else {self.key_of_role.get("actions", "actions"): actions}
        return replace(self, values=values | names)

    def get_value(self, role: str) -> Any:
        return self.values[self.key_of_role[role]] if role in self.key_of_role else None

    def describe_variable(self, role: str) -> str:
        return f"`{self.key_of_role[role]}`"

    def list_skipped_keys(self, roles: Collection[str] = VARIABLE_PATTERNS) -> list[str]:
        """Return the names of the variables that have none of `roles`.

        Raise ModelError if such a variable is neither ignored nor a comment.
        """
        if "probability" in roles and "probability" not in self.key_of_role:
            raise ModelError(
                f"{self.name} has no transitions: it has {format_list(self.values) or 'nothing'}",
                hint=t"name them P, T or transitions,"
                t" or pass {Option('columns', 'probability=NAME')}",
            )
        used_keys = set(map(self.key_of_role.get, roles))
        unused_keys = [key for key in self.values if key not in used_keys]
        keys = [key for key in unused_keys if not self.options.is_ignored(key)]
        if keys := [k for k in keys if not re.fullmatch(METADATA_PATTERN, normalize_title(k))]:
            hint = suggest_roles(keys[0], "reward", "cost")
            if len(keys) > 1:
                option = Option("columns", f"ignore={','.join(keys)}")
                hint = t"pass {option}, or give one of them a role"
            raise ModelError(f"{self.name} has the unknown variable {format_list(keys)}", hint=hint)
        return unused_keys

    def list_names(self, role: str) -> list[str]:
        """Return the names in the variable for `role`; [] for a missing variable or a count."""
        if _get_count(value := self.get_value(role)) is not None or value is None:
            return []
        items = value.ravel() if isinstance(value, np.ndarray) else value
        items = validators.validate_list(items, self.describe_variable(role))
        return validators.validate_names(map(_format_name, items), role.removesuffix("s"))

    @property
    def amount_roles(self) -> list[str]:
        """The roles among "reward" and "cost" that have a variable."""
        return [role for role in DIRECTION_OF_ROLE if role in self.key_of_role]

    def find_table(self) -> Numbers | None:
        """Return the `probability` array if each row is a transition, and otherwise None."""
        self.list_skipped_keys()
        array = self._get_array("probability")
        if self._layout or "state" in self.key_of_role or isinstance(array, coo_array):
            return None
        reward_shapes = [self._get_array(role).shape for role in self.amount_roles]
        if array.ndim != 2 or array.shape in reward_shapes:
            return None
        is_declared = self.options.estimate or self.options != self.options.drop_column_numbers()
        return array if is_declared or is_transition_table(array, self.name) else None

    def read_probabilities(self) -> TransitionList:
        self.list_skipped_keys()
        array, layout = self._get_array("probability"), self._layout
        if array.ndim not in (2, 3):
            variable = self.describe_variable("probability")
            raise ModelError(f"{variable} has the shape {array.shape}, expected 2 or 3 dimensions")
        if "state" in self.key_of_role:
            transitions = self._read_pair_form(coo_array(array))
        elif isinstance(array, coo_array) and array.ndim == 3 and not layout:  # a matrix per action
            transitions = read_transition_array(array, self.name, "pymdptoolbox")
            transitions = orient_matrices(replace(transitions, layout=UNORIENTED), None)
        else:
            entries = coo_array(array)
            transitions = read_transition_array(entries, self.name, layout, self.index_base)
        return self.apply_settings(self.apply_names(transitions))

    def apply_names(self, transitions: TransitionList) -> TransitionList:
        """Return `transitions` with its numbered states and actions named by the variables."""
        names: dict[str, Any] = {}
        for role in COUNT_ROLES:
            names[role] = self.list_names(role) or getattr(transitions, role)
            if len(names[role]) != (expected_count := len(getattr(transitions, role))):
                variable = self.describe_variable(role)
                raise ModelError(
                    f"{variable} has {len(names[role]):,} names, expected {expected_count:,}"
                )
        return replace(transitions, **names)

    def add_array_rewards(self, transitions: TransitionList, role: str) -> TransitionList:
        array, direction = self._get_array(role), DIRECTION_OF_ROLE[role]
        if "state" in self.key_of_role and isinstance(array, np.ndarray):
            keys = dict(zip(("state", "action"), self._pair_indices, strict=True))
            if array.size == len(keys["state"]):
                return add_rewards(transitions, keys, array.ravel().astype(float), direction)
        layout = transitions.layout
        if isinstance(array, coo_array) and array.ndim == 3:  # a matrix per action
            is_by_column = is_transposed(layout) and array.shape[2] > 1
            transitions = replace(transitions, layout="pymdptoolbox" + "-transposed" * is_by_column)
        transitions = add_reward_array(transitions, array, direction, self.describe_variable(role))
        return replace(transitions, layout=layout)

    def apply_settings(self, transitions: TransitionList) -> TransitionList:
        """Return `transitions` with the objective, start and terminal variables applied.

        Raise ModelError if a declared state or action count differs from `transitions`.
        """
        for kind, count_role in COUNT_ROLES.items():
            actual_count = len(getattr(transitions, kind))
            for role in kind, count_role:
                if (declared_count := _get_count(self.get_value(role))) not in (
                    None,
                    actual_count or 1,
                ):
                    message = (
                        f"is {declared_count}, and the transitions have {actual_count:,} {kind}"
                    )
                    raise ModelError(f"{self.describe_variable(role)} {message}")
        settings = {r: _get_scalar(self.get_value(r)) for r in ("gamma", "horizon", "title")}
        title = settings["title"] and validators.validate_string(settings["title"], "the title")
        transitions = replace(
            transitions,
            objective=parse_objective(settings),
            annotations=replace(transitions.annotations, title=title),
            start_probabilities=self._parse_start(transitions),
        )
        if (value := self.get_value("terminal")) is not None:
            items = _list_items(value)
            is_mask = len(items) == len(transitions.states) and all(x in (0, 1) for x in items)
            states = np.flatnonzero(items) if is_mask else self._find_states(transitions, items)
            retained_indices = np.flatnonzero(~np.isin(transitions.state, states))
            transitions = transitions.select_transitions(retained_indices)
        if skipped_keys := self.list_skipped_keys():
            return transitions.add_description(f"skipped {format_list(skipped_keys)}")
        return transitions

    @property
    def _layout(self) -> str | None:
        """`options.layout`, or else NEXT_STATES if the variable name denotes next states."""
        title = normalize_title(self.key_of_role["probability"])
        return self.options.layout or (
            NEXT_STATES if re.fullmatch(NEXT_STATE_PATTERN, title) else None
        )

    def _get_array(self, role: str) -> Array:
        return _convert_array(self.get_value(role), self.describe_variable(role))

    @cached_property
    def _pair_indices(self) -> tuple[Indices, Indices]:
        """The state and action indices of each row of P, in QuantEcon's pair form."""
        shape = self._get_array("probability").shape
        if len(shape) != 2 or "action" not in self.key_of_role:
            variable = self.describe_variable("state")
            raise ModelError(f"{variable} requires `a_indices`, and a matrix P")

        def convert_variable(role: str, upper_bound: int) -> Indices:
            values = convert_to_dense(self.get_value(role), self.describe_variable(role)).ravel()
            indices = values - self.index_base
            return convert_indices(indices, self.key_of_role[role], shape[0], upper_bound)

        state = convert_variable("state", shape[1])
        return state, convert_variable("action", limits.MAX_ACTION_NAMES)

    def _read_pair_form(self, matrix: coo_array) -> TransitionList:
        state, action = self._pair_indices
        rows, next_state = matrix.coords
        names = range(matrix.shape[1]), range(action.max(initial=-1) + 1)
        cells = state[rows], action[rows], next_state
        transitions = create_transition_list(*names, cells, matrix.data.astype(float))
        transitions = replace(transitions, tolerance=get_sum_tolerance(matrix.dtype))
        return transitions.add_description("a matrix with a row per state-action pair")

    def _parse_start(self, transitions: TransitionList) -> Vector | None:
        """Return the initial distribution from the `start` variable, or None without one."""
        if (start := self.get_value("start")) is None:
            return None
        name, state_count = self.describe_variable("start"), len(transitions.states)
        probabilities = np.zeros(state_count)
        if isinstance(start, Mapping):
            weights = [validators.validate_number(value, name) for value in start.values()]
            probabilities[self._find_states(transitions, list(start))] = weights
        elif isinstance(state := _get_scalar(start), str | int | float):
            probabilities[self._find_states(transitions, [state])] = 1
        elif (probabilities := convert_to_dense(start, name).ravel()).size != state_count:
            raise validators.create_value_error(name, "a state, or a probability for each", start)
        return probabilities

    def _find_states(self, transitions: TransitionList, state_identifiers: list[Any]) -> Indices:
        """Return the indices of `state_identifiers`, matched by name or else by number."""
        names = list(map(_format_name, state_identifiers))
        index_names = map(str, range(self.index_base, self.index_base + len(transitions.states)))
        index_of_name = validators.build_index_map(map(str, transitions.states))
        if self.index_base and isinstance(transitions.states, range):
            index_of_name = validators.build_index_map(index_names)
        elif not any(map(str.isdecimal, index_of_name)):
            index_of_name |= validators.build_index_map(index_names)
        return validators.lookup_indices(names, index_of_name, "state")


def _find_array_role(key: str) -> str | None:
    patterns = {r: "|".join(VARIABLE_PATTERNS[r]) for r in ("probability", *DIRECTION_OF_ROLE)}
    return next((r for r, pattern in patterns.items() if re.fullmatch(pattern, key.lower())), None)


def _infer_positional_titles(values: Mapping[str, Any]) -> dict[str, str]:
    """Return titles for the arrays that `np.savez` names `arr_0`, `arr_1` and so on.

    The probabilities are first, unless only a later array has three axes and no entry above 1.
    """
    keys = [key for key in values if re.fullmatch(r"arr_\d", key) and hasattr(values[key], "ndim")]
    scalar_keys = [key for key in keys[1:] if not values[key].ndim]
    keys = [key for key in keys if key not in scalar_keys]
    tensors = {
        k: array for k in keys if (array := values[k]).ndim == 3 and array.dtype.kind in "biuf"
    }
    probability_keys = [
        k for k, array in tensors.items() if array.size and 0 <= array.min() <= array.max() <= 1
    ]
    keys.sort(key=lambda key: key not in probability_keys)
    return dict(zip(keys, "pr", strict=False)) | dict.fromkeys(scalar_keys[:1], "gamma")


def _convert_array(value: Any, name: str) -> Array:
    if not isinstance(value, coo_array):
        is_integer = isinstance(value, np.ndarray) and value.dtype.kind in "iu"
        return value if is_integer else convert_to_dense(value, name)
    if value.dtype.kind not in "biuf":
        raise validators.create_value_error(name, "an array of real numbers", value)
    return value


def _list_items(value: Any) -> list[Any]:
    items = value.ravel().tolist() if isinstance(value, np.ndarray) else value
    return items if isinstance(items, list) else [items]


def _get_scalar(value: Any) -> Any:
    """Unwrap an array `value` of size 1; return any other `value` unchanged."""
    if not isinstance(value, np.ndarray) or value.size != 1:
        return value
    return value.flat[0] if value.dtype.kind == "f" else value.item()


def _get_count(value: Any) -> object:
    scalar = _get_scalar(value)
    return scalar if type(scalar) is int or isinstance(scalar, float | np.floating) else None


def _format_name(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    text = str(tuple(value) if isinstance(value, list) else value).strip()
    return text.removesuffix(".0") if isinstance(value, float) else text
