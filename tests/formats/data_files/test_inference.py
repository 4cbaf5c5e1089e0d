"""On random unlabeled models, a reader returns correct values or requires an explicit option."""

import numpy as np
import pytest

import mdpl
from tests.formats.data_files.helpers import (
    compute_expected_values,
    format_rows,
    solve_model,
    write_files,
)

CASE_COUNT = 60


def create_random_arrays(rng):
    """Return random arrays P, with multiples of 1/4, and R, with small integers."""
    state_count, action_count = rng.integers(2, 6), rng.integers(1, 4)
    weights = rng.dirichlet(np.full(state_count, rng.choice([0.01, 1])))
    P = (
        rng.multinomial(4, rng.permuted(np.tile(weights, (action_count, state_count, 1)), axis=2))
        / 4
    )
    return P, rng.integers(-1, 4, (state_count, action_count)).astype(float)


def load_table(rng, P, R, directory):
    index_base, column_order = (
        rng.integers(2),
        [[0, 1, 2, 3, 4], [0, 1, 2, 4, 3], [0, 1, 3, 2, 4]][rng.integers(3)],
    )
    rows = [
        [s + index_base, a + index_base, n + index_base, P[a, s, n], R[s, a]]
        for a, s, n in np.argwhere(P)
    ]
    return mdpl.loads(format_rows(rng.permutation(rows)[:, column_order]), name="model.csv")


def load_directory(rng, P, R, directory):
    def format_action(matrix):
        triplets = [[s, n, matrix[s, n]] for s, n in np.argwhere(matrix)]
        return format_rows(triplets if is_sparse else matrix)

    is_sparse = rng.random() < 0.5
    texts = {f"action{a}.txt": format_action(matrix) for a, matrix in enumerate(P)}
    return mdpl.load(write_files(directory, texts | {"rewards.txt": format_rows(R)}))


def load_npz(rng, P, R, directory):
    axes = [(0, 1, 2), (1, 0, 2), (1, 2, 0), (2, 1, 0)][rng.integers(4)]
    np.savez(directory.with_suffix(".npz"), P=P.transpose(axes), R=R)
    return mdpl.load(directory.with_suffix(".npz"))


@pytest.mark.parametrize("load_model", [load_table, load_directory, load_npz])
def test_inferred_structure_yields_reference_values_or_raises(load_model, tmp_path):
    accepted_count = 0
    for seed in range(CASE_COUNT):
        P, R = create_random_arrays(rng := np.random.default_rng(seed))
        try:
            model = load_model(rng, P, R, tmp_path / str(seed))
        except mdpl.MdplError:
            continue
        accepted_count += 1
        assert solve_model(model, len(R)) == compute_expected_values(P, R), (seed, model.notes)
    assert accepted_count > 0.7 * CASE_COUNT
