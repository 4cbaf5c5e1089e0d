"""The report methods of models and results, also used by the REPL and by notebooks."""

from typing import Any

lazy from mdpl.api.reports import records, report


class Reportable:
    """A mixin that delegates to the lazily imported `mdpl.report` and `mdpl.records`."""

    def report(self, format: str = "table", *, digits: int | None = None, **options: Any) -> str:
        """Return the command's output in `format`, with its `states`, `curves` or `explain`."""
        return report(self, format, digits=digits, **options)

    def records(self, **options: Any) -> list[dict[str, Any]]:
        """Return the rows of the CSV report as dictionaries, which `pandas.DataFrame` accepts."""
        return records(self, **options)

    def __repr__(self) -> str:
        return self.report().rstrip()

    def _repr_html_(self) -> str:
        return self.report("html")
