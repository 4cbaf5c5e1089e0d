"""The public function `analyze`, which describes a policy's Markov chain and return risk."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from mdpl.analysis.chains.driver import ChainAnalyzer
from mdpl.analysis.policies import PolicyLike, format_policy_caption, resolve_stage_policy
from mdpl.api.arguments import resolve_objective, validate_integer
from mdpl.api.solutions import evaluate
from mdpl.api.values import is_optimal_policy
from mdpl.core.chain_analysis import Analysis
from mdpl.core.model import Model
from mdpl.core.results import Result
from mdpl.core.transforms import has_multiple_choices
from mdpl.linalg.arrays import Number
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError, OptionError
from mdpl.support.messages import Option

DEFAULT_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
DEFAULT_STEP_COUNT = 20
MAX_DEFAULT_TRANSIENT_ENTRIES = 2_000_000


def analyze(
    model: Model,
    policy: PolicyLike = "optimal",
    *,
    steps: int | None = None,
    levels: Iterable[Number] | None = None,
    epsilon: Number = 0,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    tol: float = 1e-6,
    seed: int = 0,
) -> Analysis:
    """Analyze the Markov chain of the `epsilon`-soft `policy` under the initial distribution.

    `steps` is the transient step count, and `levels` are the quantile and CVaR levels. `seed`
    is used if the return has too many values to enumerate.
    """
    objective = resolve_objective(model, gamma, horizon, average)
    model = model.get_stage_model(0)
    step_count = _resolve_step_count(steps, objective.horizon, len(model.states))
    sorted_levels = _validate_levels(DEFAULT_LEVELS if levels is None else levels)
    seed = validate_integer("seed", seed, 0)
    caption = format_policy_caption(model, policy, epsilon)
    has_decisions = model.stage_models or has_multiple_choices(model.tensors)
    if is_optimal_policy(policy, epsilon) and not has_decisions:
        policy = "uniform"  # the only policy, which has a chain even if it has no values
    get_rule = resolve_stage_policy(model, policy, epsilon=epsilon, objective=objective)

    def evaluate_policy() -> Result:
        # Passing the resolved rule avoids solving for the optimum again.
        is_resolved = objective.horizon is None and is_optimal_policy(policy, epsilon)
        return evaluate(
            model,
            get_rule(0) if is_resolved else policy,
            epsilon=epsilon,
            gamma=gamma,
            horizon=horizon,
            average=average,
            tol=tol,
            compare=False,
        )

    analyzer = ChainAnalyzer(model, objective, caption, get_rule, evaluate_policy, tol)
    return analyzer.analyze_chain(step_count, sorted_levels, seed)


def _resolve_step_count(steps: int | None, horizon: int | None, state_count: int) -> int:
    if steps is None:
        default_step_count = DEFAULT_STEP_COUNT if horizon is None else horizon
        return min(default_step_count, MAX_DEFAULT_TRANSIENT_ENTRIES // state_count)
    steps = validate_integer("steps", steps, 0, limits.MAX_HORIZON)
    if horizon is not None and steps > horizon:
        raise OptionError(
            t"{Option('steps', steps)} exceeds the horizon, {horizon}",
            hint=t"pass {Option('horizon', steps)}",
        )
    entry_count, max_entry_count = (
        steps * state_count,
        limits.scale_limit(limits.MAX_TRANSIENT_ENTRIES),
    )
    if entry_count > max_entry_count:
        raise NoAnswerError(
            t"{Option('steps', steps)} × {state_count:,} states is {entry_count:,} probabilities,"
            t" and the limit is {max_entry_count:,}",
            hint=limits.SIZE_FACTOR_HINT,
        )
    return steps


def _validate_levels(levels: Iterable[Any]) -> list[float]:
    level_list = list(levels) if isinstance(levels, Iterable) else [levels]
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in level_list):
        levels_text = ", ".join(
            f"{float(x):g}" if isinstance(x, Real) else repr(x) for x in level_list
        )
        raise OptionError(t"{Option('levels')} must be numbers between 0 and 1, got {levels_text}")
    return sorted({float(level) for level in level_list})
