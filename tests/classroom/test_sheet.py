"""`sheet`: rosters, instances, documents and forms."""

import shutil
import subprocess

import pytest

import mdpl
from mdpl.formats.classroom.roster import read_roster
from tests.browser import browser, page  # noqa: F401
from tests.classroom.shop import RANDOM_SHOP_MODEL, SHOP_MODEL

MARKUP_NAME = r"<img src=x onerror=alert(1)> \input{x} $5 & 10%"


def get_rents(students, **options):
    models = mdpl.sheet(mdpl.loads(RANDOM_SHOP_MODEL), students, **options).models
    return [model.random_constants.values["rent"] for model in models.values()]


def test_instance_depends_only_on_the_id_and_the_seed():
    first, second = get_rents(["007", "Ab"])
    assert first != second
    assert get_rents(["aB", "other", 7.0])[::2] == [second, first]
    assert get_rents(["007", "Ab"], seed=1) != [first, second]


@pytest.mark.parametrize(
    "text",
    [
        "id,name\nab,A One\n007,B Two\n",
        "\ufeffClass\r\n\r\nFirst name;Last name;Student ID\r\nA;One;ab\r\n;;\r\nB;Two; 007\r\n",
        'Student\tID\tEmail\n"A One"\tab\ta@example.org\nPoints Possible\t\t\nB Two\t007\t\n',
        "id,name\nab,A One\n007,B Two\nTotal,2\n",
        "name,id\nA One,ab\nB Two,007\nTotal students:,2\n",
    ],
)
def test_roster_layouts_give_the_same_students(tmp_path, text):
    (tmp_path / "roster.csv").write_text(text, encoding="utf-8")
    students = read_roster(tmp_path / "roster.csv").students
    assert [student[:2] for student in students] == [("ab", "A One"), ("007", "B Two")]


def test_roster_keeps_student_whose_id_is_a_summary_label():
    assert read_roster({"sum": "A Sum"}).students[0].id == "sum"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ab\ncd\n", "no column `id`"),
        ("id\n", "no students"),
        ("id\n7\n007\n", "duplicates"),
        ("id,name\n1,One, A\n", "3 cells"),
        ("id\n1.23457E+11\n", "rounded to scientific notation"),
    ],
)
def test_invalid_roster_is_rejected(tmp_path, text, message):
    (tmp_path / "roster.csv").write_text(text)
    with pytest.raises(mdpl.ModelError, match=message):
        read_roster(tmp_path / "roster.csv")


def test_completed_forms_are_graded_and_never_overwritten(tmp_path):
    model, ids = mdpl.loads(RANDOM_SHOP_MODEL), ["../up", "CON", "a b/c", "=1+1", "-rf", "Łu"]
    handouts = mdpl.sheet(model, ids, ask="v", states="b")
    paths = handouts.save(tmp_path, "markdown")
    assert handouts.save(tmp_path, "markdown") == paths
    stems = ["%2E.%2Fup", "%43ON", "a%20b%2Fc", "%3D1+1", "%2Drf", "Łu"]
    for stem, instance in zip(stems, handouts.models.values(), strict=True):
        value = 2 * instance.random_constants.values["rent"]  # rent / (1 - 0.5)
        assert f"| v(b) | {value}" in (tmp_path / f"solutions/{stem}.md").read_text("utf-8")
        form = tmp_path / f"forms/{stem}.txt"
        form.write_text(form.read_text("utf-8").rstrip() + f" {value}", "utf-8")
    grades = mdpl.grade(model, [tmp_path / "forms", tmp_path / "form.csv"], states="b").grades
    assert {key: grade.score for key, grade in grades.items()} == dict.fromkeys(ids, 1)
    with pytest.raises(mdpl.MdplError, match="not a blank form"):
        handouts.save(tmp_path)


def test_sheet_has_the_inputs_and_only_the_solution_has_the_answers(tmp_path):
    handouts = mdpl.sheet(mdpl.loads(SHOP_MODEL), ["1"], ask="v,policy,sweep:2", policy="uniform")
    handouts.save(tmp_path, "markdown")
    problem, solution = (
        (tmp_path / d / "1.md").read_text("utf-8") for d in ("sheets", "solutions")
    )
    assert "| a | go | 0.5 | 2 | b |" in problem and "4.83" not in problem
    assert "| v(a) | 4.8333 |" in solution  # 29/6
    assert "v(c) = 1 + 0.5 × 4 = 3" in solution  # sweep 2


@pytest.fixture(scope="module")
def markup_handouts():
    title = MARKUP_NAME.replace("\\input{x}", "")
    model = mdpl.loads(f'title "{title}"\n{SHOP_MODEL}  label "{title}"\n')
    return mdpl.sheet(model, {"1": MARKUP_NAME}, ask="v,q,policy,sweep:2")


def test_html_escapes_names_and_fits_narrow_viewport(markup_handouts, tmp_path, page):  # noqa: F811
    page.set_viewport_size({"width": 390, "height": 800})
    for path in markup_handouts.save(tmp_path)[:2]:
        page.goto(path.as_uri())
        assert page.inner_text("h2") == f"{MARKUP_NAME} (1)"
        assert (page.locator("img").count(), page.locator("svg").count()) == (0, 1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on the PATH")
def test_latex_solution_compiles(markup_handouts, tmp_path):
    solution = markup_handouts.save(tmp_path, "latex")[1]
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", solution]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert process.returncode == 0, process.stdout


def test_help_groups_every_command(run):
    output = run("--help").output
    assert output.index("Teach a class:") < output.index("  sheet ") < output.index("  grade ")
