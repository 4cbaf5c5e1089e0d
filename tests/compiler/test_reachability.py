import pytest

from mdpl.analysis.remarks import diagnose_unreachable_states
from tests.compiler.helpers import compile_model, get_error_messages


def find_reachable_states(source_text):
    return compile_model(f"keep reachable\n{source_text}").states


def test_search_finds_deep_chain_in_large_family():
    states = find_reachable_states(
        """start s(0)
        state s(n in 0..10**15)
          terminal if n == 300000
          0.5 -> s(n + 3)
          0.5 -> s(max(n - 3, 0))"""
    )
    assert (len(states), states[-1]) == (100_001, "s(300000)")


def test_search_finds_chain_alternating_between_families():
    states = find_reachable_states(
        """start a(0, 0)
        state a(side in 0..1, n in 0..10**9)
          terminal if n == 5000
          -> b(n)
        state b(n in 0..10**9)
          -> a(n % 2, n + 1)"""
    )
    assert set(states) == {
        "a(0, 0)",
        *(f"b({n})" for n in range(5000)),
        *(f"a({n % 2}, {n + 1})" for n in range(5000)),
    }


def test_unreached_speculative_states_are_discarded_with_their_errors():
    states = find_reachable_states(
        """start s(1)
        state s(n in 0..9972)
          -> s(n * 4 % 9973) reward 1 / n"""
    )
    assert states == [f"s({n})" for n in sorted({pow(4, k, 9973) for k in range(9973)})]


def test_speculation_exceeding_limit_is_rolled_back():
    states = find_reachable_states(
        """start s(0)
        state s(n in 0..10**9)
          terminal if n == 100
          action a(k in 1..(1 if n < 100 else 10**12)) -> s(n + 1)"""
    )
    assert len(states) == 101


@pytest.mark.parametrize(
    ("header", "start_arguments", "successor_arguments", "last_arguments"),
    [
        ("c[40] in 0..9", "[0 for k in 0..39]", "[min(x + 4, 9) for x in c]", str([9] * 40)),
        ("a in 0..10**9, b in 0..a", "0, 0", "min(a + 2, 6), min(b + 1, 3)", "6, 3"),
        ("a in 0..9, b in 0..a", "0, 0", "min(a + 2, 6), min(b + 1, 3)", "6, 3"),
    ],
)
def test_search_does_not_enumerate_family(
    header, start_arguments, successor_arguments, last_arguments
):
    states = find_reachable_states(
        f"start s({start_arguments})\nstate s({header})\n -> s({successor_arguments})"
    )
    assert (len(states), states[-1]) == (4, f"s({last_arguments})")


def test_explicit_states_keep_declaration_order():
    source_text = "start c\nterminal a\nstate b\n -> a\nstate c\n -> a\nstate d(n in 0..3)\n -> b"
    assert find_reachable_states(source_text) == ["a", "c"]


@pytest.mark.parametrize("header", ["(a in 0..9, b in 0..9) if b <= a", "(a in 0..9, b in 0..a)"])
def test_undeclared_reachable_successor_is_reported(header):
    messages = get_error_messages(
        f"keep reachable\nstart s(2, 0)\nstate s{header}\n -> s(a, b + 1)"
    )
    assert messages == ["state `s(2, 2)` has successor `s(2, 3)`, which is not a state"]


def test_start_outside_domain_is_reported():
    messages = get_error_messages("keep reachable\nstart s(-1)\nstate s(n in 0..1)\n -> s(n)")
    assert messages == ["`start` has successor `s(-1)`, which is not a state"]


@pytest.mark.parametrize(
    ("start", "notes"),
    [
        ("start s(4)", ["state `s(0)` (and 3 more) is unreachable from `start`"]),
        ("start\n draw n in [0, 9]\n -> s(n)", []),
        ("", []),
    ],
)
def test_note_counts_unreachable_states(start, notes):
    source_text = f"""{start}
        state s(n in 0..9)
          action wait(k in 0..5)
            draw step in 0..1
            -> s(min(n + step, 9))"""
    assert [
        note.message for note in diagnose_unreachable_states(compile_model(source_text))
    ] == notes
