"""Checks the error bound from source text to solution, against an independent interpreter.

`python -m tests.pipeline.differential START STOP` checks the programs with those seeds.
"""

import math
import sys
from collections import Counter
from fractions import Fraction

import pytest

import mdpl
from mdpl.compiler.evaluation.budget import Budget
from tests.compiler.tiny_batches import patch_constants
from tests.pipeline.generator import generate_program
from tests.pipeline.interpreter import interpret_program
from tests.solvers import oracle

ORACLE_RTOL = Fraction(1, 10**45)  # times the largest value: the interpreter's own error


def compute_expected_values(source_text, criterion):
    """Return the optimal values, or None if they are undefined."""
    model, (keyword, _, argument) = interpret_program(source_text), criterion.partition(" ")
    if keyword == "horizon":
        return oracle.run_backward_induction(model, 1, [0] * len(model), int(argument))
    gamma = Fraction(argument) if keyword == "gamma" else None
    return oracle.compute_optimal_values(oracle.enumerate_chains(model), gamma)


def limit_fractions(monkeypatch):
    """Make the float pass approximate every long fraction, as it does in a large batch."""
    has_capacity = Budget.has_rational_capacity
    monkeypatch.setattr(
        Budget,
        "has_rational_capacity",
        lambda budget, *arguments: budget.is_exact and has_capacity(budget, *arguments),
    )


def check_program(seed):
    """Assert the bound for the program of `seed`, and return the kind of its result."""
    declarations = generate_program(seed)
    source_text = "\n".join(declarations)
    expected_values = compute_expected_values(source_text, declarations[2])
    with pytest.MonkeyPatch.context() as monkeypatch:
        if seed % 2:
            limit_fractions(monkeypatch)
        if seed % 3 == 0:
            patch_constants(monkeypatch)
        model = mdpl.loads(source_text)
        try:
            result = mdpl.solve(model)
        except mdpl.NoAnswerError:
            return "undefined" if expected_values is None else "rejected"
    assert expected_values is not None, source_text
    magnitude = max(abs(value) for value in expected_values if abs(value) != math.inf)
    assert result.error_bound >= max(result.errors)
    for value, error, expected in zip(result.values, result.errors, expected_values, strict=True):
        if math.inf in (abs(value), abs(expected)):
            assert value == expected, source_text
        else:
            assert abs(Fraction(value) - expected) <= Fraction(error) + ORACLE_RTOL * magnitude, (
                source_text
            )
    return (
        "solved" if result.error_bound <= 1e-6 * max(magnitude, 1) else "solved with a wide bound"
    )


def main(start, stop):
    result_counts = Counter()
    for seed in range(start, stop):
        try:
            result_counts[check_program(seed)] += 1
        except Exception as error:
            result_counts["failed"] += 1
            print(f"seed {seed}: {type(error).__name__}")
    print(dict(result_counts))
    return bool(result_counts["failed"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
