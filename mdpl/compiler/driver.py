"""Compiles an `ir.Program` to a `Model`, through `ModelBuilder`."""

from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.annotations import compile_annotations
from mdpl.compiler.distribution_batch import ExpandedStates
from mdpl.compiler.evaluation.batch import CompilationContext, EvaluationBatch
from mdpl.compiler.evaluation.columns import remap_indices
from mdpl.compiler.evaluation.errors import attach_span
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.extensions import compile_constraints, compile_opponent_mask
from mdpl.compiler.factoring.factorizer import create_factorizer
from mdpl.compiler.initial_distribution import compile_start, expand_start
from mdpl.compiler.objective import compile_objective
from mdpl.compiler.passes import collect_diagnostics, run_pass
from mdpl.compiler.policies import PolicyCompiler
from mdpl.compiler.program_source import ProgramSource
from mdpl.compiler.random_constants import describe_random_constants
from mdpl.compiler.rewards import (
    compile_final_rewards,
    create_metric_models,
    create_reward_model,
    expand_metrics,
    expand_rewards,
)
from mdpl.compiler.state_expansion import StateExpander
from mdpl.compiler.state_space import StateSpace, create_product_space, enumerate_states
from mdpl.compiler.validation import check_constant_probabilities
from mdpl.core.batches import ChoiceBatch
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import Model
from mdpl.core.names import Names
from mdpl.linalg.arrays import compute_offsets
from mdpl.support.errors import ModelError
lazy from mdpl.compiler.reachability import ReachabilitySearch
lazy from mdpl.compiler.staging.models import StageCompiler


def compile_program(program: ir.Program) -> Model:
    """Return the float model of `program`, or raise ModelError with all of its errors."""
    with run_pass(program, ModelError) as context:
        model = _build_model(context, _build_state_space(context))
        if context.has_errors:
            check_constant_probabilities(context)
    return replace(model, notes=tuple(collect_diagnostics(context)))


def recompile_rewards(program: ir.Program, model: Model) -> Model | None:
    """Return `model` with the rewards of `program`, or None if it needs a full compilation.

    `model` must be compiled from the same text, with the same structural constants.
    """
    source = model.source
    if not isinstance(source, ProgramSource) or program.symbols != source.program.symbols:
        return None
    if program.reads_stage:
        return None
    try:
        with run_pass(program, ModelError) as context:
            objective, constraints = compile_objective(context), compile_constraints(context)
            rebuilt_model = _replace_rewards(context, model)
            constants = describe_random_constants(context)
    except ModelError:
        return None
    has_same_transitions = rebuilt_model.tensors.cache is model.tensors.cache
    if not has_same_transitions or tuple(collect_diagnostics(context)) != model.notes:
        return None
    return replace(
        rebuilt_model,
        default_objective=objective,
        constraints=constraints,
        random_constants=constants,
    )


def _replace_rewards(context: CompilationContext, model: Model) -> Model:
    """Return `model` with the rewards and metrics of `context`, and updated error bounds."""
    source, mdp = model.source, model.tensors
    assert isinstance(source, ProgramSource)
    expanded_states = expand_rewards(context, source.state_space)
    final_rewards = compile_final_rewards(context, source.state_space, mdp.terminal_mask)
    metrics = expand_metrics(context, source.state_space)
    relative_error, absolute_error, _ = context.error_tracker.model_errors
    if relative_error > mdp.relative_error or absolute_error > mdp.absolute_error:
        relative_error = max(relative_error, mdp.relative_error)
        absolute_error = max(absolute_error, mdp.absolute_error)
        mdp = replace(mdp, relative_error=relative_error, absolute_error=absolute_error)
    rewards = create_reward_model(expanded_states, final_rewards, mdp.relative_error)
    has_omissions = source.has_omissions or context.error_tracker.has_omissions
    return replace(
        model,
        tensors=mdp.replace_reward_model(rewards),
        auxiliary_rewards=create_metric_models(metrics, mdp.relative_error),
        source=replace(source, program=context.program, has_omissions=has_omissions),
    )


def _build_state_space(context: CompilationContext) -> StateSpace:
    program, product_space = context.program, create_product_space(context)
    for target in program.terminal_targets:
        validate_target = partial(product_space.validate_target, target)
        Scope(EvaluationBatch(context)).run_with_recovery(validate_target, None)
    if not (program.keeps_reachable and program.start):
        return enumerate_states(context, product_space)
    # The search mutes errors: `_build_model` reports those of the reachable states.
    speculative_context = context.create_speculative_context()
    with attach_span(program.start.span):
        initial_states = expand_start(speculative_context, product_space, program.start).indices
        reachability_search = ReachabilitySearch(speculative_context, product_space)
        return product_space.create_subspace(
            reachability_search.find_reachable_states(initial_states)
        )


def _build_model(context: CompilationContext, state_space: StateSpace) -> Model:
    model = _build_single_stage(context, state_space)
    if not context.program.reads_stage or context.has_errors:
        return model
    return replace(model, stage_models=StageCompiler(context, state_space, model, _build_stage))


def _build_stage(
    context: CompilationContext, first_model: Model, has_fixed_structure: bool
) -> Model:
    if has_fixed_structure:
        return _replace_rewards(context, first_model)
    assert isinstance(first_model.source, ProgramSource)
    return _build_single_stage(context, first_model.source.state_space, first_model)


def _build_single_stage(
    context: CompilationContext, state_space: StateSpace, first_model: Model | None = None
) -> Model:
    """Compile one stage over `state_space`, reusing the names and start of any `first_model`."""
    program = context.program
    objective = first_model.default_objective if first_model else compile_objective(context)
    factorizer = create_factorizer(context, state_space.state_count)
    expander = StateExpander(context, state_space, factorizer=factorizer)
    expanded_states = expander.expand_all_states()
    factored_matrix = None
    if factorizer:
        transitions, factored_matrix = factorizer.link_transitions(expanded_states.transitions)
        expanded_states = replace(expanded_states, transitions=transitions)
    batch, action_names = _create_choice_batch(expander, expanded_states)
    metrics = expand_metrics(context, state_space)
    has_omissions = context.error_tracker.has_omissions
    terminal_mask = np.diff(batch.choice_offsets) == 0
    if first_model:
        start_probabilities = first_model.start_probabilities
        start_errors = first_model.start_errors
    else:
        start_probabilities, start_errors = compile_start(context, state_space)
    opponent_mask = compile_opponent_mask(context, state_space, terminal_mask)
    final_rewards = compile_final_rewards(context, state_space, terminal_mask)
    annotations = compile_annotations(context, state_space)
    if not state_space.state_count and not context.has_errors:
        raise ModelError("the model has no states", hint="a range `a..b` is empty if b < a")
    source = ProgramSource(
        program,
        state_space,
        context.budget.is_exact,
        has_omissions,
        context.extended_tail_probability,
        _build_model,
    )
    states = first_model.states if first_model else state_space.create_names(program.symbols)
    builder = ModelBuilder(states, action_names, source=source)
    builder.add_choices(batch)
    # After an error, the model is still built, unvalidated, to find the errors in its policies.
    model = builder.build_model(validate=not context.has_errors)
    policy_compiler = PolicyCompiler(context, state_space, expander.action_table, model)
    policies = {
        policy.name: policy_compiler.compile_policy(policy)
        for policy in ([] if expander.has_missing_choices else program.policies)
    }
    model = builder.build_model(
        default_objective=objective,
        start_probabilities=start_probabilities,
        final_rewards=final_rewards,
        policies=policies,
        annotations=annotations,
        validate=not context.has_errors,
    )
    relative_error, absolute_error, _ = context.error_tracker.model_errors
    mdp = replace(
        model.tensors,
        transitions=factored_matrix or model.tensors.transitions,
        rewards=create_reward_model(expanded_states, final_rewards, relative_error),
        relative_error=relative_error,
        absolute_error=absolute_error,
    )
    return replace(
        model,
        tensors=mdp,
        start_errors=start_errors,
        random_constants=describe_random_constants(context),
        auxiliary_rewards=create_metric_models(metrics, relative_error),
        reports_metrics=bool(metrics),
        constraints=compile_constraints(context),
        opponent_mask=opponent_mask,
    )


def _create_choice_batch(
    expander: StateExpander, expanded_states: ExpandedStates
) -> tuple[ChoiceBatch, Names]:
    """Return `expanded_states` as a `ChoiceBatch`, and the sorted action names of `expander`."""
    context = expander.context
    if context.error_log.is_full:
        raise ModelError(*collect_diagnostics(context))
    action_names, new_indices = expander.action_table.sort_actions(context.program.symbols)
    if (new_indices[:-1] != np.arange(len(new_indices) - 1)).any():
        remap_indices(expanded_states.action_of_choice, new_indices)
    batch = ChoiceBatch(
        choice_offsets=compute_offsets(expanded_states.choice_counts),
        action_of_choice=expanded_states.action_of_choice,
        distributions=expanded_states.transitions.distributions,
        distribution_of_choice=expanded_states.transitions.distribution_of_row,
        rewards=expanded_states.transitions.rewards,
        has_choice_rewards=True,
        is_normalized=True,
    )
    return batch, action_names
