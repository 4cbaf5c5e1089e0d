"""Differential testing: the guarantees of docs/solving.md, on tiny ill-conditioned random models.

For a long run: python -m tests.solvers.differential FIRST_SEED LAST_SEED
"""

import math
import random
import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, partial

import networkx as nx
import numpy as np
import pytest

import mdpl
from tests.solvers import oracle

METHODS = (
    "auto",
    "value-iteration",
    "gauss-seidel",
    "policy-iteration",
    "modified-policy-iteration",
    "linear-program",
)
OUTCOME_WEIGHTS = [[1], [1], [1], [1, 1], [1, 1], [2, 3], [1, 2], [1, 9], [1, 1, 1], [7, 2, 1]]
SKEWED_WEIGHTS = [[1, 999], [1, 10**6 - 1], [1, 10**9 - 1], [1, 1, 10**9 - 2], [1, 10**12 - 1]]
REWARD_SETS = [
    [0, 0, 0, 1, -1],
    [0, -1, -2],
    [0, 0, 1],
    [1, -1],
    [0, 3, -2, -2],
    ["0.1", "0.2", "-0.3"],
]
SCALES = [[1], ["1e9"], ["1e-9"], ["1e30"], ["1e-30"], [1, 1, "1e-7"], [1, 1, "1e12"], [1, "1e-15"]]
TOLERANCE = 1e-6
UNDEFINED_PATTERN = r"undefined.* (end component|recurrent class) of `s"


def generate_states(rng, weight_lists, scales):
    """Return a random oracle model, with probabilities from `weight_lists` and reward `scales`.

    Small integer rewards give ties and zero-reward end components; shaping gives zero gain.
    """
    state_count = rng.randint(1, 6)
    terminal_count = min(rng.choice([0, 1, 1, 1, 2]), state_count - 1)
    rewards = [Fraction(reward) for reward in rng.choice(REWARD_SETS)]
    is_shaped = rng.random() < 0.35

    def scale_reward(reward):
        return reward * Fraction(rng.choice(scales))

    potential = [
        scale_reward(Fraction(rng.randint(0, 3), rng.choice([1, 10]))) for _ in range(state_count)
    ]

    def generate_action(state):
        weights = rng.choice(weight_lists)
        outcomes = [(Fraction(w, sum(weights)), rng.randrange(state_count)) for w in weights]
        if is_shaped:
            cost = scale_reward(rng.choice([0, 0, 0, 1]))
            return [(p, t, potential[t] - potential[state] - cost) for p, t in outcomes]
        return [(p, t, scale_reward(rng.choice(rewards))) for p, t in outcomes]

    states = [
        [generate_action(state) for _ in range(rng.choice([1, 2, 2, 3]))]
        for state in range(state_count)
    ]
    for state in rng.sample(range(state_count), terminal_count):
        states[state] = []
    return states


@dataclass
class Case:
    """A random test model, in the representations of the oracle and of mdpl."""

    states: list
    final_rewards: list
    is_ill_conditioned: bool  # in its rewards, probabilities or discount
    is_text: bool  # only source text can have chance states, costs and final rewards
    sign: int  # −1 if the model reports costs

    @cached_property
    def model(self):
        if self.is_text:
            return mdpl.loads(self.format_source())
        return mdpl.from_graph(self.build_graph())

    @cached_property
    def get_optimal_values(self):
        """A cached function that maps gamma to the oracle's optimal values."""
        return cache(partial(oracle.compute_optimal_values, oracle.enumerate_chains(self.states)))

    @cached_property
    def has_one_sign(self):
        rewards = [r for state in self.states for action in state for _, _, r in action]
        return not min(rewards + self.final_rewards) < 0 < max(rewards + self.final_rewards)

    def is_chance(self, state):
        return self.is_text and len(self.states[state]) == 1 and state % 2 == 0

    def format_source(self):
        lines = ["report cost"] * (self.sign < 0)
        for state, actions in enumerate(self.states):
            lines.append(f"state s{state}")
            lines.append(f"final reward {self.final_rewards[state]}" if actions else "terminal")
            for action_index, outcomes in enumerate(actions):
                lines += [f"action a{action_index}"] * (not self.is_chance(state))
                for probability, successor, reward in outcomes:
                    reward_text = format_fraction(reward)
                    lines.append(
                        f"{format_fraction(probability)} -> s{successor} reward {reward_text}"
                    )
        return "\n".join(lines)

    def build_graph(self):
        graph = nx.MultiDiGraph()
        graph.add_nodes_from(
            (f"s{state}", {"terminal": not actions}) for state, actions in enumerate(self.states)
        )
        for state, actions in enumerate(self.states):
            for action_index, outcomes in enumerate(actions):
                for probability, successor, reward in outcomes:
                    edge = {
                        "action": f"a{action_index}",
                        "order": action_index,
                        "probability": probability,
                        "reward": reward,
                    }
                    graph.add_edge(f"s{state}", f"s{successor}", **edge)
        return graph

    def group_by_state(self, choice_values):
        mdp = self.model.tensors
        return [list(choice_values[mdp.get_choices(s)]) for s in range(len(self.states))]

    def to_oracle_policy(self, deterministic_policy):
        return self.group_by_state(deterministic_policy.astype(int).astype(object))

    def generate_policy(self, rng):
        """Return a random policy for the oracle, and the same policy as a mapping for mdpl."""
        candidates = [0, 0, 1, 2, 10**9] if self.is_ill_conditioned else [0, 0, 1, 2]
        weights = [[rng.choice(candidates) for _ in actions] for actions in self.states]
        weights = [row if any(row) else [1] * len(row) for row in weights]
        policy = [[Fraction(w, sum(row)) for w in row] for row in weights]
        entries = ({f"a{a}": p for a, p in enumerate(row)} for row in policy)
        return policy, {f"s{s}": entry for s, entry in enumerate(entries) if not self.is_chance(s)}


def format_fraction(number):
    return f"{number.numerator}.0 / {number.denominator}.0"


def generate_case(rng):
    is_ill_conditioned, is_text = rng.random() < 0.5, rng.random() < 0.5
    weight_lists = OUTCOME_WEIGHTS + SKEWED_WEIGHTS * (is_ill_conditioned and rng.random() < 0.6)
    states = generate_states(rng, weight_lists, rng.choice(SCALES) if is_ill_conditioned else [1])
    final_rewards = [rng.randint(-2, 2) * (is_text and bool(actions)) for actions in states]
    sign = rng.choice([1, -1]) if is_text else 1
    return Case(states, final_rewards, is_ill_conditioned, is_text, sign)


def is_close(actual, expected, tolerance):
    if expected is None:
        return actual != actual
    if math.isinf(expected) or math.isinf(actual):
        return actual == expected
    return abs(Fraction(actual) - Fraction(expected)) <= tolerance


def assert_close(actual, expected, tolerance):
    pairs = zip(actual, expected, strict=True)
    assert all(is_close(x, y, tolerance) for x, y in pairs), (actual, expected, tolerance)


def compute_finite_norm(numbers):
    return max((abs(x) for x in numbers if x == x and not math.isinf(x)), default=0)


def get_objective_options(gamma):
    return {"average": True} if gamma is None else {"gamma": gamma}


def get_policy_tolerance(result):
    return 0 if result.model.tensors.is_exact else max(TOLERANCE, 2 * result.error_bound)


def call_with_method_fallback(case, function, method):
    """Call `function` with `method`, retrying with `auto` if an ill-conditioned `case` fails.

    The retry requires that the error message recommends `auto`.
    """
    try:
        return function(method=method)
    except mdpl.NoAnswerError as error:
        if not (case.is_ill_conditioned and method != "auto" and 'method="auto"' in str(error)):
            raise
        return function(method="auto")


def check_values(case, result, expected):
    """Assert that `result` is within its error bound of `expected`, and that the bound is tight.

    The bound may exceed the tolerance only where float64 precision requires it, with a warning.
    """
    assert_close(case.sign * result.values, expected, result.error_bound)
    rewards = (r for state in case.states for action in state for _, _, r in action)
    magnitude = compute_finite_norm([*expected, *rewards])
    max_bound = max(TOLERANCE, 1e-14 * magnitude * max(1, result.objective.horizon or 0) ** 2)
    assert result.error_bound <= (0 if result.model.tensors.is_exact else max_bound)
    messages = [note.message for note in result.notes]
    has_tolerance_warning = any("error bound exceeds" in message for message in messages)
    assert has_tolerance_warning or result.error_bound <= TOLERANCE
    if case.has_one_sign and not has_tolerance_warning:
        pairs = zip(case.sign * result.values, expected, strict=True)
        assert all(is_close(x, y, TOLERANCE * abs(y)) for x, y in pairs), (result.values, expected)
    has_infinity_warning = any("inf: the policy can reach" in message for message in messages)
    assert has_infinity_warning == any(map(math.isinf, expected))


def check_solve(case, gamma, method="auto", exact=False):
    solve = partial(mdpl.solve, case.model, **get_objective_options(gamma), exact=exact)
    expected = case.get_optimal_values(gamma)
    if expected is None:
        with pytest.raises(mdpl.NoAnswerError, match=UNDEFINED_PATTERN):
            call_with_method_fallback(case, solve, method)
        return "undefined"
    result = call_with_method_fallback(case, solve, method)
    check_values(case, result, expected)
    chain = oracle.induce_chain(case.states, case.to_oracle_policy(result.policy))
    assert_close(
        case.sign * result.values, chain.compute_values(gamma), get_policy_tolerance(result)
    )
    assert result.greedy[result.policy > 0].all()
    assert result.error_bound > TOLERANCE or not any("exceeds" in n.message for n in result.notes)
    if gamma is None:
        check_bias(case, chain, result)
    else:
        check_action_values(case, gamma, expected, result)
        check_tie_breaking(case, gamma, expected, result)
    return "infinite" if any(map(math.isinf, expected)) else "finite"


def check_action_values(case, gamma, expected_values, result):
    q_lists, greedy_lists = (
        case.group_by_state(case.sign * result.q),
        case.group_by_state(result.greedy),
    )
    for actions, actual_q, greedy_flags in zip(case.states, q_lists, greedy_lists, strict=True):
        expected_q = [oracle.compute_action_value(a, expected_values, gamma) for a in actions]
        max_reward = compute_finite_norm(r for action in actions for _, _, r in action)
        assert_close(actual_q, expected_q, 2 * result.error_bound + 1e-14 * max_reward)
        best_q = max((q for q in expected_q if q is not None), default=None)
        for q, is_greedy in zip(expected_q, greedy_flags, strict=True):
            assert is_greedy or q != best_q or q is None
            assert not is_greedy or is_close(q, best_q, 4 * result.error_bound)


def check_tie_breaking(case, gamma, expected_values, result):
    first_greedy_mask = np.zeros_like(result.greedy)
    for state in range(len(case.states)):
        choices = result.model.tensors.get_choices(state)
        first_greedy_mask[[choice for choice in choices if result.greedy[choice]][:1]] = True
    chain = oracle.induce_chain(case.states, case.to_oracle_policy(first_greedy_mask))
    if chain.compute_values(gamma) == expected_values:
        assert ((result.policy > 0) == first_greedy_mask).all()


def check_bias(case, chain, result):
    bias = [Fraction(h) for h in case.sign * result.bias]
    next_bias = [sum(p * h for p, h in zip(row, bias, strict=True)) for row in chain.transitions]
    gain = [r + next_h - h for r, next_h, h in zip(chain.rewards, next_bias, bias, strict=True)]
    tolerance = 1e-9 * max(1, compute_finite_norm(bias + chain.rewards)) + get_policy_tolerance(
        result
    )
    assert_close(case.sign * result.values, gain, tolerance)
    assert_close(chain.compute_average_reward(bias), [0] * len(bias), tolerance)


def check_evaluate(case, gamma, rng, method="auto", exact=False):
    policy, mapping = case.generate_policy(rng)
    options = get_objective_options(gamma)
    evaluate = partial(mdpl.evaluate, case.model, mapping, **options, exact=exact)
    expected = oracle.induce_chain(case.states, policy).compute_values(gamma)
    if None in expected:
        with pytest.raises(mdpl.NoAnswerError, match=UNDEFINED_PATTERN):
            call_with_method_fallback(case, evaluate, method)
        return
    result = call_with_method_fallback(case, evaluate, method)
    check_values(case, result, expected)
    optimal_values = case.get_optimal_values(gamma)
    assert (result.is_optimal is None) == (optimal_values is None)
    if optimal_values is not None:
        tolerance = 2 * (result.error_bound + result.optimum.error_bound)
        tolerance += get_policy_tolerance(result.optimum)
        is_near_optimal = all(
            is_close(x, y, tolerance) for x, y in zip(expected, optimal_values, strict=True)
        )
        assert (
            result.is_optimal
            if expected == optimal_values
            else is_near_optimal or not result.is_optimal
        )
        assert result.mistakes.any() == (not result.is_optimal)


def check_horizon(case, gamma, horizon, rng, exact=False):
    options = {"gamma": gamma, "horizon": horizon, "exact": exact}
    oracle_arguments = case.states, gamma, case.final_rewards
    result = mdpl.solve(case.model, stage="all", **options)
    check_values(case, result, oracle.run_backward_induction(*oracle_arguments, horizon))
    stage_policies = [case.to_oracle_policy(stage.policy) for stage in result.stages]
    policy_values = oracle.evaluate_stage_policies(*oracle_arguments, stage_policies)
    assert_close(case.sign * result.values, policy_values, get_policy_tolerance(result))
    assert not horizon or mdpl.evaluate(result.model, result, **options).is_optimal
    policy, mapping = case.generate_policy(rng)
    expected = oracle.evaluate_stage_policies(*oracle_arguments, [policy] * horizon)
    check_values(case, mdpl.evaluate(case.model, mapping, **options), expected)


def create_checks(seed):
    """Return the named checks of one random model, which cover every criterion."""
    rng = random.Random(seed)
    case, method, exact = generate_case(rng), METHODS[seed % len(METHODS)], seed % 5 == 0
    discounts = ["0", "0.5", "0.9", "0.99", *["0.999999"] * 4 * case.is_ill_conditioned]
    gamma = Fraction(rng.choice(discounts))
    evaluation_method = rng.choice(["auto", "direct", "iterative"])
    return {
        "gamma 1": lambda: check_solve(case, 1, method, exact),
        "discounted": lambda: check_solve(case, gamma, method, exact),
        "average": lambda: check_solve(case, None, exact=exact),
        "evaluate, gamma 1": lambda: check_evaluate(case, 1, rng, evaluation_method, exact),
        "evaluate, discounted": lambda: check_evaluate(case, gamma, rng, evaluation_method, exact),
        "evaluate, average": lambda: check_evaluate(case, None, rng, exact=exact),
        "horizon": lambda: check_horizon(case, rng.choice([1, gamma]), seed % 7, rng, exact),
    }


if __name__ == "__main__":
    counts = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        for name, run_check in create_checks(seed).items():
            try:
                counts[name, run_check() or "finite"] += 1
            except (Exception, pytest.fail.Exception) as error:
                counts["FAILED", name] += 1
                print(f"seed {seed}, {name}: {error!r}")
    print(*(f"{count:6} {', '.join(key)}" for key, count in sorted(counts.items())), sep="\n")
    sys.exit(any(key[0] == "FAILED" for key in counts))
