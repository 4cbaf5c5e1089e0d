import pytest

import mdpl
from tests.browser import browser, page  # noqa: F401

# Renting has the value 1 / (1 - gamma), and selling 8.
LANDLORD_SOURCE = """\
title "</title><b>Rent</b>"
gamma 0.9
start "</script>owner"
state "</script>owner"
  action rent -> "</script>owner" reward 1
  action "<i>sell" -> sold reward 8
terminal sold
"""


@pytest.fixture
def open_page(page, tmp_path):  # noqa: F811
    def open_page(text, **options):
        mdpl.draw(mdpl.loads(text), **options).save(tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    return open_page


def test_page_shows_equations_gammas_and_play_by_keyboard(open_page):
    tab, requests = open_page(LANDLORD_SOURCE), []
    tab.on("request", lambda request: requests.append(request.url))
    assert tab.title() == "</title><b>Rent</b>"
    assert "max(10, 8)" in tab.locator("#equations").inner_text()
    tab.get_by_label("γ").focus()
    for _ in range(4):
        tab.keyboard.press("ArrowLeft")
    assert tab.locator("output").inner_text() == "0.5"
    assert "max(5, 8)" in tab.locator("#equations").inner_text()  # 1 + 0.5 × 8

    tab.get_by_role("button", name="rent").focus()
    for key in ("Enter", "Tab", "Enter"):
        tab.keyboard.press(key)
    assert tab.locator("#position").inner_text() == "The episode ended in sold."
    assert tab.locator("#score").inner_text() == (
        "Your return: 5. Optimal, on average: v*(</script>owner) = 8."
    )
    assert "Its q* is 5; <i>sell has 8." in tab.locator("#log").inner_text()
    tab.locator("[data-state='1']").click()
    assert tab.locator("#equations").inner_text() == "sold is terminal."
    assert not requests


def test_page_selects_grid_cell_by_touch_on_phone(browser, tmp_path):  # noqa: F811
    text = "gamma 0.5\ngrid\n  | S . G |\n  tile G terminal reward 4"
    mdpl.draw(mdpl.loads(text)).save(tmp_path / "page.html")
    with browser.new_context(viewport={"width": 390, "height": 844}, has_touch=True) as context:
        tab = context.new_page()
        tab.goto((tmp_path / "page.html").as_uri())
        tab.locator("[data-state='1']").first.tap()
        assert tab.locator("dt").first.inner_text() == "v*(cell(0, 1))"
        for _ in range(2):
            tab.get_by_role("button", name="right").tap()
        assert tab.locator("#score").inner_text().startswith("Your return: 2.")  # 0.5 × 4
        assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_page_plays_costs_to_horizon_and_compares_policy_with_optimum(open_page):
    text = (
        "horizon 2\nreport cost\nstate a\nfinal cost 5\naction x -> a cost 1\naction y -> a cost 3"
    )
    tab = open_page(text, policy="uniform")
    assert tab.locator("dd").nth(2).inner_text() == "= 9"  # 2 + 2 + 5
    for _ in range(2):
        tab.get_by_role("button", name="y", exact=True).click()
    assert tab.locator("#score").inner_text() == (
        "Your total cost: 11. Optimal, on average: v*(a) = 7."
    )


def test_page_has_no_slider_for_average_reward(open_page):
    tab = open_page("average\nstate a\n  action x -> a reward 3")
    assert tab.get_by_label("γ").is_hidden()
    tab.get_by_role("button", name="x", exact=True).click()
    assert tab.locator("#score").inner_text() == "Your reward per step: 3. Optimal: 3."


def test_draw_command_rejects_blank_page(run, tmp_path):
    result = run("draw", "examples/student.mdp", "--blank", "-o", tmp_path / "page.html")
    assert (result.exit_code, "--blank" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"panels": "2x1"}, "panels"), ({"reach": "done", "horizon": 3}, "step bound")],
)
def test_unsupported_page_raises_option_error_and_notebook_gets_svg(example, options, message):
    figure = mdpl.draw(example("student"), **options)
    with pytest.raises(mdpl.OptionError, match=message):
        figure.render("html")
    assert list(figure._repr_mimebundle_()) == ["image/svg+xml"]
