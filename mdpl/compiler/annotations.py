"""Display labels and positions of states: validated at compile time, and evaluated lazily."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.columns import broadcast_column
from mdpl.compiler.evaluation.evaluator import Scope
from mdpl.compiler.evaluation.refinement import refine_scalar
from mdpl.compiler.evaluation.scalars import Scalar
from mdpl.compiler.evaluation.value_format import format_value
from mdpl.compiler.evaluation.values import Value, iterate_items, to_list
from mdpl.compiler.families import StateFamily
from mdpl.compiler.state_space import StateSpace
from mdpl.core.annotations import Annotations
from mdpl.core.labels import BoardLabel, MathLabel
from mdpl.support import limits

type RowGetter[T] = Callable[[int], T]
type AnnotationEvaluator[T] = Callable[[ir.State, Scope], RowGetter[T]]

PAGE_SIZE = 1_024  # members that are evaluated together


class _LazyStateMapping[T](Mapping[int, T]):
    """Maps the state indices of `families` to annotations, caching the most recent page."""

    def __init__(
        self,
        context: CompilationContext,
        families: list[StateFamily],
        evaluate_annotation: AnnotationEvaluator[T],
    ) -> None:
        self._context, self._families, self._evaluate_annotation = (
            context,
            families,
            evaluate_annotation,
        )
        self._page_cache: dict[tuple[StateFamily, int], RowGetter[T]] = {}
        for family in families:
            for _, scope in family.iterate_scopes(context):
                scope.run_with_recovery(
                    partial(evaluate_annotation, family.state), None, family.state.span
                )

    def _evaluate_page(self, family: StateFamily, page: int) -> RowGetter[T]:
        members = np.arange(page * PAGE_SIZE, min((page + 1) * PAGE_SIZE, family.member_count))
        context = self._context.create_speculative_context()
        with np.errstate(all="ignore"):
            return self._evaluate_annotation(family.state, family.create_scope(context, members))

    def __getitem__(self, state: int) -> T:
        index = bisect_right(self._families, state, key=lambda family: family.offset) - 1
        if index < 0 or state >= (family := self._families[index]).offset + family.member_count:
            raise KeyError(state)
        page, row = divmod(int(state) - family.offset, PAGE_SIZE)
        if (family, page) not in self._page_cache:
            self._page_cache = {(family, page): self._evaluate_page(family, page)}
        return self._page_cache[family, page](row)

    def __iter__(self) -> Iterator[int]:
        for family in self._families:
            yield from range(family.offset, family.offset + family.member_count)

    def __len__(self) -> int:
        return sum(family.member_count for family in self._families)


def compile_annotations(context: CompilationContext, state_space: StateSpace) -> Annotations:
    families = state_space.nonempty_families
    labeled_families = [family for family in families if family.state.label]
    positioned_families = [family for family in families if family.state.position]
    return Annotations(
        title=context.program.title,
        display_labels=_LazyStateMapping(context, labeled_families, _evaluate_label),
        positions=_LazyStateMapping(context, positioned_families, _evaluate_position),
        grid=context.program.grid,
    )


def _refine_value(value: Value, scope: Scope) -> Value:
    return refine_scalar(value, scope) if isinstance(value, Scalar) else value


def _evaluate_label(state: ir.State, scope: Scope) -> RowGetter[str]:
    label = state.label
    assert label
    if label.kind == "board":
        return _evaluate_board(label, scope)
    segments = [
        segment if isinstance(segment, str) else scope.evaluate_as(segment, _refine_value)
        for segment in label.segments
    ]
    symbols = scope.batch.context.program.symbols
    label_type = MathLabel if label.kind else str
    return lambda row: label_type(
        "".join(
            segment if isinstance(segment, str) else format_value(segment, row, symbols)
            for segment in segments
        )
    )


def _evaluate_board(label: ir.Label, scope: Scope) -> RowGetter[str]:
    marks, column_count = (segment for segment in label.segments if not isinstance(segment, str))
    items = scope.evaluate_as(marks, _list_marks)
    column_counts = broadcast_column(scope.evaluate_integer(column_count), scope.batch.size)
    scope.reject_rows(
        (column_counts < 1) | (len(items) % np.maximum(column_counts, 1) != 0),
        lambda row: f"a board of {len(items)} cells cannot have {column_counts[row]} columns",
    )
    symbols = scope.batch.context.program.symbols
    return lambda row: BoardLabel.from_marks(
        [format_value(item, row, symbols) for item in items], int(column_counts[row])
    )


def _list_marks(value: Value, scope: Scope) -> list[Value]:
    limit = limits.MAX_BOARD_CELLS
    items = list(islice(iterate_items(to_list(value, scope), scope), limit + 1))
    if not 0 < len(items) <= limit:
        cell_count = "more" if items else 0
        raise scope.create_error(f"a board must have from 1 to {limit} cells, got {cell_count}")
    if not all(isinstance(item, Scalar) for item in items):
        raise scope.create_error(
            "a board must be a flat list of marks in row-major order, got a nested list"
        )
    return items


def _evaluate_position(state: ir.State, scope: Scope) -> RowGetter[tuple[float, float]]:
    x, y = (
        broadcast_column(scope.evaluate_accurately(coordinate).to_floats(), scope.batch.size)
        for coordinate in state.position or ()
    )
    scope.reject_rows(
        ~np.isfinite(x + y), lambda row: f"the position ({x[row]:g}, {y[row]:g}) is not finite"
    )
    return lambda row: (float(x[row]), float(y[row]))
