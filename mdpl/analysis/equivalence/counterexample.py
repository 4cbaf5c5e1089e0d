"""Builds a counterexample path for two inequivalent states, by undoing refinement iterations."""

from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from mdpl.analysis.equivalence.union import NO_MODEL_CHOICE, ModelUnion
from mdpl.core.model_comparison import ModelComparison, PathStep
from mdpl.graph.bisimulation import Refinement

MAX_CANDIDATES = 50  # choices or successors per side, in the search for the most similar pair

type Pair[Item] = tuple[Item, Item]
type Distribution = dict[int, float]  # the probability of each block


class Successor(NamedTuple):
    state: int
    name: str
    block_probability: float


@dataclass
class CounterexampleSearch:
    """Explains why the last iteration of `refinement` separated the roots of `union`."""

    union: ModelUnion
    refinement: Refinement
    names: Pair[str]
    path: list[PathStep] = field(default_factory=list)

    def find_difference(self) -> ModelComparison:
        states = self.union.roots
        while True:
            blocks = self.refinement.blocks
            while self.refinement.history and blocks[states[0]] != blocks[states[1]]:
                self.refinement.undo_iteration()
            if blocks[states[0]] != blocks[states[1]]:
                rewards = self._format_rewards(states, self.union.final_rewards[list(states)])
                return self._create_result(f"the final {rewards}", states, (None, None))
            result = self._compare_states(states)
            if isinstance(result, ModelComparison):
                return result
            states = result

    def _compare_states(self, states: Pair[int]) -> ModelComparison | Pair[int]:
        """Return the difference between `states`, or else a pair of inequivalent successors."""
        unmatched_choices = self._find_unmatched_choices(states)
        if not all(unmatched_choices):
            return self._describe_extra_choice(states, unmatched_choices)
        candidates = product(*(choices[:MAX_CANDIDATES] for choices in unmatched_choices))
        choices = min(candidates, key=self._rank_choice_pair)
        if self._has_reward_difference(choices):
            rewards = self._format_rewards(states, self.union.mdp.choice_rewards[list(choices)])
            return self._create_result(f"the expected {rewards}", states, choices)
        distributions = self._get_distribution(choices[0]), self._get_distribution(choices[1])
        first_successors = self._find_unmatched_successors(choices[0], *distributions)
        second_successors = self._find_unmatched_successors(choices[1], *distributions[::-1])
        if not (first_successors and second_successors):
            return self._describe_probability(states, choices, distributions)
        self._append_step(states, choices)
        successor_pairs = product(first_successors, second_successors)
        first_successor, second_successor = min(
            successor_pairs, key=lambda pair: _rank_successor_pair(*pair)
        )
        return first_successor.state, second_successor.state

    def _find_unmatched_choices(self, states: Pair[int]) -> list[list[int]]:
        """Return, for each of `states`, the choices that have no equivalent in the other."""
        first_choices, second_choices = map(self.union.mdp.get_choices, states)
        hashes = self.refinement.hash_choices(np.array([*first_choices, *second_choices]))
        first_hashes, second_hashes = np.split(hashes, [len(first_choices)])
        return [
            np.array(first_choices)[~np.isin(first_hashes, second_hashes)].tolist(),
            np.array(second_choices)[~np.isin(second_hashes, first_hashes)].tolist(),
        ]

    def _get_distribution(self, choice: int) -> Distribution:
        _, blocks, probabilities = self.refinement.compute_block_probabilities(np.array([choice]))
        return dict(zip(blocks.tolist(), probabilities.tolist(), strict=True))

    def _find_successor_of_block(self, choice: int) -> dict[int, int]:
        """Return the first successor of `choice` in each block, in stored order."""
        successors = self.union.mdp.distributions.take_rows(np.array([choice])).indices
        _, first_indices = np.unique(self.refinement.blocks[successors], return_index=True)
        states = successors[np.sort(first_indices)]
        return dict(zip(self.refinement.blocks[states].tolist(), states.tolist(), strict=True))

    def _find_unmatched_successors(
        self, choice: int, distribution: Distribution, other_distribution: Distribution
    ) -> list[Successor]:
        """Return successors of `choice` whose blocks are only in its own `distribution`."""
        successors = (
            Successor(state, self.union.get_state_name(state), distribution[block])
            for block, state in self._find_successor_of_block(choice).items()
            if block in distribution and block not in other_distribution
        )
        return list(islice(successors, MAX_CANDIDATES))

    def _has_reward_difference(self, choices: tuple[int, ...]) -> bool:
        return len(set(self.refinement.choice_classes[list(choices)])) > 1

    def _rank_choice_pair(self, choices: tuple[int, ...]) -> tuple[bool, bool, float]:
        """Return the sort key of `choices`: reward mismatch, name mismatch, then L1 distance."""
        first_distribution, second_distribution = map(self._get_distribution, choices)
        distance = sum(
            abs(first_distribution.get(block, 0) - second_distribution.get(block, 0))
            for block in first_distribution | second_distribution
        )
        action_names = set(map(self.union.get_action_name, choices))
        return self._has_reward_difference(choices), len(action_names) > 1, distance

    def _describe_extra_choice(
        self, states: Pair[int], unmatched_choices: list[list[int]]
    ) -> ModelComparison:
        model_index = 0 if unmatched_choices[0] else 1
        choice = unmatched_choices[model_index][0]
        if states == self.union.roots:
            state = int(self.union.mdp.distributions.take_rows(np.array([choice])).indices[0])
            subject = f"state `{self.union.get_state_name(state)}`"
        else:
            action = self.union.get_action_name(choice)
            subject = "the transition" if action is None else f"action `{action}`"
        choices = (None, choice) if model_index else (choice, None)
        model_name, other_model_name = self.names[model_index], self.names[1 - model_index]
        message = f"{subject} of {model_name} has no equivalent in {other_model_name}"
        return self._create_result(message, states, choices)

    def _describe_probability(
        self, states: Pair[int], choices: tuple[int, ...], distributions: Pair[Distribution]
    ) -> ModelComparison:
        first_distribution, second_distribution = distributions
        block = max(
            first_distribution | second_distribution,
            key=lambda key: abs(first_distribution.get(key, 0) - second_distribution.get(key, 0)),
        )
        choice = choices[0 if block in first_distribution else 1]
        state = self._find_successor_of_block(choice)[block]
        event = "starting in" if states == self.union.roots else "moving to"
        subject = f"{event} `{self.union.get_state_name(state)}` or an equivalent state"
        values = self._format_pair([distribution.get(block, 0) for distribution in distributions])
        return self._create_result(f"the probability of {subject} is {values}", states, choices)

    def _format_rewards(self, states: Pair[int], rewards: np.ndarray) -> str:
        is_cost = all(self.union.get_model(state).direction.is_minimize for state in states)
        values = self._format_pair([*(-rewards if is_cost else rewards)])
        return f"{'cost' if is_cost else 'reward'} is {values}"

    def _format_pair(self, values: list[float]) -> str:
        return f"{values[0]:z.10g} in {self.names[0]} and {values[1]:z.10g} in {self.names[1]}"

    def _append_step(self, states: Pair[int], choices: tuple[int | None, ...]) -> None:
        if states != self.union.roots:
            first_state, second_state = map(self.union.get_state_name, states)
            first_action, second_action = map(self.union.get_action_name, choices)
            self.path.append(PathStep(first_state, first_action, second_state, second_action))

    def _create_result(
        self, message: str, states: Pair[int], choices: tuple[int | None, ...]
    ) -> ModelComparison:
        self._append_step(states, choices)
        union, locations = self.union, []
        for name, state, choice in zip(self.names, states, choices, strict=True):
            state_name = None if state in union.roots else union.get_state_name(state)
            source = union.get_model(state).source
            locations.append(source.find_location(state_name, union.get_action_name(choice)))
            is_added = choice is not None and union.get_model_choice(choice) == NO_MODEL_CHOICE
            if state_name is not None and is_added:
                message += f"; `{state_name}` is terminal in {name}"
        return ModelComparison(self.names, message, tuple(self.path), (locations[0], locations[1]))


def _rank_successor_pair(
    first_successor: Successor, second_successor: Successor
) -> tuple[bool, float]:
    """Return the sort key of two successors: name mismatch, then distance in probability."""
    return first_successor.name != second_successor.name, abs(
        first_successor.block_probability - second_successor.block_probability
    )
