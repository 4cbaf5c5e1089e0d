"""Conversion of solutions to results. This is where the objective's direction is applied."""

import math

import numpy as np

from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.results import Evaluation, Result, StageValuation, Subject, Valuation
from mdpl.core.solution import Certificate, Solution
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Numbers
from mdpl.solvers.messages import create_tolerance_warning
from mdpl.solvers.task import Task

START_ROUNDING_ULPS = 20  # a probability's conversion and product, and a block of NumPy's sum


def build_result[ResultType: Result](
    result_type: type[ResultType],
    task: Task,
    solutions: list[Solution],
    stage: int | str | None,
    caption: str,
) -> ResultType:
    """Convert the `solutions` of `task` to a `result_type`, in the objective's direction.

    `solutions` has one entry, or one per stage if `stage` is "all".
    """
    is_randomized = solutions[0].policy is not None  # such an optimum need not be greedy
    subject: Subject = "policy" if result_type is Evaluation or is_randomized else "optimal"
    if not np.count_nonzero(task.model.action_of_choice != CHANCE_ACTION):
        caption = "State values"
    first_solution = solutions[0]
    error_bound = max(solution.certificate.error_bound for solution in solutions)
    meets_tolerance = all(solution.certificate.meets_tolerance for solution in solutions)
    notes = () if meets_tolerance else (create_tolerance_warning(task, error_bound),)
    error_bound = max(error_bound, _bound_start_error(task.model, first_solution.certificate))
    stage_solutions = solutions if stage == "all" and task.objective.horizon else []
    first_stage = 0 if stage is None or stage == "all" else int(stage)
    return result_type(
        **vars(_build_valuation(task, first_solution, subject, caption)),
        method=first_solution.method,
        iterations=int(first_solution.iteration_count),
        error_bound=task.mdp.arithmetic.convert(error_bound),
        errors=first_solution.certificate.errors,
        notes=first_solution.notes + notes,
        metric_values=first_solution.metrics,
        constraint_prices=tuple(map(task.model.direction.apply, first_solution.shadow_prices)),
        stage=None if task.objective.horizon is None else first_stage,
        stages=tuple(
            StageValuation(
                **vars(_build_valuation(task, solution, subject, f"Stage {index}")), stage=index
            )
            for index, solution in enumerate(stage_solutions)
        ),
    )


def _bound_start_error(model: Model, certificate: Certificate) -> float:
    """Bound the error of `start_value`, a mean of the values under rounded probabilities.

    For the computed p, the true p* and any m, p·v − p*·v = (p − p*)·(v − m) + m (Σp − 1).
    """
    if model.start_probabilities is None or model.arithmetic.is_exact:
        return 0.0
    states = np.flatnonzero(model.start_probabilities)
    relative_error, omitted_mass = model.start_errors
    probabilities, values = model.start_probabilities[states], certificate.values[states]
    if (len(states) == 1 and not omitted_mass) or not np.isfinite(values).all():
        return 0.0
    mean, rounding_ulps = probabilities @ values, math.log2(len(states)) + START_ROUNDING_ULPS
    errors = (
        certificate.errors[states]
        + relative_error * abs(values - mean)
        + rounding_ulps * FLOAT.epsilon * abs(values)
    )
    error_bound = probabilities @ errors + abs(mean * (probabilities.sum() - 1))
    if omitted_mass:
        error_bound += (
            2 * omitted_mass * abs(certificate.values[np.isfinite(certificate.values)]).max()
        )
    return float(error_bound)


def convert_to_reported_values(model: Model, numbers: Numbers) -> Numbers:
    """Convert maximized `numbers` to the direction and the number type of `model`."""
    return model.arithmetic.convert_array(model.direction.apply(numbers))


def _build_valuation(task: Task, solution: Solution, subject: Subject, caption: str) -> Valuation:
    model, certificate = solution.model or task.model, solution.certificate
    return Valuation(
        model=model,
        objective=task.objective,
        subject=subject,
        caption=caption,
        values=convert_to_reported_values(model, certificate.values),
        q=convert_to_reported_values(model, certificate.q),
        policy=solution.get_policy(model.tensors),
        greedy=certificate.greedy_mask,
        bias=None if solution.bias is None else convert_to_reported_values(model, solution.bias),
    )
