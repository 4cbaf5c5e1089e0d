"""The public function `explain`, which derives the Bellman equations of one state."""

from typing import Any

from mdpl.analysis.policies import PolicyLike
from mdpl.api.arguments import require_standard_bellman_equation
from mdpl.api.values import solve_or_evaluate
from mdpl.core import validators
from mdpl.core.analysis_results import Explanation
from mdpl.core.extensions import Extension
from mdpl.core.model import Model
from mdpl.core.results import Result
from mdpl.support.errors import OptionError

SUPPORTED_EXTENSIONS: tuple[Extension, ...] = ("metric", "stage", "minimize")


def explain(
    model: Model, state: str, policy: PolicyLike | None = None, **options: Any
) -> Explanation:
    """Return the Bellman equations of `state`, for `policy` or else for the optimum.

    The other options are those of `evaluate`.
    """
    state_index = validators.validate_model(model).states.get_index(state)
    model.reject_extensions("`explain`", *SUPPORTED_EXTENSIONS)  # before a long solve
    result = solve_or_evaluate(model, policy, **options)
    require_standard_bellman_equation(result, "`explain`", *SUPPORTED_EXTENSIONS)
    if result.stage is None:
        return Explanation(state_index, result, result)
    reject_final_stage(result)
    next_stage = solve_or_evaluate(model, policy, **options | {"stage": result.stage + 1})
    return Explanation(state_index, result, next_stage)


def reject_final_stage(result: Result) -> None:
    if result.stage is not None and result.stage == result.objective.horizon:
        raise OptionError(f"stage {result.stage} equals the horizon, so it has no Bellman equation")
