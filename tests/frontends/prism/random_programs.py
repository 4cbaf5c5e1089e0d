"""Seeded generation of small, valid PRISM programs, and of properties for them."""

import random
import re

SPECIAL_NUMBERS = (
    *("0", "-1", "1e308", "1e-320", "9" * 400, "(0/0)", "(1/0)", "pow(2, 0.5)", "pow(9, 9^9)"),
    *("log(0, 1)", "log(g, 2)", "pow(-2, g/3)", "mod(1, 0)", "4503599627370496", "(1/g)", "true"),
)
SPECIAL_TOKENS = (*'()[]{};:?!^"\n\u00e9', "//", "..", "int", "init", "func(", "F", "U", "filter(")


class ProgramGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_markov_chain = self.random.random() < 0.3
        self.ranges = {}  # by variable name; None for a boolean
        self.formulas = []

    def generate_program(self):
        choice, module_count = self.random.choice, self.random.randint(1, 3)
        has_init_block = self.random.random() < 0.2
        lines = ["dtmc" if self.is_markov_chain else "mdp", "const int N = 2;"]
        lines.append(f"const double p = {choice(['0.5', '1/3', '0.001', '0.9'])};")
        lines.append(f"global {self._declare_variable('g', (0, 1), has_init_block)}")
        declarations = []
        for module in range(module_count):
            low = choice([0, 0, -1, 2])
            declarations.append(
                [
                    self._declare_variable(
                        f"x{module}", (low, low + choice([1, 2, 3])), has_init_block
                    )
                ]
            )
            declarations[-1].append(self._declare_variable(f"b{module}", None, has_init_block))
        lines.append(f"formula f = {self.generate_condition()};")
        self.formulas.append("f")
        for module in range(module_count):
            lines += [f"module m{module}", *declarations[module]]
            lines += [self._generate_command(module) for _ in range(self.random.randint(2, 6))]
            lines.append("endmodule")
        labels = [label for label in ("a", "b") if any(f"[{label}]" in line for line in lines)]
        if module_count < 3 and self.random.random() < 0.5:
            lines.append("module copy = m0 [x0=y, b0=c, b=d] endmodule")
            self.ranges |= {"y": self.ranges["x0"], "c": None}
        if has_init_block:
            lines.append(f"init x0={self.ranges['x0'][0]} & (g=0 | !b0 & x0+g>=1) endinit")
        lines += [f'label "{name}" = {self.generate_condition()};' for name in ("goal", "safe")]
        for name, state_items in ("mixed", ["", ""]), ("actions", []):
            lines += [f'rewards "{name}"', "true : 0;"]
            for _ in range(self.random.randint(1, 3)):
                action = choice([*state_items, "[]", *(f"[{label}]" for label in labels)])
                value = choice(["1", "2.5", "p", "g + 1/4"])
                lines.append(f"{action} {self.generate_condition()} : {value};")
            lines.append("endrewards")
        return "\n".join(lines)

    def generate_properties(self, has_deadlock):
        """Return properties whose result is a number in each initial state."""
        step_bound = self.random.randint(0, 4)
        paths = ['F "goal"', 'G "safe"', '"safe" U "goal"', f'F<={step_bound} "goal"']
        paths += [f'"safe" U<={step_bound} "goal"', f"F {self.generate_condition()}"]
        paths += [f'F[{step_bound},{step_bound + 2}] "goal"']
        operators = [("P", path) for path in paths] + [("T", 'F "goal"')]
        # Storm, unlike PRISM, gives a deadlock no state reward.
        reward = 'R{"actions"}' if has_deadlock else 'R{"mixed"}'
        operators += [
            ('R{"mixed"}', 'F "goal"'),
            *((reward, p) for p in (f"C<={step_bound}", "C", "S")),
        ]
        directions = [""] if self.is_markov_chain else ["min", "max"]
        return [f"{name}{d}=? [ {path} ]" for name, path in operators for d in directions]

    def generate_condition(self, depth=2):
        choice = self.random.choice
        if depth and self.random.random() < 0.5:
            left, right = self.generate_condition(depth - 1), self.generate_condition(depth - 1)
            return choice(
                [f"({left} & {right})", f"({left} | {right})", f"({left} => {right})", f"(!{left})"]
            )
        name = choice([*self.ranges, *self.formulas])
        if (bounds := self.ranges.get(name)) is None:
            return name
        right_operand = choice([str(self.random.randint(*bounds))] * 3 + [self._generate_integer()])
        return f"({name} {choice(['=', '=', '!=', '<', '<=', '>', '>='])} {right_operand})"

    def _declare_variable(self, name, bounds, has_init_block):
        self.ranges[name] = bounds
        value = (
            self.random.choice(["true", "false"])
            if bounds is None
            else self.random.randint(*bounds)
        )
        initializer = "" if has_init_block or self.random.random() < 0.5 else f" init {value}"
        return (
            f"{name} : {'bool' if bounds is None else f'[{bounds[0]}..{bounds[1]}]'}{initializer};"
        )

    def _generate_integer(self):
        first_variable, second_variable = self.random.choices(
            [name for name, bounds in self.ranges.items() if bounds], k=2
        )
        return self.random.choice(
            [
                *(
                    f"{first_variable}+1",
                    f"{first_variable}-1",
                    f"N-{first_variable}",
                    f"{first_variable}*{second_variable}",
                    f"mod({first_variable}+3, N)",
                    f"max({first_variable}, {second_variable}, 0)",
                ),
                *(
                    f"floor({first_variable}*0.5)",
                    f"ceil({first_variable}*0.25)",
                    f"({first_variable}>{second_variable} ? {first_variable} : 1)",
                ),
            ]
        )

    def _generate_command(self, module):
        label = self.random.choice(["", "", "a", "b"])
        distributions = [["1"], ["p", "1-p"], ["0.25", "0.25", "0.5"], ["g*0.3", "1-g*0.3"]]
        names = [f"x{module}", f"b{module}", *([] if label else ["g"])]
        updates = []
        for probability in self.random.choice(distributions):
            assignments = map(
                self._generate_assignment, self.random.sample(names, self.random.randint(0, 2))
            )
            updates.append(f"{probability} : {' & '.join(assignments) or 'true'}")
        guard = " | ".join(self.generate_condition() for _ in range(self.random.randint(1, 2)))
        return f"[{label}] {guard} -> {' + '.join(updates)};"

    def _generate_assignment(self, name):
        if (bounds := self.ranges[name]) is None:
            return f"({name}'={self.generate_condition(1)})"
        clamped_value = f"min(max({self._generate_integer()}, {bounds[0]}), {bounds[1]})"
        return f"({name}'={self.random.choice([clamped_value, self.random.randint(*bounds)])})"


def mutate_text(text, rng):
    """Delete, replace or insert a few tokens, which come from `text` or are special cases."""
    tokens = re.findall(r'\s+|"\w*"|[\w.]+|\S', text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.randrange(len(tokens))
        if re.fullmatch(r"[\d.]+|[pN]", tokens[index]):
            tokens[index] = rng.choice(SPECIAL_NUMBERS)
        else:
            replacement = [rng.choice(rng.choice([tokens, SPECIAL_TOKENS]))]
            tokens[index : index + rng.randint(0, 1)] = rng.choice([[], replacement, replacement])
    return "".join(tokens)
