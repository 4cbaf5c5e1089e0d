from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mdpl
from mdpl.formats.arrays import batch_copy, deduplication, reader
from mdpl.linalg import dense
from tests.formats.helpers import (
    approx_absolute,
    create_random_model,
    get_error_message,
    get_outcome_table,
)

# Action 0 is a self-loop. Action 1 leads to the next state, or with 1/2 from the last to the first.
P = np.array([np.eye(3), [[0, 1, 0], [0, 0, 1], [0.5, 0, 0.5]]])
R = np.array([[1.0, 2], [3, 4], [-np.inf, 6]])
EXPECTED_OUTCOMES = {
    ("0", "0"): {("0", 1): 1},
    ("0", "1"): {("1", 2): 1},
    ("1", "0"): {("1", 3): 1},
    ("1", "1"): {("2", 4): 1},
    ("2", "1"): {("0", 6): 0.5, ("2", 6): 0.5},
}
TRANSITION_REWARDS = np.repeat(R.T[:, :, None], 3, axis=2)
PAIR_OPTIONS = {"state_of_row": [0, 1, 2, 0, 1, 2]}


@pytest.mark.parametrize(
    ("P", "R", "options"),
    [
        (P, R, {}),
        (P.tolist(), R.tolist(), {}),
        (P.astype(np.float32), TRANSITION_REWARDS, {}),
        (list(map(sparse.csr_matrix, P)), R, {}),
        (tuple(map(sparse.coo_array, P)), list(map(sparse.csc_array, TRANSITION_REWARDS)), {}),
        (P.swapaxes(0, 1), R, {"layout": "quantecon"}),
        (P.swapaxes(0, 1), TRANSITION_REWARDS.swapaxes(0, 1), {"layout": "quantecon"}),
        (sparse.csr_array(P.reshape(6, 3)), R.T.ravel(), PAIR_OPTIONS),
        (P.reshape(6, 3), sparse.csr_array(TRANSITION_REWARDS.reshape(6, 3)), PAIR_OPTIONS),
        (
            P.reshape(6, 3)[::-1],
            R.T.ravel()[::-1],
            {"state_of_row": [2, 1, 0] * 2, "action_of_row": [1, 1, 1, 0, 0, 0]},
        ),
    ],
)
def test_from_arrays_reads_each_layout(P, R, options):
    assert get_outcome_table(mdpl.from_arrays(P, R, **options)) == EXPECTED_OUTCOMES


def test_from_arrays_accepts_state_rewards_names_and_gamma():
    model = mdpl.from_arrays(P, [1, 2, 3], states="abc", actions=["stay", "go"], gamma=0.5)
    result = mdpl.solve(model)
    assert result.action("a") == "go"
    # v(c) = 3 / (1 - 1/2), and a and b move toward c.
    assert result.values == approx_absolute([3.5, 5, 6])


@pytest.fixture(params=["numpy", "kernel", "dense", "shared"])
def copy_strategy(request, monkeypatch):
    """Select each code path of `from_arrays` regardless of the input size."""
    for module in reader, batch_copy, dense:
        monkeypatch.setattr(module, "is_numba_loaded", lambda: request.param != "numpy")
    if request.param == "dense":
        monkeypatch.setattr(reader, "MIN_DENSE_ENTRIES", 1)
    if request.param == "shared":
        for name in "MIN_ENTRIES", "MIN_MEAN_ROW_LENGTH", "MIN_SAMPLE_DUPLICATES":
            monkeypatch.setattr(deduplication, name, 0)


@pytest.mark.parametrize("last_reward", [0.0, 4.0], ids=["terminal", "nonterminal"])
def test_model_is_independent_of_input_arrays(copy_strategy, last_reward):
    matrix = sparse.csr_array([[0.25, 0.75], [0.25, 0.75], [0, 1]])
    rewards, states, actions = (
        np.array([1, 2, last_reward]),
        np.int32([0, 0, 1]),
        np.int32([0, 1, 0]),
    )
    model = mdpl.from_arrays(matrix, rewards, state_of_row=states, action_of_row=actions)
    for array in matrix.data, matrix.indices, matrix.indptr, rewards, states, actions:
        array[:] = 0
    # v1 = r + v1 / 2, and v0 = 2 + (v0 / 4 + 3 v1 / 4) / 2.
    expected_values = [(16 + 6 * last_reward) / 7, 2 * last_reward]
    for is_exact in (False, True):
        result = mdpl.solve(model, gamma=0.5, exact=is_exact)
        assert (result.values.astype(float), result.action("0")) == (
            approx_absolute(expected_values),
            "1",
        )
    assert model.outcomes.probabilities[:4].tolist() == [0.25, 0.75] * 2
    assert model.outcomes.rewards[:4].tolist() == [1, 1, 2, 2]


def test_from_arrays_drops_zeros_and_normalizes_sums(copy_strategy):
    matrix = sparse.csr_array(([0.5, 0.5, 0, 1 + 1e-10], [0, 1, 0, 1], [0, 2, 4]))
    model = mdpl.from_arrays(matrix, [1, 1], state_of_row=[0, 1])
    assert model.tensors.probabilities.tolist() == [0.5, 0.5, 1]


def test_exact_model_recovers_thirds():
    model = mdpl.from_arrays(np.full((1, 3, 3), 1 / 3), [1, 2, 3])
    assert set(model.exact.tensors.probabilities) == {Fraction(1, 3)}


def test_from_arrays_does_not_modify_input_arrays():
    data, columns, indptr = [0.5, 0, 0.25, 0.25 + 1e-10, 1], [1, 0, 0, 1, 1], [0, 4, 5]
    matrix, rewards = sparse.csr_array((data, columns, indptr)), np.array([1.0, 2])
    mdpl.solve(mdpl.from_arrays(matrix, rewards, state_of_row=[0, 1]), gamma=0.9)
    assert [matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()] == [
        data,
        columns,
        indptr,
    ]
    assert rewards.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("P", "R", "options", "message"),
    [
        (P.swapaxes(0, 1), R, {}, 'pass layout="quantecon"'),
        (P, R.T, {}, "R must have the shape (3,), (3, 2) or (2, 3, 3), got (2, 3)"),
        (P[0], R, {}, "requires `state_of_row`"),
        (P * 0.9, R, {}, "action `0` in state `0` (and 4 more) sum to 0.9"),
        (P * 0, R, {}, "no transition with a nonzero probability"),
        (P * np.nan, R, {}, "has probability nan"),
        ([[[1.2, -0.2], [0, 1]]], [1, 1], {}, "has probability 1.2"),
        (P, -R, {}, "a reward of action `0` in state `2` is inf"),
        (P, [0, -np.inf, 0], {}, "every action of state `1` has reward -inf"),
        ([[[1], [0, 1]]], R, {}, "rows of equal length"),
        ("P", R, {}, "real numbers"),
        (P, None, {}, "R must"),
        (P * 1j, R, {}, "real numbers"),
        (np.zeros((0, 0, 0)), np.zeros((0, 0)), {}, "no states"),
        ([sparse.eye_array(2), sparse.eye_array(3)], R, {}, "differ in shape"),
        (P, R, {"layout": "quantecom"}, "did you mean `quantecon`?"),
        (P, R, {"states": ["a", "b"]}, "a list of 3 names"),
        (P, R, {"gamma": 2}, "from 0 to 1"),
        (P[0], [1, 1, 1], {"state_of_row": [0, 1, 3]}, "integers from 0 to 2, got 3"),
        (P[0], [1, 1, 1], {"state_of_row": [0, 1]}, "must have the shape (3,)"),
        (P[0], [1, 1, 1], {"state_of_row": [0, 1, 1], "action_of_row": [0, 0, 0]}, "more than one"),
        (
            sparse.csr_array(([1.0], [-1], [0, 1]), shape=(1, 1)),
            [1],
            {"state_of_row": [0]},
            "outside",
        ),
        (sparse.coo_array((1, 10**12)), [1], {"state_of_row": [0]}, "the limit is"),
    ],
)
def test_from_arrays_rejects_invalid_input(P, R, options, message, copy_strategy):
    assert message in get_error_message(mdpl.from_arrays, P, R, **options)


@pytest.mark.parametrize(
    "options", [{}, {"per_transition": True}, {"sparse": True}, {"layout": "quantecon"}]
)
def test_round_trip_preserves_values(options):
    for model in map(create_random_model, range(20)):
        P, R = mdpl.to_arrays(model, **options)
        restored_model = mdpl.from_arrays(P, R, layout=options.get("layout", "pymdptoolbox"))
        expected = model.direction.apply(mdpl.solve(model, gamma=0.8, tol=1e-9).values)
        assert mdpl.solve(restored_model, gamma=0.8, tol=1e-9).values == approx_absolute(expected)


def test_round_trip_preserves_terminal_states_at_gamma_1(example):
    P, R = mdpl.to_arrays(example("student"))
    assert P.sum(axis=2) == approx_absolute(1)
    restored_model = mdpl.from_arrays(P, R, states=example("student").states)
    assert (
        restored_model.tensors.terminal_mask.tolist()
        == example("student").tensors.terminal_mask.tolist()
    )
    assert mdpl.evaluate(restored_model, "uniform", gamma=1).value("home") == approx_absolute(
        -17 / 13
    )


def test_quantecon_solves_exported_arrays(example):
    quantecon = pytest.importorskip("quantecon", reason="QuantEcon is in the `peers` extra")
    P, R = mdpl.to_arrays(example("portals"), layout="quantecon")
    assert quantecon.markov.DiscreteDP(R, P, 0.9).solve().v[0] == pytest.approx(21.9775, abs=1e-4)


def test_pair_form_round_trip_preserves_outcomes():
    pair_probabilities, pair_rewards, state, action = mdpl.to_arrays(
        mdpl.from_arrays(P, R), layout="quantecon", sparse=True
    )
    assert (
        get_outcome_table(
            mdpl.from_arrays(
                pair_probabilities, pair_rewards, state_of_row=state, action_of_row=action
            )
        )
        == EXPECTED_OUTCOMES
    )


def test_to_arrays_rejects_oversized_dense_output():
    model = mdpl.from_arrays([sparse.eye_array(100_000)], np.ones(100_000))
    assert "sparse=True" in get_error_message(mdpl.to_arrays, model)


@pytest.mark.parametrize(
    ("P", "R", "states", "expected"),
    [
        # A masked action is absent, so v(0) = 1.
        (
            [[[0, 1], [0, 1]]] * 2,
            np.ma.array([[1, 99], [0, 0]], mask=[[0, 1], [0, 0]]),
            None,
            [1, 0],
        ),
        (
            np.ma.masked_equal([[[0, 1], [0, 1]], [[7, 7], [0, 1]]], 7),
            [[1, 99], [0, 0]],
            None,
            [1, 0],
        ),
        # v = r / (1 - γ), with r aligned by label.
        ([np.eye(2)], pd.Series({"b": 2, "a": 1}), ["a", "b"], [2, 4]),
        ([np.eye(2)], pd.Series({1: 2, 0: 1}), None, [2, 4]),
        ([np.eye(2)], pd.Series([1, 2]), ["a", "b"], [2, 4]),
        (
            [np.eye(2)] * 2,
            pd.DataFrame({"x": {"b": 2, "a": 0}, "y": {"b": 0, "a": 1}}),
            "ab",
            [2, 4],
        ),
        # Both states move to b.
        ([pd.DataFrame([[1, 0], [1, 0]], ["a", "b"], ["b", "a"])], [1, 2], ["a", "b"], [3, 4]),
        ([pd.DataFrame([[1, 0], [1, 0]], ["a", "b"], ["b", "a"])], [1, 2], None, [3, 4]),
        # A row of zeros is an absent action, and a terminal state's reward is its value.
        ([[[0, 1], [0, 1]], [[0, 0], [0, 0]]], [[-1, 0], [-1, 0]], None, [-2, -2]),
        ([sparse.csr_array(([1.0, 0.0], [1, 1], [0, 1, 2]))], [1, 8], None, [5, 8, 0]),
    ],
)
def test_from_arrays_uses_masks_labels_and_zero_rows(P, R, states, expected):
    model = mdpl.from_arrays(P, R, states=states, gamma=0.5)
    assert mdpl.solve(model, tol=1e-9).values == approx_absolute(expected)


def test_from_arrays_rejects_labels_that_are_not_states():
    rewards = pd.Series({"a": 1, "c": 2})
    assert "differ in `b`" in get_error_message(mdpl.from_arrays, [np.eye(2)], rewards, states="ab")


@pytest.mark.parametrize("row", [([0.0, 1], [0, 1]), ([0.5, 0.5], [1, 1])])
def test_stored_zero_or_duplicate_does_not_hide_terminal_state(row):
    matrix = sparse.csr_array(([1.0, *row[0]], [1, *row[1]], [0, 1, 3]))
    assert mdpl.from_arrays([matrix], [1, 0]).tensors.terminal_mask.tolist() == [False, True]


def test_transition_rewards_have_expected_rewards_as_means():
    probabilities, transition_rewards = mdpl.to_arrays(mdpl.from_arrays(P, R), per_transition=True)
    assert (probabilities * transition_rewards).sum(axis=2).T.tolist() == R.tolist()


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"per_transition": True}])
def test_pymdptoolbox_solves_exported_arrays(example, options):
    toolbox = pytest.importorskip("mdptoolbox.mdp", reason="pymdptoolbox is in the `peers` extra")
    expected = mdpl.solve(example("student"), gamma=0.9, tol=1e-9).values
    solver = toolbox.ValueIteration(*mdpl.to_arrays(example("student"), **options), 0.9, 1e-9)
    solver.run()
    assert list(solver.V) == approx_absolute(expected)
