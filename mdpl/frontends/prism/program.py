"""Checks the declarations of a model, and converts them to one list of guarded commands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from mdpl.compiler.ir import Name
from mdpl.core.objective import DEFAULT_REWARD_NAME
from mdpl.frontends.prism import machine, syntax
from mdpl.frontends.prism.scope import Scope
from mdpl.frontends.prism.states import Variable, allocate_variable
from mdpl.frontends.prism.terms import TRUE, Term, create_variable
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError, UndefinedConstantError, suggest_spelling
from mdpl.support.source import SourceFile, Span

INT_BOUNDS = (-(2**31), 2**31 - 1)  # of a variable of type `int`


class Assignment(NamedTuple):
    variable: int  # an index into `Program.variables`
    value: Term
    span: Span


class Update(NamedTuple):
    probability: Term
    assignments: Sequence[Assignment]


class Command(NamedTuple):
    module: int
    label: str  # the action on which it synchronizes; empty for `[]`
    name: str  # `label`, or else the module's name and the 1-based index of the command in it
    guard: Term
    updates: Sequence[Update]
    span: Span


class RewardItem(NamedTuple):
    structure: int  # an index into `Program.reward_names`
    label: str | None  # None for a state reward
    guard: Term
    value: Term


@dataclass
class Program:
    """A model with its formulas expanded, its constants evaluated and its modules renamed."""

    scope: Scope
    is_markov_chain: bool = False
    variables: list[Variable] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    reward_names: list[str] = field(default_factory=list)
    reward_items: list[RewardItem] = field(default_factory=list)
    initial_condition: Term = TRUE
    initial_span: Span = (0, 0)

    def add_variable(self, name: str, low: int, high: int, is_boolean: bool) -> Term:
        self.variables.append(allocate_variable(self.variables, name, low, high, is_boolean))
        return create_variable(len(self.variables) - 1, is_boolean, low, high)


class _Instance(NamedTuple):
    """A module instance: its name, its scope, and its declarations or those of its base."""

    name: str
    module: syntax.Module
    scope: Scope


def build_program(
    source: SourceFile, declarations: Sequence[syntax.Declaration], constants: Mapping[str, str]
) -> Program:
    """Type-check `declarations` with `constants`, and return the program of guarded commands.

    Raise ModelError with every error found.
    """
    return _ProgramBuilder(source, declarations).build_program(constants)


class _ProgramBuilder:
    def __init__(self, source: SourceFile, declarations: Sequence[syntax.Declaration]) -> None:
        self._declarations, self._scope = declarations, Scope(source)
        self._program = Program(self._scope)
        self._diagnostics: dict[Diagnostic, None] = {}  # an ordered set
        self._variables: dict[str, tuple[int, int | None]] = {}  # index and module, by name
        self._initial_blocks = self._select_declarations(syntax.InitialStates)
        self._initial_conditions: list[Term] = []  # of the variables' own initial values

    def build_program(self, constants: Mapping[str, str]) -> Program:
        for declaration in self._declarations:
            if isinstance(declaration, syntax.Constant | syntax.Formula):
                self._scope.define_name(declaration.name, declaration)
        if label := self._scope.definitions.get('"init"'):
            hint = "`init ... endinit` declares the initial states"
            raise self._scope.create_error('the label `"init"` is built in', label.name.span, hint)
        self._set_model_type()
        instances = self._instantiate_modules()
        self._scope.set_constants(constants)
        for variable in self._select_declarations(syntax.Variable):
            self._add_variable(variable, self._scope, None)
        for index, instance in enumerate(instances):
            for variable in instance.module.variables:
                self._add_variable(variable, instance.scope, index)
        for definition in self._scope.definitions.values():
            with self._record_error(), suppress(UndefinedConstantError):
                self._scope.resolve_expression(definition.name)
        for index, instance in enumerate(instances):
            for command_number, command in enumerate(instance.module.commands, start=1):
                with self._record_error():
                    self._add_command(
                        command, index, f"{instance.name}.{command_number}", instance.scope
                    )
        self._raise_errors()
        self._check_synchronized_writes()
        self._add_rewards()
        self._set_initial_condition()
        self._raise_errors()
        return self._program

    def _select_declarations[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [declaration for declaration in self._declarations if isinstance(declaration, kind)]

    @contextmanager
    def _record_error(self) -> Iterator[None]:
        try:
            yield
        except UndefinedConstantError:
            raise
        except ModelError as error:
            self._diagnostics.update(dict.fromkeys(error.diagnostics))
            if len(self._diagnostics) >= limits.MAX_ERRORS:
                self._raise_errors()

    def _raise_errors(self) -> None:
        if self._diagnostics:
            raise ModelError(*self._diagnostics) from None

    def _set_model_type(self) -> None:
        if len(model_types := self._select_declarations(syntax.ModelType)) > 1:
            raise self._scope.create_error(
                "the model type is already declared", model_types[1].span
            )
        self._program.is_markov_chain = bool(model_types) and model_types[0].is_markov_chain

    def _instantiate_modules(self) -> list[_Instance]:
        base_modules = {
            module.name.name: module for module in self._select_declarations(syntax.Module)
        }
        instances: dict[str, _Instance] = {}
        for module in self._declarations:
            if not isinstance(module, syntax.Module | syntax.RenamedModule):
                continue
            if (name := module.name.name) in instances:
                message = f"the module `{name}` is already declared"
                raise self._scope.create_error(message, module.name.span)
            if isinstance(module, syntax.Module):
                instances[name] = _Instance(name, module, self._scope)
            else:
                instances[name] = self._rename_module(module, base_modules)
        if not instances:
            raise ModelError(f"`{self._scope.source.file}` declares no module")
        return list(instances.values())

    def _rename_module(
        self, module: syntax.RenamedModule, base_modules: Mapping[str, syntax.Module]
    ) -> _Instance:
        if (base_module := base_modules.get(module.base.name)) is None:
            hint = (
                suggest_spelling(module.base.name, base_modules)
                or "a renamed module cannot be a base"
            )
            message = f"unknown base module `{module.base.name}`"
            raise self._scope.create_error(message, module.base.span, hint)
        renaming: dict[str, str] = {}
        for old_name, new_name in module.renamings:
            if renaming.setdefault(old_name.name, new_name.name) != new_name.name:
                raise self._scope.create_error(f"`{old_name.name}` is renamed twice", old_name.span)
        for variable in base_module.variables:
            if (name := variable.name.name) not in renaming:
                message = f"the module `{module.name.name}` must rename the variable `{name}`"
                raise self._scope.create_error(message, module.name.span)
        return _Instance(module.name.name, base_module, self._scope.create_renamed_scope(renaming))

    def _add_variable(self, variable: syntax.Variable, scope: Scope, module: int | None) -> None:
        name, span = scope.apply_renaming(variable.name), variable.name.span
        is_boolean, builder = variable.type == "bool", scope.builder
        if isinstance(variable.type, str):
            low, high = (0, 1) if is_boolean else INT_BOUNDS
        else:
            low, high = (int(scope.evaluate_constant(bound, "int")) for bound in variable.type)
        if low > high:
            raise scope.create_error(f"the range {low}..{high} of `{name}` is empty", span)
        self._variables[name] = len(self._program.variables), module
        term = self._program.add_variable(name, low, high, is_boolean)
        self._scope.define_name(Name(name, span), term)
        value = 0 if isinstance(variable.type, str) else low
        if (expression := variable.initial_value) is not None:
            value = int(scope.evaluate_constant(expression, "bool" if is_boolean else "int"))
            if not low <= value <= high:
                message = f"the initial value of `{name}` is {value}, outside {low}..{high}"
                raise scope.create_error(message, expression.span)
            if self._initial_blocks:
                message = f"`{name}` has an initial value, and the model has `init ... endinit`"
                raise scope.create_error(
                    message, expression.span, "remove the initial value or the block"
                )
        constant = builder.create_constant(value, is_boolean)
        self._initial_conditions.append(builder.create_comparison(machine.EQUAL, term, constant))

    def _add_command(self, command: syntax.Command, module: int, name: str, scope: Scope) -> None:
        guard, updates = scope.resolve_expression(command.guard, True), []
        for expression, assignments in command.updates:
            probability = scope.builder.create_number(1)
            if expression is not None:
                probability = scope.resolve_expression(expression, False)
            updates.append(Update(probability, self._resolve_update(assignments, module, scope)))
        label, span = (
            scope.apply_renaming(command.action),
            (command.action.span[0], command.guard.span[1]),
        )
        self._program.commands.append(Command(module, label, label or name, guard, updates, span))

    def _resolve_update(
        self, assignments: Sequence[syntax.Assignment], module: int, scope: Scope
    ) -> list[Assignment]:
        assignment_of_variable: dict[int, Assignment] = {}
        for target, value in assignments:
            if (name := scope.apply_renaming(target)) not in self._variables:
                hint = suggest_spelling(name, self._variables)
                raise scope.create_error(f"unknown variable `{name}`", target.span, hint)
            variable, owner_module = self._variables[name]
            if owner_module not in (None, module):
                hint = "a module writes only its own variables and `global` ones"
                message = f"the variable `{name}` belongs to another module"
                raise scope.create_error(message, target.span, hint)
            if variable in assignment_of_variable:
                raise scope.create_error(f"`{name}` is assigned twice in one update", target.span)
            term = scope.resolve_expression(value, self._program.variables[variable].is_boolean)
            span = target.span[0], value.span[1]
            assignment_of_variable[variable] = Assignment(variable, term, span)
        return list(assignment_of_variable.values())

    def _check_synchronized_writes(self) -> None:
        writing_modules: dict[tuple[str, int], int] = {}
        for module, label, _, _, updates, _ in self._program.commands:
            for variable, _, span in (item for update in updates for item in update.assignments):
                if label and writing_modules.setdefault((label, variable), module) != module:
                    name = self._program.variables[variable].name
                    message = f"two modules that synchronize on `{label}` both write `{name}`"
                    raise self._scope.create_error(message, span)

    def _add_rewards(self) -> None:
        program, scope = self._program, self._scope
        labels = dict.fromkeys(command.label for command in program.commands)
        for index, structure in enumerate(self._select_declarations(syntax.RewardStructure)):
            name = structure.name.name[1:-1] if structure.name else ""
            name = name or DEFAULT_REWARD_NAME + (f"#{index + 1}" if index else "")
            if name in program.reward_names:
                span = structure.name.span if structure.name else (0, 0)
                raise scope.create_error(f"the reward structure `{name}` is already declared", span)
            program.reward_names.append(name)
            for action, guard, value in structure.items:
                with self._record_error():
                    if action and action.name and action.name not in labels:
                        hint = suggest_spelling(action.name, labels)
                        message = f"no command has the action `{action.name}`"
                        raise scope.create_error(message, action.span, hint)
                    terms = (
                        scope.resolve_expression(guard, True),
                        scope.resolve_expression(value, False),
                    )
                    label = None if action is None else action.name
                    program.reward_items.append(RewardItem(index, label, *terms))

    def _set_initial_condition(self) -> None:
        program, scope = self._program, self._scope
        program.initial_condition = scope.builder.create_conjunction(self._initial_conditions)
        for index, block in enumerate(self._initial_blocks):
            if index:
                raise scope.create_error("`init` is already declared", block.condition.span)
            program.initial_condition = scope.resolve_expression(block.condition, True)
            program.initial_span = block.condition.span
