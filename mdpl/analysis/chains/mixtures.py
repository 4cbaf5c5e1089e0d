"""Converts a per-episode mixture of policies to an equivalent randomized policy.

The result has the same occupancy measure, and so the same expected total of every reward.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mdpl.analysis.chains.markov_chain import MarkovChain
from mdpl.analysis.chains.reachable_chain import ReachableChain
from mdpl.core.transforms import induce_markov_chain
from mdpl.linalg.arrays import Vector
from mdpl.solvers.task import Task

type Rules = Sequence[Vector]  # π(a | s) per choice, per stage, or one rule for all stages

MAX_VISITS = 1e200  # represents the infinite visits to a recurrent state at γ = 1


def mix_policies(task: Task, policies: Sequence[Rules], weights: Vector) -> Rules:
    """Return the randomized policy with the occupancy measure of `policies` mixed by `weights`.

    An unvisited state follows the policy of maximum weight.
    """
    max_weight_policy = policies[int(weights.argmax())]
    if len(policies) == 1:
        return max_weight_policy
    mixture = []
    stages = zip(*(_generate_visits(task, rules) for rules in policies), strict=True)
    for stage, visits in enumerate(stages):
        mdp = task.model.get_stage_model(stage).tensors
        pairs = zip(visits, policies, strict=True)
        flows = weights @ np.array([x[mdp.state_of_choice] * rules[stage] for x, rules in pairs])
        state_flows = mdp.sum_by_state(flows)[mdp.state_of_choice]
        rule = max_weight_policy[stage].copy()
        mixture.append(np.divide(flows, state_flows, out=rule, where=state_flows > 0))
    return mixture


def _generate_visits(task: Task, rules: Rules) -> Iterator[Vector]:
    """Yield the expected state visit counts for each decision rule in `rules`."""
    distribution, objective = task.model.initial_distribution, task.objective
    if objective.horizon is None:
        chain = induce_markov_chain(task.mdp, rules[0])
        reachable_chain = ReachableChain(chain, distribution, task.tolerance)
        if objective.is_average:
            yield reachable_chain.stationary_distribution[0]
        else:
            visits = reachable_chain.count_discounted_visits(float(objective.gamma))
            yield np.minimum(visits.counts, MAX_VISITS)
        return
    for stage, rule in enumerate(rules):
        yield distribution
        chain = induce_markov_chain(task.model.get_stage_model(stage).tensors, rule)
        distribution = MarkovChain(chain).advance_distribution(distribution)
