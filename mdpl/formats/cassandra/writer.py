"""Writer for Cassandra's format, which has no terminal states and no unavailable actions."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.names import Names
from mdpl.formats import export
from mdpl.formats.registry import ExportWarnings
from mdpl.linalg.arrays import Number
from mdpl.support import limits
from mdpl.support.errors import OptionError, replace_control_characters
from mdpl.support.messages import Option

RESERVED_WORD_PATTERN = re.compile(
    "discount|values|states|actions|observations|T|O|R|uniform|identity|reward|cost|start"
    "|include|exclude|reset|horizon"
)


def write_model(model: Model, stream: BinaryIO) -> ExportWarnings:
    objective = model.default_objective
    if objective.gamma is None and objective.horizon is None:
        raise OptionError(
            "Cassandra's format requires a discount factor",
            hint=t"pass {Option('gamma', metavar='X')}",
        )
    pair_count = len(model.states) * len(model.actions)
    limits.check_size(pair_count, limits.MAX_CHOICES, "state-action pairs to write")
    writer = CassandraWriter(export.select_export_model(model))
    export.write_chunks(stream, writer.generate_chunks())
    return list(writer.generate_warnings())


class CassandraWriter:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.state_names = _sanitize_names(model.states, "s")
        self.action_names = _sanitize_names(model.actions, "a") or ["step"]
        self.has_merged_rewards = False

    def generate_chunks(self) -> Iterator[str]:
        yield "".join(f"{line}\n" for line in self._generate_preamble())
        for states in export.iterate_state_chunks(self.model):
            yield "".join(line for state in states for line in self._generate_entries(state))

    def generate_warnings(self) -> Iterator[str]:
        """Yield the export warnings. Call this after `generate_chunks` is exhausted."""
        model, start_probabilities = self.model, self.model.start_probabilities
        sanitized_names = self.state_names + self.action_names
        yield from export.describe_omissions(model, "final rewards", "policies")
        yield from export.describe_renaming([*model.states, *model.actions], sanitized_names)
        yield from export.describe_rounding(model)
        if (np.diff(model.tensors.choice_offsets)[model.decision_mask] < len(model.actions)).any():
            yield (
                "each unavailable action is written as a copy of the state's first action:"
                " optimal values are unchanged, but those of the policy `uniform` may change"
            )
        if self.has_merged_rewards:
            yield (
                "outcomes with the same next state are merged and have their mean reward:"
                " values are unchanged, but sampled rewards differ"
            )
        if model.default_objective.horizon is not None:
            yield "`horizon:` is an extension, which pomdp-solve does not read"
        if start_probabilities is not None and np.count_nonzero(start_probabilities) > 1:
            yield "a start distribution in an MDP is an extension, which pomdp-solve does not read"

    def _generate_preamble(self) -> Iterator[str]:
        model, objective = self.model, self.model.default_objective
        if model.annotations.title:
            yield f"# {replace_control_characters(model.annotations.title)}"
        gamma = 1 if objective.gamma is None else objective.gamma
        yield f"discount: {export.format_decimal(gamma)}"
        if objective.horizon is not None:
            yield f"horizon: {objective.horizon}"
        yield f"values: {'cost' if model.direction.is_minimize else 'reward'}"
        for keyword, names in ("states", self.state_names), ("actions", self.action_names):
            yield f"{keyword}: {len(names) if names[0] == '0' else ' '.join(names)}"
        if (start_probabilities := model.start_probabilities) is not None:
            start_states = np.flatnonzero(start_probabilities)
            if len(start_states) > 1:
                yield f"start: {' '.join(export.format_numbers(start_probabilities))}"
            else:
                yield f"start: {self.state_names[start_states[0]]}"

    def _generate_entries(self, state: int) -> Iterator[str]:
        name, choices = self.state_names[state], self.model.tensors.get_choices(state)
        if not choices:
            yield f"\nT: * : {name} : {name} 1\n"
            return
        yield "\n"
        entries_of_action = {
            int(self.model.action_of_choice[choice]): list(self._generate_choice_entries(choice))
            for choice in choices
        }
        default_entries = next(iter(entries_of_action.values()))
        actions = enumerate(self.action_names) if len(choices) > 1 else [(CHANCE_ACTION, "*")]
        for action, action_name in actions:
            for keyword, suffix in entries_of_action.get(action, default_entries):
                yield f"{keyword}: {action_name} : {name} : {suffix}\n"

    def _generate_choice_entries(self, choice: int) -> Iterator[tuple[str, str]]:
        """Yield the keyword of each entry of `choice`, and the text after its state field."""
        outcomes = self.model.outcomes
        columns = outcomes.successors, outcomes.probabilities, outcomes.rewards
        values = (column[outcomes.get_slice(choice)].tolist() for column in columns)
        merged_outcomes: dict[int, tuple[Number, Number]] = {}  # probability and mean reward
        for successor, probability, reward in zip(*values, strict=True):
            total_probability, mean_reward = merged_outcomes.get(successor, (0, reward))
            self.has_merged_rewards |= mean_reward != reward
            total_probability += probability
            mean_reward += (reward - mean_reward) * probability / total_probability
            merged_outcomes[successor] = total_probability, mean_reward
        for successor, (probability, _) in merged_outcomes.items():
            yield "T", f"{self.state_names[successor]} {export.format_decimal(min(probability, 1))}"
        rewards = {
            self.state_names[next_state]: self.model.direction.apply(mean_reward)
            for next_state, (_, mean_reward) in merged_outcomes.items()
        }
        if len(distinct_rewards := set(rewards.values())) == 1:
            rewards = {"*": distinct_rewards.pop()}
        for name, reward in rewards.items():
            if reward:
                yield "R", f"{name} {export.format_decimal(reward)}"


def _sanitize_names(names: Names, prefix: str) -> list[str]:
    """Return `names` as identifiers, adding `prefix` to any that is reserved or invalid."""

    def sanitize_name(name: str) -> str:
        identifier = re.sub(r"[^\w-]+", "_", name.removesuffix(")"), flags=re.ASCII)
        is_valid = identifier[:1].isalpha() and not RESERVED_WORD_PATTERN.fullmatch(identifier)
        return identifier if is_valid else f"{prefix}_{identifier}"

    is_index_range = all(name == str(index) for index, name in enumerate(names))
    return list(names) if is_index_range else export.sanitize_names(names, sanitize_name)
