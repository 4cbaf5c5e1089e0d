"""Lexical variants, naming rules and statement order do not change the compiled model."""

from unicodedata import normalize

import pytest

import mdpl
from tests.frontends.mdp.helpers import collect_errors, compile_transitions

CANONICAL_SOURCE = """\
gamma 0.9
start s(0)
state s(n in 0..2)
  action "go on" if n <= 1 reward 10
    0.5 -> s(n + 1) reward -2 * n
    0.5 -> café
  action stay
    when n >= 1 -> s(n)
    when n != 1 -> café
    otherwise -> s(0)
terminal café
policy p
  in * take stay
"""


@pytest.mark.parametrize(
    ("canonical", "variant"),
    [
        ("->", "→"),
        ("->", "–>"),
        (" -> ", "->"),
        ("-2", "−2"),
        ("-2", "–2"),
        (" * n", " × n"),
        ("<=", "≤"),
        (">=", "≥"),
        ("!=", "≠"),
        ('"go on"', "“go on”"),
        ('"go on"', '“go on"'),
        ('"go on"', "‘go on’"),
        ('"go on"', "'go on'"),
        ("café", '"café"'),
        ("terminal café", normalize("NFD", "terminal café")),
        ("  ", "\t"),
        ("  ", ""),
        (" reward ", "\u00a0reward\u202f"),
        ("  action", "\u200b action"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "\v"),
        ("\n", "  # it's (a \" comment\n\n"),
        ("gamma", "\ufeffgamma"),
        ("take stay\n", "take stay"),
        ("0.5", ".5"),
        ("0.5", "½"),
        (" * n", "·n"),
        ("->", "\uf0e0"),
        ("0.5", "5e-1"),
        ("10", "+10"),
        ("10", "10."),
        ("gamma", "gamma ="),
        ("gamma", "gamma:"),
        ("gamma", "discount"),
        ("gamma ", "γ="),
        ("0..2)", "0..2):"),
        ("action stay", "action stay:"),
        ("policy p", "policy p:"),
        ("when n >= 1", "when n >= 1:\n"),
        ("otherwise", "otherwise:\n"),
        ("state", "STATE"),
        ("action", "Action"),
        (" in ", " IN "),
        ("reward -2", "cost 2"),
        ("(n + 1)", "(  # a bracket is open\n\n n\n + 1)"),
    ],
)
def test_lexical_variant_compiles_to_same_model(canonical, variant):
    assert canonical in CANONICAL_SOURCE
    text = CANONICAL_SOURCE.replace(canonical, variant)
    assert compile_transitions(text) == compile_transitions(CANONICAL_SOURCE)
    assert mdpl.loads(text).default_objective == mdpl.loads(CANONICAL_SOURCE).default_objective


@pytest.mark.parametrize(
    "name",
    ["start", "draw", "reward", "if", "in", "terminal", "take", "γ", "7", "-1", "घर", "家", "дом"],
)
def test_keyword_or_integer_is_valid_state_and_action_name(name):
    text = f"""
        start {name}
        state {name}
          action {name} -> {name} reward 1
          action other -> "{name}"
        policy {name}
          in {name} take {name}
        """
    assert compile_transitions(text) == {
        (name, name): ({name: 1}, 1),
        (name, "other"): ({name: 1}, 0),
    }


@pytest.mark.parametrize("name", ["a # b", "x<3 & y", r"\nu", "50%_$", "(", "a → b", "it's", "“a”"])
def test_quoted_name_is_preserved_verbatim(name):
    assert mdpl.loads(f'state "{name}"\n  -> "{name}"').states == [name]


@pytest.mark.parametrize(
    "name", ["slip", "cost", "reward", "weight", "any", "state", "sum", "लागत"]
)
def test_unreserved_keyword_is_valid_constant_name(name):
    text = f"const {name} = 1\nstate s\n  action a reward {name}\n    ({name}) -> s cost {name} * 3"
    assert compile_transitions(text) == {("s", "a"): ({"s": 1}, -2)}


def test_keyword_does_not_match_identifier_prefix():
    assert compile_transitions("const rewardx = 1\nstate s\n  rewardx -> s") == {
        ("s", None): ({"s": 1}, 0)
    }
    assert collect_errors("const x = 1\nstate s\n  -> s rewardx")


def test_top_level_statements_are_order_independent():
    text = "state s\n  -> t reward f(b)\nconst b = a + 1\ndef f(x) = a * x\nterminal t\nconst a = 2"
    assert compile_transitions(text) == {("s", None): ({"t": 1}, 6)}


def test_terminal_statement_declares_or_marks_state():
    model = mdpl.loads(
        """
        terminal new, marked, s(1, false)
        state s(n in 0..1, b in {false, true})
          terminal if n == 0 and b
          -> new
        state marked
          action unused -> new
        """
    )
    terminal_states = [
        name
        for name, is_terminal in zip(model.states, model.tensors.terminal_mask, strict=True)
        if is_terminal
    ]
    assert terminal_states == ["new", "s(0, true)", "s(1, false)", "marked"]


def test_family_of_terminal_members_requires_no_action():
    assert mdpl.loads("state end(k in 0..1)\nterminal end(0), end(1)").tensors.terminal_mask.all()


def test_state_attributes_may_follow_actions():
    model = mdpl.loads('state s(n in 1..1)\n action a -> s(n)\n label "{ {1: 5}[n] }}"\n at n, -2')
    assert (model.annotations.display_labels, model.annotations.positions) == (
        {0: "5}"},
        {0: (1, -2)},
    )


def test_terminal_statement_warns_if_parameter_shadows_symbol():
    model = mdpl.loads("state light(on in {on, off})\n-> light(off)\nterminal light(on)")
    assert "`on` here is the parameter of `light`, not the symbol" in str(model.notes[0])
