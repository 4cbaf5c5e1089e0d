"""Constrained MDPs: the linear program over occupancy measures, by column generation.

A column is a deterministic policy. The master program finds the best mixture of the known columns,
and its dual prices define the reward of an ordinary MDP, whose optimum is the next column. By weak
duality, that optimum also bounds the value of every policy that meets the constraints.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple, override

import numpy as np
from scipy.optimize import linprog

from mdpl.analysis.chains.mixtures import Rules, mix_policies
from mdpl.analysis.metrics import create_weighted_task, evaluate_rules
from mdpl.core.extensions import BoundedValues
from mdpl.core.model import Model, StageModels
from mdpl.core.solution import Solution
from mdpl.linalg.arithmetic import FLOAT
from mdpl.linalg.arrays import Vector
from mdpl.solvers.dispatch import solve_model
from mdpl.solvers.task import Task
from mdpl.solvers.truncation import solve_with_tails
from mdpl.support import progress
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option

METHOD_NAME = "linear-program"
MAX_COLUMNS = 2_000
TOLERANCE_FRACTION = 1e-3  # of the requested tolerance, for each MDP and each evaluation
MIN_ROW_SCALE = 1e-6  # of a constraint in the master program, relative to its largest entry
HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def solve_constrained(task: Task, stages: range | None) -> list[Solution]:
    """Solve the constrained MDP of `task` at `stages`, under the initial distribution."""
    if task.model.stage_models:  # the policies take memory per stage anyway
        task = replace(task, model=replace(task.model, stage_models=_CachedStageModels(task.model)))
    return _ColumnGenerator(task).solve_stages(stages)


class _Column(NamedTuple):
    rules: Rules
    expected_totals: Vector  # of each quantity, from the start
    errors: Vector


class _Optimum(NamedTuple):
    mixture: Vector  # the weight of each column
    dual_prices: Vector  # of each quantity's lower bound
    total: float


class _ColumnGenerator:
    """Solves the constrained MDP of `task` by column generation.

    Quantity 0 is the reward. Quantity k is a constrained metric, negated for <=.
    """

    def __init__(self, task: Task) -> None:
        self._requested_tolerance = task.tolerance
        self._task = replace(task, tolerance=TOLERANCE_FRACTION * task.tolerance)
        self._constraints = constraints = task.model.constraints
        self._quantity_names = [task.objective.reward_name, *(item.metric for item in constraints)]
        self._signs = np.array([1, *(1 if item.relation == ">=" else -1 for item in constraints)])
        self._lower_bounds = self._signs * np.array([0, *(item.bound for item in constraints)])
        self._attained_bounds = self._lower_bounds.copy()  # relaxed by at most the error bound
        self._columns: list[_Column] = []

    def solve_stages(self, stages: range | None) -> list[Solution]:
        task, constraint_count = self._task, len(self._constraints)
        self._columns.append(self._generate_column(np.eye(constraint_count + 1)[0])[0])
        for quantity_index in range(1, constraint_count + 1):
            self._satisfy_constraint(quantity_index)
        optimum, upper_bound = self._maximize_quantity(0, constraint_count)
        active_columns = np.flatnonzero(optimum.mixture > 0)
        rules = mix_policies(
            task, [self._columns[i].rules for i in active_columns], optimum.mixture[active_columns]
        )
        gap, tolerance = self._verify_policy(rules, upper_bound)
        solutions = evaluate_rules(task, stages, rules.__getitem__)
        dual_prices = tuple((0 - self._signs * optimum.dual_prices)[1:].tolist())
        initial_state_mask = task.model.initial_distribution > 0

        def complete_solution(solution: Solution) -> Solution:
            certificate = solution.certificate
            tolerances = (
                certificate.tolerances / TOLERANCE_FRACTION + tolerance * initial_state_mask
            )
            errors = certificate.errors + gap * initial_state_mask
            greedy_mask = solution.get_policy(task.mdp) > 0  # the best q may be infeasible
            certificate = replace(
                certificate, errors=errors, tolerances=tolerances, greedy_mask=greedy_mask
            )
            return replace(
                solution,
                certificate=certificate,
                method=METHOD_NAME,
                iteration_count=len(self._columns),
                shadow_prices=dual_prices,
            )

        return list(map(complete_solution, solutions))

    def _satisfy_constraint(self, quantity_index: int) -> None:
        """Add columns until constraints 1 to `quantity_index` hold, or raise NoAnswerError."""
        total = self._maximize_quantity(quantity_index, quantity_index - 1)[0].total
        lower_bound = self._lower_bounds[quantity_index]
        if lower_bound - total <= self._bound_total_error(quantity_index):
            self._attained_bounds[quantity_index] = min(lower_bound, total)
            return
        *earlier_constraints, constraint = self._constraints[:quantity_index]
        earlier_text = ", ".join(f"`{item}`" for item in earlier_constraints)
        condition = f" together with {earlier_text}" if earlier_text else ""
        raise NoAnswerError(
            f"no policy meets the constraint `{constraint}`{condition}:"
            f" the best attainable value is {self._signs[quantity_index] * total:z.9g}"
        )

    def _maximize_quantity(
        self, quantity_index: int, constraint_count: int
    ) -> tuple[_Optimum, float]:
        """Maximize quantity `quantity_index` under `constraint_count` constraints, with a bound.

        For a constraint's quantity, stop as soon as its lower bound is attained.
        """
        while len(self._columns) < MAX_COLUMNS:
            progress.report_progress("column generation", len(self._columns))
            optimum = self._solve_master_program(quantity_index, constraint_count)
            if quantity_index and optimum.total >= self._lower_bounds[quantity_index]:
                return optimum, np.inf
            weights = optimum.dual_prices + np.eye(len(self._quantity_names))[quantity_index]
            column, bound = self._generate_column(weights)
            best_total = max(weights @ item.expected_totals for item in self._columns)
            if weights @ (column.expected_totals - 2 * column.errors) <= best_total:
                magnitude = optimum.dual_prices @ np.abs(self._lower_bounds)
                rounding_error = len(weights) * FLOAT.epsilon * magnitude
                return optimum, float(
                    bound - optimum.dual_prices @ self._lower_bounds + rounding_error
                )
            self._columns.append(column)
        raise NoAnswerError(f"column generation did not converge within {MAX_COLUMNS:,} policies")

    def _solve_master_program(self, quantity_index: int, constraint_count: int) -> _Optimum:
        expected_totals = np.array([column.expected_totals for column in self._columns]).T
        lower_bounds = self._attained_bounds[1 : constraint_count + 1]
        shortfalls = lower_bounds[:, None] - expected_totals[1 : constraint_count + 1]
        objective = expected_totals[quantity_index]
        # The tolerances of HiGHS are absolute, so each row is scaled to its bound.
        scales = np.maximum(np.abs(lower_bounds), MIN_ROW_SCALE * np.abs(shortfalls).max(axis=1))
        scales = np.where(scales > 0, scales, 1)
        objective_scale = float(np.ptp(objective)) or 1.0
        result = linprog(
            (objective.max() - objective) / objective_scale,
            A_ub=shortfalls / scales[:, None],
            b_ub=np.zeros(constraint_count),
            A_eq=np.ones((1, len(objective))),
            b_eq=np.ones(1),
            method="highs-ds",
            options=HIGHS_OPTIONS,  # type: ignore[call-overload]
        )
        if not result.success:
            raise NoAnswerError(f"HiGHS could not solve the constraints: {result.message}")
        dual_prices, mixture = np.zeros(len(expected_totals)), np.maximum(result.x, 0)
        dual_prices[1 : constraint_count + 1] = (
            np.maximum(-result.ineqlin.marginals, 0) * objective_scale / scales
        )
        return _Optimum(mixture, dual_prices, float(objective @ mixture))

    def _generate_column(self, weights: Vector) -> tuple[_Column, float]:
        """Return the optimal policy for the quantities weighted by `weights`, and a value bound."""
        combination = dict.fromkeys(self._quantity_names, 0.0)
        for name, weight in zip(self._quantity_names, self._signs * weights, strict=True):
            combination[name] += float(weight)
        task = create_weighted_task(self._task, combination)
        horizon, bound = task.objective.horizon, None
        stages = None if horizon is None else range(max(horizon, 1))
        # At γ = 1, an improper policy may have infinite totals, which no mixture can use.
        is_total = task.objective.criterion == "total"
        for requires_termination in (False, True) if is_total else (False,):
            solutions = solve_with_tails(
                replace(task, requires_termination=requires_termination),
                lambda task: solve_model(task, stages),
            )
            bound = sum(self._compute_start_value(solutions[0])) if bound is None else bound
            column = self._evaluate_rules([item.get_policy(task.mdp) for item in solutions])
            if np.isfinite(column.expected_totals).all():
                return column, bound
        raise NoAnswerError(
            "a `constraint` at gamma 1 requires finite totals, and an optimal policy has none",
            hint=t"pass {Option('gamma')}, {Option('horizon')} or {Option('average', True)}",
        )

    def _evaluate_rules(self, rules: Rules) -> _Column:
        stages = None if self._task.objective.horizon is None else range(1)

        @cache
        def evaluate_total(name: str) -> tuple[float, float]:
            task = create_weighted_task(self._task, {name: 1})
            return self._compute_start_value(evaluate_rules(task, stages, rules.__getitem__)[0])

        expected_totals, errors = np.array(list(map(evaluate_total, self._quantity_names))).T
        return _Column(rules, self._signs * expected_totals, errors)

    def _compute_start_value(self, solution: Solution) -> tuple[float, float]:
        """Return the value of `solution` under the initial distribution, and its error bound."""
        initial_distribution, certificate = (
            self._task.model.initial_distribution,
            solution.certificate,
        )
        states = np.flatnonzero(initial_distribution)
        values, errors = certificate.values[states], certificate.errors[states]
        errors = errors + (len(states) + 4) * FLOAT.epsilon * np.abs(values)
        with np.errstate(invalid="ignore"):
            return float(initial_distribution[states] @ values), float(
                initial_distribution[states] @ errors
            )

    def _bound_total_error(self, quantity_index: int) -> float:
        return 2 * max(float(column.errors[quantity_index]) for column in self._columns)

    def _verify_policy(self, rules: Rules, upper_bound: float) -> tuple[float, float]:
        """Return the gap of `rules` to `upper_bound` and its tolerance, or raise NoAnswerError."""
        _, expected_totals, errors = self._evaluate_rules(rules)
        scale = max(abs(float(column.expected_totals[0])) for column in self._columns)
        gap = max(upper_bound - expected_totals[0] + errors[0], 0)
        margins = errors + self._requested_tolerance * np.abs(self._lower_bounds)
        margins += [
            self._bound_total_error(quantity_index) for quantity_index in range(len(margins))
        ]
        is_feasible = (expected_totals + margins >= self._lower_bounds)[1:].all()
        if is_feasible and gap <= self._requested_tolerance * max(scale, 1):
            return float(gap), self._requested_tolerance * min(scale, 1)
        raise NoAnswerError(
            "no stationary policy was found that is provably optimal under the `constraint`"
            f" and the {self._task.objective.criterion} criterion",
            hint=t"the optimum may have to select at random among recurrent classes;"
            t" pass {Option('gamma')} below 1, or {Option('horizon')}",
        )


class _CachedStageModels(StageModels):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._stage_models: dict[int, Model] = {}

    @override
    def build_model(self, stage: int) -> Model:
        if stage not in self._stage_models:
            self._stage_models[stage] = self._model.get_stage_model(stage)
        return self._stage_models[stage]

    @override
    def build_final_values(self, horizon: int) -> BoundedValues:
        return self._model.compute_final_values(horizon)
