"""Tabulates compiled models, and evaluates expressions in Python as a reference."""

import math
import re
from collections import Counter
from fractions import Fraction

import pytest

from mdpl.frontends.mdp.loader import compile_text
from mdpl.support.errors import ModelError


def compile_model(source_text, **constants):
    return compile_text(source_text, "test.mdp", constants)


def get_error_messages(source_text):
    with pytest.raises(ModelError) as exception_info:
        compile_model(source_text)
    return [diagnostic.message for diagnostic in exception_info.value.diagnostics]


def iterate_choices(model):
    for state, name in enumerate(model.states):
        for choice in model.tensors.rows(state):
            yield (name, model.get_action_name(choice)), choice


def tabulate_choices(model):
    """Map (state, action) to (expected reward, {successor: probability}), in choice order."""
    tensors, table = model.tensors, {}
    for key, choice in iterate_choices(model):
        probabilities = Counter()
        for successor, probability in zip(*tensors.get_distribution(choice), strict=True):
            probabilities[model.states[successor]] += probability
        table[key] = tensors.choice_rewards[choice], dict(probabilities)
    return table


def tabulate_outcomes(model):
    """Map (state, action) to [(successor, probability, reward)]."""
    return {
        key: [(model.states[x], p, reward) for x, p, reward in model.outcomes.list_outcomes(choice)]
        for key, choice in iterate_choices(model)
    }


def evaluate_in_python(expression, **variables):
    """Evaluate `expression` with `eval`, with every number converted to a Fraction."""
    rational_expression = re.sub(r"(?<![\w.])\d+(\.\d+)?", r"F('\g<0>')", expression)
    namespace = {
        "F": Fraction,
        "floor": lambda x: Fraction(math.floor(x)),
        "ceil": lambda x: Fraction(math.ceil(x)),
        "round": lambda x: Fraction(round(x)),
        "clamp": lambda x, low, high: min(max(x, low), high),
        "prod": math.prod,
    }
    return eval(
        rational_expression,
        namespace | {name: Fraction(value) for name, value in variables.items()},
    )
