"""The `mdpl explain` command."""

from typing import Any

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.streams import ModelInput, ReportOutput
lazy from mdpl.reports.explanation import build_explanation_report


@options.command()
@options.model_input
@click.argument("state")
@options.policy(default="optimal", show_default=True)
@options.epsilon
@options.objective
@options.tolerance
@options.exact
@options.stage()
@options.report_output
def explain(model_input: ModelInput, state: str, output: ReportOutput, **settings: Any) -> None:
    """Show one state's Bellman equations, with their values.

    \b
    Example:
      mdpl explain examples/student.mdp group --policy uniform
    """
    explanation = mdpl.explain(model_input.load_model(), state, **settings)
    console.print_diagnostics(explanation.result.notes)
    output.write_report(build_explanation_report(explanation))
