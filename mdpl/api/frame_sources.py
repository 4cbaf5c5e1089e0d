"""Validates the method of `steps` and its options, and creates the matching `FrameSource`."""

import math
from typing import Any

from mdpl.analysis.frames.learner_source import LearnerFrameSource
from mdpl.analysis.frames.solver_source import SolverFrameSource
from mdpl.analysis.frames.solver_trace import SYNCHRONOUS_METHODS, TRACEABLE_METHODS
from mdpl.analysis.frames.source import FrameSource
from mdpl.analysis.initial_values import InitialLike, read_initial_table, resolve_initial_values
from mdpl.analysis.policies import PolicyLike
from mdpl.api.arguments import validate_sweeps
from mdpl.api.learning import create_learning_setups
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.learning.hyperparameters import HYPERPARAMETERS
from mdpl.learning.registry import LEARNERS
from mdpl.linalg.arrays import Number
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option

SHARED_OPTIONS = ("initial", "policy", "epsilon")
SOLVER_OPTIONS = (*SHARED_OPTIONS, "sweeps")
LEARNER_OPTIONS = (
    *SHARED_OPTIONS,
    *("by", "episodes", "given", "max_steps", "change", "seed"),
    *HYPERPARAMETERS,
)


def create_frame_source(
    model: Model, objective: Objective, method: object, options: dict[str, Any]
) -> FrameSource:
    """Return the source for `method`. A value of None in `options` selects the default."""
    model.reject_extensions("`steps`", "metric", "minimize")
    methods = [*TRACEABLE_METHODS, *LEARNERS]
    if method not in methods and not hasattr(method, "update"):  # as a user-defined learner has
        raise create_unknown_value_error("method", str(method), methods)
    if method not in SYNCHRONOUS_METHODS:
        model.reject_extensions(t"`steps` with {Option('method', str(method))}", "metric")
    is_solver = isinstance(method, str) and method in TRACEABLE_METHODS
    if objective.is_average and is_solver:
        raise OptionError(
            "`steps` does not support the average criterion for solvers",
            hint=t"pass {Option('gamma')} or {Option('horizon')}",
        )
    options = {name: value for name, value in options.items() if value is not None}
    supported_names = SOLVER_OPTIONS if is_solver else LEARNER_OPTIONS
    if unsupported_names := sorted(options.keys() - supported_names):
        raise OptionError(t"{Option(unsupported_names[0])} is not an option of the method {method}")
    if is_solver:
        return _create_solver_source(model, objective, str(method), **options)
    return _create_learner_source(model, objective, method, **options)


def _create_solver_source(
    model: Model,
    objective: Objective,
    method: str,
    *,
    initial: InitialLike | None = None,
    policy: PolicyLike | None = None,
    epsilon: Number | str = 0,
    sweeps: int | None = None,
) -> SolverFrameSource:
    has_policy = policy is not None or bool(epsilon)
    if has_policy and method in ("value-iteration", "gauss-seidel"):
        raise OptionError(
            t"{method} does not take {Option('policy')} or {Option('epsilon')}",
            hint=t"use {Option('method', 'policy-evaluation')} or policy-iteration",
        )
    if has_policy and initial is not None and method == "policy-iteration":
        raise OptionError(t"{method} takes {Option('policy')} or {Option('initial')}, not both")
    if isinstance(epsilon, str):
        raise OptionError(t"{Option('epsilon')} must be a number from 0 to 1, got `{epsilon}`")
    if objective.horizon is not None and method not in SYNCHRONOUS_METHODS:
        raise OptionError(
            f"the method {method} does not support a finite horizon",
            hint=t"use {' or '.join(SYNCHRONOUS_METHODS)}, or {Option('horizon', math.inf)}",
        )
    return SolverFrameSource(
        model=model,
        objective=objective,
        method=method,
        policy=policy,
        epsilon=epsilon,
        initial_values=None if initial is None else resolve_initial_values(model, initial),
        sweeps=validate_sweeps(sweeps, method),
    )


def _create_learner_source(
    model: Model, objective: Objective, method: object, *, by: str = "update", **options: Any
) -> LearnerFrameSource:
    if model.arithmetic.is_exact:
        raise OptionError(
            t"learners use floating-point arithmetic, so {Option('exact', True)} is not supported"
        )
    if by not in ("update", "episode"):
        raise create_unknown_value_error("frame unit", by, ["update", "episode"])
    if isinstance(options.get("initial"), list | tuple):  # here it has a value per state
        options["initial"] = read_initial_table(model, options["initial"]).values
    setup, *other_setups = create_learning_setups(
        model, objective, [method], is_length_known="episodes" in options, **options
    )
    if other_setups:
        first_configuration, second_configuration = (
            setup.configuration,
            other_setups[0].configuration,
        )
        differing_names = (
            key
            for key, value in second_configuration.values.items()
            if first_configuration.values.get(key) is not value
        )
        name = next(
            (name for name in differing_names if name in first_configuration.specified), "explore"
        )
        raise OptionError(t"`steps` traces a single run, so {Option(name)} takes one value")
    return LearnerFrameSource(setup, "update" if by == "update" else "episode")
