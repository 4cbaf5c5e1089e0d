"""Evaluates the rewards, metrics and final rewards of a program, without its successors."""

from dataclasses import replace

from mdpl.compiler import lints, validation
from mdpl.compiler.distribution_batch import ExpandedStates
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.factoring.factorizer import create_factorizer
from mdpl.compiler.state_expansion import StateExpander
from mdpl.compiler.state_space import StateSpace
from mdpl.core.sparse_mdp import RewardModel
from mdpl.linalg.arrays import Mask, Numbers


def expand_rewards(context: CompilationContext, state_space: StateSpace) -> ExpandedStates:
    factorizer = create_factorizer(context, state_space.state_count)
    expander = StateExpander(context, state_space, factorizer=factorizer, omits_successors=True)
    return expander.expand_all_states()


def expand_metrics(
    context: CompilationContext, state_space: StateSpace
) -> dict[str, ExpandedStates]:
    """Evaluate each metric over `state_space` as a reward, recording its errors in `context`."""
    metrics = {}
    for name, states in context.program.metrics.items():
        if context.has_errors:  # each pass would report them again
            break
        program = replace(context.program, states=states)
        budget = Budget(program, context.budget.is_exact)
        families = (replace(f, state=states[key]) for key, f in state_space.families.items())
        metric_context = replace(context, program=program, budget=budget)
        metrics[name] = expand_rewards(metric_context, StateSpace(families))
    return metrics


def create_metric_models(
    metrics: dict[str, ExpandedStates], relative_error: float
) -> dict[str, RewardModel]:
    return {name: create_reward_model(x, None, relative_error) for name, x in metrics.items()}


def create_reward_model(
    expanded_states: ExpandedStates, final_rewards: Numbers | None, relative_error: float
) -> RewardModel:
    """Return the reward model of `expanded_states`, with cancellation error bounds.

    The bounds are `canceled_magnitudes`, scaled in place by `relative_error`.
    """
    if (errors := expanded_states.canceled_magnitudes) is not None:
        errors *= relative_error
    return RewardModel(expanded_states.transitions.rewards, final_rewards, errors)


def compile_final_rewards(
    context: CompilationContext, state_space: StateSpace, terminal_mask: Mask
) -> Numbers | None:
    for family in state_space.nonempty_families:
        lints.check_terminal_rewards(context, family)
    if context.program.reads_stage:  # `StageCompiler` evaluates them at the horizon
        return None
    if not any(family.state.final_reward for family in state_space.families.values()):
        return None
    return evaluate_final_rewards(context, state_space, terminal_mask)


def evaluate_final_rewards(
    context: CompilationContext, state_space: StateSpace, terminal_mask: Mask | None = None
) -> Numbers:
    """Return each state's final reward. `terminal_mask` is evaluated too, unless it is given."""
    rewards = context.create_zeros(state_space.state_count)
    for family in state_space.nonempty_families:
        if family.state.final_reward is None:
            continue
        for states, scope in family.iterate_scopes(context):
            if terminal_mask is None:
                scope = scope.exclude_condition(family.state.terminal)
            else:
                scope = scope.filter_rows(~terminal_mask[states])
            rewards[states] = validation.evaluate_reward(scope, family.state.final_reward)
            context.error_tracker.finish_body()
    return rewards
