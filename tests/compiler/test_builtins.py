"""Checks slices, grids and the further distributions against Python, SciPy and FLINT."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from flint import arb, ctx
from pytest import approx
from scipy import stats

import mdpl
from mdpl.compiler.evaluation import balls


def compute_rewards(expression, domain="0..0", prefix="", exact=False):
    model = mdpl.loads(f"{prefix}\nstate s(i in {domain})\n reward {expression}\n -> s(i)")
    return (model.exact if exact else model).tensors.choice_rewards.tolist()


def compute_distribution(draw, max_value, value="k"):
    text = f"state s(i in 0..{max_value - 1})\n draw k ~ {draw}\n -> s({value})"
    return mdpl.loads(text).tensors.transition_matrix.toarray()


@pytest.mark.parametrize(
    ("name", "expected"), [("sin", np.sin), ("cos", np.cos), ("normal_cdf", stats.norm.cdf)]
)
def test_function_matches_scipy(name, expected):
    actual = compute_rewards(f"{name}(i / 3)", "-60..60")
    assert actual == approx(expected(np.arange(-60, 61) / 3), rel=1e-12, abs=0)


def test_normal_cdf_difference_does_not_cancel():
    [actual] = compute_rewards("normal_cdf(11) - normal_cdf(10)")
    assert actual == approx(stats.norm.sf(10) - stats.norm.sf(11), rel=1e-12, abs=0)


def test_normal_cdf_ball_encloses_true_value():
    x = np.random.default_rng(0).uniform(-40, 8, 3000)
    midpoints, radii = balls.compute_normal_cdf(balls.Ball(x, balls.ZERO_RADIUS))
    with ctx.workprec(200):
        for argument, midpoint, radius in zip(x, midpoints, radii, strict=True):
            assert abs((-arb(argument) / arb(2).sqrt()).erfc() / 2 - midpoint) < radius


@pytest.mark.parametrize(
    ("text", "items"),
    [("[1, 2, 4, 8]", [1, 2, 4, 8]), ("[[1, 2, 4, 8], [0]][i // 9]", [1, 2, 4, 8]), ("[]", [])],
)
def test_slice_matches_python(text, items):
    for bounds in ("1:", ":-1", "i - 4:", ":i - 4", "i - 5:i - 2", ":", "3:1"):
        expected = [sum(eval(f"{items}[{bounds}]", {"i": i})) for i in range(9)]
        assert compute_rewards(f"sum({text}[{bounds}])", "0..8") == expected


def test_slice_and_concatenation_shift_a_pipeline():
    text = "state s(p[3] in 0..1)\n action order(k in 0..1) -> s(p[1:] + [k]) reward p[0]"
    result = mdpl.solve(mdpl.loads(text), gamma=0.5)
    assert result.value("s([0, 0, 0])") == approx(0.5**3 / (1 - 0.5))


def test_linspace_is_exact():
    expected = [Fraction(-1, 2) + Fraction(i, 2) for i in range(4)]
    assert compute_rewards("linspace(-0.5, 1, 4)[i]", "0..3", exact=True) == expected
    assert compute_rewards("linspace(0, i, 3)[1]", "0..2") == [0, 0.5, 1]


@pytest.mark.parametrize("scale", ["1", "sqrt(2)", "(i + 1)"])
def test_interpolate_matches_numpy(scale):
    points = [0, 0.5, 2, 3, 7]
    draw = f"interpolate([p * {scale} for p in {points}], (i - 2) / 2 * {scale})"
    x = (np.arange(20) - 2) / 2
    expected = np.column_stack([np.interp(x, points, unit) for unit in np.eye(5)])
    assert compute_distribution(draw, 20)[:, :5] == approx(expected, abs=1e-14)


def test_hypergeometric_matches_scipy():
    expected = stats.hypergeom.pmf(np.arange(13), 12, np.arange(13)[:, None], 7)
    assert compute_distribution("hypergeometric(12, i, 7)", 13) == approx(expected, abs=1e-14)


@pytest.mark.parametrize("probability", [0.02, 0.6, 1])
def test_negative_binomial_matches_scipy(probability):
    actual = compute_distribution(f"negative_binomial(i / 4, {probability})", 30, "min(k, 29)")
    expected = stats.nbinom.pmf(np.arange(29), np.arange(1, 30)[:, None] / 4, probability)
    assert actual[1:, :29] == approx(expected, abs=1e-13)
    assert actual[0, 0] == 1


def test_multinomial_matches_scipy():
    actual = compute_distribution("multinomial(i % 5, [0.2, 0.3, 0, 0.5])", 25, "5 * k[0] + k[1]")
    for n, a, b in product(range(5), repeat=3):
        expected = stats.multinomial.pmf([a, b, n - a - b], n, [0.2, 0.3, 0.5]) if a + b <= n else 0
        assert actual[n, 5 * a + b] == approx(expected, abs=1e-14)


@pytest.mark.parametrize(
    ("draw", "value", "mean"),
    [
        ("hypergeometric(10, 3, 4)", "k", Fraction(6, 5)),
        ("multinomial(7, [1/3, 2/3])", "k[1]", Fraction(14, 3)),
        ("interpolate(linspace(0, 1, 4), 0.4)", "k", Fraction(6, 5)),
        ("negative_binomial(2000, 0.25)", "k", 6000.0),
        ("hypergeometric(1000000, 300000, 20000)", "k", 6000.0),
        ("multinomial(120, [0.001, 0.499, 0.5])", "k[0]", 0.12),
    ],
)
def test_mean_of_draw_matches_formula(draw, value, mean):
    model = mdpl.loads(f"terminal t\nstate s\n draw k ~ {draw}\n -> t reward {value}")
    result = mdpl.solve(model, gamma=1, exact=isinstance(mean, Fraction))
    assert abs(result.value("s") - mean) <= result.error_bound < 1e-6


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        ("interpolate([0, 1, 1], 0)", "strictly increasing"),
        ("interpolate([0, i], 0)", "strictly increasing"),
        ("interpolate([0], 0)", "at least 2 points"),
        ("interpolate([[0], 1, 2], 0)", "increasing numbers"),
        ("interpolate(linspace(0, 1, i + 2), 0)", "depends on the state"),
        ("hypergeometric(3, 4, 1)", r"got \(3, 4, 1\)"),
        ("negative_binomial(-1, 0.5)", "r >= 0"),
        ("multinomial(2, [0.5, 0.4])", "sum to 0.9"),
        ("multinomial(2, [])", "sum to 0"),
        ("multinomial(1000, [0.1 for j in 1..10])", "possible values"),
    ],
)
def test_invalid_arguments_raise(draw, message):
    with pytest.raises(mdpl.ModelError, match=message):
        compute_distribution(draw, 2, "0")


def test_user_definitions_shadow_builtins():
    prefix = "def sin(x) = 2 * x\nconst cos = 3\ndef linspace(x) = x"
    assert compute_rewards("sin(cos) + linspace(1)", prefix=prefix) == [7]


@pytest.mark.parametrize(
    ("file_content", "expression", "expected"),
    [
        ("0.5\n2\n", "sum(x)", "5/2"),
        ("\ufeffdemand\r\n0.5\r\n2\r\n\r\n", "sum(x)", "5/2"),
        ("weekly demand\n0.5\n2\n", "sum(x)", "5/2"),
        ("a;b\n1;0,25\n3;4\n", "x[0][1]", "1/4"),
        ("month,demand\nJan,0.5\nFeb,2\n", "sum(x)", "5/2"),
        ("Jan,0.5\nFeb,2\n", "sum(x)", "5/2"),
        ("0.5\r\r\n1\r\r\n1\r\r\n", "sum(x)", "5/2"),
        (",0,1\n0,5,6\n1,7,8\n", "x[1][0]", "7"),
    ],
)
def test_set_reads_constant_from_file(run, tmp_path, file_content, expression, expected):
    (path := tmp_path / "x.csv").write_bytes(file_content.encode())
    text = f"const x = []\nstart s\nstate s\n -> s reward {expression}"
    result = run("solve", "-", "--gamma", 0, "--exact", "--set", f"x=@{path}", input=text)
    assert f"Start value: {expected}\n" in result.stdout, result.stderr


def test_list_constant_takes_one_row_and_rejects_a_table(tmp_path):
    text, path = "const x = [0, 0]\ngamma 0\nstate s\n -> s reward x[1]", tmp_path / "x.csv"
    path.write_text("3,4,5\n")
    assert mdpl.solve(mdpl.loads(text, {"x": path})).value("s") == 4
    path.write_text("age,risk\n60,0.1\n61,0.2\n")
    with pytest.raises(mdpl.OptionError, match="a list of numbers, to a table of 2 columns"):
        mdpl.loads(text, {"x": path})


@pytest.mark.parametrize(
    ("file_content", "message"),
    [
        ("", "no numbers"),
        ("1\nabc\n", "`abc`"),
        ("NA\n1\n", "`NA`"),
        ("1\n2\n\n4\n5", "row 4: .* gap"),
    ],
)
def test_invalid_constant_file_raises(tmp_path, file_content, message):
    (path := tmp_path / "x.csv").write_text(file_content)
    with pytest.raises(mdpl.ModelError, match=message):
        mdpl.loads("const x = []\nterminal t", {"x": path})


def test_multinomial_rescales_rounded_probabilities():
    model = mdpl.loads("state s\ndraw k ~ multinomial(6, [0.333, 0.333, 0.333])\n-> s reward k[0]")
    assert model.tensors.choice_rewards[0] == pytest.approx(6 / 3)
    assert any("rescaled" in str(note.message) for note in model.notes)
