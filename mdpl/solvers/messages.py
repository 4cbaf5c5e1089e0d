"""The solvers' errors and warnings about end components, convergence and error bounds."""

import numpy as np

from mdpl.linalg.arrays import Mask
from mdpl.linalg.errors import PRECISION_HINT, PrecisionError
from mdpl.solvers.task import Task
from mdpl.support.errors import Diagnostic, NoAnswerError
from mdpl.support.messages import Option

CRITERION_HINT = (
    t"all values are finite with a discount ({Option('gamma', 0.99)}),"
    t" {Option('horizon', metavar='N')} or {Option('average', True)}"
)
METHOD_HINT = (
    t"use {Option('method', 'policy-iteration')}, or the default, {Option('method', 'auto')}"
)
MAX_LISTED_STATES = 4


def format_states(task: Task, state_mask: Mask) -> str:
    """Format the state names in `state_mask` as a list of at most MAX_LISTED_STATES items."""
    states = np.flatnonzero(state_mask[: len(task.model.states)])  # an unfolded MDP has more
    state_names = [f"`{name}`" for name in task.model.states.take(states[:MAX_LISTED_STATES])]
    if len(states) > MAX_LISTED_STATES:
        state_names[-1] = f"{len(states) - MAX_LISTED_STATES + 1:,} more states"
    return " and ".join(filter(None, [", ".join(state_names[:-1]), state_names[-1]]))


def create_infinite_value_warning(
    task: Task, value: float, state_mask: Mask, recurrent_mask: Mask
) -> Diagnostic:
    direction = task.objective.direction
    value_name, reward_name = ("cost", "cost") if direction.is_minimize else ("value", "reward")
    reported_value = direction.apply(value)
    message = (
        f"the {value_name} of {format_states(task, state_mask)} is {reported_value}:"
        f" the policy can reach the recurrent class of {format_states(task, recurrent_mask)},"
        f" whose average {reward_name} is {'positive' if reported_value > 0 else 'negative'}"
    )
    return Diagnostic(message, hint=CRITERION_HINT, severity="warning")


def create_mixed_gain_error(task: Task, state: int, recurrent_mask: Mask) -> NoAnswerError:
    return NoAnswerError(
        f"at gamma 1 the value of `{task.model.states[state]}` is undefined: every policy that can"
        f" reach the recurrent class of {format_states(task, recurrent_mask)}, whose average reward"
        " is positive, can also reach one whose total reward is -inf or does not converge",
        hint=CRITERION_HINT,
    )


def create_zero_gain_error(task: Task, component_mask: Mask) -> NoAnswerError:
    return NoAnswerError(
        "at gamma 1 the total reward is undefined in the end component of"
        f" {format_states(task, component_mask)}: its rewards average 0, so their sum does not"
        " converge, and no exit is provably as good as remaining in it",
        hint=CRITERION_HINT,
    )


def create_indeterminate_gain_error(
    task: Task, component_mask: Mask, cause: NoAnswerError
) -> NoAnswerError:
    return NoAnswerError(
        t"at gamma 1 the values depend on the sign of the average reward in the end component of"
        t" {format_states(task, component_mask)}, which is within rounding error of 0;"
        t" {cause.diagnostics[0].message}",
        hint=CRITERION_HINT,
    )


def create_overflow_error() -> NoAnswerError:
    return NoAnswerError(
        f"some values are finite but exceed the float64 maximum of {np.finfo(float).max:.1e},"
        " because rewards accumulate over the expected episode length",
        hint=PRECISION_HINT,
    )


def create_no_bound_error(task: Task) -> PrecisionError:
    method_hint = t"" if task.method == "auto" else t"{Option('method', 'auto')}, or "
    return PrecisionError(
        f"no error bound could be proved for method `{task.method}` in float64: the expected"
        " episode length exceeds its precision, or an end component's gain is within rounding"
        " error of 0",
        hint=t"try {method_hint}a discount such as {Option('gamma', 0.9999)}",
    )


def create_convergence_error(
    method: str, iteration_count: int, max_sweep_count: int
) -> NoAnswerError:
    return NoAnswerError(
        f"{method} has not converged after {iteration_count:,} iterations,"
        f" and at this rate would need more than {max_sweep_count:,} sweeps",
        hint=METHOD_HINT,
    )


def create_approximate_bias_warning() -> Diagnostic:
    return Diagnostic(
        "a recurrent class of the policy is nearly decomposable, so its bias exceeds float64"
        " precision: the reported bias is valid only within each block of that class."
        " The error bound on the gains still holds",
        severity="warning",
    )


def create_tolerance_warning(task: Task, error_bound: float) -> Diagnostic:
    cause = {
        "discounted": "for this discount and values of this magnitude",
        "total": "for this expected episode length and values of this magnitude",
        "finite-horizon": "for this horizon and values of this magnitude",
        "average": "for a bias of this magnitude",
    }[task.objective.criterion]
    is_absolute = error_bound > task.tolerance * task.max_scale
    subject = (
        "the proved error bound" if is_absolute else "relative to some values, the error bound"
    )
    return Diagnostic(
        f"{subject} exceeds the tolerance of {task.tolerance:g}:"
        f" float64 rounding error allows no smaller bound {cause}",
        hint=t"{Option('exact', True)} avoids rounding, for a small model with rational numbers",
        severity="warning",
    )
