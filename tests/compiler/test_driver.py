"""Tests the `ModelSource` of compiled models, and the limits shared by all input formats."""

import pickle
from fractions import Fraction

import pytest

import mdpl
from tests.compiler.helpers import compile_model

ANNUITY = "const income = 1\nconst fee = 0\ngamma 1/2\nstate s\n -> s reward income / 3 - fee"


def test_rebuild_keeps_previous_overrides():
    rebuilt_model = compile_model(ANNUITY, fee=1).source.rebuild({"income": 6})
    assert rebuilt_model.tensors.choice_rewards.tolist() == [1]
    assert rebuilt_model.source.rebuild({"fee": 2}).tensors.choice_rewards.tolist() == [0]


def test_rebuild_of_exact_model_is_exact():
    exact_model = pickle.loads(pickle.dumps(compile_model(ANNUITY, fee=1).exact))
    assert exact_model.source.can_rebuild
    rebuilt_model = exact_model.source.rebuild({"income": 2})
    assert rebuilt_model.tensors.choice_rewards.tolist() == [Fraction(-1, 3)]


def test_exact_model_keeps_objective_and_annotations():
    exact_model = compile_model(f'title "Annuity"\nreport cost\n{ANNUITY}').exact
    assert exact_model.direction.is_minimize
    assert (exact_model.default_objective.gamma, exact_model.annotations.title) == (
        Fraction(1, 2),
        "Annuity",
    )


@pytest.mark.parametrize("statement", ["final reward 1e251", "final cost 1e251"])
@pytest.mark.parametrize("is_exact", [False, True])
def test_solve_raises_when_final_reward_exceeds_limit(statement, is_exact):
    model = compile_model(f"horizon 2\nstate s\n {statement}\n -> s")
    with pytest.raises(mdpl.NoAnswerError, match=r"final reward .* 1e\+250"):
        mdpl.solve(model, exact=is_exact)


def test_solve_accepts_final_reward_at_limit():
    model = compile_model("horizon 2\nstate s\n final reward 1e250\n -> s")
    assert mdpl.solve(model).value("s") == pytest.approx(1e250)


def test_sweep_varies_constant_of_exact_model():
    exact_model = mdpl.loads(ANNUITY).exact
    assert len(mdpl.sweep(exact_model, "income", [3, 6]).points) == 2
