"""Reduces a reachability probability to total reward, with the same choices at every setting."""

from dataclasses import replace

from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.sparse_mdp import RewardModel
from mdpl.core.transforms import restrict_choices


def is_reducible(objective: Objective) -> bool:
    goal = objective.goal
    return goal is not None and goal.is_probability and not (goal.is_complement or goal.min_steps)


def reduce_to_total_reward(model: Model, objective: Objective) -> tuple[Model, Objective]:
    """Return `model` with the states that decide the goal terminal, and reward 1 for a target."""
    goal = objective.goal
    assert goal is not None
    mdp = model.tensors.convert_to_float()
    choice_mask = (goal.path_mask & ~goal.target_mask)[mdp.state_of_choice]
    mdp = restrict_choices(mdp, choice_mask)
    rewards = objective.direction.apply(mdp.compute_expectation(goal.target_mask.astype(float)))
    reduced_model = replace(
        model,
        tensors=mdp.replace_reward_model(RewardModel(rewards)),
        action_of_choice=model.action_of_choice[choice_mask],
    )
    return reduced_model, replace(objective, goal=None)
