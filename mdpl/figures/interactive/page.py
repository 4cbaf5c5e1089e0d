"""Renders precomputed results as one HTML file, whose script only displays and samples."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from html import escape
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdpl.core.labels import get_label_kind
from mdpl.core.model import Model
from mdpl.core.results import Result, Valuation
from mdpl.figures.explanation import create_bellman_equations
from mdpl.figures.options import FigureOptions
from mdpl.figures.views import create_figures
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.numbers import choose_digits, encode_json_numbers
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.support.errors import MdplError, replace_control_characters
from mdpl.support.html_pages import assemble_page

MAX_SIMULATOR_OUTCOMES = 100_000
MAX_SIMULATOR_STAGE_CHOICES = 200_000  # stages × choices, per value of gamma
THEME_COLORS = ("background", "text", "muted", "line", "accent", "change")


class PageFrame(NamedTuple):
    """The displayed result and the optimum for a value of gamma, with all stages of a horizon."""

    result: Result
    optimum: Result


@dataclass(frozen=True, kw_only=True)
class _PageOptions(FigureOptions):
    has_state_regions = True


def render_page(frames: Sequence[PageFrame], initial_index: int, options: FigureOptions) -> str:
    """Return the HTML page, whose slider starts at `frames[initial_index]`."""
    model = frames[0].result.model
    values = {item.name: getattr(options, item.name) for item in fields(options)}
    figures = create_figures([frame.result for frame in frames], _PageOptions(**values))
    page_data = {
        "states": [_format_state(model, state) for state in range(len(model.states))],
        "start": model.initial_distribution.tolist(),
        "initialFrame": initial_index,
        "simulator": _encode_simulator(model, frames[0].optimum),
        "frames": [
            {
                "gamma": float(frame.result.objective.gamma),
                "figure": figure.render("svg").decode(),
                "equations": _derive_equations(frame.result, options.digits),
                "stages": _encode_stages(frame.optimum),
            }
            for frame, figure in zip(frames, figures, strict=True)
        ],
    }
    title = options.title or model.annotations.title or frames[0].result.caption
    colors = "; ".join(f"--{name}: {getattr(options.colors, name)}" for name in THEME_COLORS)
    return assemble_page(
        Path(__file__).with_name("page.html"),
        title=escape(replace_control_characters(title)),
        colors=colors,
        scheme="dark" if options.theme == "dark" else "light",
        data=json.dumps(page_data, separators=(",", ":")).replace("<", r"\u003c"),
    )


def _format_state(model: Model, state: int) -> str:
    """Return the name of `state`, followed by its display label if that label is text."""
    name = model.states[state]
    label = model.get_display_label(state)
    has_text_label = label != name and not get_label_kind(label)
    return replace_control_characters(f"{name} ({label})" if has_text_label else name)


def _derive_equations(result: Result, digits: int | None) -> list[list[list[str]]]:
    """Return the Bellman equations of each state of `result`, as [left side, *steps] strings."""
    if digits is None:
        noise_level = compute_noise_level(result)
        digits = choose_digits(result.values, result.q, max_digits=3, noise_level=noise_level)
    bellman = create_bellman_equations(result, digits)
    equations_by_state = (
        [] if is_terminal else bellman.derive_state_equations(state)
        for state, is_terminal in enumerate(result.model.tensors.terminal_mask)
    )
    return [
        [[side.text for side in (equation.left, *equation.steps)] for equation in equations]
        for equations in equations_by_state
    ]


def _list_stages(result: Result) -> Sequence[Valuation]:
    """Return the valuation of each stage of `result`, ending with the stage at the horizon."""
    return result.stages or [result]


def _has_simulator(optimum: Result) -> bool:
    stage_choice_count = len(_list_stages(optimum)) * optimum.model.tensors.choice_count
    return optimum.answer is None and stage_choice_count <= MAX_SIMULATOR_STAGE_CHOICES


def _encode_stages(optimum: Result) -> list[dict[str, object]]:
    return [
        {
            "values": encode_json_numbers(stage.values.astype(float)),
            "q": encode_json_numbers(stage.q.astype(float)),
            "greedy": np.flatnonzero(stage.greedy).tolist(),
        }
        for stage in (_list_stages(optimum) if _has_simulator(optimum) else [])
    ]


def _encode_simulator(model: Model, optimum: Result) -> dict[str, object] | None:
    """Return the JSON data of the page's simulator for `model`.

    Return None unless `_has_simulator` holds and the outcomes fit in `MAX_SIMULATOR_OUTCOMES`.
    """
    mdp = model.tensors
    try:
        if (
            not _has_simulator(optimum)
            or mdp.take_distributions().entry_count > MAX_SIMULATOR_OUTCOMES
        ):
            return None
        outcomes = model.outcomes
    except MdplError:
        return None
    if outcomes.transitions.entry_count > MAX_SIMULATOR_OUTCOMES:
        return None
    actions = map(model.get_action_name, range(mdp.choice_count))
    return {
        "choiceOffsets": mdp.choice_offsets.tolist(),
        "actions": [name and replace_control_characters(name) for name in actions],
        "outcomeOffsets": outcomes.offsets.tolist(),
        "successors": outcomes.successors.tolist(),
        "probabilities": outcomes.probabilities.astype(float).tolist(),
        "rewards": model.direction.apply(outcomes.rewards.astype(float)).tolist(),
        "deviations": outcomes.noise and outcomes.noise.deviations.tolist(),
        "rewardName": TERMINOLOGY[model.direction].reward_name,
        "horizon": optimum.objective.horizon,
        "isAverage": optimum.objective.is_average,
    }
