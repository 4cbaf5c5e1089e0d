"""Differential tests of random state families against a per-state reference in plain Python."""

import math
import random
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import pytest

from tests.compiler.helpers import (
    compile_model,
    evaluate_in_python,
    tabulate_choices,
    tabulate_outcomes,
)


@dataclass
class BodyFragment:
    """Generated source `lines`, and a function that enumerates their outcomes given variables."""

    lines: list
    enumerate_outcomes: object


def generate_integer(rng, names):
    a, b, c = (rng.choice([*names, str(rng.randrange(4))]) for _ in range(3))
    forms = [a, f"{a} + {b}", f"{a} * {b} - {c}", f"min({a}, {b})", f"({a} if {b} > {c} else {c})"]
    return rng.choice(forms)


def generate_probability(rng, names):
    return rng.choice(["0.1", "1/3", "0", "1", f"({generate_integer(rng, names)}) % 3 / 2"])


def generate_outcomes(rng, names):
    probability, other_probability = (
        generate_probability(rng, names),
        generate_probability(rng, names),
    )
    probabilities = rng.choice(
        [
            ["1"],
            [probability, f"1 - {probability}"],
            [
                f"{probability} * 0.3",
                f"{other_probability} * 0.7",
                f"1 - {probability} * 0.3 - {other_probability} * 0.7",
            ],
        ]
    )
    transitions = [
        (
            probability,
            f"({generate_integer(rng, names)}) % 4",
            f"({generate_integer(rng, names)}) % 3",
            f"0.1 * ({generate_integer(rng, names)})",
        )
        for probability in probabilities
    ]

    def enumerate_outcomes(variables):
        for probability, x, y, reward in (
            [evaluate_in_python(expression, **variables) for expression in transition]
            for transition in transitions
        ):
            yield probability, reward, f"s({x}, {y})"

    return BodyFragment(
        [
            f"{probability} -> s({x}, {y}) reward {reward}"
            for probability, x, y, reward in transitions
        ],
        enumerate_outcomes,
    )


def generate_step(rng, names, name):
    """Return a random statement that binds `name`, and a function that enumerates its outcomes."""
    expression, probability = generate_integer(rng, names), generate_probability(rng, names)

    def enumerate_binomial(variables):
        trial_count, success_probability = (
            int(evaluate_in_python(expression, **variables)) % 3,
            evaluate_in_python(probability, **variables),
        )
        return [
            (
                math.comb(trial_count, k)
                * success_probability**k
                * (1 - success_probability) ** (trial_count - k),
                0,
                k,
            )
            for k in range(trial_count + 1)
        ]

    def enumerate_weighted_values(variables):
        values = [
            k for k in range(int(evaluate_in_python(expression, **variables)) % 3 + 2) if k != 1
        ]
        return [(Fraction(k + 1, sum(values) + len(values)), 0, k) for k in values]

    return rng.choice(
        [
            (
                f"let {name} = {expression}",
                lambda variables: [(1, 0, evaluate_in_python(expression, **variables))],
            ),
            (
                f"cost {expression}\nlet {name} = 1",
                lambda variables: [(1, -evaluate_in_python(expression, **variables), 1)],
            ),
            (f"draw {name} ~ binomial(({expression}) % 3, {probability})", enumerate_binomial),
            (
                f"draw {name} in 0..({expression}) % 3 + 1 if {name} != 1 weight {name} + 1",
                enumerate_weighted_values,
            ),
            (
                f"draw {name} ~ {{2: {probability}, ({expression}): 1 - {probability}}}",
                lambda variables: [
                    (evaluate_in_python(probability, **variables), 0, 2),
                    (
                        1 - evaluate_in_python(probability, **variables),
                        0,
                        evaluate_in_python(expression, **variables),
                    ),
                ],
            ),
        ]
    )


def generate_body(rng, names, step_count, allows_cases=True):
    if step_count:
        name = f"v{len(names)}"
        line, enumerate_branches = generate_step(rng, names, name)
        continuation = generate_body(
            rng, [*rng.sample(names, 2), *[name] * (len(names) - 1)], step_count - 1, allows_cases
        )

        def enumerate_outcomes(variables):
            for step_probability, step_reward, value in enumerate_branches(variables):
                for continuation_probability, reward, successor in continuation.enumerate_outcomes(
                    variables | {name: value}
                ):
                    yield (
                        step_probability * continuation_probability,
                        step_reward + reward,
                        successor,
                    )

        return BodyFragment([line, *continuation.lines], enumerate_outcomes)
    if not allows_cases or rng.random() < 0.6:
        return generate_outcomes(rng, names)
    condition = f"{generate_integer(rng, names)} > {generate_integer(rng, names)}"
    true_body, false_body = (
        generate_body(rng, names, rng.randrange(2), False),
        generate_body(rng, names, rng.randrange(2)),
    )
    return BodyFragment(
        [f"when {condition}", *true_body.lines, "otherwise", *false_body.lines],
        lambda bindings: (
            true_body if evaluate_in_python(condition, **bindings) else false_body
        ).enumerate_outcomes(bindings),
    )


def generate_family(seed):
    """Return source text, and a map from (state, action) to {(successor, reward): probability}."""
    rng = random.Random(seed)
    plain_body, indexed_body = (
        generate_body(rng, ["x", "y"], rng.randrange(4)),
        generate_body(rng, ["x", "y", "k"], 2),
    )
    terminal_condition = f"x * 3 + y == {rng.randrange(1, 14)}"
    lines = [
        "start s(0, 0)",
        "state s(x in 0..3, y in 0..2)",
        f"terminal if {terminal_condition}",
        "reward y",
    ]
    lines += [
        "action more(k in 1..x) if k != y",
        *indexed_body.lines,
        "action plain",
        *plain_body.lines,
    ]
    table = {}
    for x, y in (
        (x, y)
        for x in range(4)
        for y in range(3)
        if not evaluate_in_python(terminal_condition, x=x, y=y)
    ):
        actions = [(f"more({k})", indexed_body, k) for k in range(1, x + 1) if k != y]
        for action, fragment, k in [*actions, ("plain", plain_body, 0)]:
            probabilities = table[f"s({x}, {y})", action] = Counter()
            for probability, reward, successor in fragment.enumerate_outcomes(
                {"x": x, "y": y, "k": k}
            ):
                probabilities += {(successor, reward + y): probability}
    return "\n".join(lines), table


def format_explicit_source(table):
    lines = []
    for name in (f"s({x}, {y})" for x in range(4) for y in range(3)):
        lines.append(f'state "{name}"')
        actions = {action: outcomes for (state, action), outcomes in table.items() if state == name}
        for action, outcomes in actions.items():
            lines.append(f'action "{action}"')
            lines += [
                f'{p} -> "{successor}" reward {reward}'
                for (successor, reward), p in outcomes.items()
            ]
        lines += [] if actions else ["terminal"]
    return "\n".join(lines)


def assert_choices_close(float_choices, exact_choices):
    assert list(float_choices) == list(exact_choices)
    for choice, (reward, probabilities) in exact_choices.items():
        assert float_choices[choice][0] == pytest.approx(reward, abs=1e-12)
        assert float_choices[choice][1] == pytest.approx(probabilities, rel=1e-14)


def assert_family_matches_reference(seed):
    source_text, table = generate_family(seed)
    family_model, explicit_model = (
        compile_model(source_text),
        compile_model(format_explicit_source(table)),
    )
    assert family_model.states == explicit_model.states
    exact_choices = tabulate_choices(family_model.exact)
    assert exact_choices == tabulate_choices(explicit_model.exact)
    assert_choices_close(tabulate_choices(family_model), exact_choices)
    assert_choices_close(tabulate_choices(explicit_model), exact_choices)
    for model in (family_model.exact, family_model, explicit_model):
        for choice, outcomes in tabulate_outcomes(model).items():
            probabilities = Counter()
            for successor, probability, reward in outcomes:
                probabilities[successor, Fraction(reward).limit_denominator(1000)] += probability
            assert probabilities == pytest.approx(table[choice])

    reachable_states = ["s(0, 0)"]
    for state in reachable_states:
        successors = {
            successor
            for choice, outcomes in table.items()
            if choice[0] == state
            for successor, _ in outcomes
        }
        reachable_states += sorted(successors - set(reachable_states))
    reachable_model = compile_model(f"keep reachable\n{source_text}")
    assert reachable_model.states == sorted(reachable_states)
    assert_choices_close(
        tabulate_choices(reachable_model),
        {c: entry for c, entry in exact_choices.items() if c[0] in reachable_states},
    )


@pytest.mark.parametrize("seed", range(25))
def test_family_equals_explicit_model(seed):
    assert_family_matches_reference(seed)


@pytest.mark.parametrize("seed", range(100, 110))
def test_model_is_independent_of_batch_size(seed, tiny_chunks):
    assert_family_matches_reference(seed)
