"""The Bellman equations of a figure, and their layout as text beside the diagram."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mdpl.core.labels import get_label_kind
from mdpl.core.model import Model
from mdpl.core.results import Result, Valuation
from mdpl.figures.options import ASIDE_WIDTH, FigureOptions
from mdpl.figures.scene.text import Line, measure_width
from mdpl.figures.slide import format_note
from mdpl.reports.equations import BellmanEquations
from mdpl.reports.notation import Equation
from mdpl.reports.numbers import choose_digits, typeset_number
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

FONT_SIZE = 29
INDENT = "    "
BREAK_PATTERN = re.compile(r"(?= [+=] )|(?<=,)(?= )")
MAX_NAME_LENGTH = 20


def explain_values(frame: Valuation, states: Iterable[int], options: FigureOptions) -> list[Line]:
    """Return lines that derive the q and v of `states` in `frame`, wrapped to `ASIDE_WIDTH`."""
    theme, lines = options.colors, list[Line]()
    for state in states:
        choices = np.array(frame.model.tensors.get_choices(state))
        digits = options.digits
        if digits is None:
            max_digits = 2 if np.abs(frame.q[choices].astype(float)).max() >= 2 else 3
            digits = choose_digits(frame.values, frame.q, max_digits=max_digits)
        bellman = create_bellman_equations(frame, digits, abbreviate_state(frame.model, state))
        v_equation, *q_equations = bellman.derive_state_equations(state)
        generic_equation = replace(bellman, state_name="s").derive_state_equations(state)[0]
        blocks = [(equation, "", theme.text) for equation in q_equations]
        blocks.append((v_equation, format_symbolic_step(generic_equation), theme.change))
        for equation, symbols, color in blocks:
            lines += _wrap_equation(equation, symbols, color)
            lines.append(format_note("", color, FONT_SIZE / 2))
    return lines[:-1]


def create_bellman_equations(
    frame: Valuation, digits: int, state_name: str | None = None
) -> BellmanEquations:
    is_optimality = frame.subject == "optimal"
    return BellmanEquations(frame, get_successor_frame(frame), digits, is_optimality, state_name)


def abbreviate_state(model: Model, state: int) -> str:
    """Return the text label or the name of `state`, or "s" if it exceeds `MAX_NAME_LENGTH`."""
    label = model.get_display_label(state)
    text = model.states[state] if get_label_kind(label) else label
    return text if len(text) <= MAX_NAME_LENGTH else "s"


def format_symbolic_step(equation: Equation) -> str:
    return equation.steps[0].text.replace(" - g + ", " − g + ")


def format_numeric_steps(equation: Equation) -> str:
    return typeset_number(" = ".join(dict.fromkeys(step.text for step in equation.steps[1:])))


def _wrap_equation(equation: Equation, symbols: str, color: str) -> Iterator[Line]:
    """Yield the lines of `equation`, with `symbols` as its first step unless that is empty."""
    left_side = equation.left.text
    numeric_steps = format_numeric_steps(equation)

    def exceeds_width(text: str) -> bool:
        return measure_width(format_note(text, color, FONT_SIZE)) > ASIDE_WIDTH

    first_step, *other_steps = filter(None, [symbols, numeric_steps])
    texts = [f"{left_side} = {first_step}"]
    if exceeds_width(texts[0]):
        texts = [left_side, f"{INDENT}= {first_step}"]
    texts += [f"{INDENT}= {step}" for step in other_steps]
    for text in texts:
        line = ""
        for chunk in BREAK_PATTERN.split(text):
            if line.strip() and exceeds_width(line + chunk):
                yield format_note(line, color, FONT_SIZE)
                line = INDENT[1:]
            line += chunk
        yield format_note(line, color, FONT_SIZE)


def get_successor_frame(frame: Valuation) -> Valuation:
    """Return the valuation that supplies the successor values in a Bellman backup of `frame`.

    This is the next stage of a finite-horizon result, and otherwise `frame` itself.
    """
    if frame.objective.horizon is None or not isinstance(frame, Result):
        return frame
    if is_last_stage(frame):
        if (final_rewards := frame.model.final_rewards) is None:
            return replace(frame, values=np.zeros_like(frame.values))
        return replace(frame, values=frame.model.direction.apply(final_rewards))
    if not frame.stages:
        raise OptionError(
            f"a finite-horizon backup requires the values of stage {(frame.stage or 0) + 1},"
            f" but `result` contains only stage {frame.stage or 0}",
            hint=t"solve with {Option('stage', 'all')}, or call `draw` without a result",
        )
    return frame.stages[(frame.stage or 0) + 1]


def is_last_stage(frame: Valuation) -> bool:
    horizon = frame.objective.horizon
    return isinstance(frame, Result) and horizon is not None and (frame.stage or 0) + 1 >= horizon
