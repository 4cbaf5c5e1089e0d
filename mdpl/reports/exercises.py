"""The text of a problem sheet and of its worked solution."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

import numpy as np

from mdpl.core.exercises import Exercise, Question, WorkedQuestion
from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Indices, Number, Numbers
from mdpl.reports.document import Block, Heading, Table
from mdpl.reports.equations import BellmanEquations
from mdpl.reports.noise import compute_noise_level
from mdpl.reports.numbers import MAX_DIGITS, choose_digits, format_number
from mdpl.reports.step_arithmetic import format_arithmetic
from mdpl.reports.terminology import TERMINOLOGY
from mdpl.support.pluralization import format_count

BLANK_PLACEHOLDER = "…" * 6
MAX_DENOMINATOR = 1_000  # of an input that is shown as a fraction


def build_model_blocks(exercise: Exercise) -> Iterator[Block]:
    """Yield the objective and the full transition table of `exercise`."""
    model, mdp, policy = exercise.model, exercise.model.tensors, exercise.policy
    terms, distributions = TERMINOLOGY[model.direction], mdp.take_distributions()
    yield Heading("The model")
    yield "\n".join(_describe_model(exercise))
    columns = {
        "state": model.states.take(mdp.state_of_choice),
        "action": [model.get_action_name(choice) or "" for choice in range(mdp.choice_count)],
        "π(a | s)": [] if policy is None else list(map(_format_input, policy)),
        f"mean {terms.reward_name}": [
            _format_input(reward) for reward in model.direction.apply(mdp.choice_rewards)
        ],
        "next state: probability": [
            _format_distribution(
                exercise, distributions.indices[start:stop], distributions.data[start:stop]
            )
            for start, stop in pairwise(distributions.indptr)
        ],
    }
    yield Table.from_columns({header: cells for header, cells in columns.items() if any(cells)})
    if exercise.objective.horizon is not None and model.final_rewards is not None:
        final_rewards = map(_format_input, model.direction.apply(model.final_rewards))
        rows = zip(model.states, final_rewards, strict=True)
        yield Table.from_rows(["state", f"final {terms.reward_name}"], rows)


def build_question_blocks(exercise: Exercise, digits: int | None) -> Iterator[Block]:
    precision_text = (
        "three significant digits" if digits is None else format_count(digits, "decimal")
    )
    yield Heading("Questions")
    yield f"Give each value as a fraction, or to at least {precision_text}. Round only the result."
    for question_number, worked_question in enumerate(exercise.questions, 1):
        yield Heading(f"{question_number}. {_format_task(exercise, worked_question.question)}")
        if labels := worked_question.format_labels(exercise.model):
            yield "\n".join(f"{label} = {BLANK_PLACEHOLDER}" for label in labels)


def build_solution_blocks(exercise: Exercise, digits: int | None) -> Iterator[Block]:
    for question_number, worked_question in enumerate(exercise.questions, 1):
        yield Heading(f"{question_number}. {_format_task(exercise, worked_question.question)}")
        if (valuation := worked_question.valuation) is None:
            yield "Any file with the transitions above is correct, whatever its names and order."
            continue
        decimals = choose_digits(
            valuation.values,
            valuation.q,
            max_digits=max(MAX_DIGITS, digits or 0),
            noise_level=compute_noise_level(valuation),
        )
        if worked_question.question.kind == "policy":
            yield _build_policy_table(worked_question, valuation, decimals)
            continue
        values = worked_question.question.select_values(valuation)[list(worked_question.indices)]
        labels = worked_question.format_labels(exercise.model)
        yield Table.from_columns({"question": labels, "answer": values}, decimals)
        yield from _build_derivation(exercise, worked_question, valuation, decimals)


def _build_derivation(
    exercise: Exercise, worked_question: WorkedQuestion, valuation: Valuation, digits: int
) -> Iterator[Block]:
    is_optimality = exercise.policy is None
    method = "value-iteration" if is_optimality else "policy-evaluation"
    all_states = np.arange(len(exercise.model.states))
    for pair in worked_question.sweeps:
        is_last_sweep = pair is worked_question.sweeps[-1]
        states = np.array(worked_question.indices, int) if is_last_sweep else all_states
        lines = format_arithmetic(pair, method, states, digits)
        yield "\n".join([f"{pair.frame.caption}:", *lines])
    if worked_question.sweeps:
        return
    successor = worked_question.successor or valuation
    bellman_equations = BellmanEquations(valuation, successor, digits, is_optimality)
    if worked_question.successor:
        yield "By backward induction, where a prime marks the values with one step fewer to go:"
    elif exercise.objective.is_average:
        yield "The gain g and the bias h satisfy the Bellman equations:"
    else:
        yield "These values satisfy the Bellman equations:"
    is_q_question = worked_question.question.kind == "q"
    derive_equation = (
        bellman_equations.derive_q_from_v if is_q_question else bellman_equations.derive_v_from_v
    )
    yield from map(derive_equation, worked_question.indices)


def _build_policy_table(
    worked_question: WorkedQuestion, valuation: Valuation, digits: int
) -> Table:
    def build_row(state: int) -> tuple[str, str, str]:
        name = valuation.model.states[state]
        q = valuation.action_values(name).items()
        return (
            worked_question.question.format_label(valuation.model, state),
            " or ".join(valuation.greedy_actions(name)),
            ",  ".join(f"{action}: {format_number(value, digits)}" for action, value in q),
        )

    return Table.from_rows(["question", "answer", "q"], map(build_row, worked_question.indices))


def _describe_model(exercise: Exercise) -> Iterator[str]:
    model, objective = exercise.model, exercise.objective
    reward_name = TERMINOLOGY[model.direction].reward_name
    criterion_text = "expected total" if objective.gamma == 1 else "expected discounted"
    measure_text = "long-run" if objective.is_average else criterion_text
    yield (
        f"The objective is to {model.direction.value}"
        f" the {measure_text} {reward_name}: {objective}."
    )
    if terminal_states := model.states.take(np.flatnonzero(model.tensors.terminal_mask)):
        yield f"Terminal, with value 0: {', '.join(terminal_states)}."
    if model.start_probabilities is not None:
        states = np.flatnonzero(model.start_probabilities)
        yield f"Start: {_format_distribution(exercise, states, model.start_probabilities[states])}."
    display_labels = {
        model.states[s]: model.get_display_label(s) for s in model.annotations.display_labels
    }
    if captions := [
        f"{name} is “{label}”" for name, label in display_labels.items() if label != name
    ]:
        yield f"In the figure, {', '.join(captions)}."


def _format_distribution(exercise: Exercise, states: Indices, probabilities: Numbers) -> str:
    probability_of_name: dict[str, float] = {}
    for name, probability in zip(exercise.model.states.take(states), probabilities, strict=True):
        probability_of_name[name] = probability_of_name.get(name, 0) + probability
    if len(probability_of_name) == 1:
        return next(iter(probability_of_name))
    return ",  ".join(f"{name}: {_format_input(p)}" for name, p in probability_of_name.items())


def _format_task(exercise: Exercise, question: Question) -> str:
    is_optimal, objective = exercise.policy is None, exercise.objective
    subscript = "*" if is_optimal else "π"
    policy_text = "an optimal policy" if is_optimal else "the policy π"
    horizon_text = (
        f", with {format_count(objective.horizon, 'step')} to go" if objective.horizon else ""
    )
    match question.kind:
        case "v" if objective.is_average:
            return f"Find the gain v(s) of {policy_text}."
        case "v":
            return f"Find the values v{subscript}(s) of {policy_text}{horizon_text}."
        case "q":
            return f"Find the action values q{subscript}(s, a){horizon_text}."
        case "policy":
            action_text = "an optimal action" if is_optimal else "an action that is greedy for qπ"
            return f"Give {action_text} in each state{horizon_text}."
        case "sweep":
            method = "value iteration" if is_optimal else "policy evaluation for π"
            has_final_rewards = objective.horizon and exercise.model.final_rewards is not None
            initial_values_text = "the final rewards" if has_final_rewards else "0"
            sweep_count_text = format_count(question.sweep, "synchronous sweep")
            return (
                f"Find the values after {sweep_count_text} of {method},"
                f" starting from {initial_values_text}."
            )
    return "Write this model as a .mdp file."


def _format_input(number: Number) -> str:
    """Format `number` to 10 significant digits, or as a fraction if a repeating decimal."""
    decimal, fraction = f"{number:z.10g}", Fraction(number).limit_denominator(MAX_DENOMINATOR)
    is_recurring = len(decimal) > 10 and math.isclose(fraction, number, rel_tol=1e-13)
    return str(fraction) if is_recurring else decimal
