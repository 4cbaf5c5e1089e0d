"""The registry of output formats for reports."""

from collections.abc import Callable, Iterator

from mdpl.core.validators import validate_digits
from mdpl.reports import markup
from mdpl.reports.document import Report, ReportOptions
from mdpl.support.errors import create_unknown_value_error
lazy from mdpl.reports.serialization import serialize_csv, serialize_json

RENDERERS: dict[str, Callable[[Report, ReportOptions], Iterator[str]]] = {
    "table": lambda report, options: markup.TERMINAL.render_blocks(report.build_blocks(options)),
    "html": lambda report, options: markup.HTML.render_blocks(report.build_blocks(options)),
    "markdown": lambda report, options: markup.MARKDOWN.render_blocks(report.build_blocks(options)),
    "latex": lambda report, options: markup.render_latex_document(report.build_blocks(options)),
    "csv": lambda report, options: serialize_csv(report.build_table(options)),
    "json": lambda report, options: serialize_json(report.build_record(options)),
}
TRUNCATED_FORMATS = ("table", "html")  # for a screen


def render_report(
    report: Report, format: str = "table", digits: int | None = None
) -> Iterator[str]:
    """Return the text of `report` in `format` as a stream of chunks, with `digits` decimals."""
    if str(format) not in RENDERERS:
        raise create_unknown_value_error("format", str(format), RENDERERS)
    validate_digits(digits)
    return RENDERERS[format](report, ReportOptions(digits, format in TRUNCATED_FORMATS))
