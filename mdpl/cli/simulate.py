"""The `mdpl simulate` command."""

from typing import Any

import mdpl
from mdpl.cli import console, options
from mdpl.cli.streams import ModelInput, ReportOutput
lazy from mdpl.reports.simulation import build_simulation_report


@options.command()
@options.model_input
@options.policy(default="uniform", show_default=True)
@options.epsilon
@options.episodes(default=100, show_default=True, help="Number of episodes.")
@options.max_steps
@options.criterion
@options.report_output
def simulate(model_input: ModelInput, output: ReportOutput, **settings: Any) -> None:
    """Sample episodes, and compare returns with the exact value.

    \b
    Example:
      mdpl simulate examples/student.mdp --policy hasty --episodes 5
    """
    simulation = mdpl.simulate(model_input.load_model(), seed=model_input.seed or 0, **settings)
    console.print_diagnostics(simulation.notes)
    output.write_report(build_simulation_report(simulation))
