"""The learners, by the name that the `method` option takes."""

from typing import Any

from mdpl.learning.agent import TableKind
from mdpl.learning.algorithms import (
    dyna,
    expected_updates,
    importance_sampling,
    lookahead,
    monte_carlo,
    n_step,
    policy_gradient,
    policy_iteration,
    prioritized_sweeping,
    temporal_difference,
    traces,
)
from mdpl.learning.exploration import FIXED_POLICY
from mdpl.learning.learner import Learner, NoState, select_from_behavior

LEARNERS: dict[str, Learner[Any]] = {
    "mc": monte_carlo.FIRST_VISIT_MC,
    "mc-every-visit": monte_carlo.EVERY_VISIT_MC,
    "mc-off-policy": importance_sampling.MC_OFF_POLICY,
    "td": temporal_difference.TD,
    "n-step-td": n_step.N_STEP_TD,
    "td-lambda": traces.TD_LAMBDA,
    "mc-control": monte_carlo.MC_CONTROL,
    "mc-exploring-starts": monte_carlo.MC_EXPLORING_STARTS,
    "mc-off-policy-control": importance_sampling.MC_OFF_POLICY_CONTROL,
    "td-lookahead": lookahead.TD_LOOKAHEAD,
    "td-policy-iteration": policy_iteration.TD_POLICY_ITERATION,
    "sarsa": temporal_difference.SARSA,
    "expected-sarsa": temporal_difference.EXPECTED_SARSA,
    "q-learning": temporal_difference.Q_LEARNING,
    "double-q-learning": temporal_difference.DOUBLE_Q_LEARNING,
    "n-step-sarsa": n_step.N_STEP_SARSA,
    "tree-backup": n_step.TREE_BACKUP,
    "sarsa-lambda": traces.SARSA_LAMBDA,
    "watkins-q-lambda": traces.WATKINS_Q_LAMBDA,
    "dyna-q": dyna.DYNA_Q,
    "dyna-q-plus": dyna.DYNA_Q_PLUS,
    "prioritized-sweeping": prioritized_sweeping.PRIORITIZED_SWEEPING,
    "rtdp": lookahead.RTDP,
    "trajectory-sampling": expected_updates.TRAJECTORY_SAMPLING,
    "uniform-sweeping": expected_updates.UNIFORM_SWEEPING,
    "differential-sarsa": temporal_difference.DIFFERENTIAL_SARSA,
    "gradient-bandit": policy_gradient.GRADIENT_BANDIT,
    "reinforce": policy_gradient.REINFORCE,
    "actor-critic": policy_gradient.ACTOR_CRITIC,
}

# Follows a policy and applies no updates.
SIMULATOR: Learner[NoState] = Learner(
    title="Episodes",
    table_kind=TableKind.V,
    defaults={"epsilon": 0},
    select_action=select_from_behavior,
    exploration=FIXED_POLICY,
    is_prediction=True,
)
