"""The boxed algorithms of Sutton and Barto, transcribed with dictionaries and dense traces.

Each takes complete episodes, as lists of (state, action, reward, next state), and `actions`, which
maps each non-terminal state to its actions. They share no code with mdpl.
"""

import math
from collections import defaultdict


def compute_max_q(q, state, actions):
    return max((q[state, action] for action in actions.get(state, ())), default=0)


def list_keys(episode, learns_q):
    """Return the table keys at times 0 to T. The last is terminal, so its entry stays 0."""
    return [(s, a) if learns_q else s for s, a, _, _ in episode] + ["terminal"]


def compute_return(episode, start, stop, gamma):
    return sum(gamma**i * step[2] for i, step in enumerate(episode[start:stop]))


def run_n_step_td(episodes, actions, gamma, alpha, n, learns_q):
    table = defaultdict(float)
    for episode in episodes:
        keys = list_keys(episode, learns_q)
        for tau in range(len(episode)):
            target = compute_return(episode, tau, tau + n, gamma)
            if tau + n < len(episode):
                target += gamma**n * table[keys[tau + n]]
            table[keys[tau]] += alpha * (target - table[keys[tau]])
    return table


def run_tree_backup(episodes, actions, gamma, alpha, n):
    q = defaultdict(float)
    for episode in episodes:
        for tau in range(len(episode)):
            last_time = min(tau + n, len(episode)) - 1
            target = episode[last_time][2] + gamma * compute_max_q(
                q, episode[last_time][3], actions
            )
            for k in range(last_time, tau, -1):
                state, action = episode[k][:2]
                greedy_actions = [
                    a for a in actions[state] if q[state, a] == compute_max_q(q, state, actions)
                ]
                terms = [target if a == action else q[state, a] for a in greedy_actions]
                target = episode[k - 1][2] + gamma * sum(terms) / len(terms)
            q[episode[tau][:2]] += alpha * (target - q[episode[tau][:2]])
    return q


def run_td_lambda(episodes, actions, gamma, alpha, lambda_, trace, learns_q, is_watkins=False):
    table = defaultdict(float)
    for episode in episodes:
        keys, traces = list_keys(episode, learns_q), defaultdict(float)
        for time_step, (_, _, reward, next_state) in enumerate(episode):
            bootstrap_value = (
                compute_max_q(table, next_state, actions)
                if is_watkins
                else table[keys[time_step + 1]]
            )
            decay = gamma * lambda_ if table[keys[time_step + 1]] == bootstrap_value else 0
            delta = reward + gamma * bootstrap_value - table[keys[time_step]]
            traces[keys[time_step]] = traces[keys[time_step]] + 1 if trace == "accumulating" else 1
            for key in traces:
                table[key] += alpha * delta * traces[key]
                traces[key] *= decay
    return table


def run_online_lambda_return(episodes, actions, gamma, alpha, lambda_, learns_q):
    """Return the table learned from `episodes` by the online λ-return algorithm (Section 12.4).

    True online TD(λ) gives exactly the same table.
    """
    table = defaultdict(float)
    for episode in episodes:
        keys, initial_table, bootstrap_values = list_keys(episode, learns_q), table, [None]
        for horizon in range(1, len(episode) + 1):
            bootstrap_values.append(table[keys[horizon]])
            table = defaultdict(float, initial_table)
            for time_step in range(horizon):
                returns = [
                    compute_return(episode, time_step, stop, gamma)
                    + gamma ** (stop - time_step) * bootstrap_values[stop]
                    for stop in range(time_step + 1, horizon + 1)
                ]
                target = sum((1 - lambda_) * lambda_**i * g for i, g in enumerate(returns[:-1]))
                target += lambda_ ** (len(returns) - 1) * returns[-1]
                table[keys[time_step]] += alpha * (target - table[keys[time_step]])
    return table


def run_importance_sampling(episodes, actions, gamma, policy, importance):
    """Estimate the values of `policy` from `episodes` by first-visit importance sampling.

    These are Equations 5.5 and 5.6, for a uniform behavior policy.
    """
    samples = defaultdict(list)
    for episode in episodes:
        states = [step[0] for step in episode]
        for state in set(states):
            time_step = states.index(state)
            ratio = math.prod(policy[s][a] * len(actions[s]) for s, a, _, _ in episode[time_step:])
            samples[state].append((ratio, compute_return(episode, time_step, None, gamma)))
    return {
        state: sum(w * g for w, g in pairs)
        / (len(pairs) if importance == "ordinary" else sum(w for w, _ in pairs))
        for state, pairs in samples.items()
    }


def run_off_policy_control(episodes, actions, gamma):
    q, weight_sums = defaultdict(float), defaultdict(float)
    for episode in episodes:
        return_, weight = 0, 1
        for state, action, reward, _ in reversed(episode):
            return_ = gamma * return_ + reward
            weight_sums[state, action] += weight
            q[state, action] += weight / weight_sums[state, action] * (return_ - q[state, action])
            if action != max(
                actions[state], key=lambda candidate_action: q[state, candidate_action]
            ):
                break
            weight *= len(actions[state])
    return q


def run_prioritized_sweeping(episodes, actions, gamma, alpha, planning_steps, theta):
    q, model, queue = defaultdict(float), {}, {}

    def compute_td_error(key):
        reward, next_state = model[key]
        return reward + gamma * compute_max_q(q, next_state, actions) - q[key]

    def queue_pair(key):
        if (priority := abs(compute_td_error(key))) > theta:
            queue[key] = max(priority, queue.get(key, 0))

    for state, action, reward, next_state in (step for episode in episodes for step in episode):
        model[state, action] = reward, next_state
        queue_pair((state, action))
        for _ in range(planning_steps):
            if queue:
                del queue[key := max(queue, key=queue.get)]
                q[key] += alpha * compute_td_error(key)
                for predecessor in [k for k in model if model[k][1] == key[0]]:
                    queue_pair(predecessor)
    return q


def run_differential_sarsa(episodes, actions, alpha, beta):
    q, average_reward = defaultdict(float), 0
    for episode in episodes:
        keys = list_keys(episode, learns_q=True)
        for time_step, (_, _, reward, _) in enumerate(episode):
            delta = reward - average_reward + q[keys[time_step + 1]] - q[keys[time_step]]
            average_reward += beta * delta
            q[keys[time_step]] += alpha * delta
    return q, average_reward


def compute_softmax(preferences, state, actions):
    weights = {action: math.exp(preferences[state, action]) for action in actions[state]}
    return {action: weight / sum(weights.values()) for action, weight in weights.items()}


def run_policy_gradient(episodes, actions, gamma, alpha, beta, method, baseline):
    preferences, v, rewards = defaultdict(float), defaultdict(float), defaultdict(list)
    for episode in episodes:
        for time_step, (state, action, reward, next_state) in enumerate(episode):
            if method == "gradient-bandit":
                earlier_rewards = rewards[state] or [reward]
                advantage = reward - baseline * sum(earlier_rewards) / len(earlier_rewards)
                rewards[state].append(reward)
            else:
                target = reward + gamma * v[next_state]
                if method == "reinforce":
                    target = compute_return(episode, time_step, None, gamma)
                advantage = gamma**time_step * (target - baseline * v[state])
                v[state] += beta * (target - v[state])
            for other_action, probability in compute_softmax(preferences, state, actions).items():
                preferences[state, other_action] += (
                    alpha * advantage * ((other_action == action) - probability)
                )
    return {state: compute_softmax(preferences, state, actions) for state in actions}
