"""Formats a learner's update for tables, slides and speaker notes."""

import math
import textwrap
from collections.abc import Iterator
from typing import SupportsFloat

from mdpl.core.results import Frame, Update, Valuation
from mdpl.reports.numbers import format_number, typeset_number
from mdpl.reports.subscripts import format_subscript
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.reports.values import join_truncated

MAX_LISTED_VALUES = 8
MAX_RETURN_TERMS = 4
LINE_WIDTH, MAX_EPISODE_LINES = 105, 5
DISCOUNT_POWERS = ("", "γ ", "γ² ", "γ³ ")


def format_update(frame: Valuation, blank: bool = False) -> list[str]:
    """Return lines for the update of `frame`: the experience, the rule, and the calculation.

    With `blank`, the inputs replace the calculation, and a frame of a whole episode lists its
    transitions. Any other frame without an update has no lines.
    """
    if not isinstance(frame, Frame):
        return []
    if (update := frame.update) is None:
        return _format_episode(frame) if blank and frame.choices and not frame.is_given else []
    table_symbol = _get_table_symbol(update)
    entry_symbol = f"{table_symbol}(S)" if update.choice is None else f"{table_symbol}(S, A)"
    reward_symbol = TERMINOLOGY[frame.model.direction].reward_symbol.upper()
    transition = _format_transition(frame, update, reward_symbol, blank)
    is_simulated = update.time < 0
    if update.bootstrap_value is None:
        target, numeric_target = "G", _format_operand(update.target)
        if update.rule:  # its target is not the return of the episode
            experience_lines = [] if is_simulated else [transition]
        else:
            experience_lines = list(_format_return(frame, update, reward_symbol, blank))
    else:
        target = f"{reward_symbol} + γ {update.bootstrap_symbol}"
        reward, gamma = format_rounded(update.reward), format_rounded(frame.objective.gamma)
        numeric_target = f"{reward} + {gamma} × {_format_operand(update.bootstrap_value)}"
        experience_lines = [f"Planning:  {transition}" if is_simulated else transition]
    old_value, alpha = update.old_value, format_rounded(update.step_size)
    error_text = f"{numeric_target} − {_format_operand(old_value)}"
    error_text = (
        _format_operand(update.target - old_value) if update.is_preference else f"[{error_text}]"
    )
    calculation = (
        f"{format_rounded(old_value)} + {alpha} × {error_text} = {format_rounded(update.new_value)}"
    )
    if update.is_double:
        calculation += f", so Q = {format_rounded(frame.q[update.taken_choice])}"
    if blank:
        calculation = (
            f"?   ({',  '.join([f'α = {alpha}', *_format_inputs(frame, update, entry_symbol)])})"
        )
    return [
        *experience_lines,
        update.rule or f"{entry_symbol} ← {entry_symbol} + α [{target} − {entry_symbol}]",
        f"{table_symbol}({_format_arguments(frame, update)}) ← {calculation}",
    ]


def _get_table_symbol(update: Update) -> str:
    if update.is_preference:
        return "H"
    if update.choice is None:
        return "V"
    return "Q₁" if update.is_double else "Q"


def _format_transition(frame: Frame, update: Update, reward_symbol: str, is_blank: bool) -> str:
    model = frame.model

    def get_action(choice: int | None) -> str | None:
        return None if choice is None else model.get_action_name(choice)

    return _format_fields(
        {
            "S": model.get_display_label(update.state),
            "A": get_action(update.taken_choice),
            reward_symbol: format_rounded(update.reward),
            "S′": model.get_display_label(update.next_state),
            "A′": get_action(update.next_choice),
            "greedy a′": None if is_blank else get_action(update.greedy_choice),
        }
    )


def _format_return(
    frame: Frame, update: Update, reward_symbol: str, is_blank: bool
) -> Iterator[str]:
    """Yield the lines of the Monte Carlo target of `update`: the remaining rewards, and G."""
    model, gamma = frame.model, float(frame.objective.gamma)
    rewards = frame.rewards[update.time :]
    action = None if update.choice is None else model.get_action_name(update.choice)
    visit_text = _format_fields({"S": model.get_display_label(update.state), "A": action})
    observed_return = sum(gamma**power * reward for power, reward in enumerate(rewards))
    if not rewards or not math.isclose(observed_return, update.target, abs_tol=1e-9):
        yield f"{visit_text},  G = {format_rounded(update.target)}"  # the target has more terms
        return
    reward_name = TERMINOLOGY[model.direction].reward_name
    rewards_text = ", ".join(map(format_rounded, rewards))
    text = (
        f"{visit_text} at t = {update.time};"
        f"  the {reward_name}s until the episode ends: {rewards_text}"
    )
    # A problem sheet needs all of them.
    yield from textwrap.wrap(
        text, LINE_WIDTH, max_lines=MAX_EPISODE_LINES if is_blank else 1, placeholder=" …"
    )
    symbolic_terms = [
        f"{power}{reward_symbol}{format_subscript(time)}"
        for time, power in enumerate(DISCOUNT_POWERS[: len(rewards)], update.time + 1)
    ]
    numeric_terms = [format_rounded(rewards[0])]
    for power, reward in enumerate(rewards[1:MAX_RETURN_TERMS], 1):
        operand = _format_operand(reward)
        numeric_terms.append(
            operand if gamma == 1 else f"{format_rounded(gamma**power)} × {operand}"
        )
    ellipsis = ["…"] if len(rewards) > MAX_RETURN_TERMS else []
    sides = [" + ".join(symbolic_terms + ellipsis), " + ".join(numeric_terms + ellipsis)]
    sides = sides[:1] if is_blank else [*sides, format_rounded(update.target)]
    yield " = ".join(dict.fromkeys(["G", *sides]))


def _format_inputs(frame: Frame, update: Update, entry_symbol: str) -> Iterator[str]:
    """Yield a line per table entry that `update` reads, except entries that are NaN in `frame`."""
    stored_value = frame.values[update.state] if update.choice is None else frame.q[update.choice]
    if update.is_double or not math.isnan(stored_value):
        yield f"{entry_symbol} = {format_rounded(update.old_value)}"
    if update.bootstrap_value is None:
        return
    if update.greedy_choice is not None:
        next_q = map(format_rounded, update.next_action_values)
        yield f"Q(S′, ·) = {join_truncated(next_q, MAX_LISTED_VALUES)}"
        return
    if update.next_choice is not None:
        inputs = [frame.q[update.next_choice]]
    else:
        inputs = [frame.values[update.next_state]] if update.choice is None else []
    if not any(map(math.isnan, inputs)):
        yield f"{update.bootstrap_symbol} = {format_rounded(update.bootstrap_value)}"


def _format_episode(frame: Frame) -> list[str]:
    model, episode_fields = frame.model, []
    for state, choice, reward in zip(frame.path, frame.choices, frame.rewards, strict=False):
        action = model.get_action_name(choice)
        episode_fields += [
            model.get_display_label(state),
            *filter(None, [action]),
            format_rounded(reward),
        ]
    step_size = f"α = {frame.learner.step_size}.  " if frame.learner else ""
    episode_fields.append(model.get_display_label(frame.path[-1]))
    text = f"{step_size}Episode: {', '.join(episode_fields)}"
    placeholder = f" … ({len(frame.choices):,} steps in all)"
    return textwrap.wrap(text, LINE_WIDTH, max_lines=MAX_EPISODE_LINES, placeholder=placeholder)


def _format_fields(fields: dict[str, str | None]) -> str:
    return ",  ".join(f"{symbol} = {text}" for symbol, text in fields.items() if text is not None)


def _format_arguments(frame: Frame, update: Update) -> str:
    state = frame.model.get_display_label(update.state)
    action = None if update.choice is None else frame.model.get_action_name(update.choice)
    return state if action is None else f"{state}, {action}"


def format_rounded(number: SupportsFloat) -> str:
    """Format `number` to four significant digits, or as an integer above four digits."""
    if math.isnan(number):
        return "?"
    rounded_value = float(number) if abs(float(number)) >= 1000 else float(f"{float(number):.4g}")
    return typeset_number(format_number(rounded_value))


def _format_operand(number: float) -> str:
    """Format `number` as a right operand, in parentheses if it is negative."""
    return f"({format_rounded(number)})" if number < 0 else format_rounded(number)
