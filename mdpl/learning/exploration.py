"""Action selection in non-terminal states, from a value or score per choice."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.learning.agent import (
    Agent,
    compute_max_q,
    compute_soft_value,
    evaluate_schedule,
    summarize_row,
)
from mdpl.learning.distributions import find_quantile
from mdpl.learning.environment import (
    Environment,
    count_choices,
    get_choice_bounds,
    get_choices,
    is_terminal,
)
from mdpl.learning.indexing import mask_index, read_index
from mdpl.learning.random_numbers import RandomState, sample_index, sample_uniform
from mdpl.learning.updates import Step
from mdpl.linalg.arrays import Vector

type SelectChoice = Callable[[Environment, Agent[Any], Vector, int], int]  # from values, in a state

# Count-based exploration restarts an episode of at least this many steps, once the novelty of its
# initial state exceeds that of the current state by this factor.
MIN_RESTART_STEPS, RESTART_NOVELTY_RATIO = 10, 3
# A visit keeps this fraction of the novelty, so that one outcome does not hide a more novel one.
NOVELTY_RETENTION = 0.9


def ignore_step(env: Environment, agent: Agent[Any], step: Step) -> bool:
    return False


class Exploration(NamedTuple):
    select_choice: SelectChoice
    observe_step: Callable[[Environment, Agent[Any], Step], bool] = (
        ignore_step  # True ends the episode
    )
    defaults: tuple[tuple[str, object], ...] = ()  # of the hyperparameters that it reads


def sample_choice(env: Environment, agent: Agent[Any], probabilities: Vector, state: int) -> int:
    """Sample a choice of `state` from `probabilities`."""
    first_choice, stop_choice = get_choice_bounds(env, state)
    choice = find_quantile(
        probabilities, first_choice, stop_choice - 1, sample_uniform(agent.random_state)
    )
    while probabilities[choice] == 0:  # their rounded sum was below the quantile
        choice = mask_index(choice - 1)
    return choice


def select_uniform(env: Environment, state: int, random_state: RandomState) -> int:
    return read_index(env.choice_offsets, state) + sample_index(
        random_state, count_choices(env, state)
    )


def select_greedy(env: Environment, q: Vector, state: int, random_state: RandomState) -> int:
    """Return argmax `q`(`state`, ·), breaking ties uniformly at random."""
    maximum, choice, tie_count, _ = summarize_row(env, q, state)
    remaining_tie_count = sample_index(random_state, tie_count)
    while remaining_tie_count:
        choice = mask_index(choice + 1)
        remaining_tie_count -= int(q[choice] == maximum)
    return mask_index(choice)


def compute_greedy_probability(
    env: Environment, agent: Agent[Any], state: int, choice: int
) -> float:
    """Return the probability that `select_greedy` returns `choice` from `agent.q`."""
    if agent.greedy_choices[state] != NO_CHOICE:
        return 1.0 if choice == agent.greedy_choices[state] else 0.0
    maximum, _, tie_count, _ = summarize_row(env, agent.q, state)
    return 1 / tie_count if agent.q[choice] == maximum else 0.0


def compute_epsilon(agent: Agent[Any], state: int) -> float:
    """Return ε for the next visit to `state`."""
    return evaluate_schedule(agent, agent.settings.epsilon, agent.visit_counts[state] + 1)


def select_epsilon_greedy(env: Environment, agent: Agent[Any], q: Vector, state: int) -> int:
    if sample_uniform(agent.random_state) < compute_epsilon(agent, state):
        return select_uniform(env, state, agent.random_state)
    choice = int(agent.greedy_choices[state])
    return select_greedy(env, q, state, agent.random_state) if choice == NO_CHOICE else choice


def select_by_ucb(env: Environment, agent: Agent[Any], q: Vector, state: int) -> int:
    """Return argmax Q(S, a) + c √(ln t / N(S, a)) on the tth visit to S, or an untried choice."""
    log_visit = math.log(agent.visit_counts[state] + 1)
    for choice in get_choices(env, state):
        selection_count = agent.choice_counts[choice]
        bonus = (
            agent.settings.ucb_c * math.sqrt(log_visit / selection_count)
            if selection_count
            else math.inf
        )
        agent.scores[choice] = q[choice] + bonus
    return select_greedy(env, agent.scores, state, agent.random_state)


def count_choice(env: Environment, agent: Agent[Any], step: Step) -> bool:
    agent.choice_counts[step.choice] += 1
    return False


def store_softmax(env: Environment, agent: Agent[Any], q: Vector, state: int) -> None:
    """Set `agent.scores` to the softmax of `q`(`state`, ·) / τ."""
    maximum, total = compute_max_q(env, q, state), 0.0
    for index in get_choices(env, state):
        choice = mask_index(index)
        agent.scores[choice] = math.exp((q[choice] - maximum) / agent.settings.temperature)
        total += agent.scores[choice]
    for index in get_choices(env, state):
        agent.scores[mask_index(index)] /= total


def select_by_softmax(env: Environment, agent: Agent[Any], q: Vector, state: int) -> int:
    store_softmax(env, agent, q, state)
    return select_by_scores(env, agent, q, state)


def select_by_scores(env: Environment, agent: Agent[Any], q: Vector, state: int) -> int:
    return sample_choice(env, agent, agent.scores, state)


def select_by_novelty(env: Environment, agent: Agent[Any], q: Vector, state: int) -> int:
    return select_greedy(env, agent.scores, state, agent.random_state)


def update_novelty(env: Environment, agent: Agent[Any], step: Step) -> bool:
    """Update the novelty of `step.choice` toward max(1 / (N(S, A) + 1), discounted novelty of S′).

    Greedy selection then reaches the least-visited choices. Return whether to restart the
    episode, which is necessary to leave a closed set of states.
    """
    count_choice(env, agent, step)
    next_novelty = compute_max_q(env, agent.scores, step.next_state)
    discount = 1 - 1 / (len(agent.v) + MIN_RESTART_STEPS)  # novelty spans the longest path
    novelty = max(1 / (agent.choice_counts[step.choice] + 1), discount * next_novelty)
    old_novelty = agent.scores[step.choice] if agent.choice_counts[step.choice] > 1 else 0.0
    agent.scores[step.choice] = max(novelty, NOVELTY_RETENTION * old_novelty)
    initial_novelty = compute_max_q(env, agent.scores, read_index(agent.initial_state, 0))
    is_novelty_low = RESTART_NOVELTY_RATIO * next_novelty < initial_novelty
    return is_novelty_low and step.time_step + 1 >= MIN_RESTART_STEPS


def compute_expected_q(env: Environment, agent: Agent[Any], state: int) -> float:
    """Return Σ π(a | `state`) Q(`state`, a) for the softmax or ε-greedy π; 0 if terminal."""
    if is_terminal(env, state):
        return 0.0
    if agent.settings.temperature == 0:
        row_summary = summarize_row(env, agent.q, state)
        return compute_soft_value(env, state, row_summary, compute_epsilon(agent, state))
    store_softmax(env, agent, agent.q, state)
    total = 0.0
    for choice in get_choices(env, state):
        total += agent.scores[choice] * agent.q[choice]
    return total


FIXED_POLICY = Exploration(sample_choice)
EPSILON_GREEDY = Exploration(select_epsilon_greedy, defaults=(("epsilon", "1/n^0.4"),))
SOFTMAX_POLICY = Exploration(select_by_scores)  # for preferences, whose updates store the softmax
EXPLORATIONS = {
    "epsilon-greedy": EPSILON_GREEDY,
    "ucb": Exploration(select_by_ucb, count_choice, (("ucb_c", 2),)),
    "softmax": Exploration(select_by_softmax, defaults=(("temperature", 1),)),
    "count-based": Exploration(select_by_novelty, update_novelty),
}
