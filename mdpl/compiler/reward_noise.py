"""Finds the standard deviation of each outcome's reward, for `reward ~ normal(MEAN, SD)`.

Every other pass evaluates such a reward to its mean. For the pass that builds outcomes, each target
is given the deviations of the rewards above it. It then resolves to its state index, minus the
state count times a code for the total deviation. The expander thus merges only equally noisy
outcomes, and an encoded index is negative, unlike that of a node of `DrawCache`.
"""

from dataclasses import replace
from typing import override

import numpy as np

from mdpl.compiler import ir, validation
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.state_space import StateSpace
from mdpl.compiler.traversal import (
    iterate_nodes,
)
from mdpl.core.sparse_mdp import RewardNoise
from mdpl.linalg.arrays import Numbers, Vector
from mdpl.linalg.sparse import CSRMatrix


def has_reward_noise(states: list[ir.State], program: ir.Program) -> bool:
    has_keyword = "normal" in program.source.text  # a quick test, for large files
    return has_keyword and any(map(_get_deviation, iterate_nodes(states)))


class NoiseEncodingSpace(StateSpace):
    def __init__(self, state_space: StateSpace) -> None:
        families = state_space.families.values()
        super().__init__(replace(family, state=_rewrite_state(family.state)) for family in families)
        self._code_of_deviation = {0.0: 0}

    @override
    def resolve_target(self, target: ir.Target, scope: Scope) -> Numbers:
        states = super().resolve_target(target, scope).astype(np.int64)
        if not isinstance(target, ir.NoisyTarget):
            return states
        total_deviation = np.zeros(1)
        for deviation in target.deviations:
            column = validation.evaluate_reward(scope, deviation).astype(float)
            total_deviation = np.hypot(total_deviation, column)
        deviations, inverse_indices = np.unique(total_deviation, return_inverse=True)
        known_codes = self._code_of_deviation
        codes = np.array([known_codes.setdefault(x, len(known_codes)) for x in deviations.tolist()])
        encoded_states: Numbers = states - self.state_count * codes[inverse_indices]
        return encoded_states

    def decode_transitions(
        self, transitions: CSRMatrix, context: CompilationContext
    ) -> tuple[CSRMatrix, RewardNoise]:
        """Return `transitions` with decoded indices, and the noise of its entries."""
        codes = np.maximum(-(transitions.indices // self.state_count), 0)
        indices = (transitions.indices + self.state_count * codes).astype(self.dtype)
        deviations = np.array(list(self._code_of_deviation))[codes]
        noise = RewardNoise(deviations, self._compute_final_deviations(context))
        return transitions._replace(indices=indices), noise

    def _compute_final_deviations(self, context: CompilationContext) -> Vector:
        deviations = np.zeros(self.state_count)
        for family in self.nonempty_families:
            if deviation := _get_deviation(family.state.final_reward):
                for states, scope in family.iterate_scopes(context):
                    scope = scope.exclude_condition(family.state.terminal)
                    deviations[states] = validation.evaluate_reward(scope, deviation)
        return deviations


def _get_deviation(reward: object) -> ir.Expression | None:
    if isinstance(reward, ir.Call) and reward.name == ir.NORMAL_REWARD:
        return reward.arguments[1]
    return None


def _list_deviations(*rewards: ir.Expression | None) -> list[ir.Expression]:
    return list(filter(None, map(_get_deviation, rewards)))


def _rewrite_state(state: ir.State) -> ir.State:
    state_deviations = _list_deviations(*(reward.amount for reward in state.rewards))
    actions = [
        replace(action, body=_rewrite_body(action.body, state_deviations))
        for action in state.actions
    ]
    return replace(state, actions=actions)


def _rewrite_body(body: ir.Body, preceding_deviations: list[ir.Expression]) -> ir.Body:
    preceding_deviations = preceding_deviations + _list_deviations(
        *(x.amount for x in body.rewards)
    )

    def rewrite_outcome(outcome: ir.Outcome) -> ir.Outcome:
        if not (deviations := preceding_deviations + _list_deviations(outcome.reward)):
            return outcome
        name, arguments, span = outcome.target.name, outcome.target.arguments, outcome.target.span
        return replace(outcome, target=ir.NoisyTarget(name, arguments, span, deviations))

    cases = [
        replace(case, body=_rewrite_body(case.body, preceding_deviations)) for case in body.cases
    ]
    return ir.Body(body.steps, list(map(rewrite_outcome, body.outcomes)), cases)
