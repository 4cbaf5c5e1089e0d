"""Compiles the text of a PRISM model, and attaches properties to any model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import override

import numpy as np

from mdpl.compiler.ir import Name
from mdpl.core.batches import ChoiceBatch
from mdpl.core.builder import ModelBuilder
from mdpl.core.derived_sources import ForwardingSource, attach_rebuild
from mdpl.core.model import Constants, Model, ModelSource
from mdpl.core.names import Names
from mdpl.core.sparse_mdp import Outcomes, RewardModel, SparseMDP
from mdpl.frontends.prism.assembler import evaluate_predicate
from mdpl.frontends.prism.default_objective import (
    diagnose_unused_rewards,
    has_negated_rewards,
    read_default_objective,
)
from mdpl.frontends.prism.exploration import explore_states
from mdpl.frontends.prism.parser import create_source, parse_model
from mdpl.frontends.prism.program import Program, build_program
from mdpl.frontends.prism.properties import PropertyCompiler
from mdpl.frontends.prism.scope import Scope, format_constants
from mdpl.frontends.prism.selection import PropertySelection
from mdpl.frontends.prism.state_space import StateSpace
from mdpl.frontends.prism.states import Valuations
from mdpl.frontends.prism.terms import FALSE
from mdpl.linalg.arithmetic import FLOAT, RATIONAL, Arithmetic
from mdpl.linalg.arrays import Indices, Mask
from mdpl.support import limits
from mdpl.support.errors import ModelError, NoAnswerError
from mdpl.support.garbage_collection import pause_garbage_collection
from mdpl.support.source import SourceFile

_parse_model = lru_cache(maxsize=1)(parse_model)  # for sweeps, and for properties that come later


def compile_prism(
    text: str, file: str, constants: Constants, selection: PropertySelection | None = None
) -> Model:
    """Compile the PRISM model `text` with `constants` and the properties in `selection`.

    `file` is the file name in diagnostics.
    """
    return _PrismFile(create_source(text, file), {}, selection).compile_with_constants(constants)


def attach_properties(model: Model, selection: PropertySelection) -> Model:
    """Return `model` with its queries replaced by the properties in `selection`."""
    source = model.source
    while isinstance(source, ForwardingSource):
        source = source.model.source
    if not isinstance(source, _PrismSource):
        program = Program(Scope(create_source("", "")), reward_names=list(model.reward_models))
        compiler = PropertyCompiler(program, selection, has_patterns=True)
        words = np.zeros((len(model.states), 1), dtype=np.int64)
        return replace(model, queries=compiler.create_queries(model, words))
    file = source.file
    if file.selection:
        selection, _ = selection.take_constants(file.selection.constants)
    # Exploration may have stopped at the targets of a property, or the rewards may be negated.
    if file.selection or has_negated_rewards(file.source.text):
        return replace(file, selection=selection).compile_with_constants({})
    compiler = PropertyCompiler(file.build_program(), selection)
    return replace(model, queries=compiler.create_queries(model, source.words))


@dataclass(frozen=True)
class _PrismFile:
    source: SourceFile
    constants: Mapping[str, str]
    selection: PropertySelection | None

    def build_program(self) -> Program:
        with pause_garbage_collection():
            return build_program(self.source, _parse_model(self.source), self.constants)

    def compile_with_constants(self, overrides: Constants) -> Model:
        constants, selection = format_constants(overrides), self.selection
        if selection:
            selection, constants = selection.take_constants(constants)
        file = _PrismFile(self.source, {**self.constants, **constants}, selection)
        return attach_rebuild(file.compile_model(), file.compile_with_constants)

    def compile_model(self, arithmetic: Arithmetic = FLOAT) -> Model:
        program = self.build_program()
        compiler = self.selection and PropertyCompiler(program, self.selection)
        stop_condition = compiler.create_stop_term() if compiler else FALSE
        state_space = explore_states(program, stop_condition, arithmetic)
        if arithmetic.is_exact:
            _check_rational_numbers(program, state_space)
        model = self._build_model(program, state_space, arithmetic)
        if compiler:
            return replace(model, queries=compiler.create_queries(model, state_space.words))
        return replace(model, notes=diagnose_unused_rewards(program.reward_names))

    def _build_model(
        self, program: Program, state_space: StateSpace, arithmetic: Arithmetic
    ) -> Model:
        objective = read_default_objective(self.source.text, program.reward_names)
        rewards, *auxiliary_rewards = state_space.rewards or [
            RewardModel(arithmetic.zeros(len(state_space.action_of_choice)))
        ]
        if objective.direction.is_minimize:
            rewards = replace(rewards, choice_rewards=0 - rewards.choice_rewards)
        if has_negated_rewards(self.source.text) and not self.selection:
            objective = replace(objective, direction=objective.direction.opposite)
        mdp = SparseMDP(
            state_space.choice_offsets,
            state_space.distributions,
            rewards,
            None,
            state_space.relative_error,
            state_space.absolute_error,
        )
        builder = ModelBuilder(
            Names([Valuations(program.variables, state_space.words)]),
            Names.from_sequence(state_space.action_names),
            source=_PrismSource(self, state_space.words, mdp),
        )
        builder.add_choices(
            ChoiceBatch(
                choice_offsets=state_space.choice_offsets,
                action_of_choice=state_space.action_of_choice,
                distributions=state_space.distributions,
                rewards=rewards.choice_rewards,
                has_choice_rewards=True,
                is_normalized=True,
            )
        )
        start_probabilities = arithmetic.zeros(len(state_space.words))
        initial_mask = state_space.initial_mask
        start_probabilities[initial_mask] = arithmetic.convert(Fraction(1, int(initial_mask.sum())))
        model = builder.build_model(
            default_objective=objective,
            start_probabilities=start_probabilities,
            auxiliary_rewards=dict(zip(program.reward_names[1:], auxiliary_rewards, strict=True)),
            state_labels=_LabelMasks(self, program, state_space),
        )
        return replace(model, tensors=mdp)  # the builder's, with the bounds on rounding errors


def _check_rational_numbers(program: Program, state_space: StateSpace) -> None:
    terms = [update.probability for command in program.commands for update in command.updates]
    terms += (item.value for item in program.reward_items)
    rewards = (item.choice_rewards for item in state_space.rewards)
    numbers = chain(state_space.distributions.data, *rewards)
    if any(term.is_approximate for term in terms) or float in map(type, numbers):
        raise NoAnswerError(
            "a probability or a reward is irrational, or has too many digits for exact arithmetic",
            hint=limits.FLOAT_ARITHMETIC_HINT,
        )


class _LabelMasks(Mapping[str, Mask]):
    """A mapping from label name to state mask, evaluated on each lookup."""

    def __init__(self, file: _PrismFile, program: Program, state_space: StateSpace) -> None:
        self._file, self._words = file, state_space.words
        labels = [name[1:-1] for name in program.scope.definitions if name.startswith('"')]
        built_ins = {"init": state_space.initial_mask, "deadlock": state_space.deadlock_mask}
        self._built_ins = {name: mask for name, mask in built_ins.items() if name not in labels}
        self._names = dict.fromkeys([*labels, *built_ins])

    @override
    def __getitem__(self, name: str) -> Mask:
        if name not in self._names or name in self._built_ins:
            return self._built_ins[name]
        program = self._file.build_program()
        term = program.scope.resolve_expression(Name(f'"{name}"', (0, 0)))
        return evaluate_predicate(term, program.variables, self._words)

    @override
    def __contains__(self, name: object) -> bool:
        return name in self._names

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    @override
    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True, eq=False)
class _PrismSource(ModelSource):
    file: _PrismFile
    words: Indices  # the packed states
    mdp: SparseMDP

    @override
    def build_outcomes(self) -> Outcomes:
        return Outcomes.from_mean_rewards(self.mdp)

    @override
    def build_exact(self) -> Model:
        limits.check_size(self.mdp.entry_count, limits.MAX_EXACT_OUTCOMES, "outcomes")
        try:
            exact_model = self.file.compile_model(RATIONAL)
        except ModelError as error:
            raise NoAnswerError(*error.diagnostics) from None
        exact_matrix, matrix = exact_model.tensors.distributions, self.mdp.distributions
        has_same_rows = np.array_equal(exact_matrix.indptr, matrix.indptr)
        if not (has_same_rows and np.array_equal(exact_matrix.indices, matrix.indices)):
            raise NoAnswerError(
                "the transitions of the model differ between exact and float64 arithmetic",
                hint="a guard or a probability depends on the rounding of `pow` or `log`",
            )
        return exact_model
