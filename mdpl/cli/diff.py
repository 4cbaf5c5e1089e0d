"""The `mdpl diff` command."""

import sys

import click

import mdpl
from mdpl.cli import options
from mdpl.cli.command import INPUT_PATH
from mdpl.cli.streams import ModelInput, ReportOutput
lazy from mdpl.reports.model_comparison import build_comparison_report


@options.command()
@options.model_input
@click.argument("other_file", type=INPUT_PATH)
@options.report_output
def diff(model_input: ModelInput, other_file: str, output: ReportOutput) -> None:
    """Check whether two models are the same MDP; exit with status 1 if not.

    Names, order and the use of families do not matter. The options for reading apply to both files.

    \b
    Example:
      mdpl diff solution.mdp submission.mdp
    """
    first_model = model_input.load_model()
    second_model = model_input._replace(file=other_file).load_model()
    comparison = mdpl.diff(first_model, second_model, names=(model_input.file, other_file))
    output.write_report(build_comparison_report(comparison))
    if not comparison.is_equivalent:
        sys.exit(1)
