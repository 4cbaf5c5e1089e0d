"""The `mdpl sheet` command."""

from pathlib import Path
from typing import Any

import click

import mdpl
from mdpl.cli import assignment_options, console, options
from mdpl.cli.command import reject_input_overwrite
from mdpl.cli.streams import ModelInput
from mdpl.support.pluralization import format_count


@options.command()
@options.model_input
@assignment_options.students(required=True)
@assignment_options.ask(help="The questions.  [default: v,q,policy]")
@assignment_options.assignment
@click.option(
    "--format",
    type=click.Choice(["html", "latex", "markdown"]),
    default="html",
    show_default=True,
    help="Of the sheets and solutions.",
)
@click.option(
    "-o",
    "--output",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The directory to write to.",
)
def sheet(model_input: ModelInput, directory: Path, format: str, **settings: Any) -> None:
    """Write a problem sheet and a worked solution for each student.

    Each student's id seeds the model's random constants.

    \b
    Example:
      mdpl sheet machine.mdp --students roster.csv --ask v,policy,sweep:2 -o week3
    """
    reject_input_overwrite(directory / "form.csv", Path(settings["students"]))
    handouts = mdpl.sheet(assignment_options.load_template(model_input), **settings)
    console.print_diagnostics(handouts.notes)
    handouts.save(directory, format)
    student_count_text = format_count(len(handouts.exercises), "student")
    console.print_message(
        f"wrote sheets, solutions and forms for {student_count_text} in {directory}"
    )
