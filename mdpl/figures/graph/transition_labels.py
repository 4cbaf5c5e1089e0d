"""Formats rewards and transition probabilities, and assigns each to a node or an edge label."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import batched

from mdpl.core.model import Model
from mdpl.figures.graph.diagram import (
    MAX_EXPRESSION_LENGTH,
    Choice,
    Diagram,
    Edge,
    Outcome,
    add_expressions,
)
from mdpl.figures.graph.notation import Notation
from mdpl.figures.scene.text import Line, Span, tag_line, truncate_text
from mdpl.linalg.arrays import Number
from mdpl.reports.numbers import ZERO_THRESHOLD, format_number, typeset_number
from mdpl.reports.terminology import TERMINOLOGY

MAX_REWARDS_PER_SUCCESSOR = 3  # above it, only the mean reward is shown
SEPARATOR_PART = "separator"


@dataclass(frozen=True)
class DetailLevel:
    parts: frozenset[str]
    has_action_nodes: bool = True
    has_mean_rewards: bool = False  # whether a mean on the node replaces the rewards on its edges
    has_flat_labels: bool = False  # whether a probability and its reward share a line
    has_flat_actions: bool = False  # whether an action's name and its reward share a line
    has_outcome_edges: bool = True
    outcomes_per_line: int = 0  # listed as text in each action node, if outcomes have no edges


@dataclass(frozen=True, eq=False)
class TransitionLabels:
    diagram: Diagram
    detail: DetailLevel
    notation: Notation

    def format_node_lines(self, choice: Choice) -> list[Line]:
        """Return the reward lines of the action node of `choice`, or of its chance state."""
        if "rewards" not in self.detail.parts or (choice.rewards == {0} and self.is_reward_sparse):
            return []
        if self._has_outcome_rewards(choice):
            has_branches = choice.is_stochastic or choice in self.diagram.split_choices
            if has_branches or self.detail.outcomes_per_line:
                return []
            (outcomes,) = choice.outcomes.values()
            return self._format_reward_distribution(outcomes, self.notation.theme.text)
        if len(choice.rewards) == 1 and not choice.has_mean_rewards:
            return [self.format_reward(*choice.rewards)]
        mean_reward = self.notation.frame.model.tensors.choice_rewards[choice.index]
        magnitudes = (
            abs(float(reward)) for reward in choice.rewards if not isinstance(reward, str)
        )
        is_zero = abs(mean_reward) < ZERO_THRESHOLD * max(magnitudes, default=1)
        line = self.notation.format_muted_text("mean ") + self.format_reward(
            0 if is_zero else mean_reward
        )
        return [tag_line(line, "rewards")]

    def format_edge_lines(self, edge: Edge, color: str) -> list[Line]:
        if isinstance(edge.head, Choice):
            return []
        if edge.tail is None:
            start = self.notation.frame.model.start_probabilities
            return self._format_probability(1 if start is None else start[edge.head], color)
        choice = edge.choices[0]
        if not edge.is_stochastic or not (self.detail.has_action_nodes or choice.action is None):
            return []
        outcomes = choice.outcomes[edge.head]
        if edge.outcome_index is not None:
            outcomes = [outcomes[edge.outcome_index]]
        probability = sum(outcome.probability for outcome in outcomes)
        lines = self._format_probability(probability, color, add_expressions(outcomes))
        if self._has_outcome_rewards(choice) and len(outcomes) > 1:
            return self._format_reward_distribution(outcomes, color)
        if self._has_outcome_rewards(choice) and outcomes[0].reward:
            lines.append(self.format_reward(outcomes[0].reward))
        return [join_lines(lines)] if lines and self.detail.has_flat_labels else lines

    def format_outcome_lines(self, choice: Choice, color: str) -> list[Line]:
        """Return the distribution of `choice` as text, if the diagram has no arrows for it."""
        if not (outcomes_per_line := self.detail.outcomes_per_line):
            return []
        entries = self._generate_outcome_entries(choice, color)
        return [
            join_lines(row, ";   ") for row in batched(entries, outcomes_per_line, strict=False)
        ]

    def format_reward(self, reward: Number | str) -> Line:
        """Format `reward` as "r = +1", or as the cost "c = −1" if the model minimizes."""
        notation, direction = self.notation, self.notation.frame.model.direction
        if isinstance(reward, str):
            text = truncate_text(reward, MAX_EXPRESSION_LENGTH)
        else:
            text = format_reward_number(notation.frame.model, reward)
        symbol = TERMINOLOGY[direction].reward_symbol
        return tag_line(notation.format_equation(symbol, text, notation.theme.muted), "rewards")

    @cached_property
    def is_reward_sparse(self) -> bool:
        """Whether most choices have an outcome with reward 0, in which case zeros are omitted."""
        choices = self.diagram.choices
        return 2 * sum(0 in choice.rewards for choice in choices) > len(choices)

    @property
    def has_omitted_zeros(self) -> bool:
        """Whether a reward of 0 is omitted from any label."""
        return self.is_reward_sparse or any(
            0 in choice.rewards and choice.is_stochastic and self._has_outcome_rewards(choice)
            for choice in self.diagram.choices
        )

    @property
    def has_averaged_rewards(self) -> bool:
        """Whether a mean replaces the distinct rewards of some choice."""
        return "rewards" in self.detail.parts and any(
            len(choice.rewards) > 1 and not self._has_outcome_rewards(choice)
            for choice in self.diagram.choices
        )

    def _generate_outcome_entries(self, choice: Choice, color: str) -> Iterator[Line]:
        """Yield "0.3 → state, r = +1" for each outcome of `choice`."""
        has_rewards = self._has_outcome_rewards(choice)
        for successor, outcomes in choice.outcomes.items():
            name = truncate_text(self.notation.frame.model.get_display_label(successor), 60)
            if not has_rewards:
                outcomes = [
                    Outcome(choice.get_probability(successor), 0, add_expressions(outcomes))
                ]
            for probability, reward, expression in outcomes:
                prefix = self._format_probability(probability, color, expression)
                line = join_lines([*prefix, (Span(f"→ {name}", self.notation.theme.value),)], " ")
                yield join_lines([line, self.format_reward(reward)]) if reward else line

    def _has_outcome_rewards(self, choice: Choice) -> bool:
        """Return whether the rewards of `choice` are shown per outcome."""
        if "rewards" not in self.detail.parts or self.detail.has_mean_rewards:
            return False
        if choice in self.diagram.split_choices:
            return True
        max_reward_count = max(map(len, choice.outcomes.values()))
        return len(choice.rewards) > 1 and max_reward_count <= MAX_REWARDS_PER_SUCCESSOR

    def _format_probability(
        self, probability: Number, color: str, expression: str | None = None
    ) -> list[Line]:
        is_shown = "probabilities" in self.detail.parts and probability < 1
        text = expression or format_model_number(probability)
        return [(Span(text, color, part="probabilities"),)] if is_shown else []

    def _format_reward_distribution(self, outcomes: list[Outcome], color: str) -> list[Line]:
        """Return one line for each of `outcomes`, which share a successor."""
        if "probabilities" not in self.detail.parts:
            return [self.format_reward(reward) for _, reward, _ in outcomes]
        lines = []
        for probability, reward, expression in outcomes:
            text = f"{expression or format_model_number(probability)}: "
            lines.append((Span(text, color, part="probabilities"), *self.format_reward(reward)))
        return lines


def join_lines(lines: Iterable[Line], separator: str = ", ") -> Line:
    """Concatenate `lines` with `separator`, whose spans are tagged `SEPARATOR_PART`."""
    line, *other_lines = lines
    for next_line in other_lines:
        span = replace(next_line[0], text=separator, is_italic=False, part=SEPARATOR_PART)
        line += (span, *next_line)
    return line


def format_reward_number(model: Model, reward: Number) -> str:
    """Format `reward` with its sign, or as a cost if `model` minimizes."""
    sign = "+" * bool(reward > 0 and not model.direction.is_minimize)
    return sign + format_model_number(model.direction.apply(reward))


def format_model_number(number: Number) -> str:
    """Format the probability or reward `number` as a source literal: 0.25, 1/3 or 0.9999999."""
    value = float(number)
    text = f"{value:z.12g}"
    if len(text) < 12:
        return typeset_number(text)
    fraction = Fraction(value).limit_denominator(50)
    if fraction and abs(value - fraction) < ZERO_THRESHOLD:
        return typeset_number(format_number(fraction))
    if abs(value) >= 1:
        return typeset_number(format_number(value, 2))
    return typeset_number(text if value >= 0.9995 else f"{value:.3g}")
