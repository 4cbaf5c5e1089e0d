"""A reference interpreter for the programs of `generator`, which shares no code with mdpl.

Python evaluates each expression in Fractions. Irrational functions have PRECISION digits, and an
infinite support is truncated where its terms fall below TAIL_WEIGHT.
"""

import math
import re
from collections import defaultdict
from decimal import Context
from fractions import Fraction
from functools import cache
from itertools import count, takewhile

PRECISION = 400
ZERO_THRESHOLD = Fraction(1, 10**330)  # a smaller result of irrational functions is 0
TAIL_WEIGHT = Fraction(1, 10**100)
MIN_TAIL_VALUES = 30  # beyond every threshold of the generator
RESULT_BITS = 400  # longer fractions are rounded, for the speed of the oracle

CONTEXT = Context(prec=PRECISION)


def wrap_decimal_function(function):
    return cache(lambda x: Fraction(function(CONTEXT.divide(x.numerator, x.denominator))))


class Literal(Fraction):
    """A number of the source text. As an exponent, 0.5 does not turn the power into a float."""

    def __rpow__(self, base):
        return FUNCTIONS["sqrt"](base) if self == 0.5 else Fraction.__pow__(base, Fraction(self))


def enumerate_series(get_weight):
    terms = ((k, get_weight(k)) for k in count())
    return dict(takewhile(lambda term: term[0] < MIN_TAIL_VALUES or term[1] > TAIL_WEIGHT, terms))


FUNCTIONS = {
    "Literal": cache(Literal),
    "exp": wrap_decimal_function(CONTEXT.exp),
    "log": wrap_decimal_function(CONTEXT.ln),
    "sqrt": wrap_decimal_function(CONTEXT.sqrt),
    "floor": lambda x: Fraction(math.floor(x)),
    "ceil": lambda x: Fraction(math.ceil(x)),
    "round": lambda x: Fraction(round(x)),
    "comb": lambda n, k: Fraction(math.comb(int(n), int(k))),
    # A distribution is a dict of weights.
    "bernoulli": lambda p: {0: 1 - p, 1: p},
    "binomial": lambda n, p: {
        k: math.comb(int(n), k) * p**k * (1 - p) ** (int(n) - k) for k in range(int(n) + 1)
    },
    "poisson": cache(lambda mean: enumerate_series(lambda k: mean**k / math.factorial(k))),
    "geometric": cache(lambda p: enumerate_series(lambda k: (1 - p) ** k)),
    "s": int,
}


@cache
def compile_expression(text):
    code = re.sub(r"(?<![\w.])\d+(\.\d+)?(e-?\d+)?", r"Literal('\g<0>')", text)
    return compile(code, "<expression>", "eval"), set(re.findall(r"\b([ijknp]|scale|end)\b", text))


@cache
def evaluate_cached_code(code, bindings):
    return eval(code, FUNCTIONS, dict(bindings))


def evaluate_expression(text, variables):
    code, names = compile_expression(text)
    return evaluate_cached_code(code, tuple((name, variables[name]) for name in names))


def evaluate_reward(text, variables):
    keyword, reward_term = text.split(maxsplit=1)
    return evaluate_expression(reward_term, variables) * (1 if keyword == "reward" else -1)


def enumerate_weights(name, text, variables):
    if text.startswith("~"):
        return evaluate_expression(text[2:], variables)
    low, high, weight = re.fullmatch(r"in (\d+)\.\.(\d+)(?: weight (.*))?", text).groups("1")
    values = map(Fraction, range(int(low), int(high) + 1))
    return {k: evaluate_expression(weight, variables | {name: k}) for k in values}


def enumerate_paths(lines, variables):
    """Yield (weight, successor, reward) for each path through the body `lines`."""
    if not lines or lines[0] == "otherwise":
        return
    (keyword, _, text), remaining_lines = lines[0].partition(" "), lines[1:]
    if keyword == "let":
        name, expression = text.split(" = ")
        value = evaluate_expression(expression, variables)
        yield from enumerate_paths(remaining_lines, variables | {name: value})
    elif keyword in ("reward", "cost"):
        reward_term = evaluate_reward(lines[0], variables)
        yield from (
            (w, s, r + reward_term) for w, s, r in enumerate_paths(remaining_lines, variables)
        )
    elif keyword == "when":
        start = (
            0 if evaluate_expression(text, variables) else remaining_lines.index("otherwise") + 1
        )
        yield from enumerate_paths(remaining_lines[start:], variables)
    elif keyword == "draw":
        name, distribution = text.split(maxsplit=1)
        for drawn_value, weight in enumerate_weights(name, distribution, variables).items():
            paths = (
                enumerate_paths(remaining_lines, variables | {name: Fraction(drawn_value)})
                if weight
                else ()
            )
            yield from ((weight * w, s, r) for w, s, r in paths)
    else:
        outcome = re.fullmatch(r"(?:(.+) )?-> (.+?)(?: ((?:reward|cost) .+))?", lines[0])
        if probability := evaluate_expression(outcome[1] or "1", variables):
            reward = evaluate_reward(outcome[3], variables) if outcome[3] else 0
            yield probability, evaluate_expression(outcome[2], variables), reward
        yield from enumerate_paths(remaining_lines, variables)


def round_fraction(x):
    if x.denominator.bit_length() <= RESULT_BITS:
        return x
    unit = Fraction(2) ** (x.numerator.bit_length() - x.denominator.bit_length() - RESULT_BITS // 2)
    return round(x / unit) * unit


def evaluate_action(lines, variables):
    """Return the outcomes (probability, successor, mean reward) of the body `lines`."""
    weights, weighted_reward = defaultdict(Fraction), Fraction(0)
    for weight, successor, reward in enumerate_paths(lines, variables):
        weights[successor] += weight
        weighted_reward += weight * reward
    mean = weighted_reward / sum(weights.values())
    mean = 0 if abs(mean) < ZERO_THRESHOLD * variables["scale"] else round_fraction(mean)
    weights = {successor: round_fraction(weight) for successor, weight in weights.items()}
    return [(weight / sum(weights.values()), s, mean) for s, weight in weights.items()]


def interpret_program(source_text):
    """Return the model in the form of `tests.solvers.oracle`. Its last state is `end`."""
    constants = {k: Fraction(v) for k, v in re.findall(r"const (\w+) = (.*)", source_text)}
    state_count = int(constants["size"]) + 1
    variables = constants | {"end": state_count}
    bodies = [
        [line.strip() for line in body.splitlines()]
        for body in re.findall(r"  action \w+\n((?:    .*\n)+)", source_text)
    ]
    states = [
        [evaluate_action(lines, variables | {"n": Fraction(n)}) for lines in bodies]
        for n in range(state_count)
    ]
    evaluate_cached_code.cache_clear()
    return [*states, []]
