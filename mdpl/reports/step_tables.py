"""One table per frame, with changed cells marked, or with blanks for a worksheet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from mdpl.core.results import Frame
from mdpl.linalg.arrays import Indices
from mdpl.reports.document import (
    Block,
    Cell,
    Column,
    Heading,
    ReportOptions,
    Table,
)
from mdpl.reports.frames import (
    get_step_subscripts,
    has_explicit_policy,
    has_initial_policy,
    has_initial_values,
    is_prediction_trace,
    is_q_learning_trace,
)
from mdpl.reports.grid_tables import build_grid_tables
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.numbers import format_number
from mdpl.reports.records import match_states
from mdpl.reports.updates import format_update
from mdpl.reports.values import (
    MAX_ACTIONS,
    StateTable,
    format_truncation_note,
    get_value_symbols,
    select_displayed_states,
)
from mdpl.support.errors import measure_display_width

BLANK_PLACEHOLDER = "____"  # replaces each answer in a worksheet
SCREEN_WIDTH = 100
MAX_Q_COLUMNS = 8


@dataclass(frozen=True)
class StepTables:
    frames: Sequence[Frame]
    pattern: str | None  # selects the states to display
    is_blank: bool
    options: ReportOptions

    def build_blocks(
        self, title: str, arithmetic: Callable[[int], list[str]] | None
    ) -> Iterator[Block]:
        """Yield the blocks of all frames. `arithmetic` maps a frame index to its calculation."""
        previous_frame = first_frame = self.frames[0]
        if first_frame.model.annotations.title:
            yield Heading(first_frame.model.annotations.title)
        legend = "; * marks what changed" if len(self.frames) > 1 and not self.is_blank else ""
        yield f"{title}, {first_frame.objective}{legend}"
        has_q = self.has_table and first_frame.model.decision_mask.any()
        if has_q and any(get_step_subscripts(frame)[0] for frame in self.frames):
            yield "Each q looks one step ahead from the values beside it, and gives the next sweep."
        for index, frame in enumerate(self.frames):
            yield Heading(frame.caption)
            calculation = arithmetic(index) if arithmetic else []
            if lines := format_update(frame, self.is_blank) or calculation:
                yield "\n".join(lines)
            # A sheet needs the table before its updates, and a solution the table after them.
            if not frame.update or frame is self.frames[0 if self.is_blank else -1]:
                yield from self._build_frame_tables(index, previous_frame)
                previous_frame = frame
        if len(self.displayed_states) < len(self.states) and self.has_table:
            yield format_truncation_note(self.displayed_states, self.states)

    @cached_property
    def states(self) -> Indices:
        return match_states(self.frames[0].model, self.pattern)

    @cached_property
    def displayed_states(self) -> Indices:
        return select_displayed_states(self.states, self.options)

    @cached_property
    def has_explicit_policy(self) -> bool:
        return has_explicit_policy(self.frames)

    @cached_property
    def has_q_table(self) -> bool:
        return is_q_learning_trace(self.frames)

    @cached_property
    def is_prediction(self) -> bool:
        return is_prediction_trace(self.frames)

    @cached_property
    def has_grid(self) -> bool:
        return self.pattern is None and any(build_grid_tables(self.frames[0], 0))

    @property
    def has_table(self) -> bool:
        """Whether a state table is needed: a grid table shows v and the policy, but not q."""
        return self.has_q_table or not self.has_grid

    def _build_frame_tables(self, frame_index: int, previous_frame: Frame) -> Iterator[Table]:
        frame = self.frames[frame_index]
        columns = [frame.values]
        if self.has_table and not self.is_prediction:
            columns.append(frame.q)
        digits = self.options.resolve_digits(*columns, noise_level=compute_noise_level(frame))
        previous_frame = frame if self.is_blank else previous_frame
        is_policy_blank = self.is_blank and not has_initial_policy(self.frames, frame_index)
        formatter = CellFormatter(digits, is_blank=self.is_blank and not has_initial_values(frame))
        if self.has_grid and not (self.is_blank and self.has_q_table):
            has_actions = not (is_policy_blank or self.is_prediction)
            yield from self._build_grid_tables(frame, previous_frame, formatter, has_actions)
        if self.has_table:
            yield self._build_state_table(frame, previous_frame, formatter, is_policy_blank)

    def _build_grid_tables(
        self, frame: Frame, previous_frame: Frame, formatter: CellFormatter, has_actions: bool
    ) -> Iterator[Table]:
        """Yield the value grid of `frame` and, if `has_actions`, the action grid."""

        def build_grids(displayed_frame: Frame) -> Iterator[list[Column]]:
            if self.has_explicit_policy:
                displayed_frame = replace(displayed_frame, greedy=displayed_frame.policy != 0)
            return map(_concatenate_chunks, build_grid_tables(displayed_frame, formatter.digits))

        values, actions = (
            list(map(formatter.mark_changes, *pair, strict=True))
            for pair in zip(build_grids(frame), build_grids(previous_frame), strict=True)
        )
        grids = [values]
        if has_actions:
            combined_grid = [*values, [" "] * len(values[0]), *actions]
            width = sum(max(map(measure_display_width, column)) + 2 for column in combined_grid)
            grids = [combined_grid] if width <= SCREEN_WIDTH else [values, actions]
        for columns in grids:
            yield Table([""] * len(columns), [columns])

    def _build_state_table(
        self, frame: Frame, previous_frame: Frame, formatter: CellFormatter, is_policy_blank: bool
    ) -> Table:
        current_columns = self._build_columns(frame, formatter.digits)
        previous_columns = self._build_columns(previous_frame, formatter.digits)
        blank_headers = {"greedy", "q"} if self.is_blank else set()
        if is_policy_blank:
            blank_headers.add("policy")
        columns: list[Column] = []
        for header, column in current_columns.items():
            if header in blank_headers:
                columns.append([cell and BLANK_PLACEHOLDER for cell in column])
            elif header in ("state", "label", "q"):  # a q cell holds several values
                columns.append(column)
            else:
                columns.append(formatter.mark_changes(column, previous_columns.get(header, column)))
        value_header = get_value_symbols(replace(frame, subject="estimate"))[0]
        subscripts = dict(zip((value_header, "q"), get_step_subscripts(frame), strict=True))
        return Table([header + subscripts.get(header, "") for header in current_columns], [columns])

    def _build_columns(self, frame: Frame, digits: int) -> dict[str, Column]:
        estimate = replace(frame, subject="estimate")
        max_actions = self.options.resolve_limit(MAX_ACTIONS)
        table = StateTable(estimate, self.displayed_states, digits, max_actions).build_table()
        columns = dict(zip(table.headers, _concatenate_chunks(table), strict=True))
        hidden_headers = set() if self.has_explicit_policy else {"policy"}
        has_initial_q = self.has_q_table and self.is_blank and has_initial_values(frame)
        if has_initial_q:
            hidden_headers |= {"greedy", "q", get_value_symbols(frame)[0]}
            columns |= _build_q_columns(frame, self.displayed_states)
        elif self.is_prediction or not frame.greedy.any():  # the final stage has no actions
            hidden_headers |= {"greedy", "q"}
        elif self.has_q_table and len(frame.model.actions) <= MAX_Q_COLUMNS:
            hidden_headers.add("q")
            columns |= _build_q_columns(frame, self.displayed_states)
        return {
            header: column for header, column in columns.items() if header not in hidden_headers
        }


def _build_q_columns(frame: Frame, states: Indices) -> dict[str, Column]:
    """Return the Q table of `states`, with one column per action."""
    model = frame.model
    columns: dict[str, list[Cell]] = {f"q({name})": [None] * len(states) for name in model.actions}
    for row_index, state in enumerate(states.tolist()):
        for choice in model.tensors.get_choices(state):
            if (action := model.get_action_name(choice)) is not None:
                columns[f"q({action})"][row_index] = frame.q.item(choice)
    return dict(columns)


@dataclass(frozen=True)
class CellFormatter:
    digits: int
    is_blank: bool

    def mark_changes(self, column: Column, previous_column: Column) -> list[str]:
        texts = list(map(self._format_cell, column))
        previous_texts = map(self._format_cell, previous_column)
        has_numbers = any(not isinstance(cell, str | None) for cell in column)
        column_width, padding = (max(map(len, texts)), " ") if has_numbers else (0, "")
        pairs = zip(texts, previous_texts, strict=True)
        return [
            text.rjust(column_width) + ("*" if text != previous_text else padding)
            for text, previous_text in pairs
        ]

    def _format_cell(self, cell: Cell) -> str:
        if isinstance(cell, str | None):
            return cell or ""
        return BLANK_PLACEHOLDER if self.is_blank else format_number(cell, self.digits)


def _concatenate_chunks(table: Table) -> list[Column]:
    """Return the complete columns of `table`."""
    return [list(chain.from_iterable(chunks)) for chunks in zip(*table.chunks, strict=True)]
