"""Compiles the model of any one stage of a program that reads `stage`.

`stage` is a constant of each pass. The states are those of stage 0, and the constants that do not
depend on the stage are evaluated once.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import override

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.constant_usage import find_structural_constants
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.errors import ErrorLog
from mdpl.compiler.passes import run_pass
from mdpl.compiler.rewards import evaluate_final_rewards
from mdpl.compiler.staging.operators import plan_operators
from mdpl.compiler.state_space import StateSpace
from mdpl.compiler.traversal import (
    find_constants,
    find_stage_readers,
    include_read_lets,
)
from mdpl.core.extensions import BoundedValues
from mdpl.core.model import Model, StageModels
from mdpl.core.stage_operators import StageOperators
from mdpl.support.errors import ModelError
from mdpl.support.messages import compose_message

# Takes the context of a stage, the model of stage 0, and whether only the rewards can differ.
type StageBuilder = Callable[[CompilationContext, Model, bool], Model]


class StageCompiler(StageModels):
    """Compiles each stage's model on demand, with a cache that does not grow with the horizon."""

    def __init__(
        self,
        context: CompilationContext,
        state_space: StateSpace,
        first_model: Model,
        build_stage: StageBuilder,
    ) -> None:
        self._program = program = context.program
        self._is_exact = context.budget.is_exact
        self._tail_probability = context.extended_tail_probability
        self._state_space, self._build_stage = state_space, build_stage
        self._first_model = first_model
        self._latest_stage, self._latest_model = 0, first_model
        self._has_fixed_structure = ir.STAGE not in find_structural_constants(program)
        varying_names = {ir.STAGE, *find_stage_readers(program)}
        self._fixed_constants = {
            name: value for name, value in context.constants.items() if name not in varying_names
        }

    @cached_property
    @override
    def has_fixed_choices(self) -> bool:
        nodes: list[object] = [self._program.policies]
        for state in self._program.states.values():
            headers = [(action.parameters, action.condition) for action in state.actions]
            nodes += include_read_lets(state.lets, state.terminal, headers)
        return ir.STAGE not in find_constants(self._program, nodes)

    @override
    def create_operators(self, horizon: int, metric: str | None) -> StageOperators | None:
        if self._is_exact:
            return None
        program = self._program
        program = replace(program, states=program.metrics[metric]) if metric else program
        constants = dict(self._fixed_constants)
        context = CompilationContext(program, Budget(program), constants, ErrorLog(is_muted=True))
        context.extended_tail_probability = self._tail_probability
        return plan_operators(context, self._state_space, horizon)

    @override
    def build_model(self, stage: int) -> Model:
        if stage == 0:
            return self._first_model
        if stage != self._latest_stage:
            with self._run_pass(self._program, stage) as context:
                model = self._build_stage(context, self._first_model, self._has_fixed_structure)
            model.tensors.rewards.check_magnitude()
            self._latest_stage, self._latest_model = stage, model
        return self._latest_model

    @override
    def build_final_values(self, horizon: int) -> BoundedValues:
        states = [f.state for f in self._state_space.nonempty_families if f.state.final_reward]
        # A table by stage need not have an entry for the horizon, unless a final reward reads it.
        nodes = [include_read_lets(x.lets, x.final_reward, x.terminal) for x in states]
        names = find_constants(self._program, nodes)
        constants = {
            name: node
            for name, node in self._program.constants.items()
            if name in names or name in self._fixed_constants
        }
        with self._run_pass(replace(self._program, constants=constants), horizon) as context:
            values = evaluate_final_rewards(context, self._state_space)
        relative_error = context.error_tracker.model_errors.relative_error
        return BoundedValues(values, relative_error * np.abs(values.astype(float)))

    @contextmanager
    def _run_pass(self, program: ir.Program, stage: int) -> Iterator[CompilationContext]:
        literal = ir.Literal(stage, self._program.constants[ir.STAGE].span)
        program = replace(program, constants=program.constants | {ir.STAGE: literal})
        try:
            with run_pass(
                program,
                ModelError,
                self._is_exact,
                known_constants=self._fixed_constants,
                extended_tail_probability=self._tail_probability,
            ) as context:
                yield context
        except ModelError as error:
            diagnostics = (
                replace(item, message=compose_message(t"at stage {stage}, {item.message}"))
                for item in error.diagnostics
            )
            raise ModelError(*diagnostics) from None
