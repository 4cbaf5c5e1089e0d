"""The Bellman equations of one state, in symbolic form and with the model's numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Number, Numbers
from mdpl.reports.notation import COMMA, ELLIPSIS, PLUS, Equation, MathText, format_product
from mdpl.reports.terminology import GAME_OPERATOR, TERMINOLOGY, get_optimum_operator

MAX_TERMS = 6  # a longer sum is truncated to its largest terms
ACTION = MathText.from_literal("a")
NEXT_ACTION = MathText("a′", "a'")
NEXT_STATE = MathText("s′", "s'")
BOUNDARY_VALUE = MathText.from_name("the boundary value of a state where paths end")


class Term(NamedTuple):
    """A subexpression. If `is_sum`, it needs parentheses as an operand of a product."""

    math: MathText
    is_sum: bool = False


@dataclass(frozen=True)
class BellmanEquations:
    """Derives the values of `current` from those of `successor`.

    `successor` is `current` itself at a fixed point, and otherwise the next stage or the previous
    iteration. Numbers are rounded to `digits` decimals.
    """

    current: Valuation
    successor: Valuation
    digits: int
    is_optimality: bool  # optimize over actions if True; else take the policy's expectation
    state_name: str | None = None  # replaces the name of the state that is derived

    def derive_state_equations(self, state: int) -> list[Equation]:
        """Return the equation of v(`state`), followed by the equation of each q that v reads."""
        valuation = self.current
        if not valuation.model.decision_mask[state]:
            return [self.derive_v_from_v(state)]
        if self.is_optimality:
            choices = select_best_choices(valuation, state)
        else:
            all_choices = valuation.model.tensors.get_choices(state)
            policy = valuation.policy[all_choices.start : all_choices.stop]
            choices = [
                all_choices[index] for index in _select_largest_indices(policy) if policy[index]
            ]
        return [self.derive_v_from_q(state), *map(self.derive_q_from_v, choices)]

    def derive_v_from_q(self, state: int) -> Equation:
        state_symbol = self._format_state(state)
        return self._build_state_equation(
            state,
            self._format_symbolic_aggregate(
                ACTION, state, self._format_q_symbol(state_symbol, ACTION)
            ),
            self._format_action_aggregate(
                self.current, state, lambda choice: self._format_term(self.current.q[choice])
            ),
        )

    def derive_v_from_v(self, state: int) -> Equation:
        state_symbol, model = self._format_state(state), self.current.model
        if not model.decision_mask[state]:
            symbolic_form = self._format_symbolic_backup(state_symbol, self._successor_v_symbol)
        else:
            backup = self._format_symbolic_backup(
                MathText.from_literal("%s, a").substitute(state_symbol), self._successor_v_symbol
            )
            symbolic_form = self._format_symbolic_aggregate(
                ACTION, state, MathText("[%s]", r"\big[%s\big]").substitute(backup)
            )
        numeric_form = self._format_action_aggregate(
            self.current,
            state,
            lambda choice: self._format_backup(choice, self._format_successor_value),
        )
        return self._build_state_equation(state, symbolic_form, numeric_form)

    def derive_q_from_v(self, choice: int) -> Equation:
        return self._build_action_equation(
            choice, self._successor_v_symbol, self._format_successor_value
        )

    def derive_q_from_q(self, choice: int) -> Equation:
        q = self._format_q_symbol(NEXT_STATE, NEXT_ACTION, is_successor=True)
        symbolic_form = self._format_symbolic_aggregate(NEXT_ACTION, None, q)

        def format_successor(state: int) -> Term:
            if self._is_boundary_state(state):
                return self._format_successor_value(state)
            return self._format_action_aggregate(
                self.successor, state, lambda choice: self._format_term(self.successor.q[choice])
            )

        return self._build_action_equation(choice, symbolic_form, format_successor)

    def _build_state_equation(
        self, state: int, symbolic_form: MathText, numeric_form: Term
    ) -> Equation:
        result = self._format_term(_get_equation_values(self.current)[state]).math
        left_side = self._format_v_symbol(self._format_state(state))
        return self._build_equation(state, left_side, (symbolic_form, numeric_form.math, result))

    def _build_action_equation(
        self, choice: int, symbolic_form: MathText, format_operand: Callable[[int], Term]
    ) -> Equation:
        model = self.current.model
        state = model.tensors.state_of_choice[choice]
        state_symbol = self._format_state(state)
        action = MathText.from_name(model.get_action_name(choice) or "")
        steps = (
            self._format_symbolic_backup(
                MathText.from_literal("%s, %s").substitute(state_symbol, action), symbolic_form
            ),
            self._format_backup(choice, format_operand).math,
            self._format_term(self.current.q[choice]).math,
        )
        return self._build_equation(state, self._format_q_symbol(state_symbol, action), steps)

    def _build_equation(
        self, state: int, left_side: MathText, steps: tuple[MathText, ...]
    ) -> Equation:
        if self._is_boundary_state(state):
            steps = BOUNDARY_VALUE, steps[-1], steps[-1]
        return Equation(left_side, steps)

    def _is_boundary_state(self, state: int) -> bool:
        """Return whether a reachability goal fixes the value of `state`, which has no backup."""
        goal, mdp = self.current.objective.goal, self.current.model.tensors
        return goal is not None and bool(goal.end_mask[state] or mdp.terminal_mask[state])

    # Numeric form

    def _format_term(self, number: Number) -> Term:
        return Term(MathText.from_number(number, self.digits))

    def _format_successor_value(self, state: int) -> Term:
        return self._format_term(_get_equation_values(self.successor)[state])

    def _format_action_aggregate(
        self, valuation: Valuation, state: int, format_operand: Callable[[int], Term]
    ) -> Term:
        """Format the optimum over the actions of `state`, or their expectation under the policy.

        `format_operand` formats the term of a choice.
        """
        choices = np.array(valuation.model.tensors.get_choices(state), dtype=int)
        if not self.is_optimality:
            choices = choices[valuation.policy[choices] != 0]
            return _format_expectation(
                valuation.policy[choices], lambda index: format_operand(choices[index])
            )
        if len(choices) < 2:
            return format_operand(choices[0]) if len(choices) else self._format_term(0)
        terms = _format_largest_terms(
            valuation.compute_action_scores(choices),
            lambda index: format_operand(choices[index]).math,
        )
        operator = get_optimum_operator(valuation.model, state)
        return Term(MathText(f"{operator}(%s)", rf"\{operator}(%s)").substitute(COMMA.join(terms)))

    def _format_backup(self, choice: int, format_operand: Callable[[int], Term]) -> Term:
        """Format r + γ Σ p v for `choice`, where `format_operand` formats a successor's v."""
        model, objective = self.current.model, self.current.objective
        gamma = model.arithmetic.convert(objective.gamma)
        successors, probabilities = _merge_successors(self.current, choice)
        successor_term = _format_expectation(
            probabilities, lambda index: format_operand(successors[index])
        )
        reward = self._format_term(self.current.get_reward(choice)).math
        if objective.is_average:
            gain = self._format_term(
                self.current.values[model.tensors.state_of_choice[choice]]
            ).math
            reward = MathText.from_literal("%s - %s").substitute(
                reward, _parenthesize_negative_term(gain)
            )
        return Term(
            PLUS.join(
                [reward, _parenthesize_negative_term(format_product(gamma, *successor_term))]
            ),
            is_sum=True,
        )

    # Symbolic form

    def _format_state(self, state: int) -> MathText:
        return MathText.from_name(self.state_name or self.current.model.states[state])

    def _format_function_symbol(self, letter: str, is_successor: bool) -> MathText:
        """Format `letter` as v* or qπ, primed if `is_successor` refers to another stage."""
        subscript = MathText("*", "_*") if self.is_optimality else MathText("π", r"_\pi")
        subscript = subscript if self.current.model.decision_mask.any() else MathText("", "")
        prime = (
            MathText("′", "'")
            if is_successor and self.successor is not self.current
            else MathText.from_literal("")
        )
        return MathText.from_literal(f"{letter}%s%s").substitute(subscript, prime)

    def _format_v_symbol(self, state: MathText, is_successor: bool = False) -> MathText:
        letter = "h" if self.current.objective.is_average else "v"
        return MathText.from_literal("%s(%s)").substitute(
            self._format_function_symbol(letter, is_successor), state
        )

    def _format_q_symbol(
        self, state: MathText, action: MathText, is_successor: bool = False
    ) -> MathText:
        return MathText.from_literal("%s(%s, %s)").substitute(
            self._format_function_symbol("q", is_successor), state, action
        )

    @property
    def _successor_v_symbol(self) -> MathText:
        return self._format_v_symbol(NEXT_STATE, is_successor=True)

    def _format_symbolic_aggregate(
        self, action: MathText, state: int | None, operand: MathText
    ) -> MathText:
        """Format the aggregate of `operand` over the actions of `state`, or of s′ if it is None."""
        if self.is_optimality:
            operator = get_optimum_operator(self.current.model, state)
            tex = rf"\mathrm{{{operator}}}" if operator == GAME_OPERATOR else rf"\{operator}"
            return MathText(f"{operator}_%s %s", f"{tex}_{{%s}} %s").substitute(action, operand)
        state_symbol = NEXT_STATE if state is None else self._format_state(state)
        template = MathText("Σ_%s π(%s | %s) %s", r"\sum_{%s} \pi(%s \mid %s)\, %s")
        return template.substitute(action, action, state_symbol, operand)

    def _format_symbolic_backup(self, arguments: MathText, successor_term: MathText) -> MathText:
        reward_symbol = TERMINOLOGY[self.current.model.direction].reward_symbol
        infix = (
            MathText(" - g + ", " - g + ")
            if self.current.objective.is_average
            else MathText(" + γ ", r" + \gamma ")
        )
        return MathText(
            f"{reward_symbol}(%s)%sΣ_s′ p(s′ | %s) %s",
            rf"{reward_symbol}(%s)%s\sum_{{s'}} p(s' \mid %s)\, %s",
        ).substitute(arguments, infix, arguments, successor_term)


def select_best_choices(valuation: Valuation, state: int) -> list[int]:
    """Return the best MAX_TERMS choices of `state` under `valuation`, in model order."""
    choices = np.array(valuation.model.tensors.get_choices(state), dtype=int)
    return [
        int(choices[i]) for i in _select_largest_indices(valuation.compute_action_scores(choices))
    ]


def _select_largest_indices(weights: Numbers) -> list[int]:
    """Return the indices of the MAX_TERMS largest `weights`, in ascending order."""
    return sorted(np.argsort(-weights, kind="stable")[:MAX_TERMS].tolist())


def _get_equation_values(valuation: Valuation) -> Numbers:
    """Return the values of `valuation`, or its bias under the average-reward criterion."""
    return valuation.values if valuation.bias is None else valuation.bias


def _merge_successors(valuation: Valuation, choice: int) -> tuple[list[int], Numbers]:
    """Return the distinct successors of `choice` in stored order, and their probabilities."""
    successors, probabilities = valuation.model.tensors.get_distribution(choice)
    probability_of_successor: dict[int, Number] = defaultdict(int)
    for successor, probability in zip(successors.tolist(), probabilities.tolist(), strict=True):
        probability_of_successor[successor] += probability
    return list(probability_of_successor), np.array(list(probability_of_successor.values()))


def _format_expectation(weights: Numbers, format_term: Callable[[int], Term]) -> Term:
    if len(weights) < 2:
        return format_term(0) if len(weights) else Term(MathText.from_literal("0"))
    terms = _format_largest_terms(
        weights, lambda index: format_product(weights[index], *format_term(index))
    )
    return Term(PLUS.join(terms), is_sum=True)


def _format_largest_terms(
    weights: Numbers, format_term: Callable[[int], MathText]
) -> Iterator[MathText]:
    yield from map(format_term, _select_largest_indices(weights))
    if len(weights) > MAX_TERMS:
        yield ELLIPSIS


def _parenthesize_negative_term(term: MathText) -> MathText:
    return term.parenthesize_if(term.text.startswith("-"))
