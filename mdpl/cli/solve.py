"""The `mdpl solve` command."""

from typing import Any

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.interrupts import use_default_sigint_handler
from mdpl.cli.streams import ModelInput, ReportOutput
from mdpl.support.errors import ModelError, OptionError
lazy from mdpl.core.model import Model
lazy from mdpl.reports.answers import build_answers_report
lazy from mdpl.reports.results import build_result_report


@options.command()
@options.model_input
@options.objective
@click.option(
    "--method",
    default="auto",
    metavar="M",
    help="auto (the default), value-iteration, gauss-seidel, policy-iteration,"
    " modified-policy-iteration or linear-program.",
)
@options.sweeps
@options.temperature
@options.tolerance
@options.exact
@options.stage_or_all
@options.states
@options.report_output
def solve(
    model_input: ModelInput, output: ReportOutput, states: str | None, **settings: Any
) -> None:
    """Find v*, q*, an optimal policy and all tied actions.

    \b
    Example:
      mdpl solve examples/student.mdp --gamma 0.9
      mdpl solve model.prism --property 'Pmax=? [ F "done" ]'
    """
    output.resolve_format()  # rejects an invalid suffix before solving
    model = model_input.load_model()
    if len(model.queries) > 1:
        _solve_properties(model, output, states, settings)
        return
    with use_default_sigint_handler():
        result = mdpl.solve(model, **settings)
    console.print_diagnostics(result.notes)
    output.write_report(build_result_report(result, states))


def _solve_properties(
    model: Model, output: ReportOutput, states: str | None, settings: dict[str, Any]
) -> None:
    """Write the results of `model.queries` to `output`, then raise for any invalid property."""
    if states is not None:
        raise OptionError(
            f"--states requires a single property, got {len(model.queries):,}",
            hint="select one with --property",
        )
    with use_default_sigint_handler():
        answers = mdpl.solve_properties(model, **settings)
    console.print_diagnostics(note for note in answers.notes if note.severity != "error")
    output.write_report(build_answers_report(answers))
    if errors := [error for answer in answers.answers for error in answer.errors]:
        raise ModelError(*errors)
