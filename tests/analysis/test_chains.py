"""`analyze`, against closed forms and dense matrix computations."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy import sparse, stats

import mdpl

COIN_MODEL = """gamma 1
start toss
terminal done
state toss
  0.5 -> done reward 1
  0.5 -> toss reward 1
"""


def create_random_chain(seed, state_count=7):
    """Return a random sparse chain from `seed` with `state_count` states, the last terminal."""
    rng = np.random.default_rng(seed)
    probabilities, rewards = (
        np.zeros((state_count, state_count)),
        rng.integers(-3, 4, (state_count, state_count)),
    )
    for row in probabilities[:-1]:
        row[rng.integers(state_count, size=rng.integers(1, 4))] = 1
        row /= row.sum()

    def get_outcomes(state, action):
        return zip(probabilities[state], range(state_count), rewards[state], strict=True)

    initial_distribution = dict.fromkeys(range(state_count), 1 / state_count)
    model = mdpl.from_function(
        initial_distribution, lambda state: ["go"] * (state < state_count - 1), get_outcomes
    )
    return model, probabilities, rewards


@pytest.mark.parametrize("seed", range(12))
def test_analyze_agrees_with_dense_computation(seed):
    model, matrix, rewards = create_random_chain(seed)
    analysis, gamma = mdpl.analyze(model, gamma=0.5, steps=3, levels=[]), 0.5
    identity, initial_distribution = np.eye(7), np.full(7, 1 / 7)
    absorbing_matrix = matrix + np.diag(matrix.sum(axis=1) == 0)
    # The lazy chain is aperiodic, and has the same long-run fractions.
    limit_distribution = initial_distribution @ np.linalg.matrix_power(
        (absorbing_matrix + identity) / 2, 2**14
    )
    assert analysis.stationary == pytest.approx(limit_distribution, abs=1e-9)
    assert analysis.terminal_probabilities == pytest.approx({"6": limit_distribution[6]})
    assert analysis.occupancy == pytest.approx(
        initial_distribution @ np.linalg.inv(identity - gamma * matrix)
    )
    assert analysis.transient[3] == pytest.approx(
        initial_distribution @ np.linalg.matrix_power(absorbing_matrix, 3)
    )
    if limit_distribution[6] > 1 - 1e-9:
        expected_length = (initial_distribution @ np.linalg.inv(identity - matrix))[:6].sum()
    else:
        expected_length = math.inf
    assert analysis.expected_length == pytest.approx(expected_length)
    values = np.linalg.solve(identity - gamma * matrix, (matrix * rewards).sum(axis=1))
    terms = (matrix * rewards * (rewards + 2 * gamma * values)).sum(axis=1)
    second_moment = initial_distribution @ np.linalg.solve(identity - gamma**2 * matrix, terms)
    assert analysis.return_mean == pytest.approx(initial_distribution @ values)
    assert analysis.return_std**2 == pytest.approx(
        second_moment - (initial_distribution @ values) ** 2
    )


@pytest.mark.parametrize("seed", range(3))
def test_analyze_with_horizon_agrees_with_path_enumeration(seed):
    model, matrix, rewards = create_random_chain(seed)
    analysis = mdpl.analyze(model, gamma=0.9, horizon=3, levels=[0.3])
    matrix[6, 6], rewards[6] = 1, 0
    paths = np.array(list(itertools.product(range(7), repeat=4)))
    edges = paths[:, :-1], paths[:, 1:]
    weights, returns = matrix[edges].prod(axis=1) / 7, rewards[edges] @ 0.9 ** np.arange(3)
    mean_return = weights @ returns
    assert analysis.return_mean == pytest.approx(mean_return)
    assert analysis.return_std**2 == pytest.approx(weights @ (returns - mean_return) ** 2)
    assert analysis.expected_length == pytest.approx(weights @ (paths[:, :-1] != 6).sum(axis=1))
    quantile = np.quantile(returns, 0.3, weights=weights, method="inverted_cdf")
    assert analysis.quantiles == pytest.approx({0.3: float(quantile)})
    cvar = max(x - weights @ np.maximum(x - returns, 0) / 0.3 for x in np.unique(returns))
    assert analysis.cvar == pytest.approx({0.3: cvar})


def test_analyze_follows_optimal_policy_of_each_stage():
    model = mdpl.loads(
        "horizon 3\nstart owner\nterminal sold\nstate owner\n"
        " action sell -> sold reward 8\n action rent -> owner reward 1"
    )
    analysis = mdpl.analyze(model)
    assert analysis.transient[:, model.states.index("sold")].tolist() == [0, 0, 0, 1]
    assert (analysis.return_mean, analysis.return_std, analysis.stationary) == (10, 0, None)
    with pytest.raises(mdpl.OptionError, match="steps=4 exceeds the horizon, 3"):
        mdpl.analyze(model, steps=4)


def test_analyze_enumerates_geometric_return(run, tmp_path):
    options = ["--levels", "0.5,0.75,0.9", "--plot", tmp_path / "a.svg", "--format", "json"]
    record = json.loads(run("analyze", "-", *options, input=COIN_MODEL).stdout)
    assert record["return_method"] == "enumeration"
    assert (record["return_mean"], record["return_std"]) == pytest.approx((2, math.sqrt(2)))
    assert [item["value"] for item in record["quantiles"]] == [1, 2, 4]
    assert record["cvar"][1]["value"] == pytest.approx((0.5 * 1 + 0.25 * 2) / 0.75)
    assert ">mean return<" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_cvar_of_cost_is_mean_of_highest_costs():
    analysis = mdpl.analyze(
        mdpl.loads("report cost\n" + COIN_MODEL.replace("reward", "cost")), levels=[0.25]
    )
    # The worst quarter has 3 or more tosses, and the remainder is memoryless.
    assert (analysis.quantiles, analysis.cvar) == ({0.25: 1}, pytest.approx({0.25: 4}))


def test_analyze_samples_continuous_return():
    # Random binary digits give a return that is uniform on [0, 2].
    model = mdpl.loads("gamma 0.5\nstart s\nstate s\n 0.5 -> s reward 1\n 0.5 -> s")
    risk = mdpl.analyze(model).risk
    assert risk.method == "monte-carlo"
    for level, (value, error) in risk.quantiles.items():
        assert abs(value - 2 * level) <= 1.5 * error < 0.02
        assert abs(risk.cvar[level].value - level) <= 1.5 * risk.cvar[level].error < 0.02


def test_average_return_is_gain_of_entered_class():
    model = mdpl.loads(
        "average\nstart s\nstate s\n 0.25 -> a\n 0.75 -> c\n"
        "state a\n -> b reward 8\nstate b\n -> a\nstate c\n -> c"
    )
    analysis = mdpl.analyze(model, levels=[0.8])
    assert analysis.stationary == pytest.approx([0, 0.125, 0.125, 0.75])
    assert analysis.occupancy.tolist() == [1, math.inf, math.inf, math.inf]
    assert (analysis.return_mean, analysis.return_std**2) == pytest.approx((1, 3))
    assert analysis.quantiles == pytest.approx({0.8: 4})


def test_analyze_describes_chain_whose_return_diverges():
    analysis = mdpl.analyze(
        mdpl.loads("gamma 1\nstart a\nstate a\n -> b reward 1\nstate b\n -> a reward -1")
    )
    assert analysis.stationary.tolist() == [0.5, 0.5]
    assert analysis.return_std is None
    assert "omitted" in analysis.notes[-1].message


def test_rare_exit_keeps_relative_precision():
    model = mdpl.loads("gamma 1\nstart s\nterminal end\nstate s\n 1e-13 -> end\n 1 - 1e-13 -> s")
    assert mdpl.analyze(model).expected_length == pytest.approx(1e13, rel=1e-12)


def test_stationary_of_large_ehrenfest_urn_is_binomial():
    # It is periodic, and its extreme states have probability 2⁻²⁰⁰⁰.
    state_count, counts = 2_000, np.arange(2_001)
    matrix = sparse.diags_array(
        [counts[1:] / state_count, 1 - counts[:-1] / state_count], offsets=[-1, 1]
    )
    analysis = mdpl.analyze(
        mdpl.from_arrays([matrix.tocsr()], np.zeros(state_count + 1), gamma=0.5)
    )
    error = np.abs(analysis.stationary - stats.binom.pmf(counts, state_count, 0.5)).sum()
    assert error <= analysis.error_bounds["stationary"] < 1e-6


def test_stationary_of_two_independent_queues_is_product_of_geometric_distributions():
    # It is too large for LU and too wide for a banded solver.
    state_count, arrival_probabilities, departure_probabilities = (
        40,
        np.full(39, 0.2),
        np.full(39, 0.3),
    )
    queue = sparse.diags_array([departure_probabilities, arrival_probabilities], offsets=[-1, 1])
    queue = queue + sparse.diags_array(0.5 - queue.sum(axis=1))
    matrix = sparse.kronsum(queue, queue, format="csr")
    analysis = mdpl.analyze(mdpl.from_arrays([matrix], np.zeros(state_count**2), gamma=0.9))
    marginal_distribution = (2 / 3) ** np.arange(state_count)
    expected = (
        np.outer(marginal_distribution, marginal_distribution).ravel()
        / marginal_distribution.sum() ** 2
    )
    assert (
        np.abs(analysis.stationary - expected).sum() <= analysis.error_bounds["stationary"] < 1e-6
    )
    assert analysis.occupancy.sum() == pytest.approx(10)
