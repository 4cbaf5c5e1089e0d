"""Builds the report of `diff`: the equivalence result and any counterexample path."""

from collections.abc import Iterator

from mdpl.core.model_comparison import ModelComparison, PathStep
from mdpl.reports.document import Block, Report, ReportOptions, Table


def build_comparison_report(comparison: ModelComparison) -> Report:
    first_name, second_name = comparison.names
    locations = [location for location in comparison.locations if location]

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        if comparison.is_equivalent:
            yield f"{first_name} and {second_name} are the same MDP."
            return
        yield f"The models differ: {comparison.difference}."
        if comparison.path:
            yield "This is at the end of the path:"
            headers = ["step", first_name, "action", second_name, "action"]
            rows = [
                (str(i), *(name or "" for name in step)) for i, step in enumerate(comparison.path)
            ]
            yield Table.from_rows(headers, rows)
        if locations:
            lines = [(f"{item.file}:{item.line}", item.text.strip()) for item in locations]
            yield Table.from_rows(["line", "source"], lines)

    def build_table(options: ReportOptions) -> Table:
        return Table.from_rows(PathStep._fields, comparison.path)

    def build_record(options: ReportOptions) -> dict[str, object]:
        return {
            "equivalent": comparison.is_equivalent,
            "difference": comparison.difference,
            "path": [step._asdict() for step in comparison.path],
            "sources": [
                item and {"file": item.file, "line": item.line, "text": item.text}
                for item in comparison.locations
            ],
        }

    return Report(build_blocks, build_table, build_record)
