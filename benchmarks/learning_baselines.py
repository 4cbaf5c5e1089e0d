"""Every learner as a pure Python loop over lists, with sparse traces and no error curve."""

import heapq
import math
import random
from collections import defaultdict

ALPHA, BETA, EPSILON, GAMMA, LAMBDA = 0.1, 0.1, 0.1, 0.99, 0.8
RETURN_STEP_COUNT, PLANNING_STEP_COUNT, KAPPA, THETA, IMPROVEMENT_INTERVAL = 4, 5, 1e-3, 1e-4, 10
MAX_STEPS, MIN_TRACE = 200, 1e-12


class BaselineLearner:
    """A learning run. `episode` has rows (S, A, R, S′, A′); `transitions` is Gymnasium's P."""

    def __init__(self, transitions, seed):
        self.transitions, self.rng = transitions, random.Random(seed)
        self.actions = range(len(transitions[0]))
        self.q, self.q2 = ([[0.0 for _ in self.actions] for _ in transitions] for _ in range(2))
        self.v = [0.0] * len(transitions)
        self.episode, self.traces, self.weights = [], {}, defaultdict(float)
        self.model, self.pairs, self.queue, self.predecessors = {}, [], [], defaultdict(set)
        self.step_count, self.episode_count, self.average_reward = 0, 0, 0.0

    def run_episodes(self, env, method, episode_count):
        method_names = METHODS[method]
        select_action, on_step, on_episode_end = (
            name and getattr(self, name) for name in method_names
        )
        for self.episode_count in range(episode_count):
            (state, _), self.episode, self.traces = env.reset(), [], {}
            action = select_action(state)
            for _ in range(MAX_STEPS):
                next_state, reward, is_terminated, _, _ = env.step(action)
                step = state, action, reward, next_state, select_action(next_state)
                self.episode.append(step)
                self.step_count += 1
                if on_step:
                    on_step(*step)
                if is_terminated:
                    break
                state, action = step[3:]
            if on_episode_end:
                on_episode_end()
        return self.step_count

    def select_epsilon_greedy_action(self, action_values, epsilon=EPSILON):
        if self.rng.random() < epsilon:
            return self.rng.choice(self.actions)
        max_value = max(action_values)
        return self.rng.choice(
            [action for action in self.actions if action_values[action] == max_value]
        )

    def select_uniform_action(self, state):
        return self.rng.choice(self.actions)

    def select_by_q(self, state):
        return self.select_epsilon_greedy_action(self.q[state])

    def select_by_q2(self, state):
        return self.select_epsilon_greedy_action(self.q2[state])

    def select_greedy_action(self, state):
        return self.select_epsilon_greedy_action(self.q[state], epsilon=0 if self.episode else 1)

    def select_by_sum(self, state):
        return self.select_epsilon_greedy_action(
            [x + y for x, y in zip(self.q[state], self.q2[state], strict=True)]
        )

    def select_by_lookahead(self, state):
        return self.select_epsilon_greedy_action(self.compute_lookahead(state))

    def select_by_softmax(self, state):
        return self.rng.choices(self.actions, self.compute_softmax(state))[0]

    def compute_lookahead(self, state):
        rows = self.transitions[state].values()
        return [
            sum(p * (reward + GAMMA * self.v[next_state]) for p, next_state, reward, _ in row)
            for row in rows
        ]

    def compute_softmax(self, state):
        max_value = max(self.q[state])
        weights = [math.exp(h - max_value) for h in self.q[state]]
        total = sum(weights)
        return [weight / total for weight in weights]

    def iterate_returns(self):
        return_value = 0.0
        for state, action, reward, _, _ in reversed(self.episode):
            return_value = reward + GAMMA * return_value
            yield state, action, return_value

    def update_mc(self):
        for state, return_value in {
            state: return_value for state, _, return_value in self.iterate_returns()
        }.items():
            self.v[state] += ALPHA * (return_value - self.v[state])

    def update_mc_every_visit(self):
        for state, _, return_value in self.iterate_returns():
            self.v[state] += ALPHA * (return_value - self.v[state])

    def update_mc_control(self):
        for (state, action), return_value in {
            (state, action): return_value for state, action, return_value in self.iterate_returns()
        }.items():
            self.q[state][action] += ALPHA * (return_value - self.q[state][action])

    def update_mc_off_policy(self):
        first_visits, importance_weight, probability = {}, 1.0, 1 / len(self.actions)
        for state, _, return_value in self.iterate_returns():
            importance_weight *= probability * len(self.actions)  # π(A | S) / b(A | S)
            first_visits[state] = return_value, importance_weight
        for state, (return_value, importance_weight) in first_visits.items():
            self.weights[state] += importance_weight
            self.v[state] += (
                importance_weight / self.weights[state] * (return_value - self.v[state])
            )

    def update_mc_off_policy_control(self):
        importance_weight = 1.0
        for state, action, return_value in self.iterate_returns():
            self.weights[state, action] += importance_weight
            self.q[state][action] += (
                importance_weight
                / self.weights[state, action]
                * (return_value - self.q[state][action])
            )
            if self.q[state][action] != max(self.q[state]):
                break
            importance_weight /= 1 - EPSILON + EPSILON / len(self.actions)

    def update_td(self, state, action, reward, next_state, next_action):
        self.v[state] += ALPHA * (reward + GAMMA * self.v[next_state] - self.v[state])

    def update_sarsa(self, state, action, reward, next_state, next_action):
        self.q[state][action] += ALPHA * (
            reward + GAMMA * self.q[next_state][next_action] - self.q[state][action]
        )

    def update_q(self, state, action, reward, next_state, next_action=None):
        self.q[state][action] += ALPHA * (
            reward + GAMMA * max(self.q[next_state]) - self.q[state][action]
        )

    def update_expected_sarsa(self, state, action, reward, next_state, next_action):
        expected_q = (1 - EPSILON) * max(self.q[next_state]) + EPSILON * sum(
            self.q[next_state]
        ) / len(self.actions)
        self.q[state][action] += ALPHA * (reward + GAMMA * expected_q - self.q[state][action])

    def update_double_q(self, state, action, reward, next_state, next_action):
        q1, q2 = (self.q, self.q2) if self.rng.random() < 0.5 else (self.q2, self.q)
        q1[state][action] += ALPHA * (
            reward
            + GAMMA * q2[next_state][self.select_epsilon_greedy_action(q1[next_state], 0)]
            - q1[state][action]
        )

    def improve_policy(self):
        if self.episode_count % IMPROVEMENT_INTERVAL == 0:
            self.q2 = [row[:] for row in self.q]

    def update_differential_sarsa(self, state, action, reward, next_state, next_action):
        delta = (
            reward - self.average_reward + self.q[next_state][next_action] - self.q[state][action]
        )
        self.average_reward += BETA * delta
        self.q[state][action] += ALPHA * delta

    def update_lookahead(self, state, action, reward, next_state, next_action):
        if (row := self.compute_lookahead(state))[action] == max(row):
            self.update_td(state, action, reward, next_state, next_action)

    def update_rtdp(self, state, action, reward, next_state, next_action):
        self.v[state] = max(self.compute_lookahead(state))

    def apply_expected_update(self, state, action, reward=None, next_state=None, next_action=None):
        outcomes = self.transitions[state][action]
        self.q[state][action] = sum(
            p * (reward + GAMMA * max(self.q[next_state])) for p, next_state, reward, _ in outcomes
        )

    def update_next_pair(self, state, action, reward, next_state, next_action):
        pair_count = len(self.q) * len(self.actions)
        self.apply_expected_update(*divmod(self.step_count % pair_count, len(self.actions)))

    def compute_n_step_return(self, return_value):
        for step in reversed(self.episode[-RETURN_STEP_COUNT:]):
            return_value = step[2] + GAMMA * return_value
        return *step[:2], return_value

    def update_n_step_td(self, state, action, reward, next_state, next_action):
        state, _, return_value = self.compute_n_step_return(self.v[next_state])
        self.v[state] += ALPHA * (return_value - self.v[state])

    def update_n_step_sarsa(self, state, action, reward, next_state, next_action):
        state, action, return_value = self.compute_n_step_return(self.q[next_state][next_action])
        self.q[state][action] += ALPHA * (return_value - self.q[state][action])

    def update_tree_backup(self, state, action, reward, next_state, next_action):
        return_value = reward + GAMMA * max(self.q[next_state])
        earlier_steps = reversed(self.episode[-RETURN_STEP_COUNT:-1])
        for state, action, reward, next_state, next_action in earlier_steps:  # noqa: B007
            row, max_value = self.q[next_state], max(self.q[next_state])
            probability = (row[next_action] == max_value) / row.count(max_value)
            return_value = reward + GAMMA * (
                max_value + probability * (return_value - row[next_action])
            )
        self.q[state][action] += ALPHA * (return_value - self.q[state][action])

    def decay_traces(self, decay):
        self.traces = {
            key: trace * decay for key, trace in self.traces.items() if trace * decay > MIN_TRACE
        }

    def update_td_lambda(self, state, action, reward, next_state, next_action):
        increment = ALPHA * (reward + GAMMA * self.v[next_state] - self.v[state])
        self.traces[state] = self.traces.get(state, 0) + 1
        for traced_state, trace in self.traces.items():
            self.v[traced_state] += increment * trace
        self.decay_traces(GAMMA * LAMBDA)

    def update_sarsa_lambda(self, state, action, reward, next_state, next_action, next_q=None):
        next_q = self.q[next_state][next_action] if next_q is None else next_q
        decay = GAMMA * LAMBDA * (next_q == self.q[next_state][next_action])
        increment = ALPHA * (reward + GAMMA * next_q - self.q[state][action])
        self.traces[state, action] = self.traces.get((state, action), 0) + 1
        for (traced_state, traced_action), trace in self.traces.items():
            self.q[traced_state][traced_action] += increment * trace
        self.decay_traces(decay)

    def update_watkins(self, state, action, reward, next_state, next_action):
        self.update_sarsa_lambda(
            state, action, reward, next_state, next_action, max(self.q[next_state])
        )

    def update_dyna(self, state, action, reward, next_state, next_action, kappa=0):
        self.update_q(state, action, reward, next_state)
        if (state, action) not in self.model:
            self.pairs.append((state, action))
        self.model[state, action] = reward, next_state, self.step_count
        for _ in range(PLANNING_STEP_COUNT):
            state, action = self.rng.choice(self.pairs)
            reward, next_state, last_step = self.model[state, action]
            self.update_q(
                state,
                action,
                reward + (kappa and kappa * math.sqrt(self.step_count - last_step)),
                next_state,
            )

    def update_dyna_plus(self, state, action, reward, next_state, next_action):
        self.update_dyna(state, action, reward, next_state, next_action, KAPPA)

    def push_pair(self, state, action):
        reward, next_state = self.model[state, action]
        priority = abs(reward + GAMMA * max(self.q[next_state]) - self.q[state][action])
        if priority > max(THETA, self.weights[state, action]):
            self.weights[state, action] = priority
            heapq.heappush(self.queue, (-priority, state, action))

    def run_prioritized_sweeping(self, state, action, reward, next_state, next_action):
        self.model[state, action] = reward, next_state
        self.predecessors[next_state].add((state, action))
        self.push_pair(state, action)
        remaining_update_count = PLANNING_STEP_COUNT
        while self.queue and remaining_update_count:
            priority, state, action = heapq.heappop(self.queue)
            if (
                -priority == self.weights[state, action]
            ):  # else a higher priority superseded the entry
                remaining_update_count, self.weights[state, action] = remaining_update_count - 1, 0
                self.update_q(state, action, *self.model[state, action])
                for pair in self.predecessors[state]:
                    self.push_pair(*pair)

    def ascend_gradient(self, state, action, target, discount=1.0):
        increment = ALPHA * discount * (target - self.v[state])
        self.v[state] += BETA * (target - self.v[state])
        for other_action, probability in enumerate(self.compute_softmax(state)):
            self.q[state][other_action] += increment * ((other_action == action) - probability)

    def update_gradient_bandit(self, state, action, reward, next_state, next_action):
        self.ascend_gradient(state, action, reward)

    def update_actor_critic(self, state, action, reward, next_state, next_action):
        self.ascend_gradient(
            state, action, reward + GAMMA * self.v[next_state], GAMMA ** (len(self.episode) - 1)
        )

    def update_reinforce(self):
        for time_step, (state, action, return_value) in enumerate(
            reversed(list(self.iterate_returns()))
        ):
            self.ascend_gradient(state, action, return_value, GAMMA**time_step)


class TableEnvironment:
    """An environment whose step is one lookup in deterministic `transitions`."""

    def __init__(self, transitions, initial_state):
        self.initial_state = initial_state
        self.outcomes = [
            [
                (int(successor), reward, is_terminal, False, None)
                for [(_, successor, reward, is_terminal)] in row.values()
            ]
            for row in transitions.values()
        ]

    def reset(self):
        self.state = self.initial_state
        return self.state, None

    def step(self, action):
        outcome = self.outcomes[self.state][action]
        self.state = outcome[0]
        return outcome


# The methods of `BaselineLearner` for action selection, the step update and the episode update.
METHODS = {
    "mc": ("select_uniform_action", None, "update_mc"),
    "mc-every-visit": ("select_uniform_action", None, "update_mc_every_visit"),
    "mc-off-policy": ("select_uniform_action", None, "update_mc_off_policy"),
    "td": ("select_uniform_action", "update_td", None),
    "n-step-td": ("select_uniform_action", "update_n_step_td", None),
    "td-lambda": ("select_uniform_action", "update_td_lambda", None),
    "mc-control": ("select_by_q", None, "update_mc_control"),
    "mc-exploring-starts": ("select_greedy_action", None, "update_mc_control"),
    "mc-off-policy-control": ("select_by_q", None, "update_mc_off_policy_control"),
    "sarsa": ("select_by_q", "update_sarsa", None),
    "td-policy-iteration": ("select_by_q2", "update_sarsa", "improve_policy"),
    "expected-sarsa": ("select_by_q", "update_expected_sarsa", None),
    "q-learning": ("select_by_q", "update_q", None),
    "double-q-learning": ("select_by_sum", "update_double_q", None),
    "n-step-sarsa": ("select_by_q", "update_n_step_sarsa", None),
    "tree-backup": ("select_by_q", "update_tree_backup", None),
    "sarsa-lambda": ("select_by_q", "update_sarsa_lambda", None),
    "watkins-q-lambda": ("select_by_q", "update_watkins", None),
    "dyna-q": ("select_by_q", "update_dyna", None),
    "dyna-q-plus": ("select_by_q", "update_dyna_plus", None),
    "prioritized-sweeping": ("select_by_q", "run_prioritized_sweeping", None),
    "td-lookahead": ("select_by_lookahead", "update_lookahead", None),
    "rtdp": ("select_by_lookahead", "update_rtdp", None),
    "trajectory-sampling": ("select_by_q", "apply_expected_update", None),
    "uniform-sweeping": ("select_by_q", "update_next_pair", None),
    "differential-sarsa": ("select_by_q", "update_differential_sarsa", None),
    "gradient-bandit": ("select_by_softmax", "update_gradient_bandit", None),
    "reinforce": ("select_by_softmax", None, "update_reinforce"),
    "actor-critic": ("select_by_softmax", "update_actor_critic", None),
}
