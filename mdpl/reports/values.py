"""The table of values, policy and action values by state."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Indices, Mask, Number
from mdpl.reports.document import FULL_OUTPUT_HINT, Block, Column, ReportOptions, Table
from mdpl.reports.grid_tables import build_grid_tables
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.numbers import format_number
from mdpl.reports.records import StateChunk, iterate_state_chunks, match_states
from mdpl.reports.terminology import TERMINOLOGY

MAX_STATES = 150  # with `should_truncate`, a longer table is truncated
TRUNCATED_STATE_COUNT = 20
MAX_ACTIONS = 5


def get_value_symbols(valuation: Valuation) -> tuple[str, str]:
    """Return the display symbols of the state values and action values of `valuation`."""
    subscript = {"optimal": "*", "policy": "π", "estimate": ""}[valuation.subject]
    subscript = subscript if valuation.model.decision_mask.any() else ""
    terms = TERMINOLOGY[valuation.objective.naming_direction]
    if valuation.objective.is_average:
        return terms.gain_name, f"q{subscript}"
    return f"{terms.value_symbol}{subscript}", f"q{subscript}"


def build_value_blocks(
    valuation: Valuation, pattern: str | None, options: ReportOptions
) -> Iterator[Block]:
    """Yield the grid and state tables of `valuation`. A `pattern` disables truncation."""
    states = match_states(valuation.model, pattern)
    options = options.apply_pattern(pattern)
    displayed_states = select_displayed_states(states, options)
    digits = choose_value_digits(valuation, options)
    max_actions = options.resolve_limit(MAX_ACTIONS)
    if pattern is None:
        yield from build_grid_tables(valuation, digits)
    yield StateTable(valuation, displayed_states, digits, max_actions).build_table()
    if len(displayed_states) < len(states):
        values = valuation.values
        min_text, max_text = (
            format_number(value, digits) for value in (values.min(), values.max())
        )
        yield (
            f"{format_truncation_note(displayed_states, states)}\n"
            f"Over all states, {get_value_symbols(valuation)[0]}"
            f" ranges from {min_text} to {max_text}."
        )
    elif max_actions and np.diff(valuation.model.tensors.choice_offsets).max() > max_actions:
        yield f"Only the best {max_actions} actions of each state are listed; {FULL_OUTPUT_HINT}."


def choose_value_digits(valuation: Valuation, options: ReportOptions) -> int:
    bias = [] if valuation.bias is None else [valuation.bias]
    noise_level = compute_noise_level(valuation)
    return options.resolve_digits(valuation.values, valuation.q, *bias, noise_level=noise_level)


def select_displayed_states(states: Indices, options: ReportOptions) -> Indices:
    is_truncated = options.should_truncate and len(states) > MAX_STATES
    return states[:TRUNCATED_STATE_COUNT] if is_truncated else states


def format_truncation_note(displayed_states: Indices, states: Indices) -> str:
    return f"The first {len(displayed_states)} of {len(states):,} states; {FULL_OUTPUT_HINT}."


def join_truncated(texts: Iterable[str | None], max_count: int | None) -> str:
    """Join the nonempty `texts` with commas, and replace those after `max_count` by an ellipsis."""
    nonempty_texts = list(filter(None, texts))
    if max_count is not None and len(nonempty_texts) > max_count:
        nonempty_texts[max_count:] = ["…"]
    return ", ".join(nonempty_texts)


@dataclass(frozen=True)
class StateTable:
    """A table with one row for each of `states`. Columns that do not apply are omitted."""

    valuation: Valuation
    states: Indices
    digits: int
    max_actions: int | None

    def build_table(self) -> Table:
        valuation, model = self.valuation, self.valuation.model
        v_symbol, q_symbol = get_value_symbols(valuation)
        is_optimal = valuation.subject == "optimal"
        has_decisions = bool(model.decision_mask.any())
        tie_mask = valuation.greedy & (valuation.policy == 0)
        format_greedy_actions = partial(self._format_actions, valuation.greedy)
        columns: list[tuple[str, object, Callable[[StateChunk], Column]]] = [
            ("state", True, lambda chunk: chunk.names),
            ("label", bool(model.annotations.display_labels), self._get_labels),
            ("player", model.opponent_mask is not None, self._get_players),
            (v_symbol, True, lambda chunk: valuation.values[chunk.states]),
            ("bias", valuation.bias is not None, self._get_biases),
            ("policy", has_decisions, self._format_policies),
            ("tied with", is_optimal and tie_mask.any(), partial(self._format_actions, tie_mask)),
            ("greedy", has_decisions and not is_optimal, format_greedy_actions),
            (q_symbol, has_decisions, self._format_action_values),
        ]
        headers = [header for header, is_visible, _ in columns if is_visible]
        builders = [build_column for _, is_visible, build_column in columns if is_visible]
        chunks = (
            [build_column(chunk) for build_column in builders]
            for chunk in iterate_state_chunks(model, self.states)
        )
        return Table(headers, chunks, self.digits)

    def _get_labels(self, chunk: StateChunk) -> Column:
        return list(map(self.valuation.model.annotations.display_labels.get, chunk.states.tolist()))

    def _get_players(self, chunk: StateChunk) -> Column:
        opponent_mask = self.valuation.model.opponent_mask
        return (
            []
            if opponent_mask is None
            else ["opponent" if is_opponent else "" for is_opponent in opponent_mask[chunk.states]]
        )

    def _get_biases(self, chunk: StateChunk) -> Column:
        return [] if self.valuation.bias is None else self.valuation.bias[chunk.states]

    def _format_policies(self, chunk: StateChunk) -> Column:
        policy = self.valuation.policy[chunk.choices].tolist()
        terminal_mask = self.valuation.model.tensors.terminal_mask[chunk.states]

        def format_policy(choice_slice: slice, is_terminal: bool) -> str:
            probabilities = policy[choice_slice]
            if len(probabilities) > 2 and len(set(probabilities)) == 1:
                return f"each: {_format_probability(probabilities[0])}"
            texts = [
                action if probability == 1 else f"{action}: {_format_probability(probability)}"
                for action, probability in zip(
                    chunk.actions[choice_slice], probabilities, strict=True
                )
                if probability
            ]
            if not texts:
                return "(terminal)" if is_terminal else "(chance)"
            return join_truncated(texts, self.max_actions)

        return list(map(format_policy, chunk.slices, terminal_mask, strict=True))

    def _format_actions(self, choice_mask: Mask, chunk: StateChunk) -> Column:
        chunk_mask = choice_mask[chunk.choices]
        groups = chunk.group_by_state(compress(chunk.actions, chunk_mask.tolist()), chunk_mask)
        return [join_truncated(actions, self.max_actions) for actions in groups]

    def _format_action_values(self, chunk: StateChunk) -> Column:
        q = self.valuation.q[chunk.choices]
        pairs = zip(chunk.actions, q.tolist(), strict=True)
        texts = [f"{action} {format_number(value, self.digits)}" for action, value in pairs]
        scores = self.valuation.compute_action_scores(chunk.choices)

        def format_state(choice_slice: slice) -> str:
            state_texts = texts[choice_slice]
            if self.max_actions and len(state_texts) > self.max_actions:
                ranking = np.argsort(-scores[choice_slice], kind="stable")
                state_texts = [state_texts[index] for index in ranking]
            return join_truncated(state_texts, self.max_actions)

        return list(map(format_state, chunk.slices))


def _format_probability(probability: Number) -> str:
    """Format a float `probability` to three significant digits, and a Fraction exactly."""
    is_float = isinstance(probability, float)
    return format_number(float(f"{probability:.3g}") if is_float else probability)
