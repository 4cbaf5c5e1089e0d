"""The reference model as R, pandas, spreadsheets, MATLAB, NumPy, PRISM and loggers store it."""

import io
import json
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
from scipy import sparse
from scipy.io import savemat

from tests.formats.data_files.helpers import (
    ACTIONS,
    SAMPLES,
    STATE_REWARDS,
    STATES,
    P,
    R,
    format_matrix,
    format_rows,
    format_table,
    list_transitions,
)

TITLES = ["state", "action", "next_state", "probability", "reward"]
FRAME = pd.DataFrame(list_transitions()).set_axis(TITLES, axis=1)
INDEX_FRAME = pd.DataFrame(list_transitions(range(3), range(2))).set_axis(TITLES, axis=1)
ROWS = FRAME.to_numpy().tolist()
TABLE = FRAME.to_csv(index=False)
TRANSITIONS = FRAME.drop(columns="reward").to_csv(index=False)
WIDE_FRAME = FRAME.pivot(index=["state", "action"], columns="next_state", values="probability")
REWARD_MATRIX = format_matrix(R, STATES, ACTIONS)
STATE_REWARD_ROWS = list(zip(STATES, STATE_REWARDS, strict=True))
STATE_REWARD_TABLE = format_rows([["state", "reward"], *STATE_REWARD_ROWS])
TRANSITION_REWARDS = np.repeat(R.T[:, :, None], 3, axis=2)
CHAIN_ARRAYS = P[:1], STATE_REWARDS
# Entering `broken` ends the episode.
EPISODIC_ARRAYS = P * [1, 1, 0], R
# Every probability is a multiple of 1/8, so these samples have exactly the frequencies of P.
LOG = FRAME.loc[FRAME.index.repeat(8 * FRAME.probability)].drop(columns="probability")


@dataclass
class FileCase:
    """A test case: `files`, with the input file first, and the `expected` (P, R) or error."""

    name: str
    files: dict  # the text of each path, or a function that writes a binary stream
    expected: tuple | list = (P, R)  # a list holds fragments of the error message
    options: dict = field(default_factory=dict)
    sign: int = 1  # -1 if the values are costs

    @property
    def input_name(self):
        return next(iter(self.files)).partition("/")[0]

    def encode_files(self):
        def encode_content(content):
            if isinstance(content, str):
                return content.encode()
            content(stream := io.BytesIO())
            return stream.getvalue()

        return {path: encode_content(content) for path, content in self.files.items()}


def create_case(name, content, expected=(P, R), rewards=None, suffix="csv", sign=1, **options):
    files = {f"model.{suffix}": content}
    if rewards is not None:
        files["second.csv"], options["rewards"] = rewards, "second.csv"
    return FileCase(name, files, expected, options, sign)


def label_rows(matrix, titles=STATES, corner=""):
    return [[corner, *titles], *([name, *row] for name, row in zip(STATES, matrix, strict=True))]


def format_r_table(frame, delimiter=",", corner='"",', row_names=None):
    """Format `frame` as R's `write.table` does, with quoted strings and row names."""

    def format_cell(cell):
        text = "NA" if pd.isna(cell) else f'"{cell}"' if isinstance(cell, str) else f"{cell:g}"
        return text.replace(".", ",") if delimiter == ";" and not isinstance(cell, str) else text

    names = map(str, range(1, len(frame) + 1) if row_names is None else row_names)
    rows = [frame.columns, *([n, *row] for n, row in zip(names, frame.to_numpy(), strict=True))]
    return corner + format_rows([map(format_cell, row) for row in rows], delimiter)


def blank_repeated_cells(rows, indices):
    """Blank the cells at `indices` that a spreadsheet would merge with the cell above."""
    return [
        [
            "" if i in indices and row[: min(i, 1) + 1] == previous_row[: min(i, 1) + 1] else cell
            for i, cell in enumerate(row)
        ]
        for previous_row, row in zip([[], *rows], rows, strict=False)
    ]


def generate_tables():
    create_test_case = create_case
    melted_frame = pd.DataFrame(
        [[STATES[s], STATES[n], ACTIONS[a], P[a, s, n]] for a, n, s in np.ndindex(2, 3, 3)],
        columns=["Var1", "Var2", "Var3", "Freq"],
    )
    done_frame = FRAME.assign(done=FRAME.next_state == "broken")
    terminated_frame = done_frame.assign(next_state=done_frame.next_state.mask(done_frame.done))
    yield create_test_case("R write.csv", format_r_table(FRAME))
    yield create_test_case("R write.csv2", format_r_table(FRAME, ";", '"";'))
    yield create_test_case("R write.table", format_r_table(FRAME, " ", ""), suffix="txt")
    yield create_test_case(
        "R write.table of a subset", format_r_table(FRAME, "\t", "", range(30, 6, -2))
    )
    yield create_test_case("R read and written again", format_r_table(FRAME.reset_index(names="X")))
    yield create_test_case(
        "R as.data.frame.table",
        format_r_table(melted_frame),
        rewards=REWARD_MATRIX,
        columns="state=Var1",
    )
    yield create_test_case(
        "R melt",
        format_r_table(melted_frame.rename(columns={"Freq": "value"})),
        rewards=REWARD_MATRIX,
    )
    yield create_test_case(
        "R NA next state", format_r_table(terminated_frame.astype({"done": int})), EPISODIC_ARRAYS
    )
    yield create_test_case(
        "R markovDP",
        format_table("asnp", "action,start.state,end.state,probability"),
        rewards=format_rows(
            [
                ["action", "start.state", "end.state", "value"],
                *([ACTIONS[a], STATES[s], "NA", R[s, a]] for s, a in np.ndindex(3, 2)),
            ]
        ),
    )
    yield create_test_case("R NA reward of impossible row", TABLE + "new,run,broken,0,NA\n")
    yield create_test_case("pandas index", FRAME.to_csv())
    yield create_test_case("pandas index twice", pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv())
    yield create_test_case("pandas index after concat", FRAME.set_axis([*range(6)] * 2).to_csv())
    yield create_test_case("pandas index without header", FRAME.to_csv(header=False))
    yield create_test_case("pandas integer index without header", INDEX_FRAME.to_csv(header=False))
    yield create_test_case(
        "pandas default titles", FRAME.set_axis(range(5), axis=1).to_csv(index=False)
    )
    yield create_test_case(
        "pandas default titles and index", INDEX_FRAME.set_axis(range(5), axis=1).to_csv()
    )
    yield create_test_case("pandas MultiIndex", FRAME.set_index(TITLES[:3]).to_csv())
    yield create_test_case(
        "pandas unnamed Series",
        FRAME.set_index(TITLES[:3]).probability.rename(None).to_csv(),
        rewards=FRAME.groupby(TITLES[:2]).reward.mean().to_csv(),
    )
    yield create_test_case("pandas to_string", FRAME.to_string(), suffix="txt")
    yield create_test_case(
        "pandas float states", INDEX_FRAME.astype({"next_state": float}).to_csv()
    )
    yield create_test_case(
        "pandas tuples",
        format_rows([TITLES])
        + INDEX_FRAME.assign(
            state=[(0, s) for s in INDEX_FRAME.state],
            next_state=[(0, s) for s in INDEX_FRAME.next_state],
        ).to_csv(index=False, header=False),
    )
    yield create_test_case("pandas NaN next state", terminated_frame.to_csv(), EPISODIC_ARRAYS)
    yield create_test_case(
        "pandas None next state", terminated_frame.to_csv(na_rep="None"), EPISODIC_ARRAYS
    )
    yield create_test_case(
        "savetxt", partial(np.savetxt, X=INDEX_FRAME, header="s a s' p r"), suffix="txt"
    )
    yield create_test_case(
        "savetxt with commas",
        partial(np.savetxt, X=INDEX_FRAME, delimiter=",", header="s,a,s',p,r"),
    )
    binary_reward_frame = INDEX_FRAME.assign(reward=INDEX_FRAME.reward.gt(5).astype(int))
    yield create_test_case(
        "rewards like states",
        binary_reward_frame.iloc[:, [0, 1, 4, 2, 3]].to_csv(index=False, header=False),
        ["next_state=3", "next_state=4"],
    )
    yield create_test_case(
        "Gymnasium order", format_table("sapnr", "state,action,prob,next_state,reward")
    )
    yield create_test_case(
        "CRAAM outcome", INDEX_FRAME.assign(idoutcome=0).to_csv(index=False), ["ignore=idoutcome"]
    )
    yield create_test_case(
        "textbook titles", format_table("sanpr", 's,a,s\',"p(s\'|s,a)","r(s,a,s\')"')
    )
    yield create_test_case("subscripts", format_table("sanpr", "S_t,A_t,S_{t+1},Pr,R_{t+1}"))
    yield create_test_case(
        "i and j", format_table("sanpr", "i,k,j,p_ij,reward", states=[1, 2, 3], actions=[1, 2])
    )


def generate_spreadsheet_exports():
    create_test_case, done_frame = create_case, FRAME.assign(done=FRAME.next_state == "broken")
    yield create_test_case(
        "Excel sep line", "sep=;\r\n" + FRAME.to_csv(sep=";", decimal=",", index=False)
    )
    european_rows = [[*row[:3], f"{100 * row[3]:.1f} %", f"{row[4]:.2f} €"] for row in ROWS]
    yield create_test_case(
        "European percent and euro", format_rows([TITLES, *european_rows], ";").replace(".", ",")
    )
    yield create_test_case(
        "percent without sign", FRAME.assign(probability=100 * FRAME.probability).to_csv()
    )
    yield create_test_case(
        "German booleans",
        done_frame.assign(done=np.where(done_frame.done, "WAHR", "FALSCH")).to_csv(
            sep=";", decimal=","
        ),
        EPISODIC_ARRAYS,
    )
    yield create_test_case("title rows", f"Machine model,,,,\nVersion,3,,,\n,,,,\n{TABLE}")
    yield create_test_case("group titles", f"From,,To,Outcome,\n{TABLE}")
    percentages = FRAME.assign(probability=100 * FRAME.probability).to_csv(index=False)
    yield create_test_case("percent with remainder", percentages.replace("87.5", "C"))
    yield create_test_case("code fence", f"```csv\n{TABLE}```\n")
    yield create_test_case(
        "second state component",
        FRAME.assign(shift="day", next_shift="day").to_csv(),
        ["ignore=shift"],
    )
    yield create_test_case(
        "cost and utility", TRANSITIONS, ["different units"], "state,cost,utility\nnew,900,1\n"
    )
    yield create_test_case(
        "error in first reward",
        TRANSITIONS,
        ["#REF!"],
        STATE_REWARD_TABLE.replace(",5\n", ",#REF!\n"),
    )
    yield create_test_case(
        "penalty per action",
        TRANSITIONS,
        ["rewards", "costs"],
        format_matrix(R, STATES, ["penalty_run", "penalty_fix"]),
    )
    yield create_test_case("footnote", f"{TABLE},,,,\nSource: maintenance records,,,,\n")
    yield create_test_case("total row", f"{TABLE}Total,,,6,{FRAME.reward.sum()}\n")
    yield create_test_case(
        "unmerged keys", format_rows([TITLES, *blank_repeated_cells(ROWS, (0, 1))])
    )
    yield create_test_case(
        "unmerged rewards",
        format_rows([TITLES, *blank_repeated_cells(ROWS, (0, 1, 4))]),
        ["only that outcome", "every outcome"],
    )
    yield create_test_case(
        "penalty column", TABLE.replace("reward", "penalty"), ["reward=penalty", "cost=penalty"]
    )
    for title in "penalty", "Fee (EUR)", "annual loss", "Kosten":
        rewards = STATE_REWARD_TABLE.replace("reward", title)
        yield create_test_case(
            f"{title} file", TRANSITIONS, [f"reward={title}", f"cost={title}"], rewards
        )
    negated_rows = [[name, -reward] for name, reward in STATE_REWARD_ROWS]
    for title, options in ("penalty", {"columns": "cost=penalty"}), ("costPerCycle", {}):
        rewards = format_rows([["state", title], *negated_rows])
        yield create_test_case(
            f"{title} as cost", TRANSITIONS, (P, STATE_REWARDS), rewards, sign=-1, **options
        )
    yield FileCase(
        "penalties as file name",
        {"m.csv": TRANSITIONS, "penalties.csv": REWARD_MATRIX},
        ["rewards", "costs"],
        {"rewards": "penalties.csv"},
    )
    yield create_test_case(
        "second probability column",
        FRAME.assign(p_low=FRAME.probability / 2).to_csv(index=False),
        ["ignore=p_low"],
    )
    choice_groups = FRAME.groupby(TITLES[:2], sort=False)
    outcome_rows = [
        [*key, group.reward.iloc[0], *group[TITLES[2:4]].to_numpy().ravel()]
        for key, group in choice_groups
    ]
    yield create_test_case(
        "outcomes across a row",
        format_rows(
            [
                ["state", "action", "reward", "next1", "p1", "next2", "p2", "next3", "p3"],
                *outcome_rows,
            ]
        ),
        ["column"],
    )


def generate_matrices():
    def create_matrix_case(
        name, content, expected=CHAIN_ARRAYS, rewards=STATE_REWARD_TABLE, **options
    ):
        return create_case(f"matrix: {name}", content, expected, rewards, **options)

    def create_model_case(name, content, rewards=REWARD_MATRIX, **options):
        return create_matrix_case(name, content, (P, R), rewards, **options)

    chain_frame = pd.DataFrame(P[0], STATES, STATES)
    yield create_matrix_case("R write.csv", format_r_table(chain_frame, row_names=STATES))
    yield create_matrix_case(
        "R write.table", format_r_table(chain_frame, " ", "", STATES), suffix="txt"
    )
    yield create_matrix_case("R row numbers", format_r_table(chain_frame))
    yield create_model_case("R pivot_wider", format_r_table(WIDE_FRAME.reset_index()))
    yield create_model_case("pandas pivot", WIDE_FRAME.to_csv())
    yield create_model_case("pandas action first", WIDE_FRAME.swaplevel().sort_index().to_csv())
    yield create_model_case("pandas unnamed levels", WIDE_FRAME.rename_axis([None, None]).to_csv())
    action_frame = FRAME.pivot(
        index="state", columns=["action", "next_state"], values="probability"
    )
    yield create_model_case("pandas column levels", action_frame.to_csv())
    yield create_matrix_case("pandas to_string", chain_frame.to_string(), suffix="txt")
    yield create_matrix_case(
        "untitled labels last", chain_frame.assign(**{"": STATES}).to_csv(index=False)
    )
    yield create_matrix_case(
        "labels last", chain_frame.assign(**{"From": STATES}).to_csv(index=False)
    )
    yield create_matrix_case("units", format_matrix(P[0]).replace("\n", "\n,(%),(%),(%)\n", 1))
    cycle_matrix = np.roll(np.eye(3), 1, axis=1)
    yield create_matrix_case(
        "to by from",
        format_matrix(cycle_matrix.T, corner="To \\ From"),
        ([cycle_matrix], STATE_REWARDS),
    )
    yield create_matrix_case("pandas margins", chain_frame.assign(All=1.0).to_csv())
    totals_frame = chain_frame.assign(Total=1.0)
    yield create_matrix_case(
        "totals", pd.concat([totals_frame, totals_frame.sum().to_frame("Total").T]).to_csv()
    )
    yield create_matrix_case("check column", chain_frame.assign(**{"Row sum": "100%"}).to_csv())
    yield create_matrix_case(
        "percent", chain_frame.map("{:.1%}".format).to_csv(sep=";").replace(".", ",")
    )
    yield create_matrix_case("percent without sign", (100 * chain_frame).to_csv())
    yield create_matrix_case("dashes", chain_frame.replace(0, "–").to_csv())
    yield create_matrix_case("caption over columns", ",To,,\n" + format_matrix(P[0], corner="From"))
    yield create_matrix_case(
        "caption beside rows",
        format_rows(
            [
                ["", "", "Next state"],
                *(["Current state" * (i == 1), *r] for i, r in enumerate(label_rows(P[0]))),
            ]
        ),
    )
    yield create_matrix_case("footnote", format_matrix(P[0]) + ",,,\nRows sum to 1,,,\n")
    yield create_matrix_case(
        "R names",
        format_matrix(P[0], ["brand new", "worn", "broken"], ["brand.new", "worn", "broken"]),
        rewards=STATE_REWARD_TABLE.replace("new", "brand new"),
    )
    yield create_model_case(
        "unmerged action",
        format_rows(
            [
                ["action", "state", *STATES],
                *([ACTIONS[a] * (s == 0), STATES[s], *P[a, s]] for a, s in np.ndindex(2, 3)),
            ]
        ),
    )
    blocks = [f"Action: {action}\n{format_matrix(m)}" for action, m in zip(ACTIONS, P, strict=True)]
    yield create_model_case("captioned blocks", ",,,\n".join(blocks))
    yield create_model_case(
        "blocks with rewards", "\n".join([*blocks, f"Rewards\n{REWARD_MATRIX}"]), None
    )
    yield create_model_case(
        "blocks named in the corner",
        "\n".join(format_matrix(m, corner=a) for a, m in zip(ACTIONS, P, strict=True)),
    )
    yield create_model_case(
        "savetxt slices",
        "".join(f"# {a}\n{format_rows(m, ' ')}" for a, m in zip(ACTIONS, P, strict=True)),
        format_rows(R),
        suffix="txt",
        layout="pymdptoolbox",
    )
    yield create_matrix_case(
        "writematrix of 3 axes", format_rows(np.hstack(P)), (P, R), format_rows(R)
    )
    yield create_matrix_case(
        "stacked rows", format_rows(P.reshape(6, 3)), ["quantecon", "pymdptoolbox"], None
    )
    yield create_matrix_case("counts", (8 * chain_frame).to_csv(), ["estimate"])
    for name, stems in {
        "prefixed": ("transition_matrix_run", "transition_matrix_fix"),
        "suffixed": ("run_transitions", "fix_transitions"),
        "action": ("Action Run", "Action Fix"),
    }.items():
        files = {f"d/{stem}.csv": format_matrix(m) for stem, m in zip(stems, P, strict=True)}
        yield FileCase(f"directory: {name}", files | {"d/rewards.csv": REWARD_MATRIX})
    files = {}
    for action, matrix, rewards in zip(ACTIONS, P, TRANSITION_REWARDS, strict=True):
        files |= {
            f"d/P_{action}.csv": format_matrix(matrix),
            f"d/R_{action}.csv": format_matrix(rewards),
        }
    yield FileCase("directory: reward matrices", files)
    yield FileCase(
        "directory: list of states",
        {"d/transitions.csv": TABLE, "d/states.csv": "state\nnew\nworn\nbroken\n"},
    )
    yield FileCase(
        "directory: two versions",
        {"d/model.csv": TABLE, "d/model_old.csv": TABLE},
        ["sum to 2"],
    )


def write_workbook(rows_of_name, stream, merged_ranges=(), number_format=None):
    workbook = openpyxl.Workbook()
    for name, rows in rows_of_name.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append([None if cell == "" else cell for cell in row])
        for cells in merged_ranges if name in ACTIONS or len(rows_of_name) == 1 else ():
            sheet.merge_cells(cells)
        for cell in sheet["D"] if number_format else ():
            cell.number_format = number_format
    workbook.save(stream)


def generate_workbooks():
    def create_workbook_case(name, rows_of_name, expected=(P, R), sign=1, **options):
        content = partial(write_workbook, rows_of_name, **options)
        return create_case(f"workbook: {name}", content, expected, suffix="xlsx", sign=sign)

    rewards = {"Rewards": label_rows(R, ACTIONS, "State")}
    matrices = dict(zip(ACTIONS, map(label_rows, P), strict=True))
    yield create_workbook_case("percent cells", {"Sheet1": [TITLES, *ROWS]}, number_format="0.0%")
    yield create_workbook_case(
        "merged title", {"Sheet1": [["Machine"], [], TITLES, *ROWS]}, merged_ranges=["A1:E1"]
    )
    yield create_workbook_case(
        "merged header",
        {
            "Sheet1": [
                ["State", "Action", "Next state", "", "", "Reward"],
                ["", "", *STATES],
                *([STATES[s], ACTIONS[a], *P[a, s], R[s, a]] for s, a in np.ndindex(3, 2)),
            ]
        },
        merged_ranges=["A1:A2", "B1:B2", "C1:E1", "F1:F2"],
    )
    yield create_workbook_case(
        "merged from and to",
        {
            a: [["", "", "To"], *(["From" * (i == 1), *r] for i, r in enumerate(rows))]
            for a, rows in matrices.items()
        }
        | rewards,
        merged_ranges=["C1:E1", "A3:A5"],
    )
    yield create_workbook_case(
        "actions side by side",
        {"P": [["", "run", "", "", "fix"], *label_rows(np.hstack(P), STATES * 2)], **rewards},
    )
    yield create_workbook_case(
        "blocks side by side",
        {
            "P": [
                ["run", "", "", "", "", "fix"],
                *([*a, "", *b] for a, b in zip(*matrices.values(), strict=True)),
            ],
            **rewards,
        },
    )
    yield create_workbook_case(
        "P(action)", {f"P({a})": rows for a, rows in matrices.items()} | {"R": rewards["Rewards"]}
    )
    yield create_workbook_case(
        "table and costs",
        {"Transitions": [r[:4] for r in [TITLES, *ROWS]], "Costs": label_rows(-R, ACTIONS)},
        sign=-1,
    )
    yield create_workbook_case(
        "penalties", matrices | {"Penalties": rewards["Rewards"]}, ["rewards", "costs"]
    )
    yield create_workbook_case(
        "parameters",
        matrices | rewards | {"Parameters": [["discount", 0.9]]},
        ["ignore=Parameters"],
    )
    yield create_case(
        "workbook: pandas MultiIndex", FRAME.set_index(TITLES[:3]).to_excel, suffix="xlsx"
    )
    yield create_case(
        "workbook: pandas pivot", WIDE_FRAME.to_excel, rewards=REWARD_MATRIX, suffix="xlsx"
    )
    action_frame = FRAME.pivot(
        index="state", columns=["action", "next_state"], values="probability"
    )
    yield create_case(
        "workbook: pandas column levels",
        action_frame.sort_index(axis=1).to_excel,
        rewards=REWARD_MATRIX,
        suffix="xlsx",
    )


def create_cells(items, shape=(1, -1)):
    cells = np.empty(len(items), dtype=object)
    for index, item in enumerate(items):
        cells[index] = item
    return cells.reshape(shape)


def generate_arrays():
    def create_mat_case(name, variables, expected=(P, R), **options):
        return create_case(
            f"MAT: {name}", partial(savemat, mdict=variables, **options), expected, suffix="mat"
        )

    def create_npz_case(name, *arrays, expected=(P, R), options=(), **variables):
        def write_arrays(stream):
            np.savez_compressed(stream, *arrays, **variables)

        return create_case(f"NPZ: {name}", write_arrays, expected, suffix="npz", **dict(options))

    sparse_cells = create_cells(list(map(sparse.csc_array, P)))
    yield create_mat_case("sparse cells", {"P": sparse_cells, "R": R, "discount": 0.9})
    yield create_mat_case("sparse rewards", {"P": sparse_cells, "R": sparse.csc_array(R)})
    yield create_mat_case(
        "dense cell column", {"P": create_cells(P, (-1, 1)), "R": create_cells(TRANSITION_REWARDS)}
    )
    yield create_mat_case(
        "cells of reward vectors", {"P": sparse_cells, "R": create_cells(R.T[:, :, None])}
    )
    yield create_mat_case(
        "cells and array", {"P": sparse_cells, "R": TRANSITION_REWARDS.transpose(1, 2, 0)}
    )
    yield create_mat_case("integer rewards", {"P": P.transpose(1, 2, 0), "PR": R.astype(np.int8)})
    yield create_mat_case("variable per action", {"P1": P[0], "P2": sparse.csc_array(P[1]), "R": R})
    yield create_mat_case(
        "struct per action",
        {
            "P": dict(zip(ACTIONS, P, strict=True)),
            "R": dict(zip(ACTIONS[::-1], R.T[::-1], strict=True)),
        },
    )
    yield create_mat_case(
        "character matrix",
        {"T": P.transpose(1, 0, 2), "R": R, "states": STATES, "actions": create_cells(ACTIONS)},
    )
    yield create_mat_case("version 4", {"P": P[0], "r": STATE_REWARDS}, CHAIN_ARRAYS, format="4")
    yield create_mat_case(
        "workspace",
        {"P": sparse_cells, "R": R, "V": R[:, 0], "policy": [1, 2, 2]},
        ["ignore=V,policy"],
    )
    yield create_case(
        "MAT: Octave text",
        "# Created by Octave 9\n# name: P\n# type: matrix\n 1\n",
        ["-v7"],
        suffix="mat",
    )
    # Version 7.3, as the package mat-io writes it.
    for name, expected in ("hdf5_dense", (P, R)), ("hdf5_sparse", (P, R)), ("hdf5_cells", ["-v7"]):
        content = (SAMPLES / f"{name}.mat").read_bytes()
        yield create_case(f"MAT: {name}", methodcaller("write", content), expected, suffix="mat")
    yield create_npz_case("positional", P, R)
    yield create_npz_case("positional as in QuantEcon", R, P.swapaxes(0, 1), 0.9)
    yield create_npz_case("positional per transition", TRANSITION_REWARDS, P)
    yield create_npz_case(
        "variable per action", P_run=P[0], P_fix=P[1], R_fix=R[:, 1], R_run=R[:, 0]
    )
    yield create_npz_case("trailing axis", P=P.swapaxes(0, 1), R=R[:, :, None])
    yield create_npz_case(
        "long names",
        transition_probs=P,
        expected_rewards=R,
        discount_rate=0.9,
        expected=["discount_rate"],
    )
    yield create_npz_case("subscripts", P_sas=P.swapaxes(0, 1), R_sa=R)
    zero_row_probabilities = P * [[[1]] * 3, [[0], [1], [1]]]
    expected = P, np.where([[0, 1], [0, 0], [0, 0]], -1e9, R)
    yield create_npz_case(
        "NaN reward of zero row",
        P=zero_row_probabilities,
        R=np.where(expected[1] < -99, np.nan, R),
        expected=expected,
    )
    yield create_npz_case("penalty", P=P, penalty=R, expected=["reward=penalty", "cost=penalty"])
    yield create_npz_case("columns", **{title: INDEX_FRAME[title].to_numpy() for title in TITLES})
    samples = INDEX_FRAME.loc[LOG.index]
    yield create_npz_case(
        "replay buffer",
        options={"estimate": True},
        observations=samples.state,
        actions=samples.action,
        rewards=samples.reward,
        next_observations=samples.next_state,
        terminals=np.zeros(len(samples), dtype=bool),
    )


def nest_outcomes(convert_rows, frame=FRAME, keys=("state", "action")):
    return {
        str(outer_key): {
            str(inner_key): convert_rows(rows.to_dict("split")["data"])
            for inner_key, rows in group.groupby(keys[1], sort=False)
        }
        for outer_key, group in frame.groupby(keys[0], sort=False)
    }


def generate_json():
    def create_json_case(name, document, expected=(P, R), **options):
        text = document if isinstance(document, str) else json.dumps(document)
        return create_case(f"JSON: {name}", text, expected, suffix="json", **options)

    def map_probabilities(rows):
        return {n: p for _, _, n, p, _ in rows}

    def get_reward(rows):
        return rows[0][4]

    gym_table = nest_outcomes(
        lambda rows: [(p, n, r, n == 2) for _, _, n, p, r in rows], INDEX_FRAME
    )
    action_first_options = {"keys": ("action", "state")}
    yield create_json_case("only rewards", {"rewards": R.tolist()}, ["error"])
    yield create_json_case("Gymnasium", gym_table, EPISODIC_ARRAYS)
    yield create_json_case(
        "Gymnasium with default=str",
        nest_outcomes(
            lambda rows: [(p, str(n), r, str(n == 2)) for _, _, n, p, r in rows], INDEX_FRAME
        ),
        EPISODIC_ARRAYS,
    )
    yield create_json_case(
        "Gymnasium with metadata",
        {"env_id": "Machine-v0", "n_states": 3, "P": gym_table},
        EPISODIC_ARRAYS,
    )
    yield create_json_case(
        "next state first", nest_outcomes(lambda rows: [row[2:] for row in rows])
    )
    yield create_json_case(
        "next index first", nest_outcomes(lambda rows: [row[2:] for row in rows], INDEX_FRAME)
    )
    yield create_json_case(
        "outcomes by next state",
        nest_outcomes(lambda rows: {n: {"prob": p, "reward": r} for _, _, n, p, r in rows}),
    )
    yield create_json_case(
        "pairs by next state", nest_outcomes(lambda rows: {n: [p, r] for _, _, n, p, r in rows})
    )
    yield create_json_case(
        "reward beside outcomes",
        nest_outcomes(
            lambda rows: {"reward": get_reward(rows), "transitions": map_probabilities(rows)}
        ),
    )
    yield create_json_case(
        "action first",
        {
            "T": nest_outcomes(map_probabilities, **action_first_options),
            "R": nest_outcomes(get_reward, **action_first_options),
        },
    )
    yield create_json_case(
        "action first, alone",
        nest_outcomes(lambda rows: [(p, n, r) for _, _, n, p, r in rows], **action_first_options),
    )
    yield create_json_case(
        "chain",
        {
            "transitions": pd.DataFrame(P[0], STATES, STATES).to_dict("index"),
            "rewards": dict(STATE_REWARD_ROWS),
        },
        CHAIN_ARRAYS,
    )
    yield create_json_case(
        "rows by state and action",
        {
            "states": STATES,
            "P": nest_outcomes(lambda rows: [map_probabilities(rows).get(n, 0) for n in STATES]),
            "R": dict(zip(STATES, R.tolist(), strict=True)),
        },
    )
    yield create_json_case(
        "matrix and vector per action",
        {
            "P": dict(zip(ACTIONS, P.tolist(), strict=True)),
            "R": dict(zip(ACTIONS, R.T.tolist(), strict=True)),
        },
    )
    for orient in "index", "table", "values":
        yield create_json_case(f"pandas {orient}", FRAME.to_json(orient=orient))
    yield create_json_case(
        "camel case",
        FRAME.set_axis(["fromState", "actionName", "toState", "prob", "reward"], axis=1).to_dict(
            "records"
        ),
    )
    yield create_json_case(
        "wrapped", {"mdp": {"gamma": 0.9, "transitions": FRAME.to_dict("records")}}
    )
    yield create_json_case(
        "reward records",
        {
            "transitions": FRAME.iloc[:, :4].to_dict("records"),
            "rewards": FRAME.groupby(TITLES[:2], as_index=False).reward.mean().to_dict("records"),
        },
    )
    graph = nx.from_pandas_edgelist(FRAME, "state", "next_state", True, nx.MultiDiGraph)
    yield create_json_case("NetworkX node-link", nx.node_link_data(graph), ["unknown variable"])
    yield create_json_case(
        "JSON Lines log", LOG.to_json(orient="records", lines=True), estimate=True
    )


def generate_explicit_files():
    def create_prism_case(name, expected=(P, R), **text_of_suffix):
        return FileCase(
            f"PRISM: {name}", {f"m.{s}": text for s, text in text_of_suffix.items()}, expected
        )

    mdp_rows = format_table("sanp", delimiter=" ", states=range(3), actions=range(2))
    named_rows = format_rows(
        ([s, a, n, P[a, s, n], ACTIONS[a]] for s, a, n in np.argwhere(P.swapaxes(0, 1))), " "
    )
    reward_rows = format_table("sanr", delimiter=" ", states=range(3), actions=range(2))
    transition_text, transition_reward_text = f"3 6 12\n{named_rows}", f"3 6 12\n{reward_rows}"
    label_text, state_text = (
        '0="init" 1="deadlock" 2="down"\n0: 0\n2: 2\n',
        "(x,up)\n0:(0,true)\n1:(1,true)\n2:(2,false)\n",
    )
    chain_text = "3 6\n" + format_rows(([s, n, P[0, s, n]] for s, n in np.argwhere(P[0])), " ")
    state_reward_text = "3 3\n" + format_rows(enumerate(STATE_REWARDS), " ")
    headers = {
        "tra": f"# Transitions (MDP)\n{transition_text}",
        "sta": f"# States\n{state_text}",
        "lab": f"# Labels\n{label_text}",
        "trew": f'# Reward structure "r"\n# Transition rewards\n{transition_reward_text}',
    }

    def format_choice(state, action):
        outcomes = (f"{p:g}:{n}" for n, p in enumerate(P[action, state]) if p)
        return f"{state} {' '.join(outcomes)}"

    yield create_prism_case(
        "MDP", tra=transition_text, trew=transition_reward_text, lab=label_text, sta=state_text
    )
    yield create_prism_case("section headers", **headers)
    yield create_prism_case("combined file", pexp="\n".join(headers.values()))
    yield create_prism_case(
        "combined file with two reward structures",
        ["`r`", "`s`"],
        pexp="\n".join([*headers.values(), headers["trew"].replace('"r"', '"s"')]),
    )
    yield create_prism_case("DTMC", CHAIN_ARRAYS, tra=chain_text, srew=state_reward_text)
    yield create_prism_case(
        "DTMC with actions",
        CHAIN_ARRAYS,
        tra=chain_text.replace("5\n", "5 tick\n"),
        srew=state_reward_text,
    )
    yield create_prism_case("capital suffix", CHAIN_ARRAYS, tra=chain_text, SREW=state_reward_text)
    yield create_prism_case("old suffixes", CHAIN_ARRAYS, tra=chain_text, rews=state_reward_text)
    yield create_prism_case(
        "MDP in row form",
        tra="3 6 12\n"
        + "".join(f"{format_choice(s, a)} {ACTIONS[a]}\n" for s, a in np.ndindex(3, 2)),
        trew=transition_reward_text,
    )
    yield create_prism_case(
        "DTMC in row form",
        CHAIN_ARRAYS,
        tra="3 6\n" + "".join(f"{format_choice(s, 0)}\n" for s in range(3)),
        srew=state_reward_text,
    )
    yield create_prism_case("MRMC", ["must begin"], tra="STATES 3\nTRANSITIONS 1\n1 1 1\n")
    yield create_prism_case(
        "Storm", tra=f"mdp\n{mdp_rows}", trew=reward_rows, lab="#DECLARATION\ninit\n#END\n0 init\n"
    )
    yield FileCase(
        "PRISM: Storm's reward suffix", {"m.tra": f"mdp\n{mdp_rows}", "m.trans.rew": reward_rows}
    )
    yield create_prism_case("rates without header", ["CTMC"], tra="2 2\n0 1 3.5\n1 0 200\n")
    yield create_prism_case(
        "intervals", ["IMDP"], tra="# Transitions (IMDP)\n1 1 1\n0 0 0 [0.5,1]\n"
    )


def generate_logs():
    def create_log_case(name, frame, expected=(P, R), **options):
        text = frame if isinstance(frame, str) else frame.to_csv(index=False)
        return create_case(f"log: {name}", text, expected, estimate=True, **options)

    sample_count = len(LOG)
    shuffled_log = LOG.sample(frac=1, random_state=0)
    # Each sample is an episode with two rows.
    first_rows = LOG.drop(columns="next_state").assign(episode=range(sample_count), t=0)
    last_rows = pd.DataFrame({"state": LOG.next_state, "episode": range(sample_count), "t": 1})
    visits = pd.concat([first_rows, last_rows]).sort_values(["episode", "t"])
    dated_visits = visits.assign(t=visits.t.map({0: "2024-01-31 09:00", 1: "2024-02-01 08:00"}))
    yield create_log_case("pandas index", shuffled_log.to_csv())
    yield create_log_case("episode and time", LOG.assign(episode=range(sample_count), time=0.25))
    yield create_log_case(
        "Gymnasium",
        LOG.rename(columns={"state": "obs", "next_state": "next_obs"}).assign(
            terminated=LOG.next_state == "broken",
            truncated=LOG.next_state == "worn",
            info="{'prob': 1.0}",
        ),
        EPISODIC_ARRAYS,
    )
    yield create_log_case("cumulative reward", LOG.assign(cum_reward=LOG.reward.cumsum()))
    yield create_log_case(
        "without header",
        INDEX_FRAME.loc[LOG.index, ["state", "action", "reward", "next_state"]].to_csv(
            index=False, header=False
        ),
    )
    binary_reward_frame = INDEX_FRAME.loc[LOG.index].assign(reward=LOG.reward.gt(5).astype(int))
    yield create_log_case(
        "rewards like states",
        binary_reward_frame.iloc[:, [0, 1, 4, 2]].to_csv(index=False, header=False),
        ["next_state=3", "next_state=4"],
    )
    yield create_log_case("counts", LOG.value_counts(sort=False).to_csv())
    yield create_log_case("visits", visits)
    yield create_log_case("extreme times", "t,state,r\n-1e308,a,2\n1e308,a,2\n", ([[[1]]], [2]))
    yield create_log_case(
        "previous state", LOG.rename(columns={"state": "prev_state", "next_state": "state"})
    )
    yield create_log_case(
        "misspelled visit", visits.to_csv().replace("worn", "Worn", 1), ["`Worn` occurs once"]
    )
    yield create_log_case(
        "unsorted dates",
        "date,state,r\n2024-01-03,a,9\n2024-01-01,a,1\n2024-01-02,a,3\n",
        ([[[1]]], [2]),
    )
    episodes = [{"steps": [step]} for step in LOG.to_dict("records")]
    yield create_log_case("JSON episodes", json.dumps({"episodes": episodes}), suffix="json")
    yield create_log_case("visits by time", visits.sort_values("t", kind="stable"))
    yield create_log_case("visits with NA", format_r_table(visits))
    yield create_log_case("timestamps", dated_visits.rename(columns={"t": "timestamp"}))
    yield create_log_case("newest first", dated_visits.rename(columns={"t": "timestamp"})[::-1])
    yield create_log_case(
        "patients and dates", dated_visits.rename(columns={"episode": "patient_id", "t": "date"})
    )
    yield create_log_case(
        "panel", visits.rename(columns={"episode": "id", "t": "year"}).assign(year=visits.t + 2020)
    )
    yield create_log_case(
        "unknown unit", visits.rename(columns={"episode": "pump"}), ["episode=pump"]
    )
    arrival_rewards = visits.assign(reward=visits.reward.shift())
    yield create_log_case("reward on arrival", arrival_rewards)
    yield create_log_case(
        "reward in last row", arrival_rewards.fillna({"reward": 0}), ["on arrival", "terminal"]
    )
    yield create_case("log: without option", visits.to_csv(index=False), ["estimate=True"])


def list_cases():
    generators = (
        *(
            generate_tables,
            generate_spreadsheet_exports,
            generate_matrices,
            generate_workbooks,
            generate_arrays,
        ),
        *(generate_json, generate_explicit_files, generate_logs),
    )
    return [case for generate_cases in generators for case in generate_cases()]
