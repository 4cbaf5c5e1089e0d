"""Checks the planned operators of `stage` against the same model with time in its states."""

import random
import re
import tracemalloc

import numpy as np
import pytest
from pytest import approx

import mdpl
from mdpl.compiler.staging.models import StageCompiler

HORIZON, STATE_COUNT = 5, 7
HEADER = """
const table = [3, 1, 0, 4, 2, 5]
const matrix = [[(i * j) % 5 for j in 0..5] for i in 0..6]
start s(3 FIRST)
"""
STATE_LINES = ["terminal if i == TIME", "terminal if i == 6", "minimize if (i + TIME) % 3 == 0"]
STATE_LINES += ["minimize if i < 2", "reward TIME - i", "final reward i * TIME", "", "", ""]
PARAMETERS = ["k in 0..2)", "k in 0..min(i, table[TIME]))", "k in TIME % 2..2) if k + i != 3"]
PARAMETERS += ["k in [2, 0, 1]) if k <= table[TIME] and i > 0", "k in 0..2) if TIME >= 2"]
REWARDS = ["x * (i - 2 * k)", "(i - TIME) * 0.9 ** TIME / (k + 1)", "sqrt(i + k) - x", "i * k"]
REWARDS += [
    "matrix[i][TIME] * k",
    "max(i - x, k)",
    "max(2 - 1.1 ** (2 * i - TIME), 0)",
    "sum(n * x for n in 0..2)",
    "i / (1 + x + k)",
]
DRAWS = ["~ poisson(1 + x / 2)", "~ binomial(i, (1 + x) / 9)", "~ {0: 0.25, 2: 0.75}", "in 0..x"]
DRAWS += ["~ {0: x / 5, 3: 1 - x / 5}", "in 0..9 weight n(d)", "~ poisson(2)", "in [k, x, 1]"]
DRAWS += ["~ interpolate([0, 2, 5], i / 3 + x / 4)", "~ bernoulli(k * x / 30)"]
SUCCESSORS = ["min(i + k, 6)", "(i + x) % 7", "max(i - k - TIME, 0)", "0"]
# Each is invalid only where the enclosing condition or probability excludes it.
GUARDED_BODIES = [
    "when i + TIME < 6\n  -> s(i + TIME NEXT) reward 1 / (6 - i - TIME)\notherwise\n  -> s(0 NEXT)",
    "(i < x) / 2 -> s(i + 1 NEXT)\n1 - (i < x) / 2 -> s(i NEXT) reward TIME",
    "when TIME > 0\n  -> s(table[TIME - 1] NEXT)\nwhen i >= 0\n  -> s(i NEXT) reward k",
]


def generate_body(rng, depth=0, is_case=False):
    kinds = ["outcome", "outcomes", *["draw", "draw"] * (depth < 2)]
    kind = rng.choice(kinds if is_case else [*kinds, "guarded", "cases"])
    reward, successor = rng.choice(REWARDS), rng.choice(SUCCESSORS)
    if kind == "draw":
        name = f"d{depth}"
        draw = rng.choice(DRAWS).replace("n(d)", f"1 + {name} * x")
        continuation = generate_body(rng, depth + 1, is_case).replace(
            "min(i + k", f"min(i + k + {name}"
        )
        return f"draw {name} {draw}\nreward min({name}, 3) * ({reward})\n{continuation}"
    if kind == "cases":
        condition = rng.choice(["i < 3", "i + k > x", "TIME % 2 == 0"])
        first_body, second_body = (
            generate_body(rng, depth + 1, True).replace("\n", "\n  ") for _ in range(2)
        )
        return f"when {condition}\n  {first_body}\notherwise\n  {second_body}"
    if kind == "outcomes":
        probability = rng.choice(["0.3", "x / 5", "(1 + k) / (9 + x + i)"])
        return (
            f"{probability} -> s({successor} NEXT) reward {reward}\n"
            f"1 - {probability} -> s(i // 2 NEXT)"
        )
    if kind == "guarded":
        return rng.choice(GUARDED_BODIES)
    return f"reward {reward}\n-> s({successor} NEXT)"


def generate_state(seed):
    rng = random.Random(seed)
    lines = [f"let x = {rng.choice(['table[TIME]', '(TIME + i) % 4'])}", rng.choice(STATE_LINES)]
    for name in "ab":
        body = f"metric effort = {rng.choice(REWARDS)}\n" * (seed % 4 == 0) + generate_body(rng)
        lines += [f"action {name}({rng.choice(PARAMETERS)}", "  " + body.replace("\n", "\n  ")]
    lines += ["action stay -> s(i NEXT)"]
    return "\n  " + "\n".join(lines).replace("\n", "\n  ")


def compile_staged_model(state):
    text = f"{HEADER}horizon {HORIZON}\nstate s(i in 0..6){state}"
    return mdpl.loads(re.sub(r"\bTIME\b", "stage", re.sub(r" (FIRST|NEXT)", "", text)))


def compile_unrolled_model(state):
    """Compile `state` with a time parameter, and the final reward on the last transition."""
    final_reward = "i * t" if "final reward" in state else "0"
    state = re.sub(r"final reward .*", "", state).replace("NEXT)", "NEXT")
    state = re.sub(r"s\(([^\n]*?) NEXT", r"s(\1, t + 1)", state).replace("TIME", "t")
    last_state = f"\n  action finish if t == {HORIZON} -> end reward {final_reward}"
    state = re.sub(r"(action \w+(\(.*\))?)( if (.*))?$", add_time_condition, state, flags=re.M)
    state = state.replace("action stay", f"action stay if t < {HORIZON}")
    state = state.replace("reward t - i", f"reward (t - i) * (t < {HORIZON})")
    header = HEADER.replace(" FIRST", ", 0")
    return mdpl.loads(
        f"{header}terminal end\nstate s(i in 0..6, t in 0..{HORIZON}){state}{last_state}"
    )


def add_time_condition(match):
    return f"{match[1]} if t < {HORIZON}" + (f" and {match[4]}" if match[4] else "")


@pytest.fixture
def compiled_stages(monkeypatch):
    """Plans every action as a tree, and lists the later stages that are compiled."""
    monkeypatch.setattr("mdpl.compiler.staging.operators.MIN_PLANNED_ENTRIES", 0)
    monkeypatch.setattr("mdpl.compiler.staging.planner.MIN_SPLIT_ROWS", 2)
    monkeypatch.setattr("mdpl.compiler.staging.tables.MAX_BLOCK_STAGES", 2)
    stages, build_model = [], StageCompiler.build_model

    def record_stage(self, stage):
        stages.extend([stage] * (stage > 0))
        return build_model(self, stage)

    monkeypatch.setattr(StageCompiler, "build_model", record_stage)
    return stages


@pytest.mark.parametrize("seed", range(20))
def test_planned_stages_match_unrolled_model(compiled_stages, seed):
    state = generate_state(seed)
    model, expected = (
        compile_staged_model(state),
        mdpl.solve(compile_unrolled_model(state), gamma=0.9, tol=1e-11),
    )
    expected_values = expected.values[1:].reshape(STATE_COUNT, -1).T
    result = mdpl.solve(model, gamma=0.9)
    assert (result.notes, result.error_bound < 1e-8) == ((), True)
    assert (abs(result.values - expected_values[0]) <= result.errors + expected.error_bound).all()
    assert not compiled_stages or "minimize" in state or "metric" in state
    for index, stage in enumerate(mdpl.solve(model, gamma=0.9, stage="all").stages):
        for state_index in range(STATE_COUNT):
            expected_q = expected.action_values(f"s({state_index}, {index})")
            assert stage.action_values(f"s({state_index})") == approx(expected_q, abs=1e-8)
    if "metric" in state:
        evaluation = mdpl.evaluate(model, gamma=0.9)
        assert evaluation.metrics == approx(mdpl.evaluate(expected.model, gamma=0.9).metrics)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("action a -> s(i + (stage == 2))", "`s.99.`.* `s.100.`, which is not a state"),
        ("action a -> s(i) reward i / (stage - 2)", "division by zero"),
        ("action a if stage != 2 -> s(i)", "no .*action"),
        ("action a if 1 / (stage - 2) < 9 -> s(i)", "division by zero"),
        ("action a\n  0.5 -> s(0)\n  0.5 + (stage == 2) / 4 -> s(i)", "1.25"),
        ("action a\n  draw d ~ poisson(abs(stage - 2) - 0.5)\n  -> s(i)", "mean >= 0"),
        ("action a\n  when stage != 2\n   -> s(i)", "no `when` condition"),
        ("action a if stage <= 2 -> s(i)\n action a if stage >= 2 -> s(0)", "defined twice"),
        ("action a\n  (stage == 2) / 1e200 -> s(i + 1)\n  1 -> s(i)", "not a state"),
    ],
)
@pytest.mark.parametrize("is_tree", [False, True])
def test_error_at_a_later_stage_is_reported(request, is_tree, lines, message):
    if is_tree:
        request.getfixturevalue("compiled_stages")
    with pytest.raises(mdpl.ModelError, match=f"at stage 2, .*{message}"):
        mdpl.solve(mdpl.loads(f"horizon 4\nstate s(i in 0..99)\n {lines}"))


@pytest.mark.parametrize(
    ("definitions", "reward", "is_planned"),
    [
        ("const x = stage * stage\ndef f(n) = n * x", "f(i)", True),
        ("const x = [stage, stage * stage]", "i * x[1]", True),
        ("const x = stage * stage", "sum(x for x in [i]) * x", False),
        ("", "i * sum(stage for n in 1..stage)", False),
    ],
)
def test_stage_is_read_through_definitions(compiled_stages, definitions, reward, is_planned):
    model = mdpl.loads(f"{definitions}\nhorizon 4\nstate s(i in 0..9)\n -> s(i) reward {reward}")
    assert mdpl.solve(model).values.tolist() == [14 * i for i in range(10)]
    assert is_planned == (not compiled_stages)


def test_canceling_terms_are_added_exactly():
    text = "horizon 3\nstate s(i in 0..999)\n -> s(i) reward (1e17 + i) - (1e17 + stage)"
    result = mdpl.solve(mdpl.loads(text))
    assert (result.values.tolist(), result.notes) == ([3 * i - 3 for i in range(1000)], ())


def test_memory_does_not_grow_with_the_horizon():
    model = mdpl.loads("state s(i in 0..9999)\n -> s((i + stage) % 10000) reward i * (stage % 2)")
    peaks = []
    for horizon in 10, 100:
        tracemalloc.start()
        result = mdpl.solve(model, horizon=horizon)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result.value("s(0)") == np.cumsum(np.arange(horizon))[::2].sum()
    assert peaks[1] < 1.2 * peaks[0]


def test_figure_of_selected_stage_shows_stage_rewards():
    model = mdpl.loads("horizon 3\nstate s\n -> s reward 770 + stage")
    svg = mdpl.draw(model, mdpl.solve(model, stage="all").stages[2], show="rewards").render("svg")
    assert b"772" in svg and b"770" not in svg
