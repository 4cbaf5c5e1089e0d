import math
import subprocess
import sys

import pytest

import mdpl
from mdpl.analysis.remarks import diagnose_end_components

ZERO_REWARD_CYCLE_MODEL = """
gamma 1
terminal end
state before
  action on -> here
state here
  action wait -> here
  action go -> end reward 1
  action run -> end reward 1
  action quit -> end
"""


def get_state_names(result, state_mask):
    return [
        name
        for name, is_selected in zip(result.model.states, state_mask, strict=True)
        if is_selected
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tol": 0}, "positive number"),
        ({"tol": math.nan}, "positive number"),
        ({"tol": "1e-6"}, "positive number"),
        ({"gamma": 1.5}, "from 0 to 1"),
        ({"method": "value_iteration"}, "did you mean `value-iteration`"),
        ({"method": None}, "unknown method"),
        ({"sweeps": 3}, "modified-policy-iteration"),
        ({"method": "modified-policy-iteration", "sweeps": 0}, "integer of at least 1"),
        ({"stage": 1}, "requires a finite horizon"),
        ({"horizon": 2, "stage": 3}, "from 0 to 2"),
        ({"horizon": 2, "stage": "last"}, "`all`"),
        ({"horizon": 2, "method": "linear-program"}, 'use method="value-iteration"'),
        ({"average": True, "method": "gauss-seidel"}, 'use method="policy-iteration"'),
        ({"horizon": 10**6, "exact": True}, "horizon of at most"),
    ],
)
def test_solve_rejects_invalid_options(example, options, message):
    with pytest.raises(mdpl.MdplError, match=message):
        mdpl.solve(example("student"), **options)


def test_solve_rejects_path_as_model():
    with pytest.raises(mdpl.OptionError, match=r"mdpl\.load"):
        mdpl.solve("student.mdp")


def test_solve_rejects_rewards_that_could_overflow():
    with pytest.raises(mdpl.NoAnswerError, match="overflow"):
        mdpl.solve(mdpl.loads("state a\n-> a reward 1e308"), gamma=0.9)


def test_modified_policy_iteration_with_one_sweep_equals_value_iteration(example):
    expected = mdpl.solve(example("portals"), method="value-iteration")
    actual = mdpl.solve(example("portals"), method="modified-policy-iteration", sweeps=1)
    assert (actual.iterations, list(actual.values)) == (
        expected.iterations,
        list(expected.values),
    )


def test_solve_warns_when_tolerance_is_unattainable(example):
    [note] = mdpl.solve(example("portals"), tol=1e-30).notes
    assert "exceeds the tolerance of 1e-30" in note.message


@pytest.mark.parametrize(
    ("action", "suboptimal_states", "mistakes"),
    [
        ("go", [], []),
        ("run", [], []),
        *[(a, ["before", "here"], ["here"]) for a in ("wait", "quit")],
    ],
)
def test_evaluate_accepts_ties_and_locates_mistakes(action, suboptimal_states, mistakes):
    result = mdpl.evaluate(mdpl.loads(ZERO_REWARD_CYCLE_MODEL), {"here": action})
    assert get_state_names(result, result.shortfall == 1) == suboptimal_states
    assert get_state_names(result, result.mistakes) == mistakes
    assert result.is_optimal == (not suboptimal_states)


def test_evaluate_succeeds_when_optimum_is_undefined():
    text = "terminal z\nstate a\naction on -> b reward 1\naction exit -> z\nstate b\n-> a reward -1"
    result = mdpl.evaluate(mdpl.loads(text), {"a": "exit"}, gamma=1)
    assert (result.value("b"), result.is_optimal) == (-1, None)
    assert "no optimum to compare with" in result.notes[0].message
    assert not mdpl.evaluate(mdpl.loads(text), {"a": "exit"}, gamma=1, compare=False).notes


def test_diagnose_end_components_names_their_states(example):
    assert diagnose_end_components(example("student")) == ()
    [remark] = diagnose_end_components(mdpl.loads(ZERO_REWARD_CYCLE_MODEL))
    assert (remark.severity, "end component of `here`" in remark.message) == ("remark", True)
    remarks = diagnose_end_components(mdpl.loads("terminal z\nstate a\n-> a cost 1"))
    assert ["from `a`" in remarks[0].message, "is -inf" in remarks[1].message] == [True, True]


def test_solve_imports_no_optional_library_for_small_models():
    program = (
        "import sys, mdpl\n"
        "for name in ('student', 'gambler', 'frozen_lake'):\n"
        "    mdpl.evaluate(mdpl.example(name), gamma=1)\n"
        "print([name for name in ('numba', 'scipy.optimize', 'flint') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_small_models_need_neither_scipy_nor_numba():
    program = (
        "import sys, mdpl\n"
        "for name in ('student', 'cliff', 'forest', 'four_by_three', 'frozen_lake'):\n"
        "    mdpl.check(model := mdpl.example(name))\n"
        "    mdpl.report(mdpl.solve(model))\n"
        "    mdpl.report(mdpl.evaluate(model))\n"
        "mdpl.solve(mdpl.from_arrays([[[0.5, 0.5], [1, 0]]], [1, 2]), gamma=0.9)\n"
        "print([name for name in ('numba', 'scipy') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
