"""The input and output options of a command, and the I/O that they specify."""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import click

import mdpl
from mdpl.cli import console
from mdpl.support import files
from mdpl.support.errors import OptionError
lazy from mdpl.api.loader import ModelFile
lazy from mdpl.core.model import Model
lazy from mdpl.core.random_constants import RandomConstants
lazy from mdpl.figures.figure import FORMATS, validate_format
lazy from mdpl.figures.options import FigureOptions
lazy from mdpl.formats.read_options import create_read_options
lazy from mdpl.reports.document import Report
lazy from mdpl.reports.random_constants import add_random_constants, format_random_constants
lazy from mdpl.reports.renderers import render_report

type Assignment = tuple[str, str | Path]  # a constant's name, and its value or the file with it

UNREPORTED_CONSTANTS_KEY = "mdpl.random_constants"  # a key of click's `Context.meta`
FORMAT_OF_SUFFIX = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".tex": "latex",
}
# A report with one of these suffixes would be unreadable, and might overwrite a figure or a model.
NON_REPORT_SUFFIXES = (
    *(".svg", ".png", ".pdf", ".gif", ".dot", ".html", ".pptx"),
    *(".xlsx", ".npz", ".mdp"),
)


def queue_random_constants(constants: RandomConstants | None) -> None:
    """Queue `constants` for the next non-CSV report, or else for stderr when the command exits."""
    context = click.get_current_context()

    def print_unreported_constants() -> None:
        if unreported_constants := context.meta.pop(UNREPORTED_CONSTANTS_KEY, None):
            console.print_message(format_random_constants(unreported_constants))

    context.meta[UNREPORTED_CONSTANTS_KEY] = constants
    context.call_on_close(print_unreported_constants)


class ModelInput(NamedTuple):
    """The FILE argument, where `-` is stdin, and the reader options."""

    file: str
    constants: tuple[Assignment, ...]
    ignore_observations: bool
    rewards: str | None
    layout: str | None
    columns: str | None
    estimate: bool
    seed: int | None
    property: str | None = None
    properties: str | None = None

    def open_file(self) -> ModelFile:
        content = files.read_stream(sys.stdin.buffer, "<stdin>") if self.file == "-" else None
        name = self.file if content is None else "<stdin>"
        return ModelFile(
            name,
            content,
            dict(self.constants),
            self.ignore_observations,
            self.property,
            self.properties,
            create_read_options(self.rewards, self.layout, self.columns, self.estimate),
            self.seed or 0,
        )

    def compile_model(self) -> Model:
        model = self.open_file().compile_model()
        queue_random_constants(model.random_constants)
        return model

    def load_model(self) -> Model:
        """Compile the model, and print its diagnostics of severity "warning"."""
        model = self.compile_model()
        console.print_diagnostics(note for note in model.notes if note.severity == "warning")
        return model


class ReportOutput(NamedTuple):
    """The options --digits, --format and -o. A `path` of None or `-` is stdout."""

    digits: int | None
    format: str | None
    path: str | None

    def resolve_format(self) -> str:
        """Return `format`, or else the format that the suffix of `path` implies."""
        suffix = Path(self.path or "").suffix.lower()
        if suffix in NON_REPORT_SUFFIXES and not self.format:
            raise OptionError(
                f"unsupported suffix `{suffix}` in output path `{self.path}`,"
                f" expected one of {', '.join(FORMAT_OF_SUFFIX)}",
                hint="`mdpl draw` and --plot write figures, and `mdpl convert` writes models",
            )
        return self.format or FORMAT_OF_SUFFIX.get(suffix, "table")

    def write_report(self, report: Report) -> None:
        output_format = self.resolve_format()
        if output_format != "csv":
            constants = click.get_current_context().meta.pop(UNREPORTED_CONSTANTS_KEY, None)
            report = add_random_constants(report, constants) if constants else report
        chunks = render_report(report, output_format, self.digits)
        if self.path in (None, "-"):
            console.write_stdout(chunks, force_utf8=output_format != "table")
        else:
            files.write_text(str(self.path), chunks)
            console.print_message(f"wrote {self.path}")


class PlotOutput(NamedTuple):
    """The option --plot, and the options for the appearance of the plot."""

    plot_path: str | None
    theme: str
    bare: bool
    size: str | None
    title: str | None

    def validate_outputs(self, output: ReportOutput, **plot_options: object) -> None:
        """Raise OptionError for an invalid `output` or `plot_path`, or unused `plot_options`."""
        if self.plot_path is None:
            plot_options |= {"bare": self.bare, "size": self.size, "title": self.title}
            if names := [name for name, value in plot_options.items() if value]:
                raise OptionError(f"--{names[0]} applies to a plot, so it needs --plot FILE")
        else:
            validate_format(Path(self.plot_path).suffix, FORMATS)
            FigureOptions(**self._appearance)
            if output.path and Path(output.path).resolve() == Path(self.plot_path).resolve():
                raise OptionError(f"--plot and -o name the same file, `{self.plot_path}`")
        output.resolve_format()

    def save_plot(self, result: Any, **options: Any) -> None:
        """Write `mdpl.plot(result, **options)`, if a plot is requested."""
        if self.plot_path is not None:
            mdpl.plot(result, **self._appearance, **options).save(self.plot_path)
            console.print_message(f"wrote {self.plot_path}")

    @property
    def _appearance(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "plot_path"}
