"""Writer for `.mdp` source text, with one `state` block per state."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import BinaryIO

import numpy as np

from mdpl.core.labels import EMPTY_CELL, BoardLabel, MathLabel
from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.formats import export
from mdpl.formats.registry import ExportWarnings
from mdpl.linalg.arrays import Indices, Numbers
from mdpl.support import limits
from mdpl.support.errors import replace_control_characters
from mdpl.support.pluralization import format_count

UNQUOTED_NAME_PATTERN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|0|[1-9][0-9]{0,14}")

_format_number = partial(export.format_fraction, max_integer=limits.MAX_INTEGER)


def write_model(model: Model, stream: BinaryIO) -> ExportWarnings:
    sample_counts, model = model.annotations.sample_counts, export.select_export_model(model)
    state_names = export.sanitize_names(model.states, _sanitize_string)
    action_names = export.sanitize_names(model.actions, _sanitize_string)
    writer = MdpWriter(model, state_names, action_names, sample_counts)
    export.write_chunks(stream, writer.generate_chunks())
    labels = model.annotations.display_labels.values()
    warnings = [
        *export.describe_renaming([*model.states, *model.actions], state_names + action_names),
        *export.describe_renaming(labels, map(_sanitize_string, labels)),
    ]
    if model.tensors.is_exact:
        numbers = {*model.outcomes.probabilities, *model.outcomes.rewards}
        if any(Fraction(_format_number(number)) != number for number in numbers):
            warnings.append(export.ROUNDING_WARNING)
    return warnings


class MdpWriter:
    """Generates the source text of `model`, given sanitized state and action names."""

    def __init__(
        self,
        model: Model,
        state_names: list[str],
        action_names: list[str],
        sample_counts: Indices | None,
    ) -> None:
        self.model, self.sample_counts = model, sample_counts
        self.state_names = list(map(_format_name, state_names))
        self.action_names = list(map(_format_name, action_names))

    def generate_chunks(self) -> Iterator[str]:
        yield "".join(f"{line}\n" for line in self._generate_settings())
        for states in export.iterate_state_chunks(self.model):
            yield "".join(f"{line}\n" for line in self._generate_states(states))
        policies = self.model.policies if self.model.decision_mask.any() else {}
        policy_names = export.sanitize_names(policies, _sanitize_string)
        for name, policy in zip(policy_names, policies.values(), strict=True):
            yield f"\npolicy {_format_name(name)}\n"
            yield from self._generate_policy_rules(policy)

    def _generate_settings(self) -> Iterator[str]:
        model, objective = self.model, self.model.default_objective
        if model.annotations.title:
            yield f"title {_quote_string(model.annotations.title)}"
        if objective.gamma is not None:
            yield f"gamma {_format_number(objective.gamma)}"
        if objective.horizon is not None:
            yield f"horizon {objective.horizon}"
        if objective.is_average:
            yield "average"
        if model.direction.is_minimize:
            yield "report cost"
        if not export.has_default_action_order(model):
            yield f"keep actions {', '.join(self.action_names)}"
        if model.start_probabilities is not None:
            yield from self._generate_start(model.start_probabilities)

    def _generate_start(self, probabilities: Numbers) -> Iterator[str]:
        start_states = np.flatnonzero(probabilities)
        if len(start_states) == 1:
            yield f"start {self.state_names[start_states[0]]}"
            return
        yield "start"
        for state in start_states:
            yield f"  {_format_number(probabilities[state])} -> {self.state_names[state]}"

    def _generate_states(self, states: range) -> Iterator[str]:
        edges = export.get_edges(self.model, states)
        rewards = export.format_numbers(self.model.direction.apply(edges.reward), _format_number)
        deviations = export.get_deviations(self.model, states)
        deviations = np.zeros(len(rewards)) if deviations is None else deviations
        columns = zip(
            export.format_numbers(edges.probability, _format_number),
            export.take_names(self.state_names, edges.next_state),
            map(self._format_reward_clause, rewards, deviations.tolist(), strict=True),
            strict=True,
        )
        lines = [f"{probability} -> {state}{reward}" for probability, state, reward in columns]
        if self.sample_counts is not None:
            comments = self._format_sample_counts(states, edges.probability)
            lines = [line + comment for line, comment in zip(lines, comments, strict=True)]
        lines_by_choice = export.split_by_choice(self.model, states, lines)
        for state in states:
            yield f"\nstate {self.state_names[state]}"
            yield from self._generate_state_attributes(state)
            for choice in self.model.tensors.get_choices(state):
                action = self.model.action_of_choice[choice]
                yield self._format_choice(action, next(lines_by_choice))

    def _format_sample_counts(self, states: range, probabilities: Numbers) -> Iterator[str]:
        """Yield a `# k of n samples` comment per outcome of `states`, from `probabilities`."""
        choices = export.get_choice_range(self.model, states)
        row_lengths = self.model.outcomes.transitions.row_lengths[choices.start : choices.stop]
        sample_counts = np.asarray(self.sample_counts)[choices.start : choices.stop].repeat(
            row_lengths
        )
        for probability, sample_count in zip(
            probabilities.tolist(), sample_counts.tolist(), strict=True
        ):
            outcome_count = round(probability * sample_count)
            yield f"  # {outcome_count:,} of {format_count(sample_count, 'sample')}"

    def _generate_state_attributes(self, state: int) -> Iterator[str]:
        model = self.model
        if label := model.annotations.display_labels.get(state):
            yield f"  label {_format_label(label)}"
        if position := model.annotations.positions.get(state):
            yield f"  at {', '.join(map(_format_number, position))}"
        deviation = noise.final_deviations[state] if (noise := model.outcomes.noise) else 0
        if model.final_rewards is not None and (model.final_rewards[state] or deviation):
            final_reward = _format_number(model.direction.apply(model.final_rewards[state]))
            yield f"  final{self._format_reward_clause(final_reward, deviation)}"
        if model.tensors.terminal_mask[state]:
            yield "  terminal" + "  # no samples" * (self.sample_counts is not None)

    def _format_choice(self, action: int, outcome_lines: list[str]) -> str:
        header = [] if action == CHANCE_ACTION else [f"action {self.action_names[action]}"]
        if len(outcome_lines) == 1:  # a deterministic choice takes one line, without probability
            return "  " + " ".join([*header, outcome_lines[0].partition(" ")[2]])
        return "  " + ("\n    " if header else "\n  ").join(header + outcome_lines)

    def _format_reward_clause(self, reward_text: str, deviation: float) -> str:
        keyword = "cost" if self.model.direction.is_minimize else "reward"
        if deviation:
            return f" {keyword} ~ normal({reward_text}, {export.format_decimal(deviation)})"
        return "" if reward_text == "0" else f" {keyword} {reward_text}"

    def _generate_policy_rules(self, policy: Numbers) -> Iterator[str]:
        for state in np.flatnonzero(self.model.decision_mask).tolist():
            choices = [choice for choice in self.model.tensors.get_choices(state) if policy[choice]]
            terms = [self.action_names[self.model.action_of_choice[choice]] for choice in choices]
            if len(choices) > 1:
                terms = [
                    f"{action}: {_format_number(policy[choice])}"
                    for action, choice in zip(terms, choices, strict=True)
                ]
            yield f"  in {self.state_names[state]} take {', '.join(terms)}\n"


def _format_name(name: str) -> str:
    return name if UNQUOTED_NAME_PATTERN.fullmatch(name) else _quote_string(name)


def _quote_string(text: str) -> str:
    """Quote `text`; use curly quotes if `text` contains `"`, because strings have no escapes."""
    text = _sanitize_string(text)
    return f"“{text}”" if '"' in text else f'"{text}"'


def _format_label(label: str) -> str:
    """Format `label` as the operands of a `label` statement.

    A board with a mark that is neither an identifier nor an integer becomes a string literal.
    """
    if isinstance(label, MathLabel):
        return f"math {_quote_string(_sanitize_string(label))}"
    if isinstance(label, BoardLabel):
        marks = [mark.replace(EMPTY_CELL, "empty") for row in label.rows for mark in row]
        if all(re.fullmatch(r"[A-Za-z]\w*|-?[0-9]+", mark) for mark in marks):
            return f"board {{{', '.join(marks)}}}, {len(label.rows[0])}"
    # A single `}` is literal, unless a literal `{` is open.
    characters, brace_depth = [], 0
    for character in _sanitize_string(label):
        is_doubled = character == "{" or (character == "}" and brace_depth > 0)
        brace_depth += is_doubled * (1 if character == "{" else -1)
        characters.append(character * (1 + is_doubled))
    return _quote_string("".join(characters))


def _sanitize_string(text: str) -> str:
    text = replace_control_characters(text)
    if not text.strip():
        return "_"
    return re.sub("[“”]", '"', text) if '"' in text else text
