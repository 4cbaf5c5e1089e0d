"""The view registry. A view is a module that implements `View` and is listed in `VIEWS`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Protocol

from mdpl.core.model import Model
from mdpl.core.results import Frame, Valuation
from mdpl.figures.composition import compose_figures
from mdpl.figures.figure import FORMATS, Figure
from mdpl.figures.focus import create_focuses
from mdpl.figures.options import FigureOptions
from mdpl.figures.parameter_axes import find_main_family
from mdpl.figures.slide import Slide, SlideBuilder
from mdpl.support import limits
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option
lazy from mdpl.figures.explanation import explain_values

# Imported on first use, so that a view loads only its own dependencies.
VIEWS = {
    "graph": "mdpl.figures.graph.view",
    "grid": "mdpl.figures.grid.view",
    "plot": "mdpl.figures.plot.view",
    "backup": "mdpl.figures.backup.view",
    "lookahead": "mdpl.figures.backup.lookahead",
    "chain": "mdpl.figures.chain.view",
}

# Options that a view accepts only if its `OPTIONS` lists them, each mapped to a supporting view.
VIEW_OPTIONS = {
    **dict.fromkeys(("highlight", "hide", "reveal", "symbolic", "around"), "graph"),
    **dict.fromkeys(("action", "depth"), "backup"),
    "shade": "lookahead",
}
MAX_DEFAULT_GRAPH_STATES = 8  # up to this count, even a state family defaults to the graph view


class View(Protocol):
    FORMATS: tuple[str, ...]
    OPTIONS: frozenset[str]

    def validate_options(self, model: Model, options: FigureOptions) -> None:
        """Raise if the view cannot draw `model` with `options`. Called before solving."""

    def create_slides(
        self, frames: Sequence[Valuation], options: FigureOptions
    ) -> list[SlideBuilder]:
        """Return a slide for each of `frames`, with a shared layout and color scale."""


def create_figures(frames: Sequence[Valuation], options: FigureOptions) -> list[Figure]:
    view = load_view(frames[0].model, options)
    if isinstance(frames[0], Frame) and (options.slide_count > 1 or "shade" in view.OPTIONS):
        name = next(filter(vars(options).get, ("reveal", "explain", "shade", "view")))
        option = Option(name, getattr(options, name))
        raise OptionError(t"{option} applies to `draw`, and not to the frames of an algorithm")
    builders = view.create_slides(frames, options)
    focuses = create_focuses(frames[0].model, options, len(builders))

    def build_slide(index: int) -> Slide:
        slide = builders[index]()
        states = sorted(focuses[index].questioned_states)
        if options.explain and index == len(builders) - 1:
            aside = explain_values(frames[-1], states, options)
            return replace(slide, aside=aside, caption="Solution")
        if index < len(options.reveal_order):
            return replace(slide, caption=options.reveal_order[index])
        return slide

    slides = [partial(build_slide, index) for index in range(len(builders))]
    return compose_figures(slides, options, get_formats(view, options))


def count_pages(model: Model, options: FigureOptions) -> int:
    """Return the number of figures that `create_figures` returns for `model` and `options`."""
    is_lookahead = get_view_name(model, options) == "lookahead"
    slide_count = len(options.shaded_methods) if is_lookahead else options.slide_count
    return -(-slide_count // max(1, len(options.panel_boxes)))


def get_formats(view: View, options: FigureOptions) -> tuple[str, ...]:
    return FORMATS if options.panels else view.FORMATS


def load_view(model: Model, options: FigureOptions) -> View:
    """Import the requested or default view, and validate `options` against it."""
    name = get_view_name(model, options)
    if name not in VIEWS:
        raise create_unknown_value_error("view", str(name), VIEWS)
    view: View = import_module(VIEWS[name])
    view.validate_options(model, options)
    for option, other_name in VIEW_OPTIONS.items():
        if getattr(options, option) and option not in view.OPTIONS:
            raise OptionError(
                t"the {name} view does not support {Option(option)}",
                hint=t"try {Option('view', other_name)}",
            )
    create_focuses(model, options, 1)  # rejects an unknown name
    return view


def get_view_name(model: Model, options: FigureOptions) -> str:
    return options.view or select_default_view(model, options)


def select_default_view(model: Model, options: FigureOptions) -> str:
    """Return the name of the view to use when `options.view` is None."""
    if options.shade is not None:
        return "lookahead"
    if options.action is not None:
        return "backup"
    if options.around is not None or options.symbolic:
        return "graph"
    if model.annotations.grid:
        return "grid"
    state_mask = options.select_states(model)
    has_few_positions = 0 < len(model.annotations.positions) <= 2 * MAX_DEFAULT_GRAPH_STATES
    if state_mask.sum() <= MAX_DEFAULT_GRAPH_STATES or has_few_positions:
        return "graph"
    if (family := find_main_family(model, state_mask)) is None:
        return "graph"
    is_majority = 2 * len(family.indices) > state_mask.sum()
    exceeds_graph_limit = state_mask.sum() > limits.MAX_DIAGRAM_STATES
    name = family.default_view if is_majority or exceeds_graph_limit else None
    has_focus = options.highlight or options.hide or options.reveal
    if name == "plot" and has_focus and not exceeds_graph_limit:
        return "graph"
    return name or "graph"
