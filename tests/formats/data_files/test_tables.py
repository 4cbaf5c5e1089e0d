import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import mdpl
from mdpl.formats.tabular import arrow_columns, delimited
from tests.formats.data_files.helpers import (
    P,
    R,
    compute_expected_values,
    format_rows,
    format_table,
    list_transitions,
    load_texts,
    solve_model,
    write_files,
)
from tests.formats.helpers import get_error_message, get_outcome_table

HEADER = "state,action,next_state,probability,reward"
TABLE = format_table("sanpr", HEADER)
INDEX_NAMES = {"states": [0, 1, 2], "actions": [0, 1]}


@pytest.fixture(params=["csv", "arrow"], autouse=True)
def select_parser(request, monkeypatch):
    if request.param == "arrow":
        monkeypatch.setattr(delimited, "ARROW_MIN_BYTES", 0)


def append_column(text, title, cell):
    header, *lines = text.splitlines()
    return "\n".join([f"{header},{title}", *(f"{line},{cell}" for line in lines)])


@pytest.mark.parametrize(
    "text",
    [
        *(format_table(order) for order in ("sanpr", "sanrp", "sapnr", "asnpr", "snapr", "sarnp")),
        *(format_table(order, **INDEX_NAMES) for order in ("sanpr", "sanrp", "sapnr")),
        *(
            format_table("sanpr", delimiter=delimiter)
            for delimiter in ("\t", ";", "  ", " | ", " ")
        ),
        format_table("sanpr", delimiter=";").replace(".", ","),
        format_table("sanpr", states=["s", "t", "to"], actions=["a", "c"]),
        format_table("sanpr", "s,a,s_,p,r"),
        format_table("sanpr", "s0,u,s1,T,R(s)", **INDEX_NAMES),
        format_table(
            "sanpr", "Current State,Decision,Resulting State,Transition Probability,Payoff"
        ),
        format_table("nasrp", "stateTo,actionId,stateFrom,profit,chance"),
        format_table("sanpr", "Zustand,Aktion,Folgezustand,Wahrscheinlichkeit,reward"),
        format_table("sanpr", "# state action next_state p r", " "),
        "# Written by a script, version 2\n\n" + format_table("sanpr"),
        "Machine model\n" + format_table("sanpr", **INDEX_NAMES),
        format_rows(
            [[f"{x:.18e}" for x in row.values()] for row in list_transitions(**INDEX_NAMES)], " "
        ),
        pd.DataFrame(list_transitions()).rename(columns={"n": "next"}).to_csv(),
        append_column(TABLE, "notes", 3),
        append_column(TABLE, "source of the estimate", "guess"),
        append_column(TABLE, "terminated", "FALSE"),
        TABLE.replace("new,fix", "# repairs\nnew,fix"),
        TABLE + "broken,sell,new,0,0\nbroken,scrap,new,1,-inf\nworn,scrap,,,-∞\n",
        TABLE.replace("0.875", "#").replace("0.75", "c"),
        TABLE.replace("0.75", "¾").replace(",9\n", ",8 2/2\n"),
        re.sub(r"(?<=,)(0\.\d+|1)(?=,)", lambda m: f"{float(m[0]) * 100}", TABLE).replace(
            "probability", "p (%)"
        ),
    ],
    ids=lambda text: text[:45],
)
def test_table_variants_have_equal_values(tmp_path, text):
    assert solve_model(load_texts(tmp_path, text)) == compute_expected_values()


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (format_table("sanpr", "i,j,k,l,m"), "reward=m"),
        (format_table("nasrp", "state,x,target,y,z"), "state=target,next_state=state,reward=y"),
        (format_table("asnpr", **INDEX_NAMES), {"state": 2, "action": 1}),
        (append_column(append_column(TABLE, "age", 3), "n", 4), "ignore=age,n"),
    ],
    ids=str,
)
def test_columns_option_assigns_roles(tmp_path, text, columns):
    assert solve_model(load_texts(tmp_path, text, columns=columns)) == compute_expected_values()


def test_cost_column_minimizes(tmp_path):
    model = load_texts(tmp_path, format_table("sanpr", "s,a,s2,p,Kosten"), columns="cost=Kosten")
    assert -solve_model(model) == compute_expected_values(P, -R)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (append_column(TABLE, "bonus", 3), "the unknown column `bonus`"),
        (append_column(TABLE, "available", "yes"), 'columns="ignore=available"'),
        (append_column(TABLE, "profit", 3), "the unknown column `profit`"),
        (append_column(TABLE, "done", "maybe"), "row 2: cannot parse the done `maybe`"),
        (append_column(TABLE, "done", 2), "expected true, false, 1 or 0"),
        (format_table("sanpr", "s,a,s2,p,Kosten"), 'columns="cost=Kosten"'),
        (format_table("sanprr"), "the unknown column `6`"),
        (format_table("asnpr", **INDEX_NAMES), "two valid role assignments"),
        (format_table("sanpr").replace("0.875", "0.8"), "sum to 0.925"),
        (format_table("sanr"), "estimate=True"),
        ("a,go,b,0.25,0.5\na,go,a,0.75,0.5\n", "two valid role assignments"),
        (TABLE.replace("0.5", "C"), "has more than one remainder"),
        (TABLE + "new,fix,worn,0.5,0\nnew,fix,broken,C,0", "the negative remainder -0.5"),
        (TABLE + "new,fix,worn,1e-400,0", "is nonzero"),
        (TABLE + "gone,wait,gone,0,8", "8 is ambiguous: unused, or a terminal value"),
        (TABLE + "gone,wait,gone,1,-inf", "every action of state `gone`"),
        (TABLE.replace(",9\n", ",1 125/256\n"), "write 381/256 or 1125/256"),
        (TABLE.replace(",9\n", ",nan\n"), "a reward of action `run` in state `new` is nan"),
        ("s,a,s2,count\n0,0,1,5", "estimate=True"),
    ],
    ids=lambda text: text[-30:],
)
def test_invalid_table_is_rejected_with_cause(tmp_path, text, message):
    assert message in get_error_message(load_texts, tmp_path, text)


@pytest.mark.parametrize("flags", [("True", "False"), ("1", "0"), ("yes", ""), ("1.0", "0.0")])
def test_done_flag_terminates_episode_regardless_of_next_state(tmp_path, flags):
    text = "s,s2,p,r,is_terminal\nterminated,terminated,0.5,2,{}\nterminated,terminated,0.5,0,{}"
    # v = 1 + 0.9 v / 2
    assert solve_model(load_texts(tmp_path, text.format(*flags))) == pytest.approx([1 / 0.55, 0])


def test_terminal_declaration_has_value(tmp_path):
    model = load_texts(tmp_path, f"{HEADER}\na,go,end,1,1\nend,terminal,,,5")
    assert solve_model(model) == pytest.approx([1 + 0.9 * 5, 5, 0])


def test_remainder_and_net_reward_are_exact(tmp_path):
    text = "from,to,p,reward,cost\na,a,0.999999999999,1000000.1,1000000\na,end,C,0.1,0"
    result = mdpl.solve(load_texts(tmp_path, text), gamma=1, exact=True)
    assert result.value("a") == Fraction(1, 10) * 10**12


def test_names_that_differ_as_text_stay_distinct(tmp_path):
    assert load_texts(tmp_path, "from,to,r\n7,007,1\n007,7,2").states == ["7", "007"]


@pytest.mark.parametrize(
    "text",
    [
        "s,a,r,sp,done\nx,go,1,x,0\nx,go,3,x,0\nx,go,8,x,1",
        "episode,t,obs,action,reward,done\n1,0,x,go,1,0\n1,1,x,go,3,0\n1,2,x,go,8,1\n2,0,x,go,0,0",
        "state,action,next_state,reward,terminated,count\nx,go,x,2,no,20\nx,go,,8,yes,10",
        "x,go,1,x,false\nx,go,3,x,false\nx,go,8,x,true",
    ],
)
def test_estimate_uses_frequencies_and_mean_rewards(tmp_path, text):
    model = load_texts(tmp_path, text, estimate=True)
    expected = {("x", 2): Fraction(2, 3), ("terminated", 8): Fraction(1, 3)}
    assert get_outcome_table(model.exact) == {("x", "go"): expected}
    assert "no transition from" not in str(model.notes)


def test_estimate_reads_matrix_of_counts(tmp_path):
    model = load_texts(tmp_path, ",x,y\nx,30,10\ny,5,0", estimate=True)
    assert mdpl.to_arrays(model)[0].tolist() == [[[0.75, 0.25], [1, 0]]]


def test_from_frame_reads_tables_and_matrices():
    frame = pd.DataFrame(list_transitions()).rename(columns={"n": "to"})
    rewards = frame.groupby(["s", "a"]).r.mean()
    wide_frame = frame.pivot(index=["s", "a"], columns="to", values="p").loc[
        ["new", "worn", "broken"]
    ]
    models = [
        mdpl.from_frame(frame),
        mdpl.from_frame(frame.convert_dtypes().astype({"s": "category"}).set_index(["s", "a"])),
        mdpl.from_frame(frame.to_dict("list"), gamma=0.5),
        mdpl.from_frame(frame.set_axis(range(5), axis=1)),
        mdpl.from_frame(frame.drop(columns="r"), rewards=rewards),
        mdpl.from_frame(wide_frame, rewards=rewards.unstack()),
        mdpl.from_frame(
            pd.DataFrame(list_transitions(**INDEX_NAMES)).astype(np.float32),
            columns={"next_state": "n"},
        ),
    ]
    for model in models:
        assert solve_model(model) == compute_expected_values()
    assert "must be a DataFrame" in get_error_message(mdpl.from_frame, [1])


def test_table_that_padding_expands_past_limit_is_rejected(tmp_path):
    text = "," * 15_000 + "\n" + "1\n" * 20_000
    assert "cells in a table" in get_error_message(load_texts, tmp_path, text)


@pytest.mark.parametrize("prefix", ["", "s"])
def test_sorted_table_in_several_chunks_keeps_every_cell(tmp_path, monkeypatch, prefix):
    monkeypatch.setattr(arrow_columns, "BLOCK_BYTES_PER_COLUMN", 2_000)
    rewards = np.random.default_rng(0).integers(-9, 9, (40, 40))
    rows = [
        [f"{prefix}{s}", "go", f"{prefix}{n}", "C" if s == n > 30 else 0.025, rewards[s, n] or ""]
        for s, n in np.ndindex(rewards.shape)
    ]
    P, R = mdpl.to_arrays(load_texts(tmp_path, f"{HEADER}\n{format_rows(rows)}"))
    np.testing.assert_allclose(P, np.full((1, 40, 40), 0.025))
    np.testing.assert_allclose(R[:, 0], rewards.mean(axis=1), atol=1e-12)


@pytest.mark.parametrize("whitespace", ["\N{NO-BREAK SPACE}", "\N{NEXT LINE}"])
def test_reward_row_of_unicode_whitespace_is_blank(tmp_path, whitespace):
    texts = {
        "m.csv": "state,action,next_state\na,go,b\nb,go,b\n",
        "r.csv": f"{whitespace}\n2\n-7\n",
    }
    write_files(tmp_path, texts)
    model = mdpl.load(tmp_path / "m.csv", rewards=tmp_path / "r.csv")
    assert solve_model(model) == pytest.approx([2 + 0.9 * -70, -70])


def test_reward_matrix_by_action_needs_a_column_per_state(tmp_path):
    texts = {
        "m.csv": "state,action,next_state\na,go,b\na,wait,a\na,rest,a\nb,go,b\n",
        "r.csv": "go,1,2,3\nwait,4,5,6\nrest,7,8,9\n",
    }
    write_files(tmp_path, texts)
    with pytest.raises(mdpl.ModelError, match="3 columns of rewards, expected 2"):
        mdpl.load(tmp_path / "m.csv", rewards=tmp_path / "r.csv")
