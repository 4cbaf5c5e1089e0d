"""Formats the calculation that produced a frame, one line per state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpl.core.frame_pair import FramePair
from mdpl.core.results import Frame
from mdpl.linalg.arrays import Indices
from mdpl.reports.equations import MAX_TERMS, BellmanEquations, select_best_choices
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.numbers import choose_digits, format_number
from mdpl.reports.terminology import (
    GAME_OPERATOR,
    TERMINOLOGY,
    describe_game_operator,
    get_optimum_operator,
)
from mdpl.reports.updates import format_update
from mdpl.support.pluralization import format_count

MAX_STATE_LINES = 40
MAX_PATH_LENGTH = 60


def format_arithmetic(
    pair: FramePair, method: str, states: Indices, digits: int | None
) -> list[str]:
    frame = pair.frame
    if frame.update:
        return format_update(frame)
    if frame.path:
        names = [frame.model.get_display_label(state) for state in frame.path[:MAX_PATH_LENGTH]]
        if len(frame.path) > MAX_PATH_LENGTH:
            names.append("…")
        return [f"{format_count(len(frame.path) - 1, 'step')}: {' → '.join(names)}"]
    if frame.step == 0:
        return ["Initial values."]
    nonterminal_states = states[~frame.model.tensors.terminal_mask[states]]
    if digits is None:
        digits = choose_digits(frame.values, frame.q, noise_level=compute_noise_level(frame))
    rule, format_line = BackupFormatter(frame, pair.previous_frame or frame, digits).select_rule(
        method
    )
    lines = [rule, *describe_game_operator(frame.model)] if GAME_OPERATOR in rule else [rule]
    lines += map(format_line, nonterminal_states[:MAX_STATE_LINES].tolist())
    if (hidden_count := len(nonterminal_states) - MAX_STATE_LINES) > 0:
        lines.append(f"… and {format_count(hidden_count, 'more state')}")
    return lines


@dataclass(frozen=True)
class BackupFormatter:
    frame: Frame
    previous: Frame
    digits: int

    def select_rule(self, method: str) -> tuple[str, Callable[[int], str]]:
        """Return the symbolic update rule of `method`, and a function to format it per state."""
        frame, previous_frame = self.frame, self.previous
        terms = TERMINOLOGY[frame.model.direction]
        operator = get_optimum_operator(frame.model, None)
        backup = f"[{terms.reward_symbol}(s, a) + γ Σ p(s′ | s, a) v(s′)]"
        expectation, optimum = f"Σ π(a | s) {backup}", f"{operator} {backup}"
        if frame.step == np.inf and frame.objective.horizon is not None:
            step_count_text = format_count(frame.objective.horizon, "step")
            return f"The true values, with {step_count_text} to go.", self._format_value
        if frame.step == np.inf and frame.subject == "optimal":
            return f"v(s) = {optimum}", partial(self._format_backup, frame, True)
        if (
            method == "policy-iteration"
            and previous_frame is not frame
            and previous_frame.step == frame.step
        ):
            return f"π(s) ← arg{optimum}", partial(self._format_improvement, frame)
        if frame.step == np.inf or method == "policy-iteration":
            return f"v(s) = {expectation}", partial(self._format_backup, frame, False)
        if method == "modified-policy-iteration":
            rule = f"π(s) ← arg{optimum}, then sweeps of π"
            return rule, partial(self._format_improvement, previous_frame)
        if method == "gauss-seidel":
            return f"v(s) ← {optimum}, in place", self._format_in_place_backup
        if method == "policy-evaluation":
            return f"v(s) ← {expectation}", partial(self._format_backup, previous_frame, False)
        return f"v(s) ← {optimum}", partial(self._format_backup, previous_frame, True)

    def _format_value(self, state: int) -> str:
        value = format_number(self.frame.values.item(state), self.digits)
        return f"v({self.frame.model.states[state]}) = {value}"

    def _format_backup(self, successor: Frame, is_optimality: bool, state: int) -> str:
        bellman_equations = BellmanEquations(self.frame, successor, self.digits, is_optimality)
        _, numeric_form, result = bellman_equations.derive_v_from_v(state).steps
        return f"v({self.frame.model.states[state]}) = {numeric_form.text} = {result.text}"

    def _format_in_place_backup(self, state: int) -> str:
        """Format the backup of `state`, which reads the new values of the states before it."""
        values = np.concatenate([self.frame.values[:state], self.previous.values[state:]])
        return self._format_backup(replace(self.previous, values=values), True, state)

    def _format_improvement(self, evaluated_frame: Frame, state: int) -> str:
        model = self.frame.model
        if not model.decision_mask[state]:
            return f"{model.states[state]} has no actions"
        choices = np.array(model.tensors.get_choices(state))
        q = evaluated_frame.q
        terms = [
            f"{model.get_action_name(choice)}: {format_number(q.item(choice), self.digits)}"
            for choice in select_best_choices(evaluated_frame, state)
        ]
        if len(choices) > MAX_TERMS:
            terms.append("…")
        selected_actions = ", ".join(
            model.get_action_name(choice) or ""
            for choice in choices[self.frame.policy[choices] != 0]
        )
        optimum_operator = TERMINOLOGY[model.direction].optimum_operator
        arguments = ", ".join(terms)
        return f"π({model.states[state]}) = arg{optimum_operator}({arguments}) = {selected_actions}"
