"""Masked evaluation: an operation computes every row of a column, but only active rows can fail."""

from collections.abc import Callable

import numpy as np

from mdpl.compiler.evaluation.budget import Budget
from mdpl.compiler.evaluation.errors import DiagnosticFactory, EvaluationError, create_factory
from mdpl.linalg.arrays import Mask, Numbers
from mdpl.support.source import Span

ALL_ROWS: Mask = np.ones(1, dtype=bool)
NO_ROWS: Mask = np.zeros(1, dtype=bool)


class ActiveMask:
    """The active rows of a batch. Column entries in inactive rows are unspecified."""

    __slots__ = ("budget", "mask")

    def __init__(self, mask: Mask, budget: Budget) -> None:
        self.mask = mask
        self.budget = budget

    def raise_for_rows(
        self,
        invalid_mask: Mask,
        diagnostic_factory: DiagnosticFactory | None,
        span: Span | None = None,
    ) -> None:
        """Raise `EvaluationError` if an active row is in `invalid_mask`."""
        if np.count_nonzero(invalid_mask) and (row_mask := invalid_mask & self.mask).any():
            raise EvaluationError(row_mask, diagnostic_factory, span)

    def reject_rows(
        self, invalid_mask: Mask, message: str | Callable[[int], str], hint: str | None = None
    ) -> None:
        """Call `raise_for_rows` with `message`, a string or a function of the row index."""
        self.raise_for_rows(invalid_mask, create_factory(message, hint))

    def create_error(self, message: str, hint: str | None = None) -> EvaluationError:
        """Return an `EvaluationError` with `message` and `hint` for all active rows."""
        return EvaluationError(self.mask, create_factory(message, hint))

    def intersect_mask(self, row_mask: Mask) -> ActiveMask:
        return ActiveMask(self.mask & row_mask, self.budget)

    def select_active_entries(self, column: Numbers) -> Numbers:
        """Return the entries of `column` in the active rows."""
        return column if len(column) == 1 or len(self.mask) == 1 else column[self.mask]

    def fill_inactive_entries(self, column: Numbers, fill_value: int) -> Numbers:
        """Return `column` with `fill_value` in the inactive rows."""
        if len(column) == 1 or len(self.mask) == 1:
            return column
        return np.where(self.mask, column, fill_value)
