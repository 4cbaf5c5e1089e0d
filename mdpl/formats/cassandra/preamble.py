"""Parser for the preamble of a Cassandra file: the statements before the first T, O or R entry."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property

import numpy as np

from mdpl.core.invariants import classify_sums
from mdpl.core.names import Names
from mdpl.core.objective import Direction, PartialObjective
from mdpl.formats.cassandra.tokens import ENTRY_KEYWORDS, Statement, TokenList
from mdpl.formats.cassandra.wildcard_table import WILDCARD
from mdpl.linalg.arrays import Vector
from mdpl.linalg.rational import rationalize_float
from mdpl.support import limits
from mdpl.support.errors import ModelError, suggest_spelling

PREAMBLE_KEYWORDS = (
    *("discount", "horizon", "values", "states", "actions", "observations"),
    *("start", "start include", "start exclude"),
)
SUM_TOLERANCE = 1.000001e-5  # pomdp-solve's tolerance for a probability sum, plus rounding error


class Axis:
    """The declared states, actions or observations of a file, with lookup by name or index."""

    def __init__(self, kind: str, tokens: TokenList, statement: Statement) -> None:
        self.kind, self.tokens = kind, tokens
        values = tokens.get_texts(statement.values)
        is_count = len(values) == 1 and _is_integer(values[0])
        self.size = int(values[0]) if is_count else len(values)
        limits.check_size(self.size, limits.MAX_STATES, f"{kind}s")
        self.names = Names.from_sequence(range(self.size) if is_count else values)
        self._index_of_name = {} if is_count else {name: i for i, name in enumerate(values)}
        if not self.size:
            raise tokens.create_error(statement.keyword_index, f"the file declares no {kind}s")
        if not is_count and len(self._index_of_name) < self.size:
            [(name, _)] = Counter(values).most_common(1)
            raise tokens.create_error(statement.keyword_index, f"duplicate {kind} `{name}`")
        self._index_of_name["*"] = WILDCARD

    def resolve_tokens(self, token_indices: range) -> list[int]:
        try:
            return list(map(self._index_of_name.__getitem__, self.tokens.get_texts(token_indices)))
        except KeyError:
            return list(map(self.resolve_token, token_indices))

    def resolve_token(self, token_index: int) -> int:
        """Return the index on this axis that the token at `token_index` names, or WILDCARD."""
        name = self.tokens.texts[token_index]
        if name not in self._index_of_name:
            if not _is_integer(name) or int(name) >= self.size:
                raise self.tokens.create_error(
                    token_index,
                    f"unknown {self.kind} `{name}`",
                    suggest_spelling(name, self._index_of_name)
                    or f"{self.kind} indices are from 0 to {self.size - 1}",
                )
            self._index_of_name[name] = int(name)
        return self._index_of_name[name]


class Preamble:
    def __init__(self, tokens: TokenList, statements: Iterable[Statement]) -> None:
        self.tokens = tokens
        self.statements: dict[str, Statement] = {}
        for statement in statements:
            if statement.keyword not in PREAMBLE_KEYWORDS:
                raise create_keyword_error(tokens, statement)
            if self.statements.setdefault(statement.keyword.split()[0], statement) is not statement:
                raise self._create_error(statement, f"duplicate `{statement.keyword}` statement")
        self.states, self.actions = self._parse_axis("state"), self._parse_axis("action")
        is_pomdp = "observations" in self.statements
        self.observations = self._parse_axis("observation") if is_pomdp else None

    @cached_property
    def objective(self) -> PartialObjective:
        direction = self._parse_direction()
        return PartialObjective(self._parse_discount(), self._parse_horizon(), direction=direction)

    @cached_property
    def start_probabilities(self) -> Vector | None:
        """The initial distribution; without `start`, uniform for a POMDP and None for an MDP."""
        state_count, statement = self.states.size, self.statements.get("start")
        if statement is None:
            return np.full(state_count, 1 / state_count) if self.observations else None
        values = self.tokens.get_texts(statement.values)
        if statement.keyword == "start":
            if len(values) == state_count and (state_count > 1 or "." in values[0]):
                return self._parse_distribution(statement)
            if len(values) != 1:
                expected = f"one state or {state_count:,} probabilities"
                raise self._create_error(
                    statement, f"`start` takes {expected}, got {len(values):,}"
                )
        start_mask = np.zeros(state_count, dtype=bool)
        is_uniform = values == ["uniform"]
        for state in [WILDCARD] if is_uniform else self.states.resolve_tokens(statement.values):
            start_mask[slice(None) if state == WILDCARD else state] = True
        if not (start_mask := start_mask ^ (statement.keyword == "start exclude")).any():
            raise self._create_error(statement, f"`{statement.keyword}` selects no start state")
        probabilities: Vector = start_mask / start_mask.sum()
        return probabilities

    def _parse_direction(self) -> Direction:
        if (token_index := self._find_single_value("values")) is None:
            return Direction.MAXIMIZE
        text = self.tokens.texts[token_index]
        if (value_type := text.lower().removesuffix("s")) not in ("reward", "cost"):
            message = f"`values` must be `reward` or `cost`, got `{text}`"
            raise self.tokens.create_error(token_index, message)
        return Direction.MINIMIZE if value_type == "cost" else Direction.MAXIMIZE

    def _parse_discount(self) -> Fraction | None:
        if (token_index := self._find_single_value("discount")) is None:
            return None
        if not 0 <= (gamma := self.tokens.parse_number(token_index)) <= 1:
            message = f"`discount` must be from 0 to 1, got {gamma:.12g}"
            raise self.tokens.create_error(token_index, message)
        return rationalize_float(gamma)

    def _parse_horizon(self) -> int | None:
        if (token_index := self._find_single_value("horizon")) is None:
            return None
        if (text := self.tokens.texts[token_index]).lower().startswith("inf"):
            return None
        if not _is_integer(text) or int(text) > limits.MAX_HORIZON:
            expected = f"an integer from 0 to {limits.MAX_HORIZON:,} or `infinite`"
            message = f"`horizon` must be {expected}, got `{text}`"
            raise self.tokens.create_error(token_index, message)
        return int(text)

    def _parse_distribution(self, statement: Statement) -> Vector:
        values = self.tokens.parse_numbers(statement.values)
        is_invalid_sum = classify_sums(
            values, np.array([0, len(values)]), values.clip(0, 1).sum(keepdims=True), SUM_TOLERANCE
        )[0]
        if values.min() < 0 or values.max() > 1 or is_invalid_sum.any():
            message = (
                "the values of `start` must be probabilities that sum to 1,"
                f" got {values.min():.12g} to {values.max():.12g}"
                f" with sum {sum(values.tolist()):.12g}"
            )
            raise self._create_error(statement, message)
        return values

    def _parse_axis(self, kind: str) -> Axis:
        if f"{kind}s" not in self.statements:
            raise ModelError(
                f"`{self.tokens.file_name}` is in Cassandra's format,"
                f" but has no `{kind}s:` statement",
                hint="put it before the first T, O or R; the `.mdp` language uses `state NAME`",
            )
        return Axis(kind, self.tokens, self.statements[f"{kind}s"])

    def _find_single_value(self, keyword: str) -> int | None:
        """Return the token index of the value of `keyword`, or None if `keyword` is absent."""
        if (statement := self.statements.get(keyword)) is None:
            return None
        if len(statement.values) != 1:
            message = f"`{keyword}` takes one value, got {len(statement.values)}"
            raise self._create_error(statement, message)
        return statement.values[0]

    def _create_error(self, statement: Statement, message: str) -> ModelError:
        return self.tokens.create_error(statement.keyword_index, message)


def create_keyword_error(tokens: TokenList, statement: Statement) -> ModelError:
    """Return the error for a `statement` whose keyword is unknown, or invalid at its location."""
    keyword, index = statement.keyword, statement.keyword_index
    if keyword in PREAMBLE_KEYWORDS:
        return tokens.create_error(index, f"`{keyword}` must precede the first T, O or R entry")
    if keyword == "O":
        return tokens.create_error(index, "`O` requires an `observations:` statement")
    message = f"unknown keyword `{tokens.texts[index]}:` in Cassandra's format"
    hint = suggest_spelling(keyword, [*PREAMBLE_KEYWORDS, *ENTRY_KEYWORDS])
    return tokens.create_error(index, message, hint)


def _is_integer(text: str) -> bool:
    return text.isdecimal() and len(text) < 100
