"""Evaluation batches: rows with their variables, linked to the batch from which they derive."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.columns import broadcast_column, find_unique_rows
from mdpl.compiler.evaluation.equality import MIN_BATCH_DEPTH, unify_equal_values
from mdpl.compiler.evaluation.error_tracker import ErrorTracker
from mdpl.compiler.evaluation.errors import ErrorContext, ErrorLog, EvaluationError
from mdpl.compiler.evaluation.values import Value
from mdpl.compiler.traversal import (
    collect_names,
)
from mdpl.linalg.arithmetic import FLOAT, RATIONAL
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, NoAnswerError
from mdpl.support.source import Span

MAX_SIMILAR_WARNINGS = 3


@dataclass(eq=False)
class CompilationContext:
    """The state that all batches of one compiler pass share."""

    program: ir.Program
    budget: Budget
    constants: dict[str, Value]  # includes symbols; omits constants whose evaluation failed
    error_log: ErrorLog = field(default_factory=ErrorLog)
    diagnostics: list[Diagnostic] = field(default_factory=list)  # those not tied to a batch
    error_tracker: ErrorTracker = field(default_factory=ErrorTracker)
    # If set, draws keep more of their support: see `ModelSource.extend_tails`.
    extended_tail_probability: float | None = None
    _warning_spans: dict[str, set[Span]] = field(default_factory=dict)

    @property
    def has_errors(self) -> bool:
        diagnostics = (*self.program.diagnostics, *self.diagnostics)
        return bool(self.error_log.error_count) or any(d.severity == "error" for d in diagnostics)

    def create_speculative_context(
        self, extended_tail_probability: float | None = None
    ) -> CompilationContext:
        """Return a context with `extended_tail_probability`, a new budget and a muted error log."""
        return CompilationContext(
            self.program,
            Budget(self.program, self.budget.is_exact),
            self.constants,
            ErrorLog(is_muted=True),
            extended_tail_probability=extended_tail_probability,
        )

    def add_warning(self, message: str, span: Span, hint: str | None = None) -> None:
        warning = self.program.source.create_diagnostic(message, span, hint, "warning")
        self.diagnostics.append(warning)

    def register_warning(self, kind: str, span: Span) -> bool:
        """Register a warning of `kind` at `span`, and return whether to report it.

        Each `span` is reported once, and each `kind` at most MAX_SIMILAR_WARNINGS times.
        """
        spans = self._warning_spans.setdefault(kind, set())
        if is_new := span not in spans and len(spans) < MAX_SIMILAR_WARNINGS:
            spans.add(span)
        return is_new

    def create_zeros(self, entry_count: int) -> Numbers:
        return (RATIONAL if self.budget.is_exact else FLOAT).zeros(entry_count)

    def create_inexact_error(self, cause: str, span: Span) -> NoAnswerError:
        message = f"exact arithmetic is unavailable, because this expression uses {cause}"
        hint = limits.FLOAT_ARITHMETIC_HINT
        return NoAnswerError(self.program.source.create_diagnostic(message, span, hint))


@dataclass(frozen=True, slots=True)
class DeferredExpression:
    """A `let` that fails in some rows, and is therefore evaluated at each use."""

    expression: ir.Expression


type Binding = Value | DeferredExpression


@dataclass(eq=False, slots=True)
class EvaluationBatch:
    """Rows that are evaluated together: states, choices, or choices with values for their draws."""

    context: CompilationContext
    size: int = 1
    scale: float = 1  # the estimated number of such batches per batch of states
    variables: dict[str, Binding] = field(default_factory=dict)
    inherited_variables: dict[str, Binding] = field(
        default_factory=dict
    )  # cache of the parent's variables
    # Set in a batch whose rows are states or choices.
    describe_row: Callable[[EvaluationBatch, int], ErrorContext] | None = None
    parent: EvaluationBatch | None = None
    parent_rows: Indices = field(default_factory=lambda: np.zeros(1, dtype=np.int64))
    inverse_indices: Indices | None = None  # after `merge_rows`: each parent row's row here
    unique_key: set[str] | None = None  # variables whose values identify a row, if known

    def __post_init__(self) -> None:
        self.context.budget.replenish_steps(self.size)

    def get_variable(self, name: str) -> Binding | None:
        """Return the binding of `name`. A parent's variable is gathered on first access."""
        value = self.variables.get(name, self.inherited_variables.get(name))
        if value is None and self.parent and (value := self.parent.get_variable(name)) is not None:
            if not isinstance(value, DeferredExpression):
                value = value.take(self.parent_rows)
            self.inherited_variables[name] = value
        return value

    def take(self, rows: Indices, chunk_count: float = 1) -> EvaluationBatch:
        """Return the child batch of `rows`. `chunk_count` estimates the number of child batches."""
        return EvaluationBatch(
            self.context,
            len(rows),
            self.scale * chunk_count,
            parent=self,
            parent_rows=rows,
            unique_key=self.unique_key,
        )

    def merge_rows(self, live_variables: set[str]) -> EvaluationBatch:
        """Return a batch with one row per distinct assignment of `live_variables`."""
        budget = self.context.budget
        if self.unique_key is not None and self.unique_key <= live_variables:
            budget.add_usage("draws", self.size * len(self.unique_key), self.scale)
            return self
        if self._count_levels() >= MIN_BATCH_DEPTH:
            for name in live_variables:
                unify_equal_values(self.get_variable(name), budget)
        columns = self.get_varying_columns(live_variables)
        budget.add_usage("draws", self.size * len(columns), self.scale)
        representatives, inverse_indices = find_unique_rows(columns, self.size)
        merged_batch = self.take(representatives)
        merged_batch.inverse_indices = inverse_indices
        merged_batch.unique_key = {
            name for name in live_variables if self.get_varying_columns([name])
        }
        return merged_batch

    def _count_levels(self) -> int:
        """Return the distance to the ancestor whose rows are states or choices."""
        return 0 if self.describe_row or not self.parent else 1 + self.parent._count_levels()

    def project_variables(self, names: set[str]) -> tuple[EvaluationBatch, Indices]:
        """Return a batch with one row per assignment of `names`, and each row's index in it.

        The rows come from the earliest ancestor that binds all `names`, which is the smallest.
        """
        if all(self.get_variable(name) is None for name in names):
            return self.merge_rows(set()), np.zeros(self.size, dtype=np.int64)
        batch = self
        ancestor_rows: Indices = np.arange(self.size)
        while batch.parent and not batch.describe_row and batch.inverse_indices is None:
            if not names.isdisjoint(batch.variables):
                break
            batch, ancestor_rows = batch.parent, batch.parent_rows.take(ancestor_rows)
        representatives, inverse_indices = find_unique_rows([ancestor_rows], self.size)
        projection = batch.take(ancestor_rows[representatives]).merge_rows(names)
        if projection.inverse_indices is None:
            return projection, inverse_indices
        return projection, projection.inverse_indices.take(inverse_indices)

    def get_varying_columns(self, names: Iterable[str]) -> list[Numbers]:
        """Return the columns of the variables in `names` that are not broadcast."""
        columns: list[Numbers] = []
        visited_names = set(names)
        pending_names = sorted(visited_names)
        while pending_names:
            value = self.get_variable(pending_names.pop())
            if isinstance(value, DeferredExpression):
                dependencies = collect_names(value.expression) - visited_names
                visited_names |= dependencies
                pending_names += sorted(dependencies)
            elif value is not None:
                columns += (column for column in value.get_columns() if len(column) > 1)
        return columns

    def record_error(self, error: EvaluationError) -> None:
        """Log `error` for the states or choices from which its rows derive."""
        self.context.error_log.record_error(error, *self.locate_rows(error.row_mask))

    def locate_rows(self, row_mask: Mask) -> tuple[EvaluationBatch, Mask, ErrorContext]:
        """Map `row_mask` to the ancestor batch whose rows are states or choices.

        Return that batch, the mask of its affected rows, and the context of the first such row.
        """
        batch: EvaluationBatch = self
        row_mask = broadcast_column(row_mask, self.size)
        while batch.describe_row is None and batch.parent:
            row_mask = batch._map_to_parent(row_mask, batch.parent.size)
            batch = batch.parent
        if batch.describe_row is None:
            return batch, row_mask, ErrorContext()
        return batch, row_mask, batch.describe_row(batch, int(row_mask.argmax()))

    def _map_to_parent(self, row_mask: Mask, parent_size: int) -> Mask:
        if self.inverse_indices is not None:
            return row_mask[self.inverse_indices]
        return np.bincount(self.parent_rows[row_mask], minlength=parent_size) > 0


def create_single_row_batch(
    context: CompilationContext, error_context: ErrorContext
) -> EvaluationBatch:
    """Return a batch of one row and no variables, whose errors are reported in `error_context`."""
    return EvaluationBatch(context, describe_row=lambda batch, row: error_context)
