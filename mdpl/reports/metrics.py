"""The metrics and the constraints of a result."""

from collections.abc import Iterator

from mdpl.core.results import Result
from mdpl.reports.document import Block, Cell, ReportOptions, Table
from mdpl.reports.numbers import encode_json_number, format_bound, format_optional_number


def build_metric_blocks(result: Result, options: ReportOptions) -> Iterator[Block]:
    if result.model.start_probabilities is None:
        yield "The metrics are totals from the start, and the model has no `start`."
        return
    metrics, error_bounds, shadow_prices = (
        result.metrics,
        result.metric_error_bounds,
        result.shadow_prices,
    )
    columns: dict[str, list[Cell]] = {
        "metric": [*metrics],
        "per step" if result.objective.is_average else "expected total": [
            format_optional_number(total, options.digits) for total in metrics.values()
        ],
        "error bound": [
            format_bound(error_bounds[name]) if name in error_bounds else "" for name in metrics
        ],
    }
    if constraints := result.model.constraints:
        columns["constraint"] = [
            ", ".join(f"{x.relation} {x.bound:.12g}" for x in constraints if x.metric == name)
            for name in metrics
        ]
    if shadow_prices:
        columns["shadow price"] = [
            format_optional_number(shadow_prices[name], options.digits)
            if name in shadow_prices
            else ""
            for name in metrics
        ]
    yield Table.from_columns(columns)


def build_metric_fields(result: Result) -> dict[str, object]:
    """Return the nonempty JSON fields for the temperature, metrics and constraints of `result`."""
    metrics = {name: encode_json_number(total) for name, total in result.metrics.items()}
    constraints = [constraint._asdict() for constraint in result.model.constraints]
    for record, price in zip(constraints, result.constraint_prices, strict=False):
        record["shadow_price"] = price
    fields = {
        "temperature": result.objective.temperature,
        "metrics": metrics,
        "metric_error_bounds": result.metric_error_bounds,
        "constraints": constraints,
    }
    return {name: value for name, value in fields.items() if value}
