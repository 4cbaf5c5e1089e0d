"""The figure of a solved model, which is also an interactive HTML page."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from html import escape
from typing import Any, override

import numpy as np

from mdpl.api.arguments import require_standard_bellman_equation
from mdpl.api.explanations import reject_final_stage
from mdpl.api.solutions import evaluate, solve
from mdpl.core.results import Result
from mdpl.figures.figure import Figure
from mdpl.figures.options import FigureOptions
from mdpl.support import limits
from mdpl.support.errors import MdplError, OptionError
from mdpl.support.messages import Option
lazy from mdpl.figures.interactive.page import PageFrame, render_page

SLIDER_GAMMAS = frozenset(Fraction(percent, 100) for percent in (*range(0, 100, 10), 95, 99, 100))
MAX_NOTEBOOK_CHOICES = 300  # a larger page would slow each cell and inflate the notebook
VALUE_HIDING_OPTIONS = ("blank", "hide", "symbolic")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InteractiveFigure(Figure):
    result: Result
    options: FigureOptions

    @override
    def render(self, format: str) -> bytes:
        if format.removeprefix(".").lower() != "html":
            return super().render(format)
        require_standard_bellman_equation(self.result, "an HTML page")
        validate_page(len(self.result.model.states), self.options)
        frames = _compute_frames(self.result)
        gammas = [frame.result.objective.gamma for frame in frames]
        return render_page(frames, gammas.index(self.result.objective.gamma), self.options).encode()

    @override
    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Return the HTML page in a sandboxed iframe, and an SVG fallback."""
        bundle = super()._repr_mimebundle_()
        if self.result.model.tensors.choice_count <= MAX_NOTEBOOK_CHOICES and not self.options.bare:
            with suppress(MdplError):
                bundle["text/html"] = (
                    f'<iframe srcdoc="{escape(self.render("html").decode())}" title="The model"'
                    ' sandbox="allow-scripts" width="100%" height="820" style="border: 0"></iframe>'
                )
        return bundle


def validate_page(state_count: int, options: FigureOptions) -> None:
    for name in VALUE_HIDING_OPTIONS:
        if value := getattr(options, name):
            raise OptionError(
                t"an HTML page shows every value, so it does not take {Option(name)}, got {value!r}"
            )
    if options.panels or options.shade or options.view == "lookahead":
        option = Option("panels") if options.panels else Option("view", "lookahead")
        raise OptionError(t"an HTML page shows one solution, so it does not take {option}")
    limits.check_size(state_count, limits.MAX_PAGE_STATES, "states for an HTML page")


def _compute_frames(result: Result) -> list[PageFrame]:
    """Return a frame for the gamma of `result`, and for each slider gamma with finite values."""
    objective = result.objective
    if result.answer and objective.horizon is not None and not result.stages:
        raise OptionError(
            "an HTML page does not support a property or a target with a step bound,"
            f" got horizon={objective.horizon}"
        )
    if result.answer or objective.is_average:
        is_optimal = result.answer or result.subject == "optimal"
        return [PageFrame(result, result if is_optimal else solve(result.model, average=True))]
    reject_final_stage(result)
    frames = {objective.gamma: _compute_frame(result, objective.gamma)}
    for gamma in SLIDER_GAMMAS - {objective.gamma}:
        with suppress(MdplError):  # the values are undefined, or a constant fixes gamma
            frame = _compute_frame(result, gamma)
            if np.isfinite(frame.result.values.astype(float)).all():
                frames[gamma] = frame
    return [frames[gamma] for gamma in sorted(frames)]


def _compute_frame(result: Result, gamma: Fraction) -> PageFrame:
    model, horizon = result.model, result.objective.horizon
    options: dict[str, Any] = {"gamma": gamma, "horizon": np.inf if horizon is None else horizon}

    def compute_values(**stage_options: Any) -> Result:
        if result.subject == "optimal":
            return solve(model, **options, **stage_options)
        evaluation = evaluate(model, result, compare=False, **options, **stage_options)
        return replace(evaluation, caption=result.caption)

    if horizon is None:
        frame_result = compute_values()
    else:
        stages = (*compute_values(stage="all").stages, compute_values(stage=horizon))
        frame_result = replace(compute_values(stage=result.stage), stages=stages)
    if result.subject == "optimal":
        return PageFrame(frame_result, frame_result)
    return PageFrame(frame_result, _compute_frame(solve(model, **options), gamma).optimum)
