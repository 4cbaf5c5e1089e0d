"""Objectives with a `Goal`, which reduce to total reward or to a finite horizon.

The states whose value follows from the graph alone are *decided*, and become terminal. A choice of
the remaining states receives the expected value of its decided successors as a reward. A terminal
state that is no target behaves as if it had a self-loop.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdpl.core.objective import Goal, Objective
from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import NO_CHOICE, SparseMDP
from mdpl.core.transforms import get_source_states, has_multiple_choices, restrict_choices
from mdpl.graph.policies import lift_choices
from mdpl.graph.qualitative import find_probability_0, find_probability_1
from mdpl.graph.search import find_choices_into, search_breadth_first, select_choices_toward
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.solvers.bellman.greedy import compute_extended_action_values, find_greedy_choices
from mdpl.solvers.bellman.tolerance import MIN_SCALE
from mdpl.solvers.infinite_horizon import solve_task
from mdpl.solvers.task import Task
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option
lazy from mdpl.solvers.criteria.finite_horizon import StagePolicy, solve_stages

# An undecided probability is strictly between these, which a threshold of 0 or 1 relies on.
OPEN_UNIT_INTERVAL = np.nextafter(0, 1), np.nextafter(1, 0)


def solve_objective(
    task: Task, stages: range | None, stage_policy: StagePolicy | None = None
) -> list[Solution]:
    """Return a solution for each of `stages`, or a single one if the horizon is infinite.

    With a horizon, `stage_policy` selects a policy to evaluate instead of the optimum.
    """
    if (goal := task.objective.goal) is None:
        return [solve_task(task)] if stages is None else solve_stages(task, stages, stage_policy)
    if goal.min_steps:
        return [_solve_delayed_goal(task, goal, stages, stage_policy)]
    if stages is None:
        return _decide_by_graph(task, goal).solve(None)
    values = (goal.target_mask != goal.is_complement).astype(float)
    decided_mask = goal.end_mask | task.mdp.terminal_mask
    return _Reduction(task, goal, decided_mask, values).solve(stages, stage_policy)


def evaluate_goal(
    task: Task, goal: Goal, policy: Numbers, build_exact_policy: Callable[[], Numbers]
) -> Solution:
    """Evaluate `policy` with no horizon. `build_exact_policy` is called if Fractions are needed."""
    if goal.min_steps:
        raise _create_delay_error(task)
    [solution] = solve_objective(task.induce_chain(policy, build_exact_policy), None)
    certificate = solution.certificate
    q = _compute_action_values(task.mdp, goal, certificate.values)
    greedy_mask = find_greedy_choices(task.mdp, q, certificate.values, certificate.errors)
    certificate = replace(certificate, q=q, greedy_mask=greedy_mask)
    return replace(solution, certificate=certificate, policy=policy)


def find_states_with_probability(mdp: SparseMDP, objective: Objective, probability: int) -> Mask:
    """Return the mask of states whose finite-horizon optimum is exactly `probability` (0 or 1)."""
    assert objective.goal and objective.horizon is not None
    goal, is_universal = objective.goal, objective.direction.is_minimize == bool(probability)
    state_mask: Mask = (goal.target_mask != goal.is_complement) == probability
    decided_mask = goal.end_mask | mdp.terminal_mask
    for _ in range(objective.horizon):
        choice_mask = find_choices_into(mdp, ~state_mask) == is_universal
        previous_mask = state_mask
        state_mask = np.where(
            decided_mask, state_mask, get_source_states(mdp, choice_mask) != is_universal
        )
        if np.array_equal(state_mask, previous_mask):
            break
    return state_mask


@dataclass(frozen=True, eq=False)
class _Reduction:
    task: Task
    goal: Goal
    decided_mask: Mask
    # Per state, in the reported direction. An undecided state has its value at the horizon.
    values: Numbers
    decided_choices: Indices | None = None  # a policy that attains the decided values

    def solve(
        self, stages: range | None, stage_policy: StagePolicy | None = None
    ) -> list[Solution]:
        mdp = self.task.mdp
        choice_mask = ~self.decided_mask[mdp.state_of_choice]
        if not (finite_mask := mdp.arithmetic.is_finite(self._convert_values(mdp))).all():
            choice_mask &= ~find_choices_into(mdp, ~finite_mask)
        # The reduced task is a temporary, so that its memory is free for lifting the solution.
        if stages is None:
            solution = solve_task(self._reduce_task(choice_mask))
            return [self._lift_solution(solution, choice_mask, is_unbounded=True)]
        policy = None if stage_policy is None else lambda stage: stage_policy(stage)[choice_mask]
        solutions = solve_stages(self._reduce_task(choice_mask), stages, policy)
        solutions = [
            self._lift_solution(reduced_solution, choice_mask, is_unbounded=False)
            for reduced_solution in solutions
        ]
        if stage_policy is None:
            return solutions
        pairs = zip(stages, solutions, strict=True)
        return [replace(solution, policy=stage_policy(stage)) for stage, solution in pairs]

    def _reduce_task(self, choice_mask: Mask) -> Task:
        task = self.task.transform_mdp(lambda mdp: self._reduce_mdp(mdp, choice_mask))
        # Remaining undecided forever has reward 0, which would be the best for this minimizer.
        is_minimize = task.objective.direction.is_minimize
        return replace(
            task,
            model=replace(task.model, tensors=task.mdp),
            objective=replace(task.objective, goal=None),
            requires_termination=is_minimize and _is_failure_value_maximal(self.goal),
            is_presolved=self.goal.is_probability,
        )

    def _convert_values(self, mdp: SparseMDP) -> Numbers:
        return mdp.arithmetic.convert_array(self.task.objective.direction.apply(self.values))

    def _reduce_mdp(self, mdp: SparseMDP, choice_mask: Mask) -> SparseMDP:
        reduced_mdp = restrict_choices(mdp, choice_mask)
        if not self.goal.is_probability:
            return reduced_mdp
        values, zero = self._convert_values(mdp), mdp.arithmetic.zeros(1)
        has_horizon = self.task.objective.horizon is not None
        rewards = replace(
            reduced_mdp.rewards,
            choice_rewards=reduced_mdp.compute_expectation(
                np.where(self.decided_mask, values, zero)
            ),
            final_rewards=np.where(self.decided_mask, zero, values) if has_horizon else None,
        )
        rounding_error = reduced_mdp.max_term_count * mdp.arithmetic.epsilon
        return replace(
            reduced_mdp, rewards=rewards, relative_error=mdp.relative_error + rounding_error
        )

    def _lift_solution(self, solution: Solution, choice_mask: Mask, is_unbounded: bool) -> Solution:
        mdp = self.task.mdp
        certificate = solution.certificate
        direction = self.task.objective.direction
        values = certificate.values
        if self.goal.is_probability and not mdp.is_exact:
            bounds = OPEN_UNIT_INTERVAL if is_unbounded else (0, 1)
            values = direction.apply(np.clip(direction.apply(values), *bounds))
        values = np.where(self.decided_mask, self._convert_values(mdp), values)
        if is_unbounded:
            q = _compute_action_values(mdp, self.goal, values)
            greedy_mask = q >= _compute_tie_thresholds(mdp, values)[mdp.state_of_choice]
        else:
            q, greedy_mask = values[mdp.state_of_choice], np.ones(mdp.choice_count, dtype=bool)
        q[choice_mask], greedy_mask[choice_mask] = certificate.q, certificate.greedy_mask
        choices = lift_choices(certificate.selected_choices, choice_mask)
        if self.decided_choices is not None:
            choices = np.where(self.decided_mask, self.decided_choices, choices)
        is_unassigned = self.decided_mask & ~mdp.terminal_mask & (choices == NO_CHOICE)
        choices = np.where(is_unassigned, mdp.choice_offsets[:-1], choices)
        tolerances = certificate.tolerances
        if not mdp.is_exact:
            tolerances = self.task.compute_tolerances(np.where(np.isinf(values), 0, values))
            np.copyto(tolerances, certificate.tolerances, where=~self.decided_mask)
        certificate = Certificate(values, q, choices, greedy_mask, certificate.errors, tolerances)
        return replace(solution, certificate=certificate)


def _decide_by_graph(task: Task, goal: Goal) -> _Reduction:
    """Reduce `task` by graph search for `goal` probabilities 0 or 1, or rewards 0 or inf."""
    mdp, target_mask = replace(task.mdp), goal.target_mask  # a copy, so that its caches are freed
    choice_mask = None
    if not (goal.path_mask | target_mask | mdp.terminal_mask).all():
        choice_mask = goal.path_mask[mdp.state_of_choice]
        mdp = restrict_choices(mdp, choice_mask)
    # Whether the optimal policy makes reaching the target as likely as possible.
    is_maximizing = task.objective.direction.is_minimize == _is_failure_value_maximal(goal)
    is_maximizing &= has_multiple_choices(mdp)  # the searches for a minimum are faster
    values = np.zeros(mdp.state_count, dtype=np.float32)  # 0, 1 or inf
    probability_1 = find_probability_1(mdp, target_mask, maximize=is_maximizing)
    choices: Indices | None
    if goal.is_probability:
        probability_0 = find_probability_0(mdp, target_mask, maximize=is_maximizing)
        decided_mask = probability_0.state_mask | probability_1.state_mask
        values[(probability_0 if goal.is_complement else probability_1).state_mask] = 1
        witness = probability_1 if is_maximizing else probability_0
        choices = np.where(witness.state_mask, witness.select_choices(), NO_CHOICE)
    else:
        decided_mask = target_mask | ~probability_1.state_mask
        values[~probability_1.state_mask] = np.inf
        is_witness_needed = not is_maximizing and not probability_1.state_mask.all()
        choices = _select_escaping_choices(mdp, target_mask) if is_witness_needed else None
    if choices is not None and choice_mask is not None:
        choices = lift_choices(choices, choice_mask)
    choices = None if choices is None else choices.astype(task.mdp.choice_offsets.dtype)
    return _Reduction(task, goal, decided_mask, values, choices)


def _is_failure_value_maximal(goal: Goal) -> bool:
    """Whether never reaching the target of `goal` has the maximum value, 1 or inf."""
    return goal.is_complement or not goal.is_probability


def _select_escaping_choices(mdp: SparseMDP, target_mask: Mask) -> Indices:
    """Return a policy that avoids `target_mask` with positive probability where possible."""
    safe_states = find_probability_0(mdp, target_mask, maximize=False)
    choice_mask = ~target_mask[mdp.state_of_choice]
    search = search_breadth_first(mdp, safe_states.state_mask, "backward", choice_mask=choice_mask)
    avoiding_choices = select_choices_toward(mdp, search, choice_mask)
    return np.where(safe_states.state_mask, safe_states.select_choices(), avoiding_choices)


def _solve_delayed_goal(
    task: Task, goal: Goal, stages: range | None, stage_policy: StagePolicy | None
) -> Solution:
    """Solve `task` for a `goal` with the lower step bound `goal.min_steps`.

    The values without that bound are the final values of a finite-horizon problem.
    """
    if stage_policy or stages not in (None, range(1)):
        raise _create_delay_error(task)
    horizon, immediate_goal = task.objective.horizon, replace(goal, min_steps=0)
    remaining_step_count = None if horizon is None else horizon - goal.min_steps
    objective = replace(task.objective, goal=immediate_goal, horizon=remaining_step_count)
    tolerance = task.tolerance / 2
    [solution] = solve_objective(replace(task, objective=objective, tolerance=tolerance), stages)
    # The last step is separate: only it may leave `path_mask`, if it enters a target.
    for step_count in filter(None, (1, goal.min_steps - 1)):
        step_task = replace(task, objective=replace(objective, horizon=step_count))
        solution = _prepend_steps(step_task, goal, solution.certificate)
    return solution


def _prepend_steps(task: Task, goal: Goal, later_certificate: Certificate) -> Solution:
    """Solve the horizon of `task` within `path_mask`, backward from `later_certificate`."""
    mdp, direction = task.mdp, task.objective.direction
    decided_mask = ~goal.path_mask | mdp.terminal_mask
    later_values = direction.apply(later_certificate.values)
    [solution] = _Reduction(task, goal, decided_mask, later_values).solve(range(1))
    certificate = solution.certificate
    failure_value = direction.apply(mdp.arithmetic.convert(int(goal.is_complement)))
    certificate.values[~goal.path_mask] = failure_value
    certificate.q[~goal.path_mask[mdp.state_of_choice]] = failure_value
    if mdp.is_exact:
        return solution
    # A probability is a mean of later ones, so it inherits their largest relative error.
    relative_error = (later_certificate.errors / np.abs(later_values).clip(MIN_SCALE)).max()
    errors = certificate.errors + relative_error * np.abs(certificate.values)
    return replace(solution, certificate=replace(certificate, errors=errors))


def _create_delay_error(task: Task) -> OptionError:
    return OptionError(
        t"`{task.objective}` has a lower step bound, which cannot be combined with"
        t" {Option('policy')} or {Option('stage')}"
    )


def _compute_tie_thresholds(mdp: SparseMDP, values: Numbers) -> Numbers:
    """Return the least q that ties with each of the decided `values`, which are 0, ±1 or ±inf."""
    if mdp.is_exact:
        return values
    return np.where(values == 0, 0, values - mdp.max_term_count * mdp.arithmetic.epsilon)


def _compute_action_values(mdp: SparseMDP, goal: Goal, values: Numbers) -> Numbers:
    q = compute_extended_action_values(mdp, values, 1)
    choices = np.flatnonzero(goal.end_mask[mdp.state_of_choice])
    q[choices] = values[mdp.state_of_choice[choices]]
    return q
