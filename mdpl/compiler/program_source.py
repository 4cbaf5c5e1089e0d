"""The `ModelSource` of a compiled program."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import override

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.factoring.factorizer import Factorizer
from mdpl.compiler.initial_distribution import compile_start
from mdpl.compiler.passes import collect_diagnostics, run_pass
from mdpl.compiler.state_expansion import StateExpander
from mdpl.compiler.state_space import StateSpace
from mdpl.core.model import Degrees, Model, ModelSource
from mdpl.core.names import split_call
from mdpl.core.objective import Objective
from mdpl.core.outcome_graph import OutcomeGraph
from mdpl.core.sparse_mdp import Outcomes
from mdpl.core.written_outcomes import WrittenOutcomes
from mdpl.linalg.arrays import Indices
from mdpl.support.errors import Diagnostic, NoAnswerError, SourceLocation
lazy from mdpl.compiler.degrees import compute_degrees
lazy from mdpl.compiler.omitted_states import bound_omitted_states
lazy from mdpl.compiler.outcome_tags import OutcomeTagger
lazy from mdpl.compiler.reward_noise import NoiseEncodingSpace, has_reward_noise


@dataclass(frozen=True, eq=False)
class ProgramSource(ModelSource):
    """Builds the outcomes and the exact model by further passes over the same state space."""

    program: ir.Program
    state_space: StateSpace
    is_exact: bool
    has_omissions: bool
    extended_tail_probability: float | None
    build_model: Callable[[CompilationContext, StateSpace], Model]

    @override
    def compute_degrees(self, constant: str) -> Degrees:
        return compute_degrees(self.program, constant)

    @property
    @override
    def can_extend_tails(self) -> bool:
        return self.has_omissions

    @override
    def find_truncated_draw(self, states: Indices) -> Diagnostic | None:
        tail = self.extended_tail_probability
        with run_pass(self.program, NoAnswerError, extended_tail_probability=tail) as context:
            factorizer = Factorizer(context, self.state_space.state_count)
            expander = StateExpander(context, self.state_space, factorizer=factorizer)
            for _ in expander.expand_states(self.state_space.group_by_family(states)):
                if draw := _diagnose_truncated_draw(context):
                    return draw
        return None

    @override
    def bound_omitted_states(self, objective: Objective, mass: float) -> float:
        if not self.program.keeps_reachable:
            return 0.0
        with run_pass(self.program, NoAnswerError) as pass_context:
            context = pass_context.create_speculative_context()  # an omitted state may have errors
            if (
                error_factor := bound_omitted_states(context, self.state_space, objective)
            ) < math.inf:
                return mass * error_factor
            compile_start(pass_context, self.state_space)
        all_states = np.arange(self.state_space.state_count)
        if draw := _diagnose_truncated_draw(pass_context) or self.find_truncated_draw(all_states):
            message = f"{draw.message}, which may reach states of unbounded value"
            hint = "bound the drawn value or the successor with `min`, or omit `keep reachable`"
            raise NoAnswerError(replace(draw, message=message, hint=hint))
        return 0.0

    @override
    def find_location(self, state: str | None, action: str | None) -> SourceLocation | None:
        program = self.program
        if state is None:
            return program.source.get_location(program.start.span) if program.start else None
        family = program.states.get(state) or program.states[split_call(state)[0]]
        names = () if action is None else (action, split_call(action)[0])
        declaration = next((item for item in family.actions if item.name in names), family)
        return program.source.get_location(declaration.span)

    @override
    def extend_tails(self, tail_probability: float) -> Model:
        with run_pass(
            self.program, NoAnswerError, extended_tail_probability=tail_probability
        ) as context:
            return self.build_model(context, self.state_space)

    @override
    def has_reward_noise(self) -> bool:
        states = [family.state for family in self.state_space.families.values()]
        return has_reward_noise(states, self.program)

    @override
    def has_outcome_rewards(self) -> bool:
        bodies = (action.body for state in self.program.states.values() for action in state.actions)
        return self.has_reward_noise() or any(map(_has_random_rewards, bodies))

    @override
    def build_outcome_graph(self) -> OutcomeGraph | None:
        if self.is_exact:
            return None
        with run_pass(self.program, NoAnswerError, limit_prefix="cannot sample: ") as context:
            encoding_space = (
                NoiseEncodingSpace(self.state_space) if self.has_reward_noise() else None
            )
            factorizer = Factorizer(context, self.state_space.state_count, per_outcome_rewards=True)
            expander = StateExpander(context, encoding_space or self.state_space, True, factorizer)
            graph = factorizer.link_outcomes(expander.expand_all_states().transitions)
            if encoding_space is None:
                return graph
            transitions, noise = encoding_space.decode_transitions(graph.transitions, context)
            return replace(graph, transitions=transitions).attach_noise(noise)

    @override
    def build_outcomes(self) -> Outcomes:
        prefix = "cannot enumerate the individual outcomes: "
        with run_pass(self.program, NoAnswerError, self.is_exact, prefix) as context:
            encoding_space = (
                NoiseEncodingSpace(self.state_space) if self.has_reward_noise() else None
            )
            expander = StateExpander(
                context, encoding_space or self.state_space, per_outcome_rewards=True
            )
            transitions = expander.expand_all_states().transitions
            context.budget.check_limit("outcomes", int(transitions.row_lengths.sum()))
            transitions = transitions.expand_distributions()
            rewards = transitions.rewards.repeat(transitions.row_lengths)
            if transitions.entry_rewards is not None:
                rewards += transitions.entry_rewards
            if encoding_space is None:
                return Outcomes(transitions.distributions, rewards)
            matrix, noise = encoding_space.decode_transitions(transitions.distributions, context)
            return Outcomes(matrix, rewards, noise)

    @override
    def build_written_outcomes(self) -> WrittenOutcomes:
        tagger, families = OutcomeTagger(self.program), self.state_space.families.values()
        tagged_space = StateSpace(
            replace(family, state=tagger.tag_state(family.state)) for family in families
        )
        outcomes = replace(self, state_space=tagged_space).build_outcomes()
        return WrittenOutcomes(outcomes, tagger.expressions)

    @override
    def build_exact(self) -> Model:
        prefix = "the model is too large for exact arithmetic: "
        with run_pass(self.program, NoAnswerError, is_exact=True, limit_prefix=prefix) as context:
            model = self.build_model(context, self.state_space)
        return replace(model, notes=tuple(collect_diagnostics(context)))


def _diagnose_truncated_draw(context: CompilationContext) -> Diagnostic | None:
    for span, name in context.error_tracker.truncated_draws.items():
        message = f"the draw of `{name}` omits its least probable values"
        return context.program.source.create_diagnostic(message, span)
    return None


def _has_random_rewards(body: ir.Body, follows_draw: bool = False) -> bool:
    """Return whether a reward of `body` follows a draw, or belongs to one of several outcomes."""
    for step in body.steps:
        if follows_draw and isinstance(step, ir.Reward):
            return True
        follows_draw |= isinstance(step, ir.Draw)
    is_random = follows_draw or len(body.outcomes) > 1
    return (is_random and any(outcome.reward for outcome in body.outcomes)) or any(
        _has_random_rewards(case.body, follows_draw) for case in body.cases
    )
