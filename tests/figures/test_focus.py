"""`highlight`, `reveal`, `hide` and `explain`. Under the uniform policy, vπ(group) is 35/13."""

import pytest

import mdpl
from mdpl.figures.themes import THEMES
from tests.figures.diagram_parser import ParsedDiagram
from tests.figures.slide_parser import ParsedSlide

THEME = THEMES["light"]
FULL_COLORS = {THEME.text, THEME.accent, THEME.change}
REVEAL_ORDER = "states,actions,rewards,probabilities,v,q,policy"


def list_undimmed_nodes(diagram):
    return sorted(box.lines[0] for box in diagram.nodes.values() if box.text_color in FULL_COLORS)


@pytest.mark.parametrize(
    ("highlight", "expected_nodes"),
    [
        ("states", ["Group", "Office", "done", "home", "pub"]),
        ("rewards", []),
        ("policy", ["leave", "study", "study", "submit"]),
        (["state:pub", "action:office/quiz"], ["pub", "quiz"]),
        ("path:home, group, done", ["Group", "done", "home", "study", "submit"]),
    ],
)
def test_highlight_dims_all_other_nodes(example, highlight, expected_nodes):
    diagram = ParsedDiagram(mdpl.draw(example("student"), highlight=highlight))
    assert list_undimmed_nodes(diagram) == expected_nodes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"highlight": "reward"}, "unknown highlight `reward`"),
        ({"highlight": "state:hom"}, "`hom`"),
        ({"highlight": "action:home/quiz"}, "`home` has no action `quiz`"),
        ({"highlight": "action:home"}, "names no action"),
        ({"highlight": "path:home,office"}, "no transition from `home` to `office`"),
        ({"highlight": "state:done", "around": "pub", "depth": 1}, "`done`, which is not in"),
        ({"hide": "grup"}, "unknown state `grup`"),
        ({"hide": "done"}, "terminal state"),
        ({"explain": True}, "hide=STATE"),
        ({"reveal": "v,v"}, "twice"),
        ({"reveal": "values"}, "unknown part to reveal `values`"),
        ({"hide": "home", "blank": True}, "hide= cannot be combined with blank="),
        ({"view": "graph", "shade": "dp"}, 'view="lookahead"'),
        ({"shade": "dp", "highlight": "states"}, "lookahead view does not support highlight"),
    ],
)
def test_invalid_focus_raises_option_error(example, options, message):
    with pytest.raises(mdpl.OptionError, match=message):
        mdpl.draw(example("student"), **options)


@pytest.mark.parametrize("option", [{"highlight": "v"}, {"hide": "capital(3)"}, {"reveal": "v"}])
def test_plot_view_explains_why_it_rejects_focus(example, option):
    with pytest.raises(mdpl.OptionError, match="has no node or cell"):
        mdpl.draw(example("gambler"), **option)


def test_reveal_adds_one_part_per_slide_at_fixed_positions(example):
    deck = mdpl.draw(example("student"), reveal=REVEAL_ORDER)
    diagrams = list(map(ParsedDiagram, deck.figures))
    assert all(set(diagram.get_bounds()) <= set(diagrams[-1].get_bounds()) for diagram in diagrams)
    assert not diagrams[0].find_nodes("quiz")
    assert [diagram.find_nodes("quiz")[0].lines for diagram in diagrams[1:]] == [
        ["quiz"],
        *[["quiz", "r = +1"]] * 3,
        *[["quiz", "r = +1", "q* = 9.4"]] * 2,
    ]
    assert [len(diagram.labels) for diagram in diagrams] == [0, 0, 0, 3, 3, 3, 3]
    has_policy = [THEME.accent in {edge.color for edge in diagram.edges} for diagram in diagrams]
    assert has_policy == [False] * 6 + [True]
    assert deck.render("tex").count(b"\\only<") == 7


def test_draw_command_writes_deck_for_reveal(run, tmp_path):
    arguments = ["draw", "examples/student.mdp", "--reveal", "v,q", "-o"]
    assert run(*arguments, tmp_path / "s.svg").exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s-1.svg", "s-2.svg"]
    assert "writes one slide" in run(*arguments, "-").stderr


def test_hidden_value_appears_only_on_explained_slide(example):
    deck = mdpl.draw(example("student"), policy="uniform", hide="group", explain=True, show="v,q")
    question_slide, answer_slide = map(ParsedDiagram, deck.figures)
    assert question_slide.get_bounds() == answer_slide.get_bounds()
    assert [
        diagram.find_nodes("Group")[0].lines[-1] for diagram in (question_slide, answer_slide)
    ] == [
        "?",
        "2.69",
    ]
    # q(home, study) = −2 + v(group), and the q of the state itself also determines it.
    assert [box.lines[-1] for box in question_slide.find_nodes("study")] == ["qπ = ?"] * 2
    assert "= 0.5 × 5.38 + 0.5 × 0 = 2.69" in map(str.strip, answer_slide.captions)


def test_hide_accepts_map_letter_on_grid(example):
    slide = ParsedSlide(mdpl.draw(example("robot_grid"), hide="S"))
    assert slide.read_table() == [["90", "100", None], ["?", "90", "100"]]


def test_grid_reveal_withholds_values_and_arrows(example):
    slides = map(ParsedSlide, mdpl.draw(example("robot_grid"), reveal="states,v,policy").figures)
    contents = [("81" in slide.texts, bool(slide.find_shapes("moves"))) for slide in slides]
    assert contents == [(False, False), (True, False), (True, True)]


def test_map_letter_names_its_cell(example):
    result = mdpl.solve(example("cliff"))
    assert result.value("S") == result.value("cell(3, 0)") == pytest.approx(-13)
    assert example("frozen_lake").states.match_patterns("H").sum() == 4
    with pytest.raises(mdpl.OptionError, match="`H` is on 4 cells"):
        mdpl.draw(example("frozen_lake"), around="H")


def read_explanation(source_text, **options):
    deck = mdpl.draw(mdpl.loads(source_text), hide="a", explain=True, **options)
    return ParsedDiagram(deck.figures[-1]).captions


def test_explanation_keeps_action_variable_for_state_named_a():
    source_text = "gamma 0.5\nstate a\naction x -> a reward 1\naction y -> a reward 2"
    assert "vπ(a) = Σa π(a | s) qπ(s, a)" in read_explanation(source_text, policy="uniform")


def test_explanation_derives_action_of_policy_even_if_it_is_worst():
    source_text = (
        "gamma 0\nstate a\naction go(k in 1..9) -> a reward k\npolicy worst\nin a take go(1)"
    )
    lines = read_explanation(source_text, policy="worst")
    assert [line[:12] for line in lines if line.startswith("qπ(")] == ["qπ(a, go(1))"]
