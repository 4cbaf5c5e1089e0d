"""The public functions `report` and `records`."""

from collections.abc import Iterable
from functools import singledispatch
from typing import Any

import numpy as np

from mdpl.core.analysis_results import Explanation, Sweep
from mdpl.core.chain_analysis import Analysis
from mdpl.core.episodes import Simulation
from mdpl.core.exercises import Gradebook
from mdpl.core.learned import Learned
from mdpl.core.model import Model
from mdpl.core.model_comparison import ModelComparison
from mdpl.core.queries import Answers
from mdpl.core.results import Result, Valuation
from mdpl.core.validators import validate_argument_type
from mdpl.reports.answers import build_answers_report
from mdpl.reports.chain_analysis import build_analysis_report
from mdpl.reports.document import Report, ReportOptions
from mdpl.reports.explanation import build_explanation_report
from mdpl.reports.gradebook import build_gradebook_report
from mdpl.reports.learning import build_learning_report
from mdpl.reports.model_comparison import build_comparison_report
from mdpl.reports.model_size import build_size_report
from mdpl.reports.random_constants import add_random_constants
from mdpl.reports.renderers import render_report
from mdpl.reports.results import build_result_report, build_valuation_report
from mdpl.reports.simulation import build_simulation_report
from mdpl.reports.sweeps import build_sweep_report
from mdpl.support.errors import OptionError


@singledispatch
def build_report(subject: object, **options: Any) -> Report:
    """Return the report of `subject`, dispatching on the type of `subject`."""
    raise OptionError(f"a report requires a model or a result, got {type(subject).__name__}")


build_report.register(Model, build_size_report)
build_report.register(Valuation, build_valuation_report)
build_report.register(Result, build_result_report)
build_report.register(Answers, build_answers_report)
build_report.register(Learned, build_learning_report)
build_report.register(Simulation, build_simulation_report)
build_report.register(Explanation, build_explanation_report)
build_report.register(Sweep, build_sweep_report)
build_report.register(Analysis, build_analysis_report)
build_report.register(Gradebook, build_gradebook_report)
build_report.register(ModelComparison, build_comparison_report)


def report(
    subject: object, format: str = "table", *, digits: int | None = None, **options: Any
) -> str:
    """Render the report of `subject` in `format`: table, json, csv, markdown, latex or html."""
    document = _build_validated_report(subject, options)
    model_or_sweep = getattr(subject, "model", subject)  # a model, or a sweep
    document = add_random_constants(document, getattr(model_or_sweep, "random_constants", None))
    return "".join(render_report(document, format, digits))


def records(subject: object, **options: Any) -> list[dict[str, Any]]:
    """Return one dict per row of the CSV report of `subject`."""
    table = _build_validated_report(subject, options).build_table(ReportOptions())
    return [
        dict(zip(table.headers, row, strict=True))
        for chunk in table.chunks
        for row in zip(*map(_convert_to_list, chunk), strict=True)
    ]


def _build_validated_report(subject: object, options: dict[str, Any]) -> Report:
    validate_argument_type(options.get("states"), str | None, "states", "a state pattern")
    return build_report(subject, **options)


def _convert_to_list(column: Iterable[Any]) -> list[Any]:
    """Return `column` as a list of built-in scalars."""
    return list(column.tolist() if isinstance(column, np.ndarray) else column)
