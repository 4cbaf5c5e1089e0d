"""Default values of the options `max_steps` and `episodes`."""

from typing import Any

from mdpl.learning.agent import TableKind
from mdpl.learning.experiment import Experiment
from mdpl.learning.exploration import FIXED_POLICY
from mdpl.learning.learner import Learner
from mdpl.learning.reachability import Reachability
from mdpl.learning.registry import SIMULATOR

PROPER_POLICY_MAX_STEPS = 1_000_000  # for episodes that terminate with probability 1
IMPROPER_POLICY_MAX_STEPS = 1_000
EFFECTIVE_HORIZON_FACTOR = 15  # γ^(15 / (1 − γ)) < 1e-6

STEPS_PER_TABLE_ENTRY = 2_000
MIN_TOTAL_STEPS, MAX_TOTAL_STEPS = 3_000_000, 10_000_000
# If episodes are short, their count is capped before they reach the total step count.
EPISODES_PER_TABLE_ENTRY, MIN_EPISODE_LIMIT = 2_000, 100_000
# The time scale is 1 / min(1 − γ, the smallest transition probability).
STEPS_PER_TIME_SCALE, EPISODES_PER_TIME_SCALE = 10_000, 1_000
PILOT_FRACTION = 0.05  # of the total steps, used to estimate the episode length


def choose_max_steps(learner: Learner[Any], reachability: Reachability, gamma: float) -> int:
    """Return a default episode step limit for `learner`, from `reachability` and `gamma`.

    Only a fixed policy is known to be proper.
    """
    termination_mask = reachability.termination_mask
    horizon = IMPROPER_POLICY_MAX_STEPS
    if gamma < 1:
        horizon = min(round(EFFECTIVE_HORIZON_FACTOR / (1 - gamma)), PROPER_POLICY_MAX_STEPS)
    if not termination_mask.any():
        return horizon
    if learner is SIMULATOR and gamma < 1:  # only learning needs visits to distant states
        return max(horizon, IMPROPER_POLICY_MAX_STEPS)
    if learner.exploration is FIXED_POLICY and termination_mask.all():
        return PROPER_POLICY_MAX_STEPS
    return max(horizon, IMPROPER_POLICY_MAX_STEPS, len(termination_mask))


def choose_episode_count(experiment: Experiment) -> int:
    """Return a default episode count for `experiment`, rounded up to 1, 2 or 5 × 10ᵏ.

    The count depends on the table size, γ and the smallest transition probability.
    """
    mdp, learner, gamma = experiment.mdp, experiment.learner, experiment.env.gamma
    table_size = mdp.state_count if learner.table_kind == TableKind.V else mdp.choice_count
    probabilities = experiment.env.outcomes.data
    time_scale = 1 / max(min(probabilities.min(), 1 - gamma or 1), 1 / MAX_TOTAL_STEPS)
    step_count = max(STEPS_PER_TABLE_ENTRY * table_size, STEPS_PER_TIME_SCALE * time_scale)
    step_count = min(max(step_count, MIN_TOTAL_STEPS), MAX_TOTAL_STEPS) / experiment.step_cost
    pilot_experiment = experiment.replace_episode_count(learner.max_default_episodes)
    pilot_experiment.precompile_loop(step_count)
    episode_length = pilot_experiment.estimate_episode_length(int(PILOT_FRACTION * step_count))
    max_episode_count = max(
        EPISODES_PER_TABLE_ENTRY * table_size, EPISODES_PER_TIME_SCALE * time_scale
    )
    min_episode_count = min(step_count / episode_length, max(max_episode_count, MIN_EPISODE_LIMIT))
    candidates = (digit * 10**power for power in range(1, 7) for digit in (1, 2, 5))
    sufficient_counts = (count for count in candidates if count >= min_episode_count)
    return min([learner.max_default_episodes, *sufficient_counts])
