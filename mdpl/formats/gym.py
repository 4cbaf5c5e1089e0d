"""Conversion between models and Gymnasium environments that have a transition table."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy import gymnasium

from mdpl.core import invariants, validators
from mdpl.core.annotations import Annotations
from mdpl.core.model import Model
from mdpl.core.objective import PartialObjective
from mdpl.formats.nested_tables import OUTCOME_HINT, read_nested_table
from mdpl.linalg.arrays import Vector
from mdpl.support.errors import Diagnostic, ModelError, OptionError
from mdpl.support.extras import require_extra
from mdpl.support.messages import Option
lazy from mdpl.formats.gym_environment import ModelEnvironment

type Environment = gymnasium.Env[Any, Any]

# The wrappers of Gymnasium that override `step` or `reset`, and leave their results unchanged.
TRANSPARENT_WRAPPERS = (
    *("OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)


def to_gymnasium(model: Model) -> Environment:
    """Return a Gymnasium environment that simulates `model`.

    Observations index `model.states`, and actions index `model.actions`.
    `info["action_mask"]` marks the available actions. An unavailable action is replaced by the
    first available action.
    """
    with require_extra("gym", "gymnasium"):
        environment_class = ModelEnvironment  # resolves the lazy import
    validators.validate_model(model).reject_extensions("`to_gymnasium`", "metric")
    if model.default_objective.horizon == 0:
        raise ModelError("`to_gymnasium` requires a horizon of at least 1, got horizon 0")
    return environment_class(model)


def from_gymnasium(env: Environment | str | Mapping[Any, Any] | list[Any], **options: Any) -> Model:
    """Build a model from the transition table `P` of a Gymnasium environment.

    `env` is an environment, the table itself, or an ID for `gymnasium.make(env, **options)`.
    States and actions keep their indices. A transition that terminates the episode in a
    non-absorbing state leads to an added terminal state, `terminated`.
    """
    if isinstance(env, str):
        env = _make_environment(env, options)
    elif options:
        raise OptionError(f"the option `{min(options)}` requires `env` to be an environment ID")
    if isinstance(env, Mapping | list):
        return read_nested_table(env, "P").build_model("`P`")
    table = _get_transition_table(env)
    space_sizes = len(table), int(getattr(env.action_space, "n", 0))
    states, actions = (list(map(str, range(space_size))) for space_size in space_sizes)
    transitions = read_nested_table(table, "P", states, actions)
    name_lists = {"state": transitions.states, "action": transitions.actions}
    for (kind, names), space_size in zip(name_lists.items(), space_sizes, strict=True):
        if len(names) > space_size:
            message = (
                f"`P` has the {kind} `{names[space_size]}`, expected an integer below {space_size}"
            )
            raise ModelError(message, hint=OUTCOME_HINT)
    horizon, notes = _read_time_limit(env)
    return replace(
        transitions,
        objective=PartialObjective(horizon=horizon),
        start_probabilities=_read_start_probabilities(env, len(table)),
        annotations=Annotations(title=env.spec.id if env.spec else None),
        descriptions=(),
        notes=notes,
    ).build_model("`P`")


def _make_environment(env_id: str, options: Mapping[str, Any]) -> Environment:
    with require_extra("gym", "gymnasium"):
        make_environment = gymnasium.make  # resolves the lazy import
    try:
        with warnings.catch_warnings(record=True):  # version warnings, which an error repeats
            env = make_environment(env_id, **options)
    except Exception as error:  # the constructor of an environment may raise any exception
        raise ModelError(f"Gymnasium cannot make `{env_id}`: {error}") from None
    for name, parameter in inspect.signature(type(env.unwrapped).__init__).parameters.items():
        if isinstance(parameter.default, bool) and name in options:  # any string would be true
            validators.validate_boolean(options[name], f"`{name}`")
    return env


def _get_transition_table(env: Environment) -> Any:
    """Return `env.unwrapped.P`, or raise ModelError if that table does not model `env`."""
    table = getattr(getattr(env, "unwrapped", None), "P", None)
    if not isinstance(table, Mapping | list):
        raise ModelError(
            "the environment has no transition table `env.unwrapped.P`",
            hint="FrozenLake, CliffWalking and Taxi have one",
        )
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise ModelError("Taxi's transition table does not model `fickle_passenger=True`")
    for wrapper in _iterate_wrappers(env):
        for method_name in "step", "reset":
            wrapper_class = _find_defining_class(type(wrapper), method_name)
            is_transparent = (
                wrapper_class.__module__.startswith("gymnasium.")
                and wrapper_class.__name__ in TRANSPARENT_WRAPPERS
            )
            if wrapper_class is not gymnasium.Wrapper and not is_transparent:
                raise ModelError(
                    f"the transition table does not model the wrapper {type(wrapper).__name__}",
                    hint="pass `env.unwrapped` to read the model without the wrapper",
                )
    defining_class = _find_defining_class(type(env.unwrapped), "step")
    if any(base.__module__.startswith("gymnasium.envs.") for base in defining_class.__mro__[1:]):
        raise ModelError(
            f"{defining_class.__name__} overrides `step`,"
            " which its inherited table `P` may not model",
            hint="if it does, pass `env.unwrapped.P`",
        )
    return table


def _iterate_wrappers(env: Environment) -> Iterator[Environment]:
    with require_extra("gym", "gymnasium"):
        wrapper_class = gymnasium.Wrapper  # resolves the lazy import
    while isinstance(env, wrapper_class):
        yield env
        env = env.env


def _find_defining_class(cls: type, method_name: str) -> type:
    return next((base for base in cls.__mro__ if method_name in vars(base)), object)


def _read_time_limit(env: Environment) -> tuple[int | None, tuple[Diagnostic, ...]]:
    """Return the TimeLimit of `env` as a horizon, and any TimeLimit warning.

    The horizon is None if `env` has no limit or only its registered default limit.
    """
    step_limits = [
        wrapper._max_episode_steps
        for wrapper in _iterate_wrappers(env)
        if isinstance(wrapper, gymnasium.wrappers.TimeLimit)
    ]
    if not step_limits:
        return None, ()
    registered_spec = gymnasium.registry.get(env.spec.id) if env.spec else None
    if registered_spec is None or registered_spec.max_episode_steps != min(step_limits):
        return min(step_limits), ()
    message = f"the default TimeLimit of {min(step_limits):,} steps is not part of the model"
    hint = t"{Option('horizon', min(step_limits))} applies it"
    return None, (Diagnostic(message, hint=hint, severity="warning"),)


def _read_start_probabilities(env: Environment, state_count: int) -> Vector | None:
    if (distribution := getattr(env.unwrapped, "initial_state_distrib", None)) is None:
        return None
    probabilities = np.array(distribution, dtype=float)
    if (
        probabilities.shape != (state_count,)
        or invariants.is_invalid_probability(probabilities).any()
        or invariants.is_invalid_sum(probabilities.sum())
    ):
        raise ModelError(
            f"`initial_state_distrib` is not a probability distribution over {state_count:,} states"
            f": it has shape {probabilities.shape} and sum {probabilities.sum():.12g}"
        )
    return probabilities
