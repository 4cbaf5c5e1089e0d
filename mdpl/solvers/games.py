"""Turn-based zero-sum games with no horizon, by strategy iteration (Hoffman and Karp).

Fixing one player's strategy leaves an MDP, which the ordinary solver certifies. The best response
to the maximizer bounds the value of the game from below, and that to the opponent from above.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from mdpl.core.solution import Certificate, Solution
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import make_choice_mask, restrict_choices, select_first_choices
from mdpl.graph.end_components import find_end_components
from mdpl.linalg.arrays import Indices, Mask, Numbers
from mdpl.solvers.bellman.greedy import find_greedy_choices
from mdpl.solvers.exact_fallback import solve_with_fallback
from mdpl.solvers.methods.game_sweeps import estimate_game_values
from mdpl.solvers.task import Task
from mdpl.support import progress
from mdpl.support.errors import NoAnswerError
from mdpl.support.messages import Option

METHOD_NAME = "strategy-iteration"
# The tolerances of the responses, as fractions of the requested one, until the bounds are close.
TOLERANCE_FRACTIONS = (0.125, 1e-3, 1e-6)


def solve_game(task: Task, opponent_mask: Mask) -> Solution:
    model, mdp, gamma = task.model, task.mdp, task.objective.gamma
    if gamma == 1:
        _check_termination(task)
    estimated_values = estimate_game_values(mdp.convert_to_float(), opponent_mask, float(gamma))
    values, zero_errors = mdp.arithmetic.convert_array(estimated_values), np.zeros(mdp.state_count)

    def select_best_choices(q: Numbers) -> Indices:
        return select_first_choices(mdp, find_greedy_choices(mdp, q, values, zero_errors))

    q = mdp.compute_action_values(values, gamma)
    selected_choices = select_best_choices(model.negate_opponent_values(q))
    maximizer_mask = ~opponent_mask & ~mdp.terminal_mask
    tolerance_fractions = list(TOLERANCE_FRACTIONS)
    for iteration in count(1):
        progress.report_progress("strategy iteration", iteration)
        response_task = replace(task, tolerance=tolerance_fractions[0] * task.tolerance)
        lower_certificate = _solve_response(
            response_task, selected_choices, opponent_mask, values, sign=-1
        )
        values = lower_certificate.values
        q = mdp.compute_action_values(values, gamma)
        player_q = model.negate_opponent_values(q)
        # Only a provable improvement changes the maximizer's strategy, so no strategy recurs.
        greedy_mask = find_greedy_choices(mdp, player_q, values, lower_certificate.errors)
        is_improvable = maximizer_mask & ~greedy_mask[selected_choices]
        best_choices = select_best_choices(player_q)
        selected_choices = np.where(is_improvable | opponent_mask, best_choices, selected_choices)
        if is_improvable.any():
            continue
        upper_certificate = _solve_response(
            response_task, selected_choices, maximizer_mask, values, sign=1
        )
        errors = np.maximum(
            lower_certificate.errors,
            (upper_certificate.values - values).astype(float) + upper_certificate.errors,
        )
        tolerances = np.maximum(
            lower_certificate.tolerances, upper_certificate.tolerances
        ) / tolerance_fractions.pop(0)
        if not tolerance_fractions or (errors <= tolerances).all():
            break
    greedy_mask = find_greedy_choices(mdp, player_q, values, errors)
    certificate = Certificate(values, q, selected_choices, greedy_mask, errors, tolerances)
    return Solution(certificate, METHOD_NAME, iteration)


def _solve_response(
    task: Task, selected_choices: Indices, player_mask: Mask, values: Numbers, sign: int
) -> Certificate:
    """Maximize `sign` × the reward in `player_mask`, and follow `selected_choices` elsewhere.

    Only the values, errors and tolerances of the result are meaningful.
    """
    choice_mask = make_choice_mask(task.mdp, selected_choices)
    choice_mask |= player_mask[task.mdp.state_of_choice]

    def restrict_mdp(mdp: SparseMDP) -> SparseMDP:
        mdp = restrict_choices(mdp, choice_mask)
        rewards = replace(mdp.rewards, choice_rewards=0 + sign * mdp.choice_rewards)
        return mdp.replace_reward_model(rewards)

    initial_values = sign * values.astype(float)
    response_task = replace(task.transform_mdp(restrict_mdp), initial_values=initial_values)
    certificate = solve_with_fallback(response_task).certificate
    return replace(certificate, values=0 + sign * certificate.values)


def _check_termination(task: Task) -> None:
    if (state_mask := find_end_components(task.mdp).state_mask).any():
        state = task.model.states[int(state_mask.argmax())]
        raise NoAnswerError(
            "a game (`minimize`) with gamma 1 must terminate under every pair of policies,"
            f" and state `{state}` is in an end component",
            hint=t"remove the actions that can cycle, or pass {Option('gamma')}"
            t" or {Option('horizon')}",
        )
