"""Converts the option `policy` to an array with π(a | s) for each choice."""

import os
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from numbers import Real
from pathlib import Path

import numpy as np

from mdpl.analysis.optimum import find_optimum
from mdpl.analysis.state_tables import index_by_state
from mdpl.core import invariants, validators
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Result, Valuation
from mdpl.core.transforms import make_epsilon_soft, make_uniform_policy
from mdpl.formats import attributes
from mdpl.linalg.arrays import Number, Numbers
from mdpl.linalg.rational import rationalize_float
from mdpl.solvers.criteria.finite_horizon import StagePolicy
from mdpl.solvers.task import Task, build_exact_model
from mdpl.support import files
from mdpl.support.errors import ModelError, OptionError, format_list, suggest_spelling
from mdpl.support.messages import Option
lazy from mdpl.support.json_codec import parse_json

PolicyLike = str | os.PathLike[str] | Mapping[str, object] | Valuation | Numbers

BUILT_IN_CAPTIONS = {"uniform": "Uniform random policy", "optimal": "Optimal policy"}


def resolve_policy(
    model: Model, policy: PolicyLike, *, epsilon: Number = 0, objective: Objective | None = None
) -> Numbers:
    """Return the `epsilon`-soft `policy` at stage 0, in the arithmetic of `model`."""
    return resolve_stage_policy(model, policy, epsilon=epsilon, objective=objective)(0)


def resolve_stage_policy(
    model: Model, policy: PolicyLike, *, epsilon: Number = 0, objective: Objective | None = None
) -> StagePolicy:
    """Return the `epsilon`-soft `policy` as a function of the stage."""
    is_number = isinstance(epsilon, Real) and not isinstance(epsilon, bool)
    if not (is_number and 0 <= epsilon <= 1):
        text = f"{epsilon:g}" if isinstance(epsilon, Fraction) else repr(epsilon)
        raise OptionError(t"{Option('epsilon')} must be a number from 0 to 1, got {text:.60}")
    model = model.get_stage_model(0)
    rules = _resolve_decision_rules(model, policy, objective)
    rule_count = len(rules)
    has_excess_stages = objective and (objective.horizon is None or objective.horizon > rule_count)
    if rule_count > 1 and has_excess_stages:
        raise OptionError(
            f"the policy is non-stationary with {rule_count} stages, so the horizon must be at most"
            f" {rule_count}",
            hint=t"pass {Option('horizon', rule_count)}",
        )
    if model.stage_models and not model.stage_models.has_fixed_choices:

        def get_rule(stage: int) -> Numbers:  # a stationary policy is resolved in each stage
            stage_model = model.get_stage_model(stage)
            if rule_count > 1 or stage == 0:
                rule = rules[stage]
            else:
                rule = _resolve_decision_rules(stage_model, policy, objective)[0]
            return make_epsilon_soft(stage_model.tensors, rule, rationalize_float(epsilon))

        return get_rule
    rules = [make_epsilon_soft(model.tensors, rule, rationalize_float(epsilon)) for rule in rules]
    return lambda stage: rules[min(stage, rule_count - 1)]


def resolve_exact_policy(
    model: Model, policy: PolicyLike, epsilon: Number, probabilities: Numbers
) -> Numbers:
    """Return the rational form of the `policy` that resolved to the float `probabilities`."""
    if isinstance(policy, str) and policy in (*model.policies, "uniform"):
        return resolve_policy(build_exact_model(model), policy, epsilon=epsilon)
    return resolve_policy(build_exact_model(model), probabilities)


def format_policy_caption(model: Model, policy: PolicyLike, epsilon: Number) -> str:
    if not isinstance(policy, str | os.PathLike):
        caption = "Given policy"
    elif policy in model.policies:
        caption = f"Policy {policy}"
    else:
        caption = BUILT_IN_CAPTIONS.get(str(policy), f"Policy {Path(policy).name}")
    return f"{caption} with ε = {float(epsilon):g}" if epsilon else caption


def format_policy_phrase(model: Model, policy: PolicyLike, epsilon: Number) -> str:
    """Return the caption of `policy` as a noun phrase, such as "the optimal policy"."""
    caption = format_policy_caption(model, policy, epsilon)
    article = "" if caption.startswith("Policy") else "the "
    return article + caption[0].lower() + caption[1:]


def _resolve_decision_rules(
    model: Model, policy: PolicyLike, objective: Objective | None
) -> list[Numbers]:
    """Return the decision rule of `policy` per stage, or a single rule if it is stationary."""
    match policy:
        case str() if policy in model.policies:
            return [model.policies[policy]]
        case str("uniform"):
            return [make_uniform_policy(model.tensors)]
        case str("optimal"):
            return _compute_optimal_rules(model, objective or model.default_objective.resolve())
        case str() | os.PathLike():
            data = _read_policy_file(model, os.fspath(policy))
            return _parse_policy(model, data, Path(policy).name)
        case Mapping():
            return _parse_policy(model, policy, "given")
        case Valuation():
            stages = policy.stages if isinstance(policy, Result) and policy.stages else (policy,)
            return [_transfer_policy(*pair) for pair in _pair_with_models(model, stages)]
        case np.ndarray():
            return [_normalize_policy(model, policy)]
    raise OptionError(
        t"{Option('policy')} has the unsupported type {type(policy).__name__}",
        hint='pass a policy name, a JSON file, a result, or a mapping such as {"home": "study"}',
    )


def _compute_optimal_rules(model: Model, objective: Objective) -> list[Numbers]:
    task, mdp, horizon = Task.from_model(model, objective), model.tensors, objective.horizon
    solutions = find_optimum(task, None if horizon is None else range(horizon))
    return [solution.get_policy(mdp) for solution in solutions] or [make_uniform_policy(mdp)]


def _pair_with_models[T](model: Model, stages: Sequence[T]) -> Iterator[tuple[Model, T]]:
    """Pair each of `stages` with its stage model, or a single stage with `model`."""
    for index, stage in enumerate(stages):
        yield model.get_choice_model(index) if len(stages) > 1 else model, stage


def _read_policy_file(model: Model, path: str) -> object:
    if not Path(path).exists() and not path.lower().endswith(".json"):
        names = [*BUILT_IN_CAPTIONS, *model.policies]
        hint = suggest_spelling(path, names) or f"choose from {', '.join(names)}, or a JSON file"
        raise OptionError(f"unknown policy `{path}`", hint=hint)
    hint = 'a policy file has the form {"home": "study", "pub": {"stay": 0.5, "leave": 0.5}}'
    return parse_json(files.read_text(path), path, hint)


def _parse_policy(model: Model, data: object, name: str) -> list[Numbers]:
    """Parse `{"state": "action"}`, `{"state": {"action": p}}`, or the JSON output of `solve`."""
    source = f"policy `{name}`"
    mapping = validators.validate_mapping(data, source)
    if isinstance(stages := mapping.get("stages"), list) and stages:
        mappings = [{"states": stage} if isinstance(stage, list) else stage for stage in stages]
        pairs = _pair_with_models(model, mappings)
        return [rule for pair in pairs for rule in _parse_policy(*pair, name)]
    distributions = {
        state: _parse_action_distribution(entry)
        for state, entry in index_by_state(model, mapping, "policy", source).items()
        if entry is not None and not (isinstance(entry, Mapping) and not entry)
    }
    if invalid_states := [state for state in distributions if not model.decision_mask[state]]:
        raise ModelError(
            f"{source} selects an action in state `{model.states[invalid_states[0]]}`,"
            " which has no actions"
        )
    missing_mask = np.diff(model.tensors.choice_offsets) > 1
    missing_mask[list(distributions)] = False
    if missing_states := np.flatnonzero(missing_mask).tolist():
        first_state = missing_states[0]
        state = invariants.format_choice(model.states[first_state], None, len(missing_states) - 1)
        choices = model.tensors.get_choices(first_state)
        actions = format_list(str(model.get_action_name(choice)) for choice in choices)
        raise ModelError(f"{source} has no action for {state}", hint=f"its actions are {actions}")
    return [_normalize_policy(model, attributes.parse_policy(model, name, distributions))]


def _parse_action_distribution(entry: object) -> Mapping[object, object]:
    """Parse `entry`, an action name or a mapping, into probabilities by action.

    Exact JSON output writes probability 1 as the string "1".
    """
    if not isinstance(entry, Mapping):
        return {str(entry): 1}
    return {
        action: 1 if probability == "1" else probability for action, probability in entry.items()
    }


def _transfer_policy(model: Model, valuation: Valuation) -> Numbers:
    """Return `valuation.policy` for `model`, matching states and actions by name if needed."""
    source, policy = valuation.model, valuation.policy
    has_same_choices = source.action_of_choice is model.action_of_choice or (
        (not model.stage_models or model.stage_models.has_fixed_choices)
        and source.tensors.choice_count == model.tensors.choice_count
    )
    if source.states is model.states and has_same_choices:
        return _normalize_policy(model, policy)
    mapping: dict[str, dict[str | None, Number]] = {state: {} for state in source.states}
    distributions, state_of_choice = list(mapping.values()), source.tensors.state_of_choice
    support_mask = (policy > 0) & source.decision_mask[state_of_choice]
    for choice in np.flatnonzero(support_mask).tolist():
        distributions[state_of_choice[choice]][source.get_action_name(choice)] = policy[choice]
    return _parse_policy(model, mapping, "given")[0]


def _normalize_policy(model: Model, probabilities: Numbers) -> Numbers:
    """Validate `probabilities`, convert them to the model's arithmetic, and rescale per state."""
    mdp = model.tensors
    if probabilities.shape != (mdp.choice_count,) or probabilities.dtype.kind not in "biufO":
        raise OptionError(
            f"a policy array must have a probability for each of the {mdp.choice_count:,}"
            f" state-action pairs, got shape {probabilities.shape} and dtype {probabilities.dtype}"
        )
    try:
        float_probabilities = probabilities.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise OptionError(f"a policy array must contain only probabilities: {error}") from None
    invalid_mask = (
        invariants.is_invalid_sum(mdp.sum_by_state(float_probabilities)) & ~mdp.terminal_mask
    )
    invalid_mask[mdp.state_of_choice[invariants.is_invalid_probability(float_probabilities)]] = True
    if invalid_mask.any():
        state = model.states[state_index := int(np.argmax(invalid_mask))]
        state_probabilities = float_probabilities[mdp.get_choices(state_index)]
        raise OptionError(
            f"the policy's probabilities in state `{state}` must be from 0 to 1 and sum to 1,"
            f" got {format_list((f'{p:g}' for p in state_probabilities), '')}"
        )
    policy = mdp.arithmetic.convert_input(probabilities)
    policy /= mdp.sum_by_state(policy)[mdp.state_of_choice]
    return policy
