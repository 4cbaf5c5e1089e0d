"""The `mdpl evaluate` command."""

from typing import Any

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.interrupts import use_default_sigint_handler
from mdpl.cli.streams import ModelInput, ReportOutput
lazy from mdpl.reports.results import build_result_report


@options.command()
@options.model_input
@options.policy(default="uniform", show_default=True)
@options.epsilon
@options.objective
@click.option(
    "--method", default="auto", metavar="M", help="auto (the default), direct or iterative."
)
@options.tolerance
@options.exact
@options.stage_or_all
@options.states
@options.report_output
def evaluate(
    model_input: ModelInput, output: ReportOutput, states: str | None, **settings: Any
) -> None:
    """Compute a policy's values, and compare them with the optimum.

    \b
    Example:
      mdpl evaluate examples/student.mdp --policy hasty
    """
    output.resolve_format()  # rejects an invalid suffix before solving
    model = model_input.load_model()
    with use_default_sigint_handler():
        result = mdpl.evaluate(model, **settings)
    console.print_diagnostics(result.notes)
    output.write_report(build_result_report(result, states))
