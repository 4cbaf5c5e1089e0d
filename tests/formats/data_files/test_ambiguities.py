"""Inputs with an ambiguous structure must yield the reference values or raise ModelError."""

import json

import numpy as np
import pytest
import scipy.io

import mdpl
from tests.formats.data_files.helpers import (
    ACTIONS,
    STATE_REWARDS,
    STATES,
    P,
    R,
    compute_expected_values,
    format_rows,
    list_transitions,
    load_texts,
    solve_model,
    write_files,
)

TABLE = np.array([list(row.values()) for row in list_transitions(range(3), range(2))])
NEXT_STATES = np.array([[1, 2], [0, 2], [2, 0]])
DETERMINISTIC_P = np.eye(3)[NEXT_STATES.T]
CHECK_TABLE = "state,action,next_state\na,wait,a\na,fix,b\na,check,b\nb,wait,a\n"


def load_json(document, **options):
    return mdpl.loads(json.dumps(document), **options)


def test_npy_matrix_is_read_as_table(tmp_path):
    np.save(tmp_path / "model.npy", TABLE)
    assert solve_model(mdpl.load(tmp_path / "model.npy")) == compute_expected_values()


def test_mat_table_is_read_with_other_variables(tmp_path):
    table, states = TABLE[:, :4] + [1, 1, 1, 0], np.array(STATES, dtype=object)
    scipy.io.savemat(tmp_path / "model.mat", {"T": table, "R": R, "states": states})
    model = mdpl.load(tmp_path / "model.mat")
    assert list(model.states) == STATES
    assert solve_model(model) == compute_expected_values()


def test_integer_matrix_requires_columns_or_layout(tmp_path):
    rows = [[s, a, NEXT_STATES.item(s, a), s + a] for s in range(3) for a in range(2)]
    np.save(path := tmp_path / "model.npy", rows)
    with pytest.raises(mdpl.ModelError, match="a row per transition, or the next state"):
        mdpl.load(path)
    assert len(mdpl.load(path, layout="next-states").states) == len(rows)
    expected = compute_expected_values(DETERMINISTIC_P, np.add.outer(range(3), range(2)))
    columns = "state=1,action=2,next_state=3"
    assert solve_model(mdpl.load(path, columns=columns)) == expected
    assert solve_model(mdpl.load(path, columns=columns, estimate=True)) == expected
    assert solve_model(load_json(rows, columns=columns)) == expected


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"state": [0, 1], "next_state": [1, 0], "reward": [np.nan, 1]}, "is nan"),
        ({"P": P, "R": R.ravel()}, r"the shape \(6,\)"),
    ],
)
def test_npz_with_ambiguous_rewards_is_rejected(tmp_path, arrays, message):
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.load(tmp_path / "model.npz")


@pytest.mark.parametrize(
    ("states", "actions"), [(STATES, ACTIONS), (range(3), ACTIONS), (range(3), range(2))]
)
def test_json_maps_actions_to_next_states(states, actions):
    table = {
        state: {action: states[index] for action, index in zip(actions, row, strict=True)}
        for state, row in zip(states, NEXT_STATES, strict=True)
    }
    model = load_json({"transitions": table, "rewards": R.tolist()})
    assert solve_model(model) == compute_expected_values(DETERMINISTIC_P)


def test_json_mapping_of_zeros_and_ones_is_matrix():
    model = load_json({"0": {"0": 0, "1": 1}, "1": {"0": 1, "1": 0}})
    assert not model.actions
    assert model.tensors.successors.tolist() == [1, 0]


@pytest.mark.parametrize("mask", [[0, 0, 1], [False, False, True]])
def test_json_list_is_terminal_mask(mask):
    model = load_json({"P": [[[0, 1, 0], [0, 0, 1], [1, 0, 0]]], "R": [1, 2, 0], "terminal": mask})
    assert solve_model(model) == pytest.approx([1 + 0.9 * 2, 2, 0])


def test_split_orientation_keeps_row_labels():
    frame = {"columns": STATES, "index": STATES[::-1], "data": P[0, ::-1].tolist()}
    model = load_json({"P": frame, "R": dict(zip(STATES, STATE_REWARDS.tolist(), strict=True))})
    assert list(model.states) == STATES[::-1]
    assert solve_model(model)[::-1] == compute_expected_values(P[:1], STATE_REWARDS)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"P": dict(zip(ACTIONS, P.tolist(), strict=True)), "actions": ["fix", "walk"]}, "`walk`"),
        ({"a": {"go": ["b", 1]}, "b": {"go": ["a", 2]}}, r"malformed at \['b', 1\]"),
    ],
)
def test_inconsistent_json_is_rejected(document, message):
    with pytest.raises(mdpl.ModelError, match=message):
        load_json(document)


def load_directory(directory, reward_stems):
    texts = {f"{action}.csv": format_rows(P[index]) for index, action in enumerate(ACTIONS)}
    texts |= {f"{stem}.csv": format_rows(STATE_REWARDS[:, None]) for stem in reward_stems}
    return mdpl.load(write_files(directory, texts))


@pytest.mark.parametrize(
    ("stems", "factors"),
    [
        (["rewards_run"], [1, 0]),
        (["machine_rewards"], [1, 1]),
        (["rewards_run", "state_rewards"], [2, 1]),
    ],
)
def test_reward_file_applies_to_action_in_its_name(tmp_path, stems, factors):
    expected = compute_expected_values(P, np.outer(STATE_REWARDS, factors))
    assert solve_model(load_directory(tmp_path, stems)) == expected


@pytest.mark.parametrize("stems", [["rewards_fixx"], ["rewards_run", "rewards_repair"]])
def test_reward_file_of_unknown_action_is_rejected(tmp_path, stems):
    with pytest.raises(mdpl.ModelError, match=f"{stems[-1]}.csv` is not an action"):
        load_directory(tmp_path, stems)


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ("action,cost\nwait,0\nfix,5\ncheck,5\n", "either the sum .* or the rewards of `check`"),
        ("state,action,reward\na,*,-1\na,fix,5\n", "row 3: .* replaces .* or adds"),
    ],
)
def test_ambiguous_reward_row_is_rejected(tmp_path, rewards, message):
    with pytest.raises(mdpl.ModelError, match=message):
        load_texts(tmp_path, CHECK_TABLE, rewards)


def test_state_named_check_is_not_total(tmp_path):
    model = load_texts(tmp_path, ",ok,check\nok,0.5,0.5\ncheck,0.5,0.5\n")
    assert model.tensors.probabilities.tolist() == [0.5] * 4


def test_terminal_state_with_two_values_is_rejected(tmp_path):
    text = "state,action,next_state,reward\na,go,b,0\nb,terminal,,5\nb,terminal,,7\n"
    with pytest.raises(mdpl.ModelError, match=r"row 4: .* two different values"):
        load_texts(tmp_path, text)


def test_explicit_choice_with_two_labels_is_rejected(tmp_path):
    (tmp_path / "model.tra").write_text("2 1 2\n0 0 0 0.5 run\n0 0 1 0.5 fix\n")
    with pytest.raises(mdpl.ModelError, match="row 3: the choice has two action labels"):
        mdpl.load(tmp_path / "model.tra")


@pytest.mark.parametrize(
    "text",
    [
        "a,b,a\nb,a,b\na,a,b\n",
        "id,t0,t1,t2\n1,a,b,a\n2,b,a,b\n",
        "a,go,1,b,go,2,a\nb,go,2,a\n",
        "0,1,0,2,2,1,1,0,1\n1,0,2,2\n",
    ],
)
def test_log_with_trajectory_per_row_is_rejected(tmp_path, text):
    with pytest.raises(mdpl.ModelError, match="trajectory"):
        load_texts(tmp_path, text, estimate=True)
