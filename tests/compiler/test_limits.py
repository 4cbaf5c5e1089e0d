"""Size limits, at MDPL_SIZE_FACTOR=0.01 so that each is exceeded quickly."""

import pytest

from mdpl.support.errors import NoAnswerError
from tests.compiler.helpers import compile_model, get_error_messages


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setenv("MDPL_SIZE_FACTOR", "0.01")


def repeat_line(line, line_count):
    return "".join(line.format(k=k, next=k + 1) + "\n" for k in range(line_count))


SELF_LOOP_PREFIX = "state s\n -> s reward "
LIMIT_CASES = {
    "states": ("state s(a in 0..10**9, b in 0..10**9)\n terminal", "200,000 states"),
    "filtered": ("state s(a in 0..10**9, b in 0..10**9) if a == b\n terminal", "too many states"),
    "dependent": ("state s(a in 0..10**9, b in 0..a)\n terminal", "too many states"),
    "list parameter states": ("state s(c[900] in 0..9)\n terminal", "200,000 states"),
    "list parameter length": ("state s(c[10**11] in 0..9)\n terminal", "1,000 items"),
    "actions": ("state s\n action a(i in 0..10**6, j in 0..10**6) -> s", "too many actions"),
    "names": ("state s\n action a(k in 0..10**5) -> s", "distinct actions"),
    "pairs": ("state s(n in 0..10**5)\n action a(k in 0..50) -> s(0)", "state-action pairs"),
    "pairs just above limit": ("state s(n in 0..10**4)\n action a(k in 0..120) -> s(0)", "pairs"),
    "lines": ("\n" * 40_000, "lines"),
    "poisson": ("state s\n draw x ~ poisson(1e300)\n -> s", "possible values"),
    "binomial": ("state s\n draw x ~ binomial(10**15, 0.5)\n -> s", "possible values"),
    "geometric": ("state s\n draw x ~ geometric(1e-300)\n -> s", "possible values"),
    "dense": ("state s(n in 0..1999)\n draw x in 0..1999\n -> s((n + x) % 2000)", "outcomes"),
    "draws": (
        "state s\n" + repeat_line("draw x{k} in 0..1", 40) + "-> s reward abs("
        + " + ".join(f"{2**k} * x{k}" for k in range(40)) + ")",
        "too many combinations",
    ),
    "consecutive draws": (
        "state s\n" + repeat_line("draw x{k} in 0..1", 999) + "-> s",
        "200 consecutive draws",
    ),
    "iterated power": (SELF_LOOP_PREFIX + "9**9**9**9", "131,072 bits"),
    "range end": ("state s(n in 0..9)\n -> s(n) reward len(0..2**50 * n)", "2^53"),
    "comb": (SELF_LOOP_PREFIX + "comb(10**15, 10**14)", "16,384 bits"),
    "range": (SELF_LOOP_PREFIX + "sum(0..10**11)", "items"),
    "nested": (
        SELF_LOOP_PREFIX + "sum(i * j * k for i in 0..999 for j in 0..999 for k in 0..999)",
        "steps",
    ),
    "doubling": (
        "const a0 = [1]\n" + repeat_line("const a{next} = [a{k}, a{k}]", 80)
        + SELF_LOOP_PREFIX + "len(a80)",
        "items",
    ),
    "lets": (
        "state s(n in 0..1)\n let a0 = 1 / n\n" + repeat_line("let a{next} = a{k} + a{k}", 50)
        + "-> s(n) reward a50 if n else 0",
        "steps",
    ),
    "unbounded search": (
        "keep reachable\nstart s(0)\nstate s(n in 0..10**15)\n -> s(n + 1)",
        "0 states",
    ),
    "aperiodic search": (
        "keep reachable\nstart s(1)\nstate s(n in 0..10**12)\n -> s((n * 1001 + 7) % 999999999989)",
        "iterations",
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", LIMIT_CASES)
def test_error_names_exceeded_limit(case):
    source_text, expected_text = LIMIT_CASES[case]
    assert expected_text in get_error_messages(source_text)[0]


@pytest.mark.parametrize(
    ("source_text", "choice_count"),
    [
        ("state s(n in 0..99999)\n action a(k in 1..(900 if n < 300 else 1)) -> s(0)", 369_700),
        ("state s(n in 0..49)\n action a(i in 0..999, j in 0..99) if i < 90 -> s(0)", 450_000),
        ("state s(a in 0..2999, b in 0..2999) if a < 50\n -> s(0, 0)", 150_000),
    ],
)
def test_projection_from_large_first_batches_does_not_reject_model(source_text, choice_count):
    assert compile_model(source_text).tensors.choice_count == choice_count


def test_shared_distributions_count_once_toward_outcome_limit():
    # Unshared, there would be 5,000 × 20 × 100 outcomes, and the limit is 3,000,000.
    source_text = """state stock(n in 0..4999)
        action order(k in 0..19)
          let shelf = n + k
          draw demand in 0..99
          -> stock(clamp(shelf - demand, 0, 4999))"""
    assert compile_model(source_text).tensors.choice_count == 100_000


def test_unbounded_fractions_are_converted_to_floats():
    # a = a² + 1/8 converges to (1 - √½) / 2.
    steps = repeat_line("const a{next} = a{k} * a{k} + 1/8", 100)
    model = compile_model(f"const a0 = 1/3\n{steps}{SELF_LOOP_PREFIX}a100")
    assert model.tensors.choice_rewards[0] == pytest.approx((1 - 0.5**0.5) / 2)
    with pytest.raises(NoAnswerError, match="thousands of digits"):
        _ = model.exact


def test_exact_enforces_outcome_limit():
    model = compile_model("state s(n in 0..99)\n draw x in 0..99\n -> s((n + x) % 100)")
    with pytest.raises(NoAnswerError, match="too large for exact arithmetic"):
        _ = model.exact


def test_outcomes_enforces_limit_on_expanded_distributions():
    model = compile_model("state s(n in 0..9999)\n draw x in 0..999\n -> s(x)")
    with pytest.raises(NoAnswerError, match="cannot enumerate the individual outcomes"):
        _ = model.outcomes
