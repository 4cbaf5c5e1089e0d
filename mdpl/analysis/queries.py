"""Answers queries: selects their rewards, and reduces the values of states to one result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from mdpl.core.derived_sources import ForwardingSource
from mdpl.core.model import Model
from mdpl.core.objective import Direction, Objective
from mdpl.core.queries import RELATIONS, Answer, Query, Threshold
from mdpl.core.results import Result
from mdpl.core.sparse_mdp import Outcomes, RewardModel
from mdpl.solvers.goals import find_states_with_probability
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, NoAnswerError

THRESHOLD_TOLERANCE = 1e-13  # of a second solve, if the first is too close to a threshold

# Returns the result for a model, an objective and a relative tolerance.
type ResultFunction[ResultType: Result] = Callable[[Model, Objective, float], ResultType]


def answer_query[ResultType: Result](
    model: Model, query: Query, tolerance: float, compute_result: ResultFunction[ResultType]
) -> ResultType:
    """Return the result of `compute_result` for `query`, with its `answer`."""
    result = compute_result(select_rewards(model, query), query.objective, tolerance)
    answer = _aggregate_values(result, query)
    if query.threshold and answer.result is not None:
        if (is_satisfied := _decide_threshold(result, query, query.threshold)) is None:
            model = model.exact if len(model.states) <= limits.MAX_EXACT_STATES else model
            refined_model = select_rewards(model, query)
            refined_result = compute_result(refined_model, query.objective, THRESHOLD_TOLERANCE)
            is_satisfied = _decide_threshold(refined_result, query, query.threshold)
        if is_satisfied is None:
            raise NoAnswerError(
                f"`{answer.text}` cannot be decided: the value is {answer.result}, and its distance"
                " from the threshold is below the rounding error",
                hint="query the value, with `=?`",
            )
        answer = replace(answer, result=is_satisfied)
    notes = (*result.notes, *answer.notes)
    return replace(result, answer=replace(answer, notes=notes), notes=notes)


def select_rewards(model: Model, query: Query) -> Model:
    """Return `model` with the rewards and direction of `query`; zero rewards for a probability."""
    objective, mdp = query.objective, model.tensors
    if objective.goal and objective.goal.is_probability:
        rewards = RewardModel(mdp.arithmetic.zeros(mdp.choice_count))
    elif query.counts_steps:
        rewards = RewardModel(mdp.arithmetic.zeros(mdp.choice_count) + objective.direction.apply(1))
    else:
        rewards = model.reward_models[objective.reward_name]
        stored_direction = model.direction if rewards is mdp.rewards else Direction.MAXIMIZE
        if objective.direction is not stored_direction:
            rewards = replace(rewards, choice_rewards=0 - rewards.choice_rewards)
    selected_model = replace(
        model,
        tensors=mdp.replace_reward_model(replace(rewards, final_rewards=None)),
        default_objective=objective.to_partial(),
        auxiliary_rewards={},
        queries=(),
    )
    return replace(selected_model, source=_QuerySource(model, query, selected_model))


@dataclass(frozen=True, eq=False)
class _QuerySource(ForwardingSource):
    query: Query
    selected_model: Model

    @override
    def build_outcomes(self) -> Outcomes:
        return Outcomes.from_mean_rewards(self.selected_model.tensors)

    @override
    def build_exact(self) -> Model:
        return select_rewards(self.model.build_exact(), self.query)


def _aggregate_values(result: Result, query: Query) -> Answer:
    answer, model = Answer(query.name, str(query.objective)), result.model
    if query.state_mask is None:
        weights = model.start_probabilities
        if weights is None and query.aggregate in ("mean", "common"):
            return answer
        states = np.flatnonzero(model.initial_distribution if weights is None else weights)
    elif not (states := np.flatnonzero(query.state_mask)).size:
        raise NoAnswerError(f"no state satisfies the filter of `{answer.text}`")
    assert result.errors is not None
    values, errors = result.values[states], result.errors[states]
    if query.aggregate == "mean":
        is_uniform = query.state_mask is not None
        mean = values.sum(keepdims=True).item() / len(states) if is_uniform else result.start_value
        error = errors.mean() if is_uniform else errors @ model.initial_distribution[states]
        return replace(answer, result=mean, error_bound=float(error))
    index = int(values.argmin() if query.aggregate == "min" else values.argmax())
    # Only the states whose error intervals overlap that of `index` can hold the true extreme.
    with np.errstate(invalid="ignore"):
        is_close = abs(values - values[index]) <= errors + errors[index]
    is_close |= values == values[index]  # for infinite values
    if query.aggregate == "common" and not is_close.all():
        message = (
            f"`{answer.text}` ranges from {float(values.min()):.7g} to {float(values.max()):.7g}"
            f" over the {len(states):,} initial states"
        )
        hint = 'write `filter(min, ..., "init")` or `filter(max, ..., "init")`'
        return replace(answer, notes=(Diagnostic(message, hint=hint, severity="warning"),))
    return replace(answer, result=values.item(index), error_bound=float(errors[is_close].max()))


def _decide_threshold(result: Result, query: Query, threshold: Threshold) -> bool | None:
    """Return whether `result` satisfies `threshold`; None if the error bound is inconclusive."""
    relation, bound = threshold
    objective, goal = query.objective, query.objective.goal
    answer = _aggregate_values(result, query)
    assert answer.result is not None
    if answer.error_bound == 0 or abs(float(answer.result - bound)) > answer.error_bound:
        return bool(RELATIONS[relation](answer.result, bound))
    if not goal or not goal.is_probability or goal.min_steps or bound not in (0, 1):
        return None
    if objective.horizon is not None:
        if result.subject != "optimal":
            return None
        # Any number strictly between 0 and 1 compares with `bound` as the true value does.
        mask = find_states_with_probability(result.model.tensors, objective, int(bound))
        answer = _aggregate_values(replace(result, values=np.where(mask, int(bound), 0.5)), query)
    assert answer.result is not None
    return bool(RELATIONS[relation](answer.result, bound))
