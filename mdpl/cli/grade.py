"""The `mdpl grade` command."""

from pathlib import Path
from typing import Any

import click

import mdpl
from mdpl.cli import assignment_options, console, options
from mdpl.cli.streams import ModelInput, ReportOutput
from mdpl.support.errors import OptionError
lazy from mdpl.reports.gradebook import build_gradebook_report, format_summary


@options.command()
@options.model_input
@click.argument("answers", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@assignment_options.students()
@assignment_options.ask(help="The questions. By default, those that most submissions answer.")
@assignment_options.assignment
@click.option(
    "--tol",
    type=float,
    default=1e-6,
    metavar="X",
    show_default=True,
    help="Also accept a number within this distance of the true value.",
)
@click.option(
    "--timeout",
    type=float,
    default=20,
    metavar="SECONDS",
    show_default=True,
    help="For each submitted .mdp file or workbook.",
)
@options.report_format(help="By default, inferred from the extension of -o, or else csv.")
@options.report_path
def grade(
    model_input: ModelInput,
    answers: tuple[Path, ...],
    format: str | None,
    path: str | None,
    **settings: Any,
) -> None:
    """Grade students' answers, and write a gradebook with feedback.

    ANSWERS are files, directories of files, or spreadsheets with a row per student. Pass the
    options that `mdpl sheet` was given.

    \b
    Example:
      mdpl grade machine.mdp submissions --students roster.csv -o grades.csv
    """
    output = ReportOutput(None, format or (None if Path(path or "").suffix else "csv"), path)
    output_format = output.resolve_format()
    if path and any(Path(path).resolve().is_relative_to(item.resolve()) for item in answers):
        raise OptionError(
            f"output path `{path}` is among the answers to grade", hint="choose another output path"
        )
    gradebook = mdpl.grade(assignment_options.load_template(model_input), answers, **settings)
    console.print_diagnostics(gradebook.notes)
    if output_format != "table" or path:
        console.print_message(format_summary(gradebook))
    output.write_report(build_gradebook_report(gradebook))
