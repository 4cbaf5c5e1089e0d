"""Builds the report of `explain`: the four Bellman equations of one state."""

from collections.abc import Iterator

import numpy as np

from mdpl.core.analysis_results import Explanation
from mdpl.reports.document import Block, Heading, Report, ReportOptions, Table
from mdpl.reports.equations import MAX_TERMS, BellmanEquations, select_best_choices
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.notation import Equation, MathText
from mdpl.reports.numbers import choose_digits
from mdpl.reports.terminology import describe_game_operator

type Section = tuple[str, list[Equation]]


def build_explanation_report(explanation: Explanation) -> Report:
    result = explanation.result
    state_name = result.model.states[explanation.state]
    headers = ["equation", "left", "symbols", "numbers", "result"]

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        yield Heading(f"The Bellman equations of {state_name}")
        yield "\n".join(_describe_context(explanation))
        for title, equations in _build_sections(explanation, options):
            yield Heading(title)
            yield from equations

    def build_rows(options: ReportOptions) -> list[list[str]]:
        return [
            [title, equation.left.text, *(step.text for step in equation.steps)]
            for title, equations in _build_sections(explanation, options)
            for equation in equations
        ]

    return Report(
        build_blocks,
        lambda options: Table.from_rows(headers, build_rows(options)),
        lambda options: {
            "state": state_name,
            "equations": [dict(zip(headers, row, strict=True)) for row in build_rows(options)],
        },
    )


def _describe_context(explanation: Explanation) -> Iterator[str]:
    result, model = explanation.result, explanation.result.model
    yield f"{result.caption}, {result.objective}"
    if result.objective.is_average:
        yield "g is the state's gain, and h is its bias (relative value)."
        if len(np.unique(result.values.astype(float).round(9))) > 1:
            yield "Gains differ between states, so only gain-optimal actions are compared."
    if result.subject == "optimal":
        yield from describe_game_operator(model)
    if explanation.successor_valuation is not result:
        yield "A prime on v or q marks the next stage."
    if (action_count := len(model.tensors.get_choices(explanation.state))) > MAX_TERMS:
        yield f"The state has {action_count:,} actions, of which the best {MAX_TERMS} are shown."


def _build_sections(explanation: Explanation, options: ReportOptions) -> Iterator[Section]:
    result, state = explanation.result, explanation.state
    choices = np.array(result.model.tensors.get_choices(state), dtype=int)
    if not len(choices):
        state_name = MathText.from_name(result.model.states[state])
        value = MathText.from_number(result.values.item(state))  # 1 in the target of a probability
        steps = MathText.from_name("a terminal state has no successor"), value, value
        yield "Terminal", [Equation(MathText.from_literal("v(%s)").substitute(state_name), steps)]
        return
    has_large_values = np.abs(result.q[choices].astype(float)).max() >= 2
    digits = choose_digits(
        result.values,
        result.q,
        max_digits=2 if has_large_values else 4,
        noise_level=compute_noise_level(result),
    )
    bellman_equations = BellmanEquations(
        result,
        explanation.successor_valuation,
        digits if options.digits is None else options.digits,
        is_optimality=result.subject == "optimal",
    )
    if not result.model.decision_mask[state]:
        yield "v from v", [bellman_equations.derive_v_from_v(state)]
        return
    best_choices = select_best_choices(result, state)
    yield "v from q", [bellman_equations.derive_v_from_q(state)]
    yield "q from v", [bellman_equations.derive_q_from_v(choice) for choice in best_choices]
    yield "v from v", [bellman_equations.derive_v_from_v(state)]
    if result.stage is None or result.stage + 1 != result.objective.horizon:  # not the last stage
        yield "q from q", [bellman_equations.derive_q_from_q(choice) for choice in best_choices]
