"""With no options, Q-learning ends with an optimal greedy policy."""

import pytest

import mdpl
from benchmarks.learning_models import generate_model

ANNUITY_MODEL = """
gamma 0.999
start s
terminal end
state s
  action cash -> end reward 900
  action keep -> t reward 1
state t
  -> t reward 1
"""
CHAIN_MODEL = """
gamma 0.99
start s(0)
state s(n in 0..20)
  terminal if n == 20
  action quit -> s(20) reward 1
  action on -> s(n + 1) reward 100 if n == 19 else 0
"""
LOTTERY_MODEL = """
gamma 1
start s
terminal end
state s
  action safe -> end reward 1
  action ticket
    0.001 -> end reward 2000
    0.999 -> end
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ANNUITY_MODEL, 1 / (1 - 0.999)),
        (CHAIN_MODEL, 100 * 0.99**19),
        (LOTTERY_MODEL, 0.001 * 2000),
    ],
    ids=["annuity", "chain", "lottery"],
)
def test_q_learning_learns_delayed_sparse_and_rare_rewards(text, expected):
    assert mdpl.learn(mdpl.loads(text)).greedy_start_value == pytest.approx(expected)


# In the last two, the optimal policy depends on states at the end of a long stochastic path.
@pytest.mark.parametrize("seed", [1, 2, 4])
def test_generated_model_is_learned(seed):
    model, optimal_value = generate_model(seed)
    assert mdpl.learn(model).greedy_start_value == pytest.approx(optimal_value)
