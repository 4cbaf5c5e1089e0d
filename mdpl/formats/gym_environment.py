"""Adapter from a model to the Gymnasium environment interface."""

from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from mdpl.core.model import Model
from mdpl.core.outcome_graph import ChoiceOutcomes
from mdpl.linalg.arrays import Numbers
from mdpl.support.errors import OptionError

type Info = dict[str, Any]
type Outcome = tuple[float, int, float, bool]  # probability, next state, reward, terminated

MAX_CACHED_CHOICES = 1_024


class ModelEnvironment(gymnasium.Env[Any, Any]):
    """A Gymnasium environment that simulates `model` and truncates episodes at its horizon.

    `step` returns rewards, even under `report cost`.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.action_count = max(len(model.actions), 1)
        self.observation_space = gymnasium.spaces.Discrete(len(model.states))
        self.action_space = gymnasium.spaces.Discrete(self.action_count)
        self.initial_state_distrib = model.initial_distribution
        self._initial_states = np.flatnonzero(self.initial_state_distrib)
        self._initial_cdf = self.initial_state_distrib[self._initial_states].cumsum()
        self._outcome_cache: dict[int, ChoiceOutcomes] = {}
        self._state: int | None = None
        self._step_count = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self._state = int(self._initial_states[self._sample_index(self._initial_cdf)])
        self._step_count = 0
        return self._state, {"action_mask": self.action_masks()}

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        if not self.action_space.contains(action):
            raise OptionError(
                f"`action` must be an integer from 0 to {self.action_count - 1}, got {action}"
            )
        outcomes = self._list_outcomes(state := self._get_current_state(), action)
        cdf = np.cumsum([probability for probability, *_ in outcomes])
        _, self._state, reward, terminated = outcomes[index := self._sample_index(cdf)]
        final_deviations = self.model.outcome_graph.final_deviations
        if final_deviations is not None and not self.model.tensors.terminal_mask[state]:
            reward += self.np_random.normal(0, self._expand_choice(state, action).deviations[index])
        self._step_count += 1
        objective, final_rewards = self.model.default_objective, self.model.final_rewards
        truncated = not terminated and self._step_count == objective.horizon
        if truncated and final_rewards is not None:  # discounted one step more than `reward`
            final_reward = final_rewards[self._state]
            if final_deviations is not None:
                final_reward += self.np_random.normal(0, final_deviations[self._state])
            reward += float(objective.resolve().gamma * final_reward)
        return self._state, reward, terminated, truncated, {"action_mask": self.action_masks()}

    def action_masks(self) -> NDArray[np.int8]:
        """Return the int8 mask of the actions that are available in the current state.

        Terminal and chance states have only action 0.
        The method name is the one that sb3-contrib's MaskablePPO calls.
        """
        mask = np.zeros(self.action_count, dtype=np.int8)
        mask[list(self._map_actions_to_choices(self._get_current_state())) or [0]] = 1
        return mask

    @cached_property
    def P(self) -> dict[int, dict[int, list[Outcome]]]:
        """The transition table `P[state][action]`, as in Gymnasium's toy text environments."""
        states, actions = range(len(self.model.states)), range(self.action_count)
        return {s: {a: self._list_outcomes(s, a) for a in actions} for s in states}

    def _get_current_state(self) -> int:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("call reset() before step() or action_masks()")
        return self._state

    def _map_actions_to_choices(self, state: int) -> dict[int, int]:
        choices = self.model.tensors.get_choices(state)
        actions = np.maximum(self.model.action_of_choice[choices.start : choices.stop], 0)
        return dict(zip(actions.tolist(), choices, strict=True))

    def _get_choice(self, state: int, action: int) -> int:
        """Return the choice index of `action` in `state`, or the first choice if unavailable."""
        choice_of_action = self._map_actions_to_choices(state)
        return choice_of_action.get(int(action), min(choice_of_action.values()))

    def _expand_choice(self, state: int, action: int) -> ChoiceOutcomes:
        if (choice := self._get_choice(state, action)) not in self._outcome_cache:
            if len(self._outcome_cache) >= MAX_CACHED_CHOICES:
                self._outcome_cache.clear()
            graph = self.model.outcome_graph
            self._outcome_cache[choice] = graph.expand_choice(choice, len(self.model.states))
        return self._outcome_cache[choice]

    def _list_outcomes(self, state: int, action: int) -> list[Outcome]:
        if self.model.tensors.terminal_mask[state]:
            return [(1.0, state, 0.0, True)]
        successors, probabilities, rewards, _ = self._expand_choice(state, action)
        columns = probabilities, successors, rewards, self.model.tensors.terminal_mask[successors]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def _sample_index(self, cdf: Numbers) -> int:
        return int(cdf[:-1].searchsorted(self.np_random.random(), side="right"))
