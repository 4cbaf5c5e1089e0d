"""Math labels, board labels, literal braces, and expressions as written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdpl
from mdpl.core.labels import BoardLabel, MathLabel
from mdpl.formats.mdp import _format_label
from mdpl.reports.math_labels import convert_math_to_latex
from tests.figures.diagram_parser import ParsedDiagram


def compile_labeled_model(operands):
    return mdpl.loads(f"gamma 0.5\nstate s(n in 1..1)\nlabel {operands}\naction a -> s(n) reward 1")


def compile_label(operands):
    return compile_labeled_model(operands).annotations.display_labels[0]


@pytest.mark.parametrize(
    ("operands", "expected"),
    [
        ('"$5 ${n}$"', "$5 $1$"),
        ('"{{a, b}} {{{n}}}"', "{a, b} {1}"),
        ('"{{1: 5}[n]}}}"', "5}}"),  # a table lookup, and braces that close no literal one
        (r'math "\hat{s}_{${n + 1}}"', MathLabel(r"\hat{s}_{2}")),
        ("board {X, empty, O, n}, 2", BoardLabel("X · | O 1")),
    ],
)
def test_label_compiles_and_round_trips(operands, expected, tmp_path):
    model = compile_labeled_model(operands)
    for suffix in ("json", "mdp"):
        mdpl.save(model, tmp_path / f"model.{suffix}")
    for loaded_model in (model, *map(mdpl.load, tmp_path.iterdir())):
        label = loaded_model.annotations.display_labels[0]
        assert (label, type(label)) == (expected, type(expected))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("{}[a", min_size=1, max_size=8))
def test_text_label_round_trips(text):
    assert compile_label(_format_label(text)) == text


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ("board [1, 2, 3], 2", "3 cells cannot have 2 columns"),
        ("board [[1], [2]], 1", "flat list"),
        ('math "s_{${n"', "unclosed"),
    ],
)
def test_invalid_label_raises_model_error(operands, message):
    with pytest.raises(mdpl.ModelError, match=message):
        compile_labeled_model(operands)


@pytest.mark.parametrize("source", [r"\frac{a}", r"\input{x}", r"a$ \input{x} $b", "x^^5c"])
@pytest.mark.parametrize("function", [mdpl.draw, mdpl.check])
def test_unparsable_math_raises_error_that_names_it(source, function):
    with pytest.raises(mdpl.ModelError) as error:
        function(compile_labeled_model(f'math "{source}"'))
    assert f"`{source}`" in str(error.value)


def test_latex_receives_only_parsed_math():
    assert rb"$\hat{s}_{2}$" in mdpl.draw(
        compile_labeled_model(r'math "\hat{s}_{${n + 1}}"')
    ).render("tex")
    assert convert_math_to_latex(r"\text{\relax 5%}") == r"{$\mbox{\textbackslash{}relax 5\%}$}"


def test_board_label_draws_marks_in_their_cells():
    figure = mdpl.draw(compile_labeled_model("board {X, empty, empty, O}, 2"), show="rewards")
    assert ParsedDiagram(figure).nodes["state0"].lines == ["X", "O"]


def test_symbolic_graph_shows_expressions_as_written(example):
    diagram = ParsedDiagram(mdpl.draw(example("recycling_robot"), symbolic=True))
    expected = [["1 − α"], ["1 − β", "r = −3"], ["α"], ["β", "r = searching"]]
    assert sorted(label.lines for label in diagram.labels) == expected


def test_symbolic_graph_multiplies_draws_and_adds_costs():
    model = mdpl.loads("""
        const p = 0.3
        const fee = 2
        report cost
        terminal both, one, none
        state s
          action go cost fee
            draw a ~ bernoulli(p)
            draw b ~ bernoulli(p / 2)
            when a and b -> both cost 2 * (fee - 1)
            when a or b -> one
            otherwise -> none""")
    assert sorted(
        label.lines for label in ParsedDiagram(mdpl.draw(model, symbolic=True)).labels
    ) == [
        ["(1 − p) × (1 − p/2)", "c = fee"],
        ["(1 − p) × p/2 + p × (1 − p/2)", "c = fee"],
        ["p × p/2", "c = fee + 2 × (fee − 1)"],
    ]


def test_requested_rewards_stay_on_their_outcomes():
    outcomes = "".join(f"0.25 -> end({k}) reward {10 * k} + n\n" for k in range(1, 5))
    model = mdpl.loads(f"state end(k in 1..4)\nterminal\nstate s(n in 1..4)\naction go\n{outcomes}")
    labels = ParsedDiagram(mdpl.draw(model, show="rewards")).labels
    assert len({label.lines[0] for label in labels}) == 16


def test_lookahead_tree_typesets_math_label():
    tikz = mdpl.draw(compile_labeled_model(r'math "\hat{s}_{1}"'), shade="dp").render("tex")
    assert rb"\hat{s}_{1}" in tikz
    assert b"{s(1)}" not in tikz
