"""Seeded fuzz inputs from three sources: the grammar, mutated files and a typed template."""

import re
from functools import cache
from pathlib import Path

from mdpl.frontends.mdp.lark_parser import get_lark_parser
from mdpl.frontends.mdp.scopes import DISTRIBUTION_ARITIES, FUNCTION_ARITIES

TEST_DIRECTORY = Path(__file__).parent
SLOW_EXAMPLES = ("car_rental", "tic_tac_toe", "blackjack")
NUMBER_LITERALS = [
    "0",
    "1",
    "1",
    "2",
    "3",
    "0.5",
    ".25",
    "1e308",
    "1e-300",
    "9007199254740993",
    "7",
]
TOKEN_SAMPLES = {
    "NAME": [*"stnkcfxyG", "cell", "row", *FUNCTION_ARITIES, *DISTRIBUTION_ARITIES],
    "NUMBER": NUMBER_LITERALS,
    "STRING": ['"s"', '"a {n} b"', "“t”", '"{"', '""'],
    "ROW": ["| S . G |", "|#.G|", "||", "|1 +|"],
    "TILE": list("SG.1("),
    "ARROW": ["->", "→"],
    "SIGN": list("+-−"),
    "TIMES": ["*", "/", "//", "%"],
    "RELATION": ["==", "!=", "<", "<=", ">", "≥"],
    "_SEPARATOR": ["=", ":"],
    "_RANGE_OPERATOR": [".."],
}
NOISE_TOKENS = [
    *"()[]{}|#\"'“”,:.=~*-%^\\\n\r\t\0\u00a0\u0301¦😀²",
    *("..", "->", "**", "if", "in", "for", "1/0"),
]


@cache
def get_productions():
    productions = {}
    for rule in get_lark_parser().rules:
        productions.setdefault(rule.origin.name, []).append(rule.expansion)
    return {name: sorted(options, key=len) for name, options in productions.items()}


def derive_sentence(rng, symbol, depth_budget):
    """Derive a random sentence from `symbol`, using shortest productions at `depth_budget` 0."""
    if symbol not in get_productions():
        return rng.choice(
            TOKEN_SAMPLES.get(symbol) or [get_lark_parser().get_terminal(symbol).pattern.value]
        )
    options = get_productions()[symbol]
    if depth_budget > 0 and (
        symbol.startswith("in_") or symbol == "top_level" or rng.random() < 0.2
    ):
        production, depth_budget = rng.choice(options), depth_budget - 1
    else:
        production = rng.choice([option for option in options if len(option) == len(options[0])])
    return " ".join(derive_sentence(rng, child.name, depth_budget) for child in production)


def generate_from_grammar(rng):
    return "\n".join(derive_sentence(rng, "statement", 3) for _ in range(rng.randint(1, 8)))


@cache
def load_corpus():
    """Return the mutation corpus: the examples, weighted 8 times, and the diagnostic inputs."""
    examples = [
        path
        for path in TEST_DIRECTORY.parents[2].glob("examples/*.mdp")
        if path.stem not in SLOW_EXAMPLES
    ]
    paths = sorted([*examples * 8, *TEST_DIRECTORY.glob("diagnostics/*.mdp")])
    texts = (re.sub(r"(?m)(^|  )# .*", "", path.read_text(encoding="utf-8")) for path in paths)
    return [text for text in texts if not re.search(r"\d{6}|\*\* *\d\d", text)]


def generate_mutation(rng):
    text = rng.choice(load_corpus())
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        pattern = rng.choice([r".+\n", r"\w+", r"\b[\d.]+", r"[^\w\s]+", r"(?s)."])
        matches, donor_matches = (
            list(re.finditer(pattern, t)) for t in (text, rng.choice(load_corpus()))
        )
        if matches and donor_matches:
            match, donor_text = rng.choice(matches), rng.choice(donor_matches)[0]
            choices = ["", match[0] * 2, rng.choice(matches)[0], donor_text, donor_text + match[0]]
            replacement = rng.choice(
                [*choices, rng.choice(NOISE_TOKENS), generate_expression(rng, ["1", "2"], 2)]
            )
            text = text[: match.start()] + replacement + text[match.end() :]
    return text


def generate_expression(rng, names, depth=2):
    """Return a random expression over `names` that resolves but may be ill-typed."""
    if depth == 0 or rng.random() < 0.3:
        return rng.choice([*names * 4, *NUMBER_LITERALS, "true", "-1"])
    first_operand, second_operand, third_operand = (
        generate_expression(rng, names, depth - 1) for _ in range(3)
    )
    operator = rng.choice(
        [*TOKEN_SAMPLES["TIMES"], *TOKEN_SAMPLES["RELATION"], *"+-", "**", "..", "and", "in"]
    )
    function, (min_arity, _) = rng.choice(list(FUNCTION_ARITIES.items()))
    element = generate_expression(rng, [*names, "i"], depth - 1)
    templates = [
        f"({first_operand} {operator} {second_operand})",
        f"{function}({', '.join([first_operand, second_operand, third_operand][:min_arity])})",
    ] * 4
    templates += [
        f"({first_operand} if {second_operand} else {third_operand})",
        f"(not {first_operand})",
        f"-{first_operand}",
        f"[{first_operand}, {second_operand}]",
        "[]",
        f"{first_operand}[{second_operand}]",
    ]
    templates += [
        f"{{{first_operand}: {second_operand}, {third_operand}: 1}}",
        f"{{{first_operand}, {second_operand}}}",
        f"[{element} for i in {first_operand}]",
    ]
    return rng.choice(
        [
            *templates,
            f"{rng.choice(['sum', 'min', 'any'])}({element} for i in 0..2 if {first_operand})",
        ]
    )


# A valid model. Each «expression» may be replaced by a random one over the names in scope.
TEMPLATE = [
    ("", "const c = «[1, 2]»\ngamma «0.5»\nhorizon «3»"),
    ("c", "def f(a) = «0»\nterminal done"),
    (
        "c worn",
        "start\n «1» -> s(«0», «good»)\nstate s(n in «0..2», m in «{good, worn}») if «true»",
    ),
    ("c worn n m f(n)", ' let w = «n»\n terminal if «n == 2»\n label "{«m»}"\n at «n», «0»'),
    ("c worn n m w", " final reward «w»\n reward «1»\n action go(k in «0..1») if «true»"),
    ("c n m w k", "  draw d ~ «{0: 0.5, 1: 0.5}»\n  draw b ~ binomial(«2», «0.5»)"),
    ("c n m k d b", "  draw p ~ poisson(«0»)\n  draw u in «1..2» if «true» weight «1»"),
    (
        "c n m k d u",
        "  when «d == 1» -> done reward «u»\n  otherwise\n  «1» -> s(«n», «m») cost «b»",
    ),
    ("c worn", "state t(v[«2»] in «0..1»)"),
    ("c v v[0]", " -> t(«v») reward «0»\npolicy q"),
    ("c worn n", " in s(n, «good») if «true» take go(«0»): «1»\n in * take *"),
]


def generate_from_template(rng):
    def fill_template(names, text):
        def replace_expression(default_match):
            return (
                generate_expression(rng, names.split() or ["1"])
                if rng.random() < 0.04
                else default_match[1]
            )

        return re.sub("«(.*?)»", replace_expression, text)

    lines = [fill_template(*section) for section in TEMPLATE]
    return "\n".join([*lines, rng.choice(["", "keep reachable"])])
