"""Matching of recorded steps to the outcomes of a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from mdpl.core.episodes import StepBatch
from mdpl.core.invariants import format_choice
from mdpl.core.model import Model
from mdpl.core.names import Names
from mdpl.core.outcome_graph import ChoiceOutcomes
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.linalg.arrays import Mask, Vector
from mdpl.support.errors import ModelError, format_list, suggest_spelling

type StepErrorFactory = Callable[[int, str, str | None], ModelError]  # step index, message, hint

REWARD_RTOL = 1e-5  # a spreadsheet exports only the digits that it displays
SUMMATION_RTOL = 1e-14
MAX_CACHED_CHOICES = 64


@dataclass(frozen=True, eq=False)
class RecordedSteps:
    """Columns with one item per input row. An empty string or a NaN is an omitted value."""

    episode_ids: list[str]  # if omitted, an episode ends only in a terminal state
    states: Sequence[str]
    actions: Sequence[str]
    rewards: Sequence[float]
    next_states: Sequence[str]
    next_actions: Sequence[str]  # A′ of SARSA
    create_error: StepErrorFactory


class InvalidStepError(Exception):
    """A recorded step that matches no outcome of the model, or matches several outcomes."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        self.message, self.hint = message, hint


def match_steps(recorded_steps: RecordedSteps, model: Model) -> tuple[StepBatch, StepErrorFactory]:
    """Match `recorded_steps` to outcomes of `model`. Also return a step error factory."""
    matcher = StepMatcher(model, recorded_steps)
    # Validate all names first, because a step may take its next state from the following row.
    for process_row in (matcher.validate_state_name, matcher.add_step):
        for row in range(len(recorded_steps.states)):
            try:
                process_row(row)
            except InvalidStepError as error:
                raise recorded_steps.create_error(row, error.message, error.hint) from None

    def create_error(step: int, message: str, hint: str | None) -> ModelError:
        return recorded_steps.create_error(matcher.row_of_step[step], message, hint)

    choices, rewards, successors = map(np.array, zip(*matcher.outcomes, strict=True))
    time_steps, next_choices = np.array(matcher.time_steps), np.array(matcher.next_choices)
    return StepBatch(model, choices, rewards, successors, time_steps, next_choices), create_error


class MatchedOutcome(NamedTuple):
    choice: int
    reward: float  # as recorded if it is noisy, and otherwise the model's
    successor: int


class StepMatcher:
    """Matches each row of `recorded_steps` to an outcome of `model`, caching repeated steps."""

    def __init__(self, model: Model, recorded_steps: RecordedSteps) -> None:
        self.model, self.recorded_steps = model, recorded_steps
        self.row_of_step: list[int] = []
        self.outcomes: list[MatchedOutcome] = []
        self.time_steps: list[int] = []
        self.next_choices: list[int] = []
        self.current_state: int | None = None  # None before the first step of an episode
        self.truncated_episodes: set[str] = set()
        self.states = model.states
        self.resolve_state = cache(self._resolve_state)
        self.resolve_choice = cache(self._resolve_choice)
        self.resolve_outcome = cache(self._resolve_outcome)
        expand_choice = partial(model.outcome_graph.expand_choice, state_count=len(model.states))
        # The outcomes of a graph with several steps can be too many to keep for every choice.
        cache_size = None if model.outcome_graph.max_depth == 1 else MAX_CACHED_CHOICES
        self.expand_choice = lru_cache(cache_size)(expand_choice)

    def validate_state_name(self, row: int) -> None:
        self.resolve_state(self.recorded_steps.states[row])

    def add_step(self, row: int) -> None:
        recorded_steps, is_terminal = self.recorded_steps, self.model.tensors.terminal_mask
        episode_id, action = recorded_steps.episode_ids[row], recorded_steps.actions[row]
        if row and episode_id != recorded_steps.episode_ids[row - 1]:
            self._start_episode(recorded_steps.episode_ids[row - 1], episode_id)
        state = self.resolve_state(recorded_steps.states[row])
        if is_terminal[state] and state == self.current_state and not action:
            return  # the row only records the terminal state of the episode
        if not episode_id and self.current_state is not None and is_terminal[self.current_state]:
            self.current_state = None
        self._validate_continuity(state, episode_id)
        reward = None if math.isnan(recorded_steps.rewards[row]) else recorded_steps.rewards[row]
        outcome = self.resolve_outcome(state, action, reward, *self._get_next_state(row))
        if self.current_state is not None:
            self._set_next_choice(self.resolve_choice(state, action))
        self.row_of_step.append(row)
        self.outcomes.append(outcome)
        self.time_steps.append(0 if self.current_state is None else self.time_steps[-1] + 1)
        self.current_state = successor = outcome.successor
        next_action = "" if is_terminal[successor] else recorded_steps.next_actions[row]
        next_choice = self.resolve_choice(successor, next_action) if next_action else NO_CHOICE
        self.next_choices.append(next_choice)

    def _set_next_choice(self, choice: int) -> None:
        if (expected_choice := self.next_choices[-1]) not in (NO_CHOICE, choice):
            raise InvalidStepError(
                f"the action is `{self.model.get_action_name(choice)}`, but the previous step has"
                f" next action `{self.model.get_action_name(expected_choice)}`"
            )
        self.next_choices[-1] = choice

    def _start_episode(self, previous_id: str, episode_id: str) -> None:
        state = self.current_state
        if state is not None and not self.model.tensors.terminal_mask[state]:
            self.truncated_episodes.add(previous_id)
        if episode_id in self.truncated_episodes:
            raise InvalidStepError(
                f"episode {episode_id} resumes after episode {previous_id}",
                "list the steps of each episode consecutively",
            )
        self.current_state = None

    def _validate_continuity(self, state: int, episode_id: str) -> None:
        if self.current_state is None:
            return
        if self.model.tensors.terminal_mask[self.current_state]:
            raise InvalidStepError(
                f"the episode has already terminated in state `{self.states[self.current_state]}`",
                "give the next episode a new number",
            )
        if state != self.current_state:
            raise InvalidStepError(
                f"the state is `{self.states[state]}`, but the previous step has next state"
                f" `{self.states[self.current_state]}`",
                None if episode_id else "if a new episode begins here, add a column `episode`",
            )

    def _get_next_state(self, row: int) -> tuple[str, bool]:
        """Return the next state of `row`, and whether a terminal successor also matches.

        An omitted next state is the state of the following row of the same episode. Without
        episode IDs, that row may instead begin a new episode.
        """
        episode_id, *following_ids = self.recorded_steps.episode_ids[row : row + 2]
        if self.recorded_steps.next_states[row] or following_ids != [episode_id]:
            return self.recorded_steps.next_states[row], False
        return self.recorded_steps.states[row + 1], not episode_id

    def _resolve_state(self, name: str) -> int:
        if (state := self.states.find_index(name)) is None:
            message = f"unknown state `{name}`" if name else "the state is missing"
            raise InvalidStepError(message, suggest_spelling(name, self.states))
        return state

    def _resolve_choice(self, state: int, action: str) -> int:
        name, choices = self.states[state], self.model.tensors.get_choices(state)
        if not choices:
            raise InvalidStepError(f"state `{name}` is terminal, so it has no transitions")
        if len(choices) == 1 and (action in ("", "-") or not self.model.decision_mask[state]):
            return choices[0]
        actions = self.model.actions.take(self.model.action_of_choice[choices.start : choices.stop])
        if (index := Names.from_sequence(actions).find_index(action)) is None:
            raise InvalidStepError(
                f"state `{name}` has no action `{action}`" if action else "the action is missing",
                suggest_spelling(action, actions) or f"its actions are {format_list(actions)}",
            )
        return choices[index]

    def _resolve_outcome(
        self, state: int, action: str, reward: float | None, next_state: str, allow_terminal: bool
    ) -> MatchedOutcome:
        choice, is_terminal = self.resolve_choice(state, action), self.model.tensors.terminal_mask
        description = format_choice(self.states[state], self.model.get_action_name(choice))
        candidates = self.expand_choice(choice)
        if next_state:
            is_match = (successors := candidates.successors) == self.resolve_state(next_state)
            candidates = candidates.take(is_match | (allow_terminal & is_terminal[successors]))
            if not candidates.successors.size:
                raise InvalidStepError(
                    f"{description} has no transition to `{next_state}`",
                    f"its next states are {format_list(self.states.take(np.unique(successors)))}",
                )
        if reward is not None:
            candidates = self._filter_by_reward(candidates, reward, description)
        successors, _, rewards, deviations = candidates
        is_ambiguous = np.ptp(np.where(is_terminal[successors], -1, successors)) > 0
        if is_ambiguous or (
            reward is None and (deviations.any() or _has_distinct_rewards(rewards))
        ):
            missing_field = "next state" if is_ambiguous else "reward"
            raise InvalidStepError(
                f"the {missing_field} is missing, and {description} has more than one"
            )
        if reward is None or not self._compute_noise_mask(candidates)[0]:
            reward = float(rewards[0])
        return MatchedOutcome(choice, reward, int(successors[0]))

    def _compute_noise_mask(self, outcomes: ChoiceOutcomes) -> Mask:
        """Return the mask of the `outcomes` whose reward or final reward is noisy."""
        if (final_deviations := self.model.outcome_graph.final_deviations) is None:
            return outcomes.deviations > 0
        is_noisy: Mask = outcomes.deviations + final_deviations[outcomes.successors] > 0
        return is_noisy

    def _filter_by_reward(
        self, candidates: ChoiceOutcomes, reward: float, description: str
    ) -> ChoiceOutcomes:
        """Return the `candidates` whose reward is nearest to `reward`, within REWARD_RTOL."""
        rewards = candidates.rewards
        differences = np.abs(rewards - reward)
        if not np.isclose(rewards[differences.argmin()], reward, rtol=REWARD_RTOL, atol=1e-15):
            if (noisy_mask := self._compute_noise_mask(candidates)).any():
                return candidates.take(noisy_mask)
            direction = self.model.direction
            reward_name = "cost" if direction.is_minimize else "reward"
            possible_rewards = direction.apply(np.unique(rewards))
            expected_rewards = format_list(
                (f"{possible_reward:z.12g}" for possible_reward in possible_rewards), quote=""
            )
            raise InvalidStepError(
                f"{description} cannot have {reward_name} {direction.apply(reward):z.12g}"
                " for this transition",
                f"possible {reward_name}s: {expected_rewards}",
            )
        return candidates.take(differences == differences.min())


def _has_distinct_rewards(rewards: Vector) -> bool:
    """Return whether `rewards` differ by more than the relative tolerance SUMMATION_RTOL."""
    return bool(np.ptp(rewards) > SUMMATION_RTOL * np.abs(rewards).max())
