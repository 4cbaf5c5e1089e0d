"""Resource accounting for one compiler pass, against the limits in `support.limits`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from mdpl.compiler.evaluation.errors import LimitExceededError
from mdpl.compiler.ir import Program
from mdpl.support import limits

type Resource = Literal[
    "states", "choices", "outcomes", "state_candidates", "choice_candidates", "draws"
]

ROWS_PER_STEP = 4_000  # the column length that doubles the time of one NumPy operation

_LIMIT_MESSAGES: dict[Resource, str] = {
    "states": "the model has more than {:,} states",
    "choices": "the model has more than {:,} state-action pairs",
    "outcomes": "the model has more than {:,} outcomes",
    "state_candidates": "too many states: more than {:,} combinations of state parameters",
    "choice_candidates": "too many actions: more than {:,} combinations of states and parameters",
    "draws": "too many combinations of drawn values: more than {:,} in total",
}
_ENUMERATION_HINT = "`keep reachable` enumerates only the states reachable from `start`; or, "
_SEARCH_HINT = "check for an unbounded state parameter; or, "


class Budget:
    """The remaining evaluation steps of a pass, and its usage of each `Resource`."""

    def __init__(self, program: Program, is_exact: bool = False) -> None:
        self.is_exact = is_exact
        self.usage = Counter[Resource]()
        self._state_hint = _SEARCH_HINT if program.keeps_reachable else _ENUMERATION_HINT
        self._max_steps = limits.scale_limit(limits.MAX_EXPRESSION_STEPS)
        self._remaining_steps = self._max_steps + len(program.source.text)
        unscaled_limits: dict[Resource, int] = {
            "states": limits.MAX_STATES,
            "choices": limits.MAX_EXACT_OUTCOMES if is_exact else limits.MAX_CHOICES,
            "outcomes": limits.MAX_EXACT_OUTCOMES if is_exact else limits.MAX_OUTCOMES,
            "state_candidates": limits.MAX_COMBINATIONS,
            "choice_candidates": limits.MAX_COMBINATIONS,
            "draws": 4 * limits.MAX_EXACT_OUTCOMES if is_exact else limits.MAX_COMBINATIONS,
        }
        self._limits = {name: limits.scale_limit(limit) for name, limit in unscaled_limits.items()}

    def consume_steps(self, step_count: int) -> None:
        self._remaining_steps -= step_count
        if self._remaining_steps < 0:
            raise LimitExceededError(
                f"evaluating this expression takes more than {self._max_steps:,} steps",
                "nested loops and calls multiply the steps; MDPL_SIZE_FACTOR=10 raises the limit",
            )

    def replenish_steps(self, row_count: int) -> None:
        """Add the steps for a new batch of `row_count` rows: the step limit applies per batch."""
        if self._remaining_steps < self._max_steps:
            replenished_steps = self._remaining_steps + 5_000 + 8 * row_count
            self._remaining_steps = min(replenished_steps, self._max_steps)

    def add_usage(self, resource: Resource, increment: float, scale: float = 1) -> None:
        """Add `increment` to `resource` and check its limit, projecting `increment * scale`."""
        self.usage[resource] += int(increment)
        self.check_limit(resource, self.usage[resource], increment * scale)

    def check_limit(
        self, resource: Resource, current_usage: float, projected_usage: float = 0
    ) -> None:
        """Raise LimitExceededError if `current_usage` exceeds the limit of `resource`.

        `projected_usage` also raises if it exceeds the limit by 25%. A larger excess lowers the
        `current_usage` at which the projection is accepted.
        """
        limit = self._limits[resource]
        if current_usage > limit or (
            projected_usage > 1.25 * limit and current_usage * projected_usage > limit**2 / 40
        ):
            prefix = self._state_hint if resource in ("states", "state_candidates") else ""
            message = _LIMIT_MESSAGES[resource].format(limit)
            raise LimitExceededError(message, prefix + limits.SIZE_FACTOR_HINT)

    def find_exceeded_resources(self, usage: Counter[Resource], scale: float) -> list[Resource]:
        """Return the resources whose limit `usage * scale` exceeds."""
        return [name for name, amount in usage.items() if amount * scale > self._limits[name]]

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Roll back the steps and usage of the block if it raises `LimitExceededError`."""
        remaining_steps, usage = self._remaining_steps, self.usage.copy()
        try:
            yield
        except LimitExceededError:
            self._remaining_steps, self.usage = remaining_steps, usage
            raise

    def has_rational_capacity(self, bit_count: float, row_count: int) -> bool:
        """Return whether `row_count` fractions of `bit_count` bits each can stay rational."""
        max_bits, max_total = (limits.MAX_EXACT_BITS, 2**27) if self.is_exact else (4_096, 2**20)
        return bit_count <= max_bits and bit_count * row_count <= max_total
