"""Lists transitions and final rewards as text beside a grid or a plot, for a problem sheet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np

from mdpl.core.model import Model
from mdpl.figures.graph.transition_labels import format_model_number, format_reward_number
from mdpl.figures.page import Rect
from mdpl.figures.scene.items import Text
from mdpl.figures.scene.text import DEFAULT_FONT_SIZE, LINE_HEIGHT, Span, wrap_text
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.reports.terminology import TERMINOLOGY

MAX_LISTED_ITEMS, MAX_ENTRY_LENGTH = 200, 900  # a longer list exceeds the slide at every font size
FONT_SIZES = range(26, 13, -1)
MAX_WIDTH_FRACTION, COLUMN_GAP = 0.6, 30
INDENT = "    "


@dataclass(frozen=True)
class TransitionList:
    columns: Sequence[Sequence[str]]
    font_size: float
    column_width: float

    @property
    def width(self) -> float:
        return len(self.columns) * (COLUMN_GAP + self.column_width)

    def draw_texts(self, area: Rect, color: str) -> Iterator[Text]:
        """Yield a `Text` in `color` for each line, at the right side of `area`."""
        for column_index, column in enumerate(self.columns):
            x = area.right - self.width + column_index * (COLUMN_GAP + self.column_width)
            for row_number, text in enumerate(column, 1):
                y = area.top + row_number * LINE_HEIGHT * self.font_size
                yield Text(complex(x + COLUMN_GAP, y), (Span(text, color, self.font_size),))


def build_transition_list(
    model: Model, choices: Indices, final_rewards: Numbers | None, area: Rect
) -> TransitionList | None:
    """List `choices` and the nonzero `final_rewards` in the largest font that fits `area`.

    Return None if no size in `FONT_SIZES` fits.
    """
    final_count = 0 if final_rewards is None else np.count_nonzero(final_rewards)
    if len(choices) + final_count > MAX_LISTED_ITEMS:
        return None
    entries = [_format_choice(model, choice) for choice in choices.tolist()]
    if final_rewards is not None:
        entries += _format_final_rewards(model, final_rewards)
    if max(map(len, entries)) > MAX_ENTRY_LENGTH:
        return None
    for font_size in FONT_SIZES:
        max_width = MAX_WIDTH_FRACTION * area.width - COLUMN_GAP
        wrap_width = max_width * DEFAULT_FONT_SIZE / font_size - Span(INDENT, "").width
        lines = [
            INDENT * bool(index) + text
            for entry in entries
            for index, text in enumerate(wrap_text(entry, wrap_width, MAX_ENTRY_LENGTH))
        ]
        row_count = max(1, int(area.height / (LINE_HEIGHT * font_size)))
        columns = list(batched(lines, row_count, strict=False))
        transition_list = TransitionList(
            columns, font_size, max(Span(text, "", font_size).width for text in lines)
        )
        if transition_list.width <= MAX_WIDTH_FRACTION * area.width:
            return transition_list
    return None


def _format_final_rewards(model: Model, final_rewards: Numbers) -> Iterator[str]:
    """Yield a line such as "final r = +1 in s, t" for each distinct nonzero reward."""
    symbol = TERMINOLOGY[model.direction].reward_symbol
    for reward in dict.fromkeys(final_rewards[final_rewards != 0].tolist()):
        names = (model.states[state] for state in np.flatnonzero(final_rewards == reward).tolist())
        yield f"final {symbol} = {format_reward_number(model, reward)} in {', '.join(names)}"


def _format_choice(model: Model, choice: int) -> str:
    """Format `choice` as a line such as "s, go → 0.2 s, 0.8 t; r = +1"."""
    successors, probabilities = model.tensors.get_distribution(choice)
    outcomes = (
        f"{format_model_number(probability)} " * (len(successors) > 1) + model.states[state]
        for state, probability in zip(successors.tolist(), probabilities.tolist(), strict=True)
    )
    source = model.states[int(model.tensors.state_of_choice[choice])], model.get_action_name(choice)
    rewards = model.outcomes.rewards[model.outcomes.get_slice(choice)]
    prefix = "mean " * (len(set(rewards.tolist())) > 1)
    symbol = TERMINOLOGY[model.direction].reward_symbol
    reward = format_reward_number(model, model.tensors.choice_rewards[choice])
    return f"{', '.join(filter(None, source))} → {', '.join(outcomes)}; {prefix}{symbol} = {reward}"
