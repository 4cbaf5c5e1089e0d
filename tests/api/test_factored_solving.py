"""Commands on factored transitions, against the exact model and without their product."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.analysis.experiments.reference_solutions import TargetPolicy, solve_target
from mdpl.core import sparse_mdp
from mdpl.core.transforms import has_heavy_sharing, shape_rewards
from mdpl.linalg import factored
from mdpl.solvers.bellman.rounding import bound_shaping_error
from mdpl.support import limits

SOURCE_TEXT = """
start s(0, 0, 0, 0)
state s(a in 0..1, b in 0..1, c in 0..1, d in 0..2)
  terminal if d == 2
  action go(k in 0..1) cost 1 + a + 2 * b + c + k
    draw x ~ bernoulli(0.2)
    draw y ~ bernoulli(0.4)
    draw z ~ bernoulli(0.6)
    draw w ~ bernoulli(0.1 + 0.1 * k)
    -> s((a + x) % 2, (b + y) % 2, max(c, z), d + w)
"""


POST_DECISION_TEXT = """
start s(0)
terminal done
state s(n in 0..48)
  action order(k in 0..48 - n)
    draw demand ~ binomial(12, 0.3)
    -> s(max(n + k - demand, 0))
  action sell -> done reward n * (48 - n) / 7
"""


@pytest.fixture(autouse=True)
def keep_factors(monkeypatch):
    """Treat every model as large, and fail if several rows of its factors are multiplied out."""
    expand_factors = sparse_mdp._expand_factors

    def expand_single_row(matrix):
        assert not isinstance(matrix, factored.FactoredMatrix) or matrix.row_count == 1
        return expand_factors(matrix)

    monkeypatch.setattr(factored, "MAX_SMALL_PRODUCT_ENTRIES", 0)
    monkeypatch.setattr(factored, "MAX_PRODUCT_RATIO", 0)
    monkeypatch.setattr(limits, "MAX_EXACT_FALLBACK_ENTRIES", 0)
    monkeypatch.setattr(sparse_mdp, "_expand_factors", expand_single_row)


@pytest.fixture
def model():
    return mdpl.loads(SOURCE_TEXT)


def generate_source_text(seed):
    """Return a model whose end components have rewards of random signs, including 0."""
    rng = np.random.default_rng(seed)
    rewards = rng.choice([[0, 0, 0], [0, 0, -1], [-1, -2, -1], [0, 1, 0], [0, -1, 0]]).tolist()
    updates = ["({0} + {1}) % 2", "max({0}, {1})", "{0} * {1}", "{1}"]
    a, b, c = (rng.choice(updates).format(*names) for names in ("ax", "by", "cz"))
    return f"""
start s(0, 0, 0, 0)
terminal done
state s(a in 0..1, b in 0..1, c in 0..1, d in 0..2)
  action go(k in 0..1) reward {rewards}[d]
    draw x ~ bernoulli(0.2)
    draw y ~ bernoulli(0.4)
    draw z ~ bernoulli(0.6)
    draw w ~ bernoulli(0.5 * k)
    -> s({a}, {b}, {c}, min(d + w, 2))
  action stop if d != {rng.integers(4)} -> done reward {rng.integers(-2, 3)} * (1 + a + b * c)
"""


@pytest.mark.parametrize("command", [mdpl.solve, mdpl.evaluate])
@pytest.mark.parametrize(
    "options", [{"gamma": 0.9}, {"gamma": 1}, {"horizon": 5}, {"average": True}], ids=str
)
def test_factored_values_are_within_error_bound(model, command, options):
    actual, expected = command(model, **options), command(model, exact=True, **options)
    assert model.tensors.is_factored
    assert "distributions" not in vars(model.tensors)
    assert max(abs(actual.values - expected.values)) <= actual.error_bound <= 1e-6


def test_check_finds_unreachable_states_through_factors(model):
    restarted_model = mdpl.loads(
        SOURCE_TEXT.replace("s(0, 0, 0, 0)", "s(0, 0, 1, 0)") + "gamma 0.9"
    )
    assert restarted_model.tensors.is_factored
    assert "`s(0, 0, 0, 0)` (and 11 more) is unreachable" in str(mdpl.check(restarted_model))


@pytest.mark.parametrize("source_text", [*map(generate_source_text, range(20)), POST_DECISION_TEXT])
def test_total_reward_with_end_components_equals_exact_solution(source_text):
    model = mdpl.loads(source_text)
    assert model.tensors.is_factored or has_heavy_sharing(model.tensors)
    actual, expected = mdpl.solve(model, gamma=1), mdpl.solve(model, gamma=1, exact=True)
    assert actual.values == pytest.approx(expected.values.astype(float), abs=actual.error_bound)
    assert actual.error_bound <= 1e-6
    assert [note.message for note in actual.notes] == [note.message for note in expected.notes]
    policy_values = mdpl.evaluate(model, policy=actual, gamma=1).values
    assert policy_values == pytest.approx(actual.values, abs=2e-6)


@pytest.mark.parametrize("source_text", [SOURCE_TEXT, POST_DECISION_TEXT])
def test_shaping_error_scales_with_differences_of_the_potential(source_text):
    model = mdpl.loads(source_text)
    mdp, exact_mdp = model.tensors, model.exact.tensors
    potential = 1e9 + np.random.default_rng(0).random(mdp.state_count)
    expected = shape_rewards(exact_mdp, np.array(list(map(Fraction, potential)))).choice_rewards
    actual, bounds = shape_rewards(mdp, potential), bound_shaping_error(mdp, potential)
    assert (abs(np.array(list(map(Fraction, actual.choice_rewards))) - expected) <= bounds).all()
    assert bounds.max() < 1e-11


def test_refinement_keeps_the_factors():
    model = mdpl.loads(
        SOURCE_TEXT.replace("terminal if d == 2", "").replace("d + w", "(d + w) % 3")
    )
    actual, expected = (mdpl.solve(model, gamma=0.99999, exact=x) for x in (False, True))
    assert max(abs(actual.values - expected.values)) <= actual.error_bound <= 1e-6


CHAIN_TEXT = """
const has_terminal = true
start s(0, 0, 0, 0)
state s(a in 0..1, b in 0..1, c in 0..1, d in 0..2)
  terminal if has_terminal and d == 2
  action go(k in 0..1) reward a + 2 * d - k
    draw x ~ bernoulli(0.2)
    draw y ~ bernoulli(0.4)
    draw z ~ bernoulli(0.5)
    draw w ~ bernoulli(0.5 + 0.25 * k)
    reward 3 * x
    -> s((a + x) % 2, (b + y) % 2, (c + z) % 2, d if d > 0 else w * (1 + c))
"""


def build_joint_chain(has_terminal):
    """Return the model of CHAIN_TEXT, with its joint distribution enumerated in Python."""

    def get_outcomes(state, action):
        a, b, c, d = state
        for draws in itertools.product((0, 1), repeat=4):
            (x, y, z, w), biases = draws, (0.2, 0.4, 0.5, 0.5 + 0.25 * action)
            probability = np.where(draws, biases, np.subtract(1, biases)).prod()
            successor = (a + x) % 2, (b + y) % 2, (c + z) % 2, d or w * (1 + c)
            yield probability, successor, a + 2 * d - action + 3 * x

    return mdpl.from_function(
        (0, 0, 0, 0), lambda state: [] if has_terminal and state[3] == 2 else [0, 1], get_outcomes
    )


@pytest.mark.parametrize("has_terminal", [False, True])
@pytest.mark.parametrize("criterion", [{"gamma": 0.5}, {"horizon": 4}, {"average": True}])
def test_analyze_keeps_factors(has_terminal, criterion, monkeypatch):
    model = mdpl.loads(CHAIN_TEXT, constants={"has_terminal": has_terminal})
    if "average" in criterion:  # multichain policy iteration needs the product
        monkeypatch.undo()
    assert model.tensors.is_factored
    analysis, expected = (
        mdpl.analyze(chain, "uniform", steps=3, levels=[0.3], **criterion)
        for chain in (model, build_joint_chain(has_terminal))
    )
    indices = [list(model.states).index(f"s{name}") for name in expected.model.states]
    for name in "stationary", "occupancy", "transient", "absorption":
        assert getattr(analysis, name)[..., indices] == pytest.approx(getattr(expected, name))
    for name in "expected_length", "return_mean", "return_std":
        assert getattr(analysis, name) == pytest.approx(getattr(expected, name))
    (cvar, error), (expected_cvar, expected_error) = (
        analysis.risk.cvar[0.3],
        expected.risk.cvar[0.3],
    )
    assert cvar == pytest.approx(expected_cvar, abs=error + expected_error + 1e-9)


def test_lookahead_through_factors_converges_to_optimal_values(model):
    learning_result = mdpl.learn(model, method="rtdp", gamma=0.5, episodes=300, epsilon=1, runs=1)
    assert learning_result.values == pytest.approx(
        mdpl.solve(model, gamma=0.5, exact=True).values, abs=1e-3
    )


@pytest.mark.parametrize("epsilon", [0.5, 1])
def test_epsilon_soft_reference_satisfies_its_bellman_equation(model, epsilon):
    objective = mdpl.solve(model, gamma=0.9).objective
    values = solve_target(model, objective, TargetPolicy(epsilon=epsilon)).certificate.values
    q = model.exact.tensors.convert_to_float().compute_action_values(values, 0.9).reshape(-1, 2)
    expected = (1 - epsilon) * q.max(axis=1) + epsilon * q.mean(axis=1)
    assert values[~model.tensors.terminal_mask] == pytest.approx(expected, abs=1e-5)
