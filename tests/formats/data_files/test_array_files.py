import json
import shutil
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import mdpl
from tests.formats.data_files.helpers import (
    ACTIONS,
    SAMPLES,
    STATES,
    P,
    R,
    compute_expected_values,
    list_transitions,
    solve_model,
    write_files,
)
from tests.formats.helpers import get_error_message

TRANSITION_REWARDS = np.repeat(R.T[:, :, None], 3, axis=2)
RECORDS = [
    dict(zip(("s", "a", "s'", "p", "r"), t.values(), strict=True)) for t in list_transitions()
]


def load_npz(directory, arrays, **options):
    np.savez(directory / "model.npz", **arrays)
    return mdpl.load(directory / "model.npz", **options)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (1, 2, 0), (2, 1, 0), (0, 2, 1), (2, 0, 1)])
def test_shape_and_sums_determine_layout(tmp_path, axes):
    for rewards in R, R.T, TRANSITION_REWARDS.transpose(axes):
        model = load_npz(tmp_path, {"T": P.transpose(axes), "rewards": rewards})
        assert solve_model(model) == compute_expected_values()


@pytest.mark.parametrize(
    "arrays",
    [
        {"arr_0": P, "arr_1": R},
        {"transition_matrix": P.astype(np.float32), "Reward": R.astype(int), "n_states": 3},
        {"Q": P.swapaxes(0, 1), "R": R, "beta": 0.9},
        {
            "Q": P.reshape(6, 3),
            "R": R.T.ravel(),
            "s_indices": [0, 1, 2] * 2,
            "a_indices": np.repeat([0, 1], 3),
        },
        {"P": P, "R": R + 1, "cost": np.ones(3)},
    ],
    ids=" ".join,
)
def test_arrays_are_found_by_conventional_names(tmp_path, arrays):
    assert solve_model(load_npz(tmp_path, arrays)) == compute_expected_values()


def test_variables_give_names_objective_start_and_terminal_states(tmp_path):
    settings = {
        "states": STATES,
        "actions": ACTIONS,
        "discount": 0.5,
        "horizon": 1,
        "start": "worn",
    }
    model = load_npz(tmp_path, {"P": P, "C": R, "terminal": [False, False, True], **settings})
    result = mdpl.solve(model)
    assert (result.start_value, result.action("worn"), result.value("broken")) == (2, "fix", -7)


def test_npy_and_sparse_files_take_rewards_from_second_file(tmp_path):
    np.save(tmp_path / "P.npy", P)
    np.save(tmp_path / "R.npy", R)
    sparse.save_npz(tmp_path / "P.npz", sparse.csr_array(P.reshape(6, 3)))
    for name in "P.npy", "P.npz":
        model = mdpl.load(tmp_path / name, rewards=tmp_path / "R.npy", layout="pymdptoolbox")
        assert solve_model(model) == compute_expected_values()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": P, "R": R, "V": R}, "the unknown variable `V`"),
        ({"X": P}, "has no transitions: it has `X`"),
        ({"P": P * 0.9, "R": R}, "sum to 0.9"),
        ({"P": P[:, :, :1]}, "expected a shape such as"),
        ({"P": P, "R": np.ones(4)}, "have the shape (4,)"),
        ({"P": P, "S": 4}, "`S` is 4"),
        ({"next_state": [[1, 5], [0, 1]]}, "has the next state 5"),
        ({"P": np.array([{}])}, "pickled data is not supported"),
    ],
)
def test_invalid_arrays_are_rejected(tmp_path, arrays, message):
    assert message in get_error_message(load_npz, tmp_path, arrays)


def test_mat_file_has_struct_of_sparse_cell_arrays(tmp_path):
    def create_cells(items):
        cells = np.empty(len(items), dtype=object)
        cells[:] = items
        return cells

    fields = {
        "P": create_cells(list(map(sparse.csc_array, P))),
        "R": create_cells(list(map(sparse.csc_array, TRANSITION_REWARDS))),
        "states": create_cells(STATES),
    }
    savemat(tmp_path / "model.mat", {"mdp": fields, "discount": 0.9, "s0": 2}, do_compression=True)
    result = mdpl.solve(mdpl.load(tmp_path / "model.mat"), tol=1e-9)
    assert result.values == compute_expected_values()
    assert result.start_value == result.value("worn")


def test_expansion_past_limits_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setenv("MDPL_SIZE_FACTOR", "0.001")
    np.savez_compressed(tmp_path / "a.npz", P=np.zeros(10**6))
    savemat(tmp_path / "a.mat", {"P": np.zeros(10**6)}, do_compression=True)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(10**6))
    for name in "a.npz", "a.mat", "a.xlsx":
        assert "bytes after decompression" in get_error_message(mdpl.load, tmp_path / name)


def test_workbook_with_distant_cell_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "a.xlsx")
    assert "limit" in get_error_message(mdpl.load, tmp_path / "a.xlsx")


def nest_outcomes(format_outcomes):
    return {
        state: {
            action: format_outcomes([t for t in RECORDS if (t["s"], t["a"]) == (state, action)])
            for action in ACTIONS
        }
        for state in STATES
    }


GYM_TABLE = nest_outcomes(lambda records: [(t["p"], t["s'"], t["r"], False) for t in records])
NESTED_REWARDS = nest_outcomes(lambda records: records[0]["r"])


@pytest.mark.parametrize(
    "text",
    [
        *map(
            json.dumps,
            (
                RECORDS,
                {"name": "Machine", "states": STATES, "actions": ACTIONS, "transitions": RECORDS},
                [list(record.values()) for record in RECORDS],
                GYM_TABLE,
                {"P": GYM_TABLE, "nS": 3, "nA": 2},
                [
                    [[(p, n, R[s, a], 0) for n, p in enumerate(P[a, s])] for a in range(2)]
                    for s in range(3)
                ],
                {
                    "transitions": nest_outcomes(
                        lambda records: {t["s'"]: t["p"] for t in records}
                    ),
                    "rewards": NESTED_REWARDS,
                },
                nest_outcomes(
                    lambda records: [
                        {"to": t["s'"], "prob": t["p"], "reward": t["r"]} for t in records
                    ]
                ),
                {"P": P.tolist(), "R": R.tolist()},
                {
                    "P": dict(zip(ACTIONS, P.tolist(), strict=True)),
                    "R": NESTED_REWARDS,
                    "states": STATES,
                },
            ),
        ),
        *(pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("columns", "split")),
        json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
        pd.DataFrame(RECORDS).to_json(orient="records", lines=True),
    ],
    ids=lambda text: text[:40],
)
def test_json_variants_have_equal_values(text):
    assert solve_model(mdpl.loads(text, name="model.json")) == compute_expected_values()


def test_from_gymnasium_reads_table():
    assert solve_model(mdpl.from_gymnasium(GYM_TABLE)) == compute_expected_values()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"transitions": RECORDS, "bonus": 1}), "the unknown variable `bonus`"),
        (json.dumps([RECORDS[0] | {"bonus": 1}, *RECORDS[1:]]), "the unknown column `bonus`"),
        ('{"a": {"go": [[1, "b", 0]], "go": [[1, "b", 5]]}}', "the key `go` more than once"),
        ('{"a": {"go": [[1, "b", 0, false, 7]]}}', "is malformed"),
        ('{"version": 3}', "not a model"),
    ],
)
def test_invalid_json_is_rejected(text, message):
    assert message in get_error_message(mdpl.loads, text, name="model.json")


def test_explicit_labels_define_initial_distribution_and_state_labels():
    model = mdpl.load(SAMPLES / "explicit.tra")
    assert model.start_probabilities.tolist() == [1, 0, 0]
    assert model.state_labels["closed"].tolist() == model.tensors.terminal_mask.tolist()


@pytest.mark.parametrize(
    "text_of_name",
    [
        {
            "m.tra": "2 3\n0 0 0.5\n0 1 1/2\n1 1 1\n",
            "m.srew": "2 1\n0 2\n",
            "m.trew": "2 1\n0 1 2\n",
            "m.lab": '0="init"\n0: 0\n',
        },
        {
            "m.tra": "mdp\n0 0 0 0.5\n0 0 1 0.5\n1 0 1 1\n",
            "m.srew": "0 2\n",
            "m.trew": "0 0 1 2\n",
            "m.lab": "#DECLARATION\ninit goal\n#END\n0 init\n1 goal\n",
        },
        {
            "m.tra": "2 3 4\r\n0 0 0 0.5 a\r\n0 0 1 0.5 a\r\n0 1 1 1 a\r\n1 0 1 1\r\n",
            "m.srew": "2 1\n0 3\n",
            "m.trew": "2 3 0\n",
            "m.lab": '0="init"\n0: 0\n',
        },
    ],
)
def test_explicit_variants_have_equal_values(tmp_path, text_of_name):
    model = mdpl.load(write_files(tmp_path, text_of_name) / "m.tra")
    assert mdpl.solve(model, gamma=1).start_value == pytest.approx(6)  # two steps with mean 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("explicit.tra", "3 4 6\n0 0 0 1\n", "has 1 rows, and its first line declares 6"),
        ("explicit.tra", "# Transitions (CTMC)\n2 1\n0 1 5\n", "model type CTMC"),
        ("explicit.srew", "3 1\n7 2\n", "row 2: the state is 7"),
        ("explicit.lab", '0="init"\n0: 4\n', "followed by declared labels"),
    ],
)
def test_invalid_explicit_file_is_rejected(tmp_path, name, text, message):
    shutil.copy(SAMPLES / "explicit.tra", tmp_path)
    assert message in get_error_message(
        mdpl.load, write_files(tmp_path, {name: text}) / "explicit.tra"
    )
