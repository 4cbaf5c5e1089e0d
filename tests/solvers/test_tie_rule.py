"""The first declared tie is selected at every model size, unless it never collects the value."""

import pytest

import mdpl

# Every position can reach `goal` surely, so `step`, `jump` and `back` are all tied.
CORRIDOR_TEMPLATE = """gamma 1
terminal goal
terminal trap
state position(i in 0..{last_position})
  {first_action}
  action step
    when i == {last_position} -> goal reward 1
    when i < {last_position} -> position(i + 1)
  action jump
    when i >= {last_position} - 1 -> goal reward 1
    when i < {last_position} - 1 -> position(i + 2)
  action back -> position(max(i - 1, 0))
  {last_action}
"""
# With this action the exits differ in value, so the end component must be collapsed.
GAMBLE_ACTION = "action gamble\n    0.5 -> goal reward 1\n    0.5 -> trap"


def solve_corridor(last_position, first_action="", last_action="", **options):
    source_text = CORRIDOR_TEMPLATE.format(
        last_position=last_position, first_action=first_action, last_action=last_action
    )
    result = mdpl.solve(mdpl.loads(source_text), **options)
    assert result.values[2:] == pytest.approx(1)
    return [result.action(f"position({i})") for i in range(last_position + 1)]


@pytest.mark.parametrize("options", [{}, {"reach": "goal"}, {"method": "policy-iteration"}])
@pytest.mark.parametrize("last_action", ["", GAMBLE_ACTION])
@pytest.mark.parametrize("last_position", [9, 2_100])
def test_first_tie_is_preferred_to_shorter_path(last_position, last_action, options):
    assert set(solve_corridor(last_position, last_action=last_action, **options)) == {"step"}


@pytest.mark.parametrize("last_action", ["", GAMBLE_ACTION])
@pytest.mark.parametrize("last_position", [9, 2_100])
def test_only_cycle_of_first_ties_is_replaced(last_position, last_action):
    actions = solve_corridor(last_position, "action wait if i == 4 -> position(i)", last_action)
    assert actions.pop(4) in ("step", "jump")
    assert set(actions) == {"step"}


@pytest.mark.parametrize("method", ["auto", "value-iteration", "gauss-seidel"])
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_first_tie_is_selected_although_its_value_converges_slowly(gamma, method):
    # v(slow) = r / (1 − 0.99 γ) = 1 = v(fast).
    model = mdpl.loads(f"""
        terminal done
        state origin
          action first -> slow
          action second -> fast
        state slow
          0.99 -> slow reward 1 - 0.99 * {gamma}
          0.01 -> done reward 1 - 0.99 * {gamma}
        state fast
          1 -> done reward 1""")
    assert mdpl.solve(model, gamma=gamma, method=method).action("origin") == "first"


def test_first_action_with_infinite_value_is_selected():
    model = mdpl.loads("""
        gamma 1
        state s(i in 0..5)
          action step -> s(min(i + 1, 5)) reward 1 if i == 5 else -1
          action jump if i < 5 -> s(5) reward -1""")
    assert {mdpl.solve(model).action(f"s({i})") for i in range(6)} == {"step"}
