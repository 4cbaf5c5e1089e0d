"""The public function `check`, which returns a model's diagnostics."""

from dataclasses import replace
from itertools import islice

from mdpl.analysis.remarks import diagnose_end_components, diagnose_unreachable_states
from mdpl.api.arguments import resolve_objective
from mdpl.core import validators
from mdpl.core.labels import MathLabel
from mdpl.core.model import Model
from mdpl.core.queries import Answer
from mdpl.linalg.arrays import Number
from mdpl.support.errors import Diagnostic, ModelError
lazy from mdpl.reports.math_labels import validate_math

MAX_CHECKED_LABELS = 200  # more than a diagram can show


def check(
    model: Model,
    *,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
) -> tuple[Diagnostic, ...]:
    """Return the warnings and remarks on `model`. Errors are raised when a model is loaded."""
    notes = validators.validate_model(model).notes
    if model.stage_models:
        stage_count = resolve_objective(model, gamma, horizon, average).horizon or 0
        for stage in range(stage_count):  # each raises its own errors
            model.get_stage_model(stage)
        model.compute_final_values(stage_count)
    else:
        notes += tuple(diagnose_unreachable_states(model))
    for label in islice(model.annotations.display_labels.values(), MAX_CHECKED_LABELS):
        if isinstance(label, MathLabel):  # compiling does not parse it, which needs matplotlib
            validate_math(label)
    if model.queries:
        invalid_queries = (item for item in model.queries if isinstance(item, Answer))
        if errors := [note for item in invalid_queries for note in item.notes]:
            raise ModelError(*errors)
        return notes
    try:
        objective = model.default_objective.resolve(gamma, horizon, average)
    except ModelError as error:
        return (*notes, replace(error.diagnostics[0], severity="remark"))
    is_standard_total_reward = objective.criterion == "total" and set(model.extensions) <= {
        "metric"
    }
    return (*notes, *(diagnose_end_components(model) if is_standard_total_reward else ()))
