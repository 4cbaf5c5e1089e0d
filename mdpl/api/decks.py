"""The public function `steps`, and the `Deck` that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from mdpl.analysis.frames.selection import compute_max_frames
from mdpl.analysis.initial_values import InitialLike
from mdpl.analysis.policies import PolicyLike
from mdpl.api.figures import FIGURE_OPTIONS
from mdpl.api.frame_sources import LEARNER_OPTIONS, SOLVER_OPTIONS, create_frame_source
from mdpl.api.learning import resolve_learning_objective
from mdpl.api.reports import build_report
from mdpl.api.step_numbers import StepsLike, parse_steps
from mdpl.core.frame_pair import FramePair
from mdpl.core.model import Model
from mdpl.core.reportable import Reportable
from mdpl.core.results import Frame
from mdpl.figures.decks.slides import SlideDeck
from mdpl.figures.decks.writers import create_deck_writer
from mdpl.figures.figure import Figure
from mdpl.figures.options import FigureOptions
from mdpl.figures.slide import CAPTION_SEPARATOR
from mdpl.figures.views import create_figures
from mdpl.linalg.arrays import Number
from mdpl.reports.document import Report
from mdpl.reports.records import match_states
from mdpl.reports.step_arithmetic import format_arithmetic
from mdpl.reports.steps import build_steps_report
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, NoAnswerError, create_unknown_value_error
from mdpl.support.files import PathLike
from mdpl.support.messages import Option

DRAW_ONLY_OPTIONS = {"reveal", "shade"}


@dataclass(frozen=True, eq=False, repr=False)
class Deck(Reportable):
    """The selected frames of an algorithm's trace, printable as tables and savable as slides."""

    title: str
    method: str
    frame_pairs: Sequence[FramePair]
    figure_options: FigureOptions
    notes: tuple[Diagnostic, ...] = ()
    has_arithmetic: bool = False  # whether its report has the calculation above each table

    @property
    def model(self) -> Model:
        return self.frame_pairs[0].frame.model

    @property
    def frames(self) -> list[Frame]:
        return [pair.frame for pair in self.frame_pairs]

    @cached_property
    def figures(self) -> list[Figure]:
        """One figure per frame, or per page of panels, all with one layout and color scale."""
        suffix = CAPTION_SEPARATOR + self.title
        frames = [replace(frame, caption=frame.caption + suffix) for frame in self.frames]
        return create_figures(frames, self.figure_options)

    def arithmetic(self, index: int) -> list[str]:
        """Return the calculation of the frame at `index`; an empty list if the deck is blank."""
        options = self.figure_options
        if options.blank:
            return []
        states = match_states(self.model, options.states)
        return format_arithmetic(self.frame_pairs[index], self.method, states, options.digits)

    def save(self, path: PathLike) -> list[Path]:
        """Write the slides to `path`: .pdf, .pptx, .gif, .html, Beamer .tex, .svg or .png.

        Return the written paths; .svg and .png produce one numbered file per slide.
        """
        write_deck = create_deck_writer(Path(path), self.figures[0].formats)
        model_title = self.figure_options.title or self.model.annotations.title
        title = f"{model_title}: {self.title}" if model_title else self.title
        background = self.figure_options.colors.background
        return write_deck(SlideDeck(title, background, self.figures, self._format_speaker_notes))

    def _format_speaker_notes(self, slide_index: int) -> list[str]:
        panel_count = len(self.figure_options.panel_boxes) or 1
        frame_indices = range(len(self.frame_pairs))[slide_index * panel_count :][:panel_count]
        return [line for index in frame_indices for line in self.arithmetic(index)]


@build_report.register
def build_deck_report(deck: Deck, explain: bool | None = None) -> Report:
    has_arithmetic = deck.has_arithmetic if explain is None else explain
    return build_steps_report(
        deck.frames,
        title=deck.title,
        method=deck.method,
        states=deck.figure_options.states,
        digits=deck.figure_options.digits,
        blank=deck.figure_options.blank,
        arithmetic=deck.arithmetic if has_arithmetic else None,
    )


def steps(
    model: Model,
    method: object = "value-iteration",
    *,
    at: StepsLike | None = None,
    initial: InitialLike | None = None,
    policy: PolicyLike | None = None,
    epsilon: Number | str | None = None,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    exact: bool = False,
    explain: bool = False,
    **options: Any,
) -> Deck:
    """Return a `Deck` of the frames of `method` at the steps `at`, such as `"0..5,inf"`.

    Further options are those of `mdpl steps`: `sweeps` for modified policy iteration; `by`,
    `episodes`, `given`, `max_steps`, `change`, `seed` and the hyperparameters of `learn` for
    learners; and the options of figures, such as `view`, `blank`, `states` and `digits`.
    """
    objective = resolve_learning_objective(model, [method], gamma, horizon, average)
    option_names = {*FIGURE_OPTIONS, *SOLVER_OPTIONS, *LEARNER_OPTIONS} - DRAW_ONLY_OPTIONS
    if unknown_names := sorted(options.keys() - option_names):
        raise create_unknown_value_error("option", unknown_names[0], sorted(option_names))
    figure_options = extract_figure_options(options)
    figure_options.select_states(model)  # rejects an unknown state before the algorithm runs
    step_numbers = None if at is None else parse_steps(at)
    if step_numbers and len(step_numbers) > (max_frames := compute_max_frames(model)):
        raise NoAnswerError(
            t"{Option('at')} selects {len(step_numbers):,} frames,"
            t" and the limit for a model of this size is {max_frames:,}",
            hint=limits.SIZE_FACTOR_HINT,
        )
    method_options = {name: options[name] for name in options if name not in FIGURE_OPTIONS}
    method_options |= {"initial": initial, "policy": policy, "epsilon": epsilon}
    source = create_frame_source(model.exact if exact else model, objective, method, method_options)
    select_frames = source.select_worksheet if figure_options.blank else source.select_frames
    selection = select_frames(step_numbers)
    if not selection.frame_pairs:
        cause = selection.notes[0].message if selection.notes else "iterations are numbered from 1"
        raise NoAnswerError(cause, hint=t"omit {Option('at')} to see the first steps")
    method_name = method if isinstance(method, str) else source.title
    notes = tuple(selection.notes)
    return Deck(source.title, method_name, selection.frame_pairs, figure_options, notes, explain)


def extract_figure_options(options: dict[str, Any]) -> FigureOptions:
    """Return the figure options among `options`, where None selects the default."""
    names = (name for name in FIGURE_OPTIONS if options.get(name) is not None)
    return FigureOptions(**{name: options[name] for name in names})
