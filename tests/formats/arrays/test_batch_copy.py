import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import mdpl
from mdpl.formats.arrays import batch_copy, reader
from mdpl.linalg import dense
from mdpl.support import limits


def generate_arguments(seed):
    """Return arguments of `from_arrays` with -inf rewards, absorbing states and inexact sums."""
    rng = np.random.default_rng(seed)
    state_count, action_count = rng.integers(1, 7), rng.integers(1, 4)
    P = rng.integers(4, size=(state_count, action_count, state_count)) + np.eye(state_count)[0]
    R = rng.integers(-1, 2, (state_count, action_count)).astype(float)
    for state in np.flatnonzero(rng.random(state_count) < 0.3):
        P[state], R[state] = np.eye(state_count)[state], R[state] * (seed % 5 == 0)
    P = (P / P.sum(axis=2, keepdims=True)).round(rng.choice([11, 20]))
    P = P.astype(np.float32) if seed % 7 == 0 else P
    R[:, 1:][rng.random((state_count, action_count - 1)) < 0.3] = -np.inf
    order = rng.permutation(R.size) if seed % 3 == 0 else np.arange(R.size)
    states, actions = np.divmod(order, action_count)
    rows, pair_options = P.reshape(R.size, -1)[order], {"state_of_row": states}
    return [
        ((P, R), {"layout": "quantecon"}),
        ((P.swapaxes(0, 1), R), {}),
        (([csr_array(matrix) for matrix in P.swapaxes(0, 1)], R), {}),
        ((rows, R.ravel()[order]), pair_options),
        ((csr_array(rows), R.ravel()[order]), pair_options | {"action_of_row": actions}),
    ][rng.integers(5)]


def list_arrays(model):
    arrays = [model.action_of_choice, np.array(list(model.actions)), model.outcomes.rewards]
    for mdp in model.tensors, model.exact.tensors:
        arrays += [mdp.choice_offsets, *mdp.distributions, mdp.choice_rewards, mdp.max_term_count]
    return [np.asarray(array).tolist() for array in arrays]


def test_kernels_and_numpy_build_the_same_model(monkeypatch):
    for seed in range(150):
        (arrays, options), models = generate_arguments(seed), []
        for is_loaded in False, True:
            for module in reader, batch_copy, dense:
                monkeypatch.setattr(module, "is_numba_loaded", lambda value=is_loaded: value)
            models.append(mdpl.from_arrays(*arrays, **options))
        assert list_arrays(models[0]) == list_arrays(models[1]), seed


def describe_result(arrays, options):
    try:
        model = mdpl.from_arrays(*arrays, **options)
    except mdpl.ModelError as error:
        return str(error)
    return list_arrays(model), [str(note.message) for note in model.notes]


def test_kernels_and_builder_reject_the_same_arrays(monkeypatch):
    error_count = 0
    for seed in range(300):
        rng, (arrays, options), results = np.random.default_rng(seed), generate_arguments(seed), []
        array = arrays[rng.integers(2)]
        array = array[0] if isinstance(array, list) else array
        values = array if isinstance(array, np.ndarray) else array.data
        values.flat[rng.integers(values.size)] = rng.choice([np.nan, np.inf, -0.5, 0, 0.3, 1.001])
        for is_loaded in False, True:
            for module in reader, batch_copy, dense:
                monkeypatch.setattr(module, "is_numba_loaded", lambda value=is_loaded: value)
            results.append(describe_result(arrays, options))
        assert results[0] == results[1], seed
        error_count += isinstance(results[0], str)
    assert error_count > 100


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize("limit", ["MAX_STATES", "MAX_CHOICES", "MAX_OUTCOMES"])
def test_size_limits_apply_with_and_without_kernels(monkeypatch, limit, is_loaded):
    monkeypatch.setattr(batch_copy, "is_numba_loaded", lambda: is_loaded)
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(mdpl.ModelError, match="the limit is 2"):
        mdpl.from_arrays([np.eye(3)], [1, 2, 3])


def test_decreasing_indptr_is_rejected():
    matrix = csr_array(np.eye(3))
    matrix.indptr[1:3] = 2, 1
    with pytest.raises(mdpl.ModelError, match="`indptr` of P"):
        mdpl.from_arrays(matrix, [1, 2, 3], state_of_row=[0, 1, 2])


@pytest.fixture
def dense_and_sparse_models(monkeypatch):
    monkeypatch.setattr(reader, "MIN_DENSE_ENTRIES", 1)
    rng = np.random.default_rng(0)
    P = rng.integers(3, size=(2, 6, 6)) + np.eye(6)[-1]
    P, R = P / P.sum(axis=2, keepdims=True), rng.integers(-3, 4, (6, 2)).astype(float)
    P[:, -1], R[-1] = np.eye(6)[-1], 0
    model = mdpl.from_arrays(P, R)
    assert isinstance(model.tensors.transitions, dense.DenseMatrix)
    sparse_model = mdpl.from_arrays([csr_array(matrix) for matrix in P], R)
    P[:] = R[:] = 0
    return pickle.loads(pickle.dumps(model)), sparse_model


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": 0.9},
        {"gamma": 1},
        {"horizon": 4},
        {"average": True},
        {"reach": "2"},
        {"gamma": 0.9, "exact": True},
        {"gamma": 0.9, "method": "gauss-seidel"},
        {"gamma": 0.9, "method": "linear-program"},
    ],
)
@pytest.mark.parametrize("function", [mdpl.solve, mdpl.evaluate])
def test_dense_storage_changes_no_result(dense_and_sparse_models, function, options):
    values, expected = (function(model, **options).values for model in dense_and_sparse_models)
    assert values.astype(float) == pytest.approx(expected.astype(float), abs=2e-6)


def test_dense_storage_changes_no_output(dense_and_sparse_models):
    model, sparse_model = dense_and_sparse_models
    assert mdpl.report(model) == mdpl.report(sparse_model)
    assert np.array_equal(mdpl.to_arrays(model)[0], mdpl.to_arrays(sparse_model)[0])
    assert mdpl.simulate(model, gamma=0.9).mean == mdpl.simulate(sparse_model, gamma=0.9).mean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.5, -0.5], "probability 1.5"),
        ([np.nan, 1], "probability nan"),
        ([0.5, 0.4], "sum to 0.9"),
    ],
)
def test_invalid_dense_row_is_reported(monkeypatch, row, message):
    monkeypatch.setattr(reader, "MIN_DENSE_ENTRIES", 1)
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.from_arrays([[[0.5, 0.5], row]], [1, 0])
