"""The `mdpl sweep` command."""

import re
from collections.abc import Iterable
from typing import Any

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.streams import ModelInput, PlotOutput, ReportOutput, queue_random_constants
from mdpl.support.errors import OptionError, UndefinedConstantError
lazy from mdpl.core.model import Model
lazy from mdpl.reports.sweeps import build_sweep_report


@options.command()
@options.model_input
@click.option(
    "--over",
    required=True,
    multiple=True,
    metavar="NAME=A..B",
    help="gamma, horizon or a constant, with a range or a list of values: p=0.25,0.4,0.55."
    " Repeat it for a grid.",
)
@click.option(
    "--points", type=int, default=21, metavar="N", show_default=True, help="Points in a range."
)
@options.policy()
@options.epsilon
@options.objective
@options.temperature
@options.tolerance
@options.states
@options.scheduler
@options.plot
@click.option("--x", metavar="NAME", help="The plot's horizontal axis: a metric, or `value`.")
@click.option("--y", metavar="NAME", help="The plot's vertical axis: a metric, or `value`.")
@options.report_output
def sweep(
    model_input: ModelInput,
    output: ReportOutput,
    states: str | None,
    plot_output: PlotOutput,
    x: str | None,
    y: str | None,
    **settings: Any,
) -> None:
    """Solve across a parameter, and find where the policy changes.

    \b
    Example:
      mdpl sweep examples/four_by_three.mdp --over living=-2..-0.01
    """
    if output.path and output.path.lower().endswith((".svg", ".png", ".pdf")):
        plot_output = plot_output._replace(plot_path=output.path)
        output = output._replace(path=None)
    plot_output.validate_outputs(output, x=x, y=y)
    swept_names = {text.partition("=")[0].strip() for text in settings["over"]}
    if fixed_names := swept_names & dict(model_input.constants).keys():
        raise OptionError(f"`{min(fixed_names)}` is both fixed by --set and swept by --over")
    result = mdpl.sweep(_load_model(model_input, settings["over"]), **settings)
    console.print_diagnostics(result.notes)
    queue_random_constants(result.random_constants)
    output.write_report(build_sweep_report(result, states))
    plot_output.save_plot(result, states=states, x=x, y=y)


def _load_model(model_input: ModelInput, over: Iterable[str]) -> Model:
    """Load `model_input`; an undefined constant takes its first swept value in `over`."""
    try:
        return model_input.load_model()
    except UndefinedConstantError:
        matches = (re.match(r"\s*(\w+)\s*=[\s[{]*(.+?)(?:\.\.|[],}]|$)", text) for text in over)
        first_settings = [(m[1], m[2]) for m in matches if m and m[1] not in ("gamma", "horizon")]
        if model_input.file == "-" or not first_settings:
            raise
        return model_input._replace(
            constants=(*model_input.constants, *first_settings)
        ).load_model()
