"""The intermediate representation (IR) that front ends produce and the compiler consumes.

Grids and top-level `terminal` statements are already lowered to ordinary states. A front end
guarantees that every name is in scope, every call and target has the correct arity, no definition
is recursive, and the nesting depth is safe for recursive traversal. An expression with an error is
replaced by `InvalidExpression`, and the error is in `Program.diagnostics`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import TypeGuard

from mdpl.core.annotations import GridMap
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import Diagnostic
from mdpl.support.source import NO_SPAN, SourceFile, Span

# The built-in function of `reward ~ normal(MEAN, SD)`, which evaluates to MEAN. It is not an
# identifier, and its Call is always a whole reward.
NORMAL_REWARD = "~normal"
# The built-in functions of `LIST[LOW:HIGH]` and of `LIST + LIST`.
SLICE, CONCATENATION = "~slice", "~concatenation"
# The constant that an undeclared `stage` refers to. It is 0 until a pass sets it.
STAGE = "~stage"

# Expressions


@dataclass(slots=True, eq=False)
class Literal:
    value: bool | int | Fraction  # an integral value is an int, never a Fraction
    span: Span


@dataclass(slots=True, eq=False)
class Name:
    """A reference, resolved in this order: variable in scope, constant, symbol."""

    name: str
    span: Span


@dataclass(slots=True, eq=False)
class Unary:
    operator: str  # - + not
    operand: Expression
    span: Span


@dataclass(slots=True, eq=False)
class OperatorChain:
    """`operands` joined by binary `operators`; stored flat, so length does not add depth."""

    operands: list[Expression]
    operators: list[str]
    span: Span


class ArithmeticChain(OperatorChain):
    """`+ -`, or `* / // %`, or a single `**`; evaluated left to right."""

    __slots__ = ()


class ComparisonChain(OperatorChain):
    """`== != < <= > >= in` and `not in`; `a < b < c` means `a < b and b < c`."""

    __slots__ = ()


class BooleanChain(OperatorChain):
    """A conjunction (every operator is `and`) or a disjunction (every operator is `or`)."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Conditional:
    """`a if c else b if d else e`: the value of the first true branch, or `default`."""

    branches: list[tuple[Expression, Expression]]  # (condition, value)
    default: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Range:
    low: Expression
    high: Expression  # inclusive
    span: Span


@dataclass(slots=True, eq=False)
class ListLiteral:
    items: list[Expression]
    span: Span


class SetLiteral(ListLiteral):
    """`{a, b, c}`: a list whose otherwise undefined names declare symbols."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class TableLiteral:
    keys: list[Expression]
    values: list[Expression]
    span: Span


@dataclass(slots=True, eq=False)
class ForClause:
    """A `for name in domain [if condition]` clause of a comprehension."""

    name: str
    domain: Expression
    condition: Expression | None
    span: Span


@dataclass(slots=True, eq=False)
class Comprehension:
    """`[element for ...]` or a generator argument. `clauses` are ordered outermost first."""

    element: Expression
    clauses: list[ForClause]
    span: Span


@dataclass(slots=True, eq=False)
class Index:
    container: Expression
    index: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Call:
    """A call of `name`: a user-defined function if it exists, and otherwise a built-in function."""

    name: str
    arguments: list[Expression]
    span: Span


@dataclass(slots=True, eq=False)
class ArrayLookup:
    """`array[indices]`, with `indices` guaranteed in bounds. Produced by grid lowering."""

    array: Numbers  # integer or boolean dtype
    indices: list[Expression]
    span: Span


@dataclass(slots=True, eq=False)
class ArrayLiteral:
    """A nested list, as a nonempty array of booleans, integers or finite floats."""

    array: Numbers
    span: Span


@dataclass(slots=True, eq=False)
class RandomConstant:
    """The definition of a constant as a random draw, or as a `shape` array of independent draws."""

    distribution: Expression  # a built-in's Call or a table; a list, if `is_domain`
    is_domain: bool
    shape: list[Expression]
    span: Span


@dataclass(slots=True, eq=False)
class InvalidExpression:
    """A placeholder for an expression whose error was reported; its dependents are skipped."""

    span: Span


type Expression = (
    Literal
    | Name
    | Unary
    | ArithmeticChain
    | ComparisonChain
    | BooleanChain
    | Conditional
    | Range
    | ListLiteral
    | TableLiteral
    | Comprehension
    | Index
    | Call
    | ArrayLookup
    | ArrayLiteral
    | RandomConstant
    | InvalidExpression
)

# Action bodies


@dataclass(slots=True, eq=False)
class Let:
    name: str
    value: Expression
    span: Span


class SpeculativeLet(Let):
    """A hoisted subexpression, whose evaluation error is deferred until its variable is read."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Reward:
    amount: Expression  # `cost X` is lowered to -X
    span: Span


@dataclass(slots=True, eq=False)
class Metric(Reward):
    """`metric name = amount`. The front end lowers it to `Program.metrics`."""

    name: str


@dataclass(slots=True, eq=False)
class DistributionDraw:
    """`draw name ~ distribution`, where `distribution` is a built-in's Call or a table."""

    name: str
    distribution: Expression
    span: Span


@dataclass(slots=True, eq=False)
class DomainDraw:
    """`draw name in domain [if condition] [weight w]`; `name` is in scope in the last two."""

    name: str
    domain: Expression
    condition: Expression | None
    weight: Expression | None
    span: Span


@dataclass(slots=True, eq=False)
class SumDraw:
    """Binds `name` to `first + coefficient × second`, for independent integer-range draws."""

    name: str
    first: Draw
    second: Draw
    coefficient: int  # 1 or -1
    span: Span
    # For sampling: the rewards that read one operand, whose variable is in scope only in them.
    first_rewards: list[Reward] = field(default_factory=list)
    second_rewards: list[Reward] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class ExpectedReward(Reward):
    """The expectation of `amount` over `draw`, whose variable is in scope only in `amount`."""

    draw: Draw


# These are not `type` aliases, because they are used with isinstance.
Draw = DistributionDraw | DomainDraw | SumDraw
Step = Let | Reward | Draw


def has_operand_rewards(draw: Draw) -> bool:
    """Return whether `draw` is a sum in which rewards read an operand, at any depth."""
    if not isinstance(draw, SumDraw):
        return False
    return bool(draw.first_rewards or draw.second_rewards) or has_operand_rewards(draw.first)


@dataclass(slots=True, eq=False)
class Target:
    """A reference to a state or an action. `name` is empty if resolution failed."""

    name: str
    arguments: list[Expression]
    span: Span


@dataclass(slots=True, eq=False)
class NoisyTarget(Target):
    """A `Target` with the standard deviations of the noisy rewards that precede it in its body."""

    deviations: list[Expression]


@dataclass(slots=True, eq=False)
class Outcome:
    probability: Expression | None  # None means probability 1
    target: Target
    reward: Expression | None
    span: Span


@dataclass(slots=True, eq=False)
class Case:
    condition: Expression | None  # None for `otherwise`, which is the last case
    body: Body
    span: Span


@dataclass(slots=True, eq=False)
class Body:
    """A sequence of `steps`, followed by either `outcomes` or `cases`."""

    steps: list[Step] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)

    @property
    def draws(self) -> list[Draw]:
        return [step for step in self.steps if isinstance(step, Draw)]

    @property
    def rewards(self) -> list[Reward]:
        return [step for step in self.steps if isinstance(step, Reward)]

    def prepend_steps(self, *steps: Step) -> Body:
        """Return a copy of this body that starts with `steps`."""
        return replace(self, steps=[*steps, *self.steps])

    def skip_steps(self, step_count: int) -> Body:
        """Return a copy of this body without its first `step_count` steps."""
        return replace(self, steps=self.steps[step_count:])

    def iterate_bodies(self, span: Span = NO_SPAN) -> Iterator[tuple[Body, Span]]:
        """Yield this body with `span`, then each nested body with the span of its case."""
        yield self, span
        for case in self.cases:
            yield from case.body.iterate_bodies(case.span)

    @classmethod
    def create_invalid(cls, span: Span) -> Body:
        """Return a placeholder for a body whose error at `span` was already reported."""
        return cls(cases=[Case(InvalidExpression(span), cls(), span)])


# Declarations


@dataclass(slots=True, eq=False)
class Parameter:
    """`name in domain` or `name[length] in domain`, with earlier parameters in scope."""

    name: str
    length: Expression | None
    domain: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Action:
    name: str | None  # None for the implicit action of a chance state
    parameters: list[Parameter]
    condition: Expression | None
    body: Body  # a reward on the `action` line is its first step
    span: Span
    # For a tile's action, selects the tile's cells. It is evaluated before the parameter domains.
    tile_condition: ArrayLookup | None = None


@dataclass(slots=True, eq=False)
class Label:
    segments: list[str | Expression]  # for a board: its list of marks, and its column count
    span: Span
    kind: str | None = None  # "math" or "board"; None for plain text


@dataclass(slots=True, eq=False)
class State:
    """A family of states; a named state is a family with no parameters.

    After an error, `condition` is an InvalidExpression if the members are unknown, and `terminal`
    is one if only their transitions are unknown.
    """

    name: str
    parameters: list[Parameter]
    condition: Expression | None
    span: Span
    actions: list[Action] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # `let` and `reward` shared by all actions
    terminal: Expression | None = None
    final_reward: Expression | None = None
    minimize: Expression | None = None  # true where the opponent chooses
    label: Label | None = None
    position: tuple[Expression, Expression] | None = None

    @property
    def rewards(self) -> list[Reward]:
        """The reward steps that apply to every action of this state."""
        return [step for step in self.steps if isinstance(step, Reward)]

    @property
    def lets(self) -> list[Let]:
        return [step for step in self.steps if isinstance(step, Let)]

    @property
    def has_repeated_action_name(self) -> bool:
        return len({action.name for action in self.actions}) < len(self.actions)


@dataclass(slots=True, eq=False)
class Binding:
    """A variable bound by a pattern. It is an error if it is unused and matches a symbol."""

    name: str
    is_used: bool
    span: Span


@dataclass(slots=True, eq=False)
class Pattern:
    """A state pattern. In `arguments`, None is `*`, and expressions may read the bindings."""

    name: str
    arguments: list[Binding | Expression | None]
    span: Span


@dataclass(slots=True, eq=False)
class PolicyChoice:
    action: Target | None  # None means the wildcard `*`
    probability: Expression | None  # None means probability 1
    span: Span


@dataclass(slots=True, eq=False)
class PolicyRule:
    pattern: Pattern | None  # None means the wildcard `*`
    condition: Expression | None
    choices: list[PolicyChoice]
    span: Span


@dataclass(slots=True, eq=False)
class Policy:
    name: str
    rules: list[PolicyRule]
    span: Span


@dataclass(slots=True, eq=False)
class Function:
    """A user-defined function. `body` references only `parameters`, constants and symbols."""

    name: str
    parameters: list[str]
    body: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Start:
    body: Body  # `start home` is a body with one outcome
    span: Span


@dataclass(slots=True, eq=False)
class Constraint:
    metric: str
    is_upper: bool
    bound: Expression
    span: Span


@dataclass(slots=True, eq=False)
class Program:
    """The IR of one model: its declarations and settings, and the front end's diagnostics."""

    source: SourceFile
    diagnostics: list[Diagnostic] = field(default_factory=list)
    constants: dict[str, Expression] = field(default_factory=dict)  # in dependency order
    functions: dict[str, Function] = field(default_factory=dict)
    symbols: list[str] = field(default_factory=list)  # in order of first appearance
    states: dict[str, State] = field(default_factory=dict)  # in order of declaration
    invalid_states: list[State] = field(default_factory=list)  # checked, but not compiled
    terminal_targets: list[Target] = field(default_factory=list)  # from `terminal capital(0)`
    start: Start | None = None
    policies: list[Policy] = field(default_factory=list)  # excludes invalid declarations
    gamma: Expression | None = None
    has_discount_keyword: bool = False  # `gamma` is spelled `discount`, which can also mean a rate
    horizon: Expression | None = None
    average: bool = False
    keeps_reachable: bool = False
    action_names: list[str] = field(default_factory=list)  # from `keep actions`
    reports_cost: bool = False
    title: str | None = None
    grid: GridMap | None = None
    seed: tuple[int, ...] = (0,)  # of the random constants
    # For each metric, a copy of `states` whose rewards are the amounts of that metric.
    metrics: dict[str, dict[str, State]] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)

    @property
    def reads_stage(self) -> bool:
        return STAGE in self.constants

    @property
    def all_states(self) -> list[State]:
        return [*self.states.values(), *self.invalid_states]

    @property
    def random_constants(self) -> dict[str, RandomConstant]:
        items = self.constants.items()
        return {name: node for name, node in items if isinstance(node, RandomConstant)}

    def is_builtin_call(self, node: object) -> TypeGuard[Call]:
        return isinstance(node, Call) and node.name not in self.functions
