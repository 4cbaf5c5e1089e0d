"""Formats the result of one query for `solve`, and builds the report of several properties."""

from collections.abc import Iterator

from mdpl.core.queries import Answer, Answers
from mdpl.reports.document import Block, Cell, Report, ReportOptions, Table
from mdpl.reports.numbers import encode_json_number, format_bound, format_number

SIGNIFICANT_DIGITS = 8  # enough to show a relative error of 1e-6


def build_answers_report(answers: Answers) -> Report:
    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        columns: dict[str, list[str | None]] = {
            "name": [answer.name for answer in answers.answers],
            "property": [answer.text for answer in answers.answers],
            "result": [format_result(answer, options.digits) for answer in answers.answers],
            "error bound": list(map(_format_error_bound, answers.answers)),
        }
        if not any(columns["name"]):
            del columns["name"]
        yield Table.from_columns(columns)
        yield f"States: {answers.state_count:,}"

    def build_table(options: ReportOptions) -> Table:
        rows: list[list[Cell]] = [
            [item.name, item.text, _convert_to_cell(item), float(item.error_bound)]
            for item in answers.answers
        ]
        return Table.from_rows(["name", "property", "result", "error_bound"], rows, options.digits)

    def build_record(options: ReportOptions) -> dict[str, object]:
        return {
            "result": {answer.key: _encode_result(answer) for answer in answers.answers},
            "state_count": answers.state_count,
            "properties": list(map(build_answer_fields, answers.answers)),
        }

    return Report(build_blocks, build_table, build_record)


def build_answer_fields(answer: Answer) -> dict[str, object]:
    fields = {
        "name": answer.name,
        "property": answer.text,
        "result": _encode_result(answer),
        "result_error_bound": encode_json_number(answer.error_bound + 0.0),
    }
    return fields | ({"error": answer.errors[0].message} if answer.errors else {})


def format_result(answer: Answer, digits: int | None) -> str:
    match answer.result:
        case None:
            return "error" if answer.errors else "undefined"
        case bool(is_true):
            return str(is_true).lower()
        case float(number) if digits is None:
            return f"{number:z.{SIGNIFICANT_DIGITS}g}"
    return format_number(answer.result, digits)


def _format_error_bound(answer: Answer) -> str:
    return "" if isinstance(answer.result, bool | None) else format_bound(answer.error_bound)


def _convert_to_cell(answer: Answer) -> Cell:
    return format_result(answer, None) if isinstance(answer.result, bool) else answer.result


def _encode_result(answer: Answer) -> object:
    return answer.result if isinstance(answer.result, bool) else encode_json_number(answer.result)
