"""Compiles source text into plain values that tests can compare."""

from collections import Counter, defaultdict

import pytest

import mdpl


def compile_transitions(text, **constants):
    """Return {(state, action): ({successor: probability}, expected reward)} for `text`."""
    probabilities, rewards = defaultdict(Counter), Counter()
    for state, successor, edge in mdpl.loads(text, constants=constants).graph.edges(data=True):
        choice = state, edge.get("action")
        probabilities[choice][successor] += edge["probability"]
        rewards[choice] += edge["probability"] * edge["reward"]
    return {
        choice: ({name: round(p, 12) for name, p in row.items()}, round(rewards[choice], 12))
        for choice, row in probabilities.items()
    }


def evaluate_expression(expression, definitions="", **constants):
    text = f"{definitions}\nstate s\n  -> s reward {expression}"
    return compile_transitions(text, **constants)["s", None][1]


def collect_errors(text):
    with pytest.raises(mdpl.ModelError) as exception_info:
        mdpl.loads(text)
    return [
        diagnostic
        for diagnostic in exception_info.value.diagnostics
        if diagnostic.severity == "error"
    ]
