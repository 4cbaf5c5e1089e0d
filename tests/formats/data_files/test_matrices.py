import numpy as np
import openpyxl
import pytest

import mdpl
from tests.formats.data_files.helpers import (
    ACTIONS,
    STATE_REWARDS,
    STATES,
    P,
    R,
    compute_expected_values,
    format_matrix,
    format_rows,
    format_table,
    load_texts,
    solve_model,
    write_files,
)
from tests.formats.helpers import get_error_message

CHAIN = P[0]
REWARD_VECTOR = format_rows(STATE_REWARDS[:, None])
TRANSITIONS = format_table("sanp", "state,action,next_state,probability")
PAIRS = [(STATES[s], ACTIONS[a], R[s, a]) for s, a in np.ndindex(R.shape)]
STACKED_MATRIX = P.swapaxes(0, 1).reshape(6, 3)


@pytest.mark.parametrize(
    "text",
    [
        format_rows(CHAIN),
        format_rows(CHAIN, "  "),
        format_rows(CHAIN.T),
        format_rows(CHAIN, ";").replace(".", ","),
        "0.75,0.25,\n,0.5,0.5\n,0.125,C\n",
        "Transition matrix\n\n" + format_rows(CHAIN),
        "0,1,2\n" + format_rows(CHAIN),
        format_rows([STATES, *CHAIN]),
        format_rows([[name, *row] for name, row in zip(STATES, CHAIN, strict=True)]),
        format_matrix(CHAIN),
        format_matrix(CHAIN)[1:],
        format_matrix(CHAIN.T, corner="to \\ from"),
        format_matrix(CHAIN[:, ::-1], column_labels=["Broken", "WORN", "new"], corner="from/to"),
        format_matrix(CHAIN, column_labels=[f"P({name})" for name in STATES], corner="state"),
        format_matrix(CHAIN, range(3), range(3)),
        format_matrix(CHAIN, range(1, 4), ["V1", "V2", "V3"]),
        format_matrix(CHAIN, "sar", "sar"),
        format_matrix(CHAIN, ["start", "p", "end"], ["start", "p", "end"]),
        format_rows([["start", "middle", "end"], *CHAIN]),
        "Title\n\n" + "".join(f",{line},\n" for line in format_matrix(CHAIN).splitlines()),
    ],
    ids=lambda text: text[:35],
)
def test_matrix_variants_have_equal_values(tmp_path, text):
    model = load_texts(tmp_path, text, REWARD_VECTOR)
    assert solve_model(model) == compute_expected_values(P[:1], STATE_REWARDS)


@pytest.mark.parametrize(
    ("matrix", "layout"),
    [
        (STACKED_MATRIX, "quantecon"),
        (P.reshape(6, 3), "pymdptoolbox"),
        (np.hstack(P), "mdptoolbox"),
    ],
)
def test_layout_selects_order_of_stacked_rows(tmp_path, matrix, layout):
    model = load_texts(tmp_path, format_rows(matrix), format_rows(R), layout=layout)
    assert solve_model(model) == compute_expected_values()


def test_column_without_row_is_terminal_state(tmp_path):
    model = load_texts(tmp_path, "action,state,alive,done,cost\ngo,alive,C,0.5,11\nstop,alive,,,")
    assert model.states == ["alive", "done"]
    assert solve_model(model) == pytest.approx([11 / 0.55, 0])


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        (format_rows([["state", "action", "reward"], *PAIRS[::-1]]), R),
        (format_rows([["s", "a", "value"], *PAIRS]), R),
        (format_rows(PAIRS), R),
        (format_rows((action, state, reward) for state, action, reward in PAIRS), R),
        (format_table("sanr"), R),
        (format_rows(R), R),
        (format_rows(R.T), R),
        ("0,1\n" + format_rows(R), R),
        (format_rows([["fix", "run"], *R[:, ::-1]]), R),
        (format_matrix(R[::-1], STATES[::-1], ACTIONS), R),
        (format_matrix(R, STATES, ["reward_run", "reward_fix"], "condition"), R),
        (format_matrix(R.T, ACTIONS, STATES, "action"), R),
        (format_rows([[name, *row] for name, row in zip(STATES, R, strict=True)]), R),
        (REWARD_VECTOR, STATE_REWARDS),
        (",0\nnew,5\nworn,2.5\nbroken,-4", STATE_REWARDS),
        ("utility\n" + REWARD_VECTOR, STATE_REWARDS),
        (format_rows([STATE_REWARDS]), STATE_REWARDS),
        (format_rows([STATES[::-1], STATE_REWARDS[::-1]]), STATE_REWARDS),
        ("wall,None\nbroken,-4\nworn,2.5\nnew,5", STATE_REWARDS),
        ("Zustand;Nutzen\nnew;5\nworn;2,5\nbroken;-4", STATE_REWARDS),
        ("state,reward,cost\nnew,6,1\nworn,2.5,\nbroken,0,4", STATE_REWARDS),
        ("state,action,reward\nnew,*,5\nworn,,2.5\n,fix,1", [[5, 6], [2.5, 3.5], [0, 1]]),
        ("action,reward\nrun,2\nfix,-1", [[2, -1]] * 3),
        ("next_state,reward\nnew,5\nworn,2.5\nbroken,-4", (P @ STATE_REWARDS).T),
        (format_matrix(np.tile(STATE_REWARDS, (3, 1))), (P @ STATE_REWARDS).T),
    ],
    ids=lambda value: str(value)[:30],
)
def test_reward_file_variants_are_joined_by_name(tmp_path, rewards, expected):
    model = load_texts(tmp_path, TRANSITIONS, rewards)
    assert solve_model(model) == compute_expected_values(P, np.array(expected))


@pytest.mark.parametrize("header", [",cost", "state,annual cost", "Costs per year"])
def test_reward_file_that_names_costs_minimizes(tmp_path, header):
    model = load_texts(tmp_path, TRANSITIONS, f"{header}\nnew,-5\nworn,-2.5\nbroken,4")
    assert -solve_model(model) == compute_expected_values(P, STATE_REWARDS)


def test_terminal_state_has_best_reward_of_its_actions(tmp_path):
    matrices = {"a.csv": "0,1\n0,0", "b.csv": "0,1\n0,0"}
    rewards = {"reward_a.csv": "1\n10", "reward_b.csv": "2\n10"}
    model = mdpl.load(write_files(tmp_path, matrices | rewards))
    assert solve_model(model) == pytest.approx([2 + 0.9 * 10, 10, 0])


@pytest.mark.parametrize("labels", [STATES, [1, 2, 3]])
def test_reward_labels_name_states_of_unlabeled_matrix(tmp_path, labels):
    rewards = format_rows([["state", "reward"], *zip(labels, STATE_REWARDS, strict=True)])
    model = load_texts(tmp_path, format_rows(CHAIN), rewards)
    assert model.states == list(map(str, labels))
    assert solve_model(model) == compute_expected_values(P[:1], STATE_REWARDS)


@pytest.mark.parametrize(
    ("text", "rewards", "message"),
    [
        (TRANSITIONS, "state,reward\nnew,1\nwron,2", "did you mean `worn`?"),
        (TRANSITIONS, "state,reward\nnew,1\nnew,2", "two different rewards"),
        (TRANSITIONS, "state,qaly,cost\nnew,1,2", "the unknown column `qaly`"),
        (TRANSITIONS, "state,qaly,years\nnew,1,2", "the unknown column `qaly`"),
        (TRANSITIONS, "state,run,fix,sell\nnew,1,2,3", "the unknown column `sell`"),
        (TRANSITIONS, "state,reward\nnew,NA\nworn,1", "is nan"),
        (TRANSITIONS, "1\n2", "expected (3,), (3, 2)"),
        (format_table("sanp", states=range(3)), "0,5\n1,6\n2,7", "either a matrix of rewards"),
        (format_matrix(CHAIN).replace("0.875", "0.8"), None, "state `broken` sum to 0.925"),
        (format_rows(CHAIN).replace("0.875", "0.8"), None, "state `2` sum to 0.925"),
        (format_matrix(CHAIN).replace("broken", "brokn", 1), None, "write `brokn`"),
        (format_matrix(CHAIN, ["new", "used", "broken"]), None, "state `used` has no column"),
        (format_matrix(CHAIN) + "new,1,0,0", None, "has more than one row"),
        (",a,b,qaly\na,1,0,7\nb,0,1,3", None, "the unknown column `qaly`"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_invalid_matrix_or_rewards_are_rejected(tmp_path, text, rewards, message):
    assert message in get_error_message(load_texts, tmp_path, text, rewards)


def format_triplets(matrix):
    return format_rows([[*(cell + 1), matrix[*cell]] for cell in np.argwhere(matrix)], " ")


@pytest.mark.parametrize(
    "text_of_name",
    [
        {
            "run.csv": format_matrix(P[0]),
            "fix.tsv": format_matrix(P[1, ::-1], STATES[::-1]).replace(",", "\t"),
            "rewards.csv": format_matrix(R, STATES, ACTIONS),
            "README.md": "notes",
        },
        {
            "a2.txt": format_triplets(P[0]),
            "a10.txt": format_triplets(P[1]),
            "reward.txt": format_rows(R),
        },
        {
            "P_L.csv": format_rows(P[0].T),
            "P_R.csv": format_rows(P[1].T),
            "R_L.csv": format_rows(R[:, :1]),
            "R_R.csv": format_rows(R[:, 1:]),
        },
        {"L.csv": format_rows(P[0]), "R.csv": format_rows(P[1]), "rewards.csv": format_rows(R)},
        {"transitions.csv": TRANSITIONS, "rewards.csv": format_rows(PAIRS)},
    ],
    ids=" ".join,
)
def test_directory_has_file_for_each_action(tmp_path, text_of_name):
    model = mdpl.load(write_files(tmp_path / "model", text_of_name))
    order = [model.states.get_index(n) for n in STATES] if "new" in model.states else slice(None)
    assert solve_model(model)[order] == compute_expected_values()


def write_workbook(path, rows_of_name, merged_range=None):
    workbook = openpyxl.Workbook()
    for name, rows in rows_of_name.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    if merged_range:
        sheet.merge_cells(merged_range)
    workbook.save(path)
    return path


def test_workbook_has_sheet_for_each_action_and_costs(tmp_path):
    def label_rows(matrix, titles):
        rows = ([None, name, *row] for name, row in zip(STATES, matrix, strict=True))
        return [["A title"], [], [None, None, *titles], *rows]

    sheets = {name: label_rows(matrix, STATES) for name, matrix in zip(ACTIONS, P, strict=True)}
    sheets |= {"Costs": label_rows(-R, ACTIONS), "Notes": [["version", 2]], "inputs": [["x", 2]]}
    path = write_workbook(tmp_path / "model.xlsx", sheets)
    assert 'columns="ignore=inputs"' in get_error_message(mdpl.load, path)
    assert -solve_model(mdpl.load(path, columns="ignore=inputs")) == compute_expected_values()


def test_workbook_table_has_merged_cells_and_typed_numbers(tmp_path):
    rows = [
        ["from", "to", "p", "r", "done"],
        [1, 1, "0,5", 1.125, False],
        [None, 1, 0.5, 1.125, True],
    ]
    path = write_workbook(tmp_path / "model.xlsx", {"Sheet1": rows}, "A2:A3")
    assert solve_model(mdpl.load(path)) == pytest.approx([1.125 / 0.55, 0])


@pytest.mark.parametrize(
    ("cell", "message"), [("=1+1", "cell C2 of"), ("#DIV/0!", "cannot parse the reward `#DIV/0!`")]
)
def test_workbook_cell_without_number_is_rejected(tmp_path, cell, message):
    path = write_workbook(tmp_path / "model.xlsx", {"a": [["from", "to", "r"], ["x", "y", cell]]})
    assert message in get_error_message(mdpl.load, path)
