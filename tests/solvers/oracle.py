"""Reference values for tiny models, by enumerating every policy in Fractions, without mdpl.

A model is a list of states, a state is a list of actions (empty if terminal), and an action is a
list of outcomes (probability, successor, reward). A value is a Fraction, ±inf, or None (undefined).
"""

from fractions import Fraction
from itertools import product
from math import inf
from operator import mul


def solve_linear_system(matrix, rhs):
    rows = [[Fraction(x) for x in (*row, b)] for row, b in zip(matrix, rhs, strict=True)]
    for column in range(len(rows)):
        pivot = next(index for index in range(column, len(rows)) if rows[index][column])
        rows[column], rows[pivot] = rows[pivot], rows[column]
        pivot_row = rows[column] = [x / rows[column][column] for x in rows[column]]
        for index, row in enumerate(rows):
            if index != column and row[column]:
                rows[index] = [x - row[column] * y for x, y in zip(row, pivot_row, strict=True)]
    return [row[-1] for row in rows]


class MarkovChain:
    """A Markov reward process, given as the outcomes of each state. Terminal states absorb."""

    def __init__(self, outcome_lists):
        states = self.states = range(len(outcome_lists))
        rows = [outcomes or [(1, source, 0)] for source, outcomes in enumerate(outcome_lists)]
        self.transitions = [
            [
                sum(probability for probability, successor, _ in row if successor == column_state)
                for column_state in states
            ]
            for row in rows
        ]
        self.rewards = [sum(probability * reward for probability, _, reward in row) for row in rows]
        reachable = self.reachable = [self._find_reachable(source) for source in states]
        recurrent_states = [
            source
            for source in states
            if all(source in reachable[successor] for successor in reachable[source])
        ]
        # Maps each recurrent class to its stationary distribution.
        self.recurrent_classes = {
            reachable[source]: self._solve_stationary(sorted(reachable[source]))
            for source in recurrent_states
        }
        self.transient_states = [source for source in states if source not in recurrent_states]

    def _find_reachable(self, state):
        reached_states = {state}
        for _ in self.states:
            reached_states |= {
                successor
                for source in reached_states
                for successor in self.states
                if self.transitions[source][successor]
            }
        return frozenset(reached_states)

    def _solve_stationary(self, members):
        balance_rows = [
            [self.transitions[source][successor] - (source == successor) for source in members]
            for successor in members[1:]
        ]
        solution = solve_linear_system(
            [[1] * len(members), *balance_rows], [1] + [0] * len(balance_rows)
        )
        return dict(zip(members, solution, strict=True))

    def _compute_class_mean(self, members, rewards):
        return sum(
            probability * rewards[source]
            for source, probability in self.recurrent_classes[members].items()
        )

    def classify_gain(self, members):
        if not any(self.rewards[source] for source in members):
            return "zero-reward"
        gain = self._compute_class_mean(members, self.rewards)
        return "positive-gain" if gain > 0 else "negative-gain" if gain < 0 else "zero-gain"

    def find_reachable_gain_types(self, state):
        classes = (
            members for members in self.recurrent_classes if members <= self.reachable[state]
        )
        return set(map(self.classify_gain, classes)) - {"zero-reward"}

    def _solve_values(self, states, rewards, gamma=1):
        """Solve x = `rewards` + γ P x on `states`, with x = 0 elsewhere."""
        matrix = [
            [
                (source == successor) - gamma * self.transitions[source][successor]
                for successor in states
            ]
            for source in states
        ]
        solution = solve_linear_system(matrix, [rewards[source] for source in states])
        value_of_state = dict(zip(states, solution, strict=True))
        return [value_of_state.get(source, Fraction(0)) for source in self.states]

    def _compute_total_rewards(self):
        finite_values = self._solve_values(self.transient_states, self.rewards)
        infinite_values = {("positive-gain",): inf, ("negative-gain",): -inf}
        gain_types = [tuple(self.find_reachable_gain_types(source)) for source in self.states]
        pairs = zip(gain_types, finite_values, strict=True)
        return [infinite_values.get(types) if types else value for types, value in pairs]

    def compute_average_reward(self, rewards):
        class_means = [
            sum(
                self._compute_class_mean(recurrent_class, rewards)
                for recurrent_class in self.recurrent_classes
                if source in recurrent_class
            )
            for source in self.states
        ]
        next_means = [sum(map(mul, row, class_means, strict=True)) for row in self.transitions]
        transient_means = self._solve_values(self.transient_states, next_means)
        return [a + b for a, b in zip(class_means, transient_means, strict=True)]

    def compute_values(self, gamma):
        """Return the state values at discount `gamma`, or the average reward if `gamma` is None."""
        if gamma is None:
            return self.compute_average_reward(self.rewards)
        if gamma == 1:
            return self._compute_total_rewards()
        return self._solve_values(self.states, self.rewards, gamma)


def induce_chain(model, policy):
    """Return the Markov chain that `policy`, action probabilities per state, induces on `model`."""
    return MarkovChain(
        [
            [
                (weight * probability, successor, reward)
                for weight, action in zip(weights, state, strict=True)
                for probability, successor, reward in action
            ]
            for weights, state in zip(policy, model, strict=True)
        ]
    )


def enumerate_chains(model):
    """Return the Markov chain that each deterministic policy induces on `model`."""
    return [MarkovChain(actions) for actions in product(*(state or [[]] for state in model))]


def compute_optimal_values(chains, gamma):
    """Return the maximum value of each state over `chains`, or None if `solve` must raise."""
    columns = zip(*(chain.compute_values(gamma) for chain in chains), strict=True)
    optimal_values = [max((v for v in column if v is not None), default=None) for column in columns]
    if None in optimal_values:
        return None
    for chain in chains if gamma == 1 else ():
        for state in chain.states:
            if (
                "positive-gain" in chain.find_reachable_gain_types(state)
                and optimal_values[state] != inf
            ):
                return None
        for members in chain.recurrent_classes:
            if chain.classify_gain(members) == "zero-gain" and any(
                optimal_values[source] < 0 for source in members
            ):
                return None
    return optimal_values


def compute_action_value(action, values, gamma):
    if infinite_values := {values[successor] for _, successor, _ in action} & {inf, -inf}:
        return infinite_values.pop() if len(infinite_values) == 1 else None
    return sum(
        probability * (reward + gamma * values[successor])
        for probability, successor, reward in action
    )


def run_backward_induction(model, gamma, final_rewards, horizon):
    values = final_rewards
    for _ in range(horizon):
        q = [[compute_action_value(action, values, gamma) for action in state] for state in model]
        values = [max(action_values, default=0) for action_values in q]
    return values


def evaluate_stage_policies(model, gamma, final_rewards, stage_policies):
    values = final_rewards
    for policy in reversed(stage_policies):
        q = [[compute_action_value(action, values, gamma) for action in state] for state in model]
        values = [sum(map(mul, *pair, strict=True)) for pair in zip(policy, q, strict=True)]
    return values
