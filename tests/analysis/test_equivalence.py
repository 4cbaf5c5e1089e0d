import json
import random
from collections import Counter
from fractions import Fraction

import pytest

import mdpl
from mdpl.api.examples import read_example_text

FAMILY_MODEL = """\
gamma 0.9
start s(0)
state s(n in 0..2)
  terminal if n == 2
  action walk reward -1
    1/3 -> s(n + 1)
    2/3 -> s(n)
  action rest -> s(n) reward -2 * n
"""
# The same MDP with other names and order, a duplicated state and action, and an absorbing end.
EXPLICIT_MODEL = """\
gamma 9/10
start home
state away
  action wait -> away reward -2
  action go
    1/3 -> end reward -3
    2/3 -> away
state home
  action wait -> twin
  action go reward -1
    1/3 -> twin
    1/3 -> home
    1/3 -> away
state twin
  action wait -> home
  action idle -> twin
  action go reward -1
    2/3 -> home
    1/3 -> away
state end
  -> end
state unreachable
  -> end reward 7
"""


def compare_texts(first_text, second_text):
    return mdpl.diff(mdpl.loads(first_text), mdpl.loads(second_text))


def test_diff_ignores_names_order_families_and_duplicates():
    assert compare_texts(FAMILY_MODEL, EXPLICIT_MODEL).is_equivalent


@pytest.mark.parametrize(
    ("old", "new", "expected_difference", "expected_states", "expected_lines"),
    [
        (
            "away reward -2",
            "away reward -5",
            "reward is -2 in A and -5 in B",
            ["home", "away"],
            [8, 4],
        ),
        (
            "1/3 -> end reward -3\n    2/3",
            "1/2 -> end reward -2\n    1/2",
            "0.5 in B",
            ["home", "away"],
            [5, 5],
        ),
        (
            "  action wait -> away reward -2\n",
            "",
            "action `rest` of A has no",
            ["home", "away"],
            [8, 3],
        ),
        (
            "  -> end\n",
            "  -> end reward 1\n",
            "`s(2)` is terminal in A",
            ["home", "away", "end"],
            [3, 20],
        ),
        ("9/10", "0.8", "A has gamma 0.9, and B has gamma 0.8", [], []),
        ("start home\n", "", "A has a start, and B has no start", [], []),
    ],
)
def test_diff_locates_difference(old, new, expected_difference, expected_states, expected_lines):
    comparison = compare_texts(FAMILY_MODEL, EXPLICIT_MODEL.replace(old, new))
    assert expected_difference in comparison.difference
    assert [step.second_state for step in comparison.path] == expected_states
    assert [location.line for location in comparison.locations if location] == expected_lines


def test_diff_compares_final_rewards_only_with_horizon():
    text = "{}\nstart a\nstate a\n  final reward {}\n  -> a"
    assert compare_texts(text.format("gamma 0.5", 1), text.format("gamma 0.5", 2)).is_equivalent
    comparison = compare_texts(text.format("horizon 2", 1), text.format("horizon 2", 2))
    assert comparison.difference == "the final reward is 1 in A and 2 in B"


def test_diff_finds_shortest_path_in_grid():
    text = (
        "gamma 1\ngrid\n| S . . . |\n| . . . . |\n| . . . G |\nreward -1\ntile G terminal reward {}"
    )
    comparison = compare_texts(text.format(1), text.format(2))
    assert len(comparison.path) == 5  # the fifth move enters G


def test_diff_pairs_states_by_name_under_wide_start_distribution():
    text = "gamma 0.5\nstart\n draw k in 1..5000\n -> s(k)\nstate s(n in 1..5000)\n -> s(n) reward "
    comparison = compare_texts(text + "n", text + "n + 0.5")
    assert comparison.difference == "the expected reward is 1 in A and 1.5 in B"


def generate_choices(rng):
    """Return, per state, a list of (reward, successors); the successors are equally likely."""
    return [
        [
            (rng.choice([0, 0, 0, 1]), rng.choices(range(4), k=rng.randint(1, 3)))
            for _ in range(rng.randint(1, 2))
        ]
        for _ in range(4)
    ]


def format_model(states):
    lines = ["gamma 0.5", "start s0"]
    for state, choices in enumerate(states):
        lines.append(f"state s{state}")
        for action, (reward, successors) in enumerate(choices):
            lines.append(f"action a{action} reward {reward}")
            lines += [f"1/{len(successors)} -> s{successor}" for successor in successors]
    return "\n".join(lines)


def count_distinguishing_steps(first_choices, second_choices):
    """Return the minimum step count that distinguishes the two states 0; None if bisimilar."""
    models = first_choices, second_choices
    blocks = {(side, state): 0 for side in (0, 1) for state in range(4)}

    def compute_signature(side, reward, successors):
        block_counts = Counter(blocks[side, successor] for successor in successors)
        return reward, frozenset(
            (key, Fraction(n, len(successors))) for key, n in block_counts.items()
        )

    for step_count in range(1, 10):
        block_of_signature = {}
        blocks = {
            (side, state): block_of_signature.setdefault(
                frozenset(compute_signature(side, *choice) for choice in models[side][state]),
                len(block_of_signature),
            )
            for side, state in blocks
        }
        if blocks[0, 0] != blocks[1, 0]:
            return step_count
    return None


def test_diff_agrees_with_exact_refinement_on_random_models():
    rng, outcome_counts = random.Random(0), Counter()
    for _ in range(100):
        first_choices = generate_choices(rng)
        second_choices, state = list(first_choices), rng.randrange(4)
        second_choices[state] = generate_choices(rng)[state]
        step_count = count_distinguishing_steps(first_choices, second_choices)
        comparison = compare_texts(format_model(first_choices), format_model(second_choices))
        assert comparison.is_equivalent == (step_count is None)
        assert len(comparison.path) <= (step_count or 0)
        outcome_counts[comparison.is_equivalent] += 1
    assert min(outcome_counts[True], outcome_counts[False]) >= 10


@pytest.mark.parametrize("name", ["student", "inventory", "gambler", "machine"])
def test_diff_accepts_converted_example(name, example, tmp_path):
    mdpl.save(example(name), tmp_path / "model.json")
    assert mdpl.diff(example(name), mdpl.load(tmp_path / "model.json")).is_equivalent


def test_diff_command_sets_exit_status(run, tmp_path):
    first_path, second_path = tmp_path / "a.mdp", tmp_path / "b.mdp"
    first_path.write_text(read_example_text("student"))
    second_path.write_text(read_example_text("student").replace("reward 10", "reward 11"))
    assert run("diff", first_path, first_path).exit_code == 0
    result = run("diff", first_path, second_path, "--format", "json")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["equivalent"]) == (1, False)
    assert [step["first_state"] for step in record["path"]] == ["home", "group", "office"]
    assert "reward 11" in record["sources"][1]["text"]
