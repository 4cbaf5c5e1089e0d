"""The public functions `solve`, `solve_properties` and `evaluate`."""

from collections.abc import Collection
from dataclasses import replace
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from mdpl.analysis.values import StageSelector, compute_optimal_result, compute_policy_result
from mdpl.api.arguments import create_missing_horizon_error, is_integer, validate_sweeps
from mdpl.api.queries import ObjectiveOptions, select_properties
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.queries import Answer, Answers, Query
from mdpl.core.results import Evaluation, Result, Valuation
from mdpl.core.validators import validate_positive_number
from mdpl.linalg.arrays import Number
from mdpl.solvers.methods.registry import METHODS
from mdpl.solvers.task import Task
from mdpl.support.errors import NoAnswerError, OptionError, create_unknown_value_error
from mdpl.support.files import PathLike
from mdpl.support.limits import MAX_REWARD
from mdpl.support.messages import Option
lazy from mdpl.analysis.policies import PolicyLike
lazy from mdpl.analysis.warm_start import resolve_warm_start

# On a Markov chain, policy iteration is one linear solve and value iteration is repeated sweeps.
EVALUATION_ALIASES = {"direct": "policy-iteration", "iterative": "value-iteration"}
REQUIRED_METHOD_BY_CRITERION = {"finite-horizon": "value-iteration", "average": "policy-iteration"}


def solve(
    model: Model,
    *,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    property: str | None = None,
    properties: PathLike | None = None,
    reach: str | None = None,
    avoid: str | None = None,
    minimize: bool = False,
    tol: float = 1e-6,
    exact: bool = False,
    method: str = "auto",
    sweeps: int | None = None,
    stage: int | str | None = None,
    initial: Valuation | ArrayLike | None = None,
    temperature: Number | None = None,
) -> Result:
    """Return v*, q*, an optimal policy and all tied actions of `model`, with an error bound.

    The options are those of `mdpl solve`. `initial` is an earlier result, or one value per state,
    used as a warm start. `initial` affects the running time, but not the error bound's validity.
    """

    def compute_result(model: Model, objective: Objective, tolerance: float) -> Result:
        _validate_solver_options(model, objective, method, exact)
        sweep_count = validate_sweeps(sweeps, method)
        stage_selector = _validate_stage(stage, objective)
        model = model.exact if exact else model
        task = Task.from_model(model, objective, tolerance, method, sweep_count)
        if initial is not None:
            task = replace(task, initial_values=resolve_warm_start(model, objective, initial))
        return compute_optimal_result(task, stage_selector)

    options = ObjectiveOptions(
        gamma, horizon, average, reach, avoid, minimize, _validate_temperature(temperature)
    )
    model = select_properties(model, property, properties)
    tolerance = validate_positive_number("tol", tol)
    return options.compute_result(model, tolerance, compute_result, is_optimum=True)


def solve_properties(model: Model, properties: PathLike | None = None, **options: Any) -> Answers:
    """Return the result of each property in the file `properties`, or else of `model.queries`.

    A property that is invalid or unsupported has the result None, and its error is in `notes`.
    The other options are those of `solve`.
    """
    model = select_properties(model, options.pop("property", None), properties)
    if not model.queries:
        raise OptionError(t"the model has no properties, so {Option('properties')} is required")

    def answer_query(query: Query) -> Answer:
        try:
            answer = solve(replace(model, queries=(query,)), **options).answer
        except NoAnswerError as error:
            return Answer(query.name, str(query.objective), notes=error.diagnostics)
        assert answer
        return answer

    answers = (item if isinstance(item, Answer) else answer_query(item) for item in model.queries)
    return Answers(len(model.states), tuple(answers))


def evaluate(
    model: Model,
    policy: PolicyLike = "uniform",
    *,
    epsilon: Number = 0,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    property: str | None = None,
    properties: PathLike | None = None,
    reach: str | None = None,
    avoid: str | None = None,
    minimize: bool = False,
    tol: float = 1e-6,
    exact: bool = False,
    method: str = "auto",
    stage: int | str | None = None,
    compare: bool = True,
) -> Evaluation:
    """Return vπ, qπ and the greedy improvement of `policy`; if `compare`, also its gap from v*."""

    def compute_result(model: Model, objective: Objective, tolerance: float) -> Evaluation:
        _validate_method(method, [*METHODS, *EVALUATION_ALIASES], objective)
        stage_selector = _validate_stage(stage, objective)
        solver_method = EVALUATION_ALIASES.get(method, method)
        task = Task.from_model(model.exact if exact else model, objective, tolerance, solver_method)
        return compute_policy_result(task, policy, epsilon, stage_selector, compare=compare)

    options = ObjectiveOptions(gamma, horizon, average, reach, avoid, minimize)
    model = select_properties(model, property, properties)
    tolerance = validate_positive_number("tol", tol)
    result = options.compute_result(model, tolerance, compute_result, is_optimum=False)
    if method != "auto" and method not in EVALUATION_ALIASES:
        return result
    is_direct = result.method == EVALUATION_ALIASES["direct"]
    return replace(result, method="direct" if is_direct else "iterative")


def _validate_temperature(temperature: object) -> float | None:
    """Validate `temperature` and return a float, or None if `temperature` is None or 0."""
    if temperature is None:
        return None
    if isinstance(temperature, bool) or not (
        isinstance(temperature, Real) and 0 <= float(temperature) <= MAX_REWARD
    ):
        raise OptionError(
            t"{Option('temperature')} must be a number from 0 to {MAX_REWARD:g}, got {temperature}"
        )
    return float(temperature) or None


def _validate_solver_options(model: Model, objective: Objective, method: str, exact: bool) -> None:
    """Reject a `method` or `exact` that the temperature or a model extension excludes."""
    if objective.temperature and (exact or method != "auto"):
        option = Option("exact", True) if exact else Option("method", method)
        raise OptionError(t"{option} cannot be combined with {Option('temperature')}")
    if exact:
        model.reject_extensions(t"{Option('exact', True)}", "metric", "stage", "minimize")
    if model.constraints and method == "linear-program":
        return
    _validate_method(method, METHODS, objective)
    if method != "auto" and (model.constraints or objective.horizon is None):
        model.reject_extensions(t"{Option('method', method)}", "metric")


def _validate_method(method: object, methods: Collection[str], objective: Objective) -> None:
    if not isinstance(method, str) or method not in methods:
        raise create_unknown_value_error("method", str(method), methods)
    required_method = REQUIRED_METHOD_BY_CRITERION.get(objective.criterion)
    if required_method and EVALUATION_ALIASES.get(method, method) not in ("auto", required_method):
        if method in EVALUATION_ALIASES:
            required_method = next(
                alias for alias, name in EVALUATION_ALIASES.items() if name == required_method
            )
        raise NoAnswerError(
            f"the method {method} does not support the {objective.criterion} criterion",
            hint=t"use {Option('method', required_method)},"
            t" or the default, {Option('method', 'auto')}",
        )


def _validate_stage(stage: object, objective: Objective) -> StageSelector:
    if stage is None:
        return None
    if (horizon := objective.horizon) is None:
        raise create_missing_horizon_error(stage)
    if stage == "all":
        return "all"
    if not is_integer(stage) or not 0 <= int(stage) <= horizon:
        raise OptionError(
            t"{Option('stage')} must be `all` or an integer from 0 to {horizon}, got {stage!r}"
        )
    return int(stage)
