"""The `mdpl analyze` command."""

from fractions import Fraction
from typing import Any

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.interrupts import use_default_sigint_handler
from mdpl.cli.streams import ModelInput, PlotOutput, ReportOutput
from mdpl.support.number_parser import parse_number
lazy from mdpl.reports.chain_analysis import build_analysis_report


def parse_levels(text: str) -> list[Fraction]:
    return list(map(parse_number, text.split(",")))


@options.command()
@options.model_input
@options.policy(default="optimal", show_default=True)
@options.epsilon
@click.option(
    "--steps",
    type=click.IntRange(min=0),
    metavar="N",
    help="Give the distribution at steps 0 to N. By default, the horizon or 20.",
)
@click.option(
    "--levels",
    type=parse_levels,
    metavar="A,B",
    help="The levels of the quantiles and the CVaR.  [default: 0.05,0.25,0.5,0.75,0.95]",
)
@options.criterion
@options.tolerance
@options.states
@options.plot
@options.report_output
def analyze(
    model_input: ModelInput,
    output: ReportOutput,
    states: str | None,
    plot_output: PlotOutput,
    **settings: Any,
) -> None:
    """Describe a policy's Markov chain and the risk of its return.

    \b
    Example:
      mdpl analyze examples/student.mdp --policy hasty --steps 5
    """
    plot_output.validate_outputs(output)
    model = model_input.load_model()
    with use_default_sigint_handler():
        result = mdpl.analyze(model, seed=model_input.seed or 0, **settings)
    console.print_diagnostics(result.notes)
    output.write_report(build_analysis_report(result, states))
    plot_output.save_plot(result, states=states)
