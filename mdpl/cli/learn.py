"""The `mdpl learn` command."""

from typing import Any, override

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.learner_options import learner_options
from mdpl.cli.streams import ModelInput, PlotOutput, ReportOutput
from mdpl.learning.hyperparameters import HYPERPARAMETERS
lazy from mdpl.figures.charts.learning_curves import parse_axes
lazy from mdpl.figures.grid.greedy_paths import find_path_board
lazy from mdpl.figures.options import FigureOptions
lazy from mdpl.learning.registry import LEARNERS
lazy from mdpl.reports.learning import build_learning_report, format_verdicts
lazy from mdpl.reports.records import match_states


class MethodOption(click.Option):
    """An option whose help text is built lazily, because importing LEARNERS is slow."""

    @override
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        prediction_methods = [name for name, learner in LEARNERS.items() if learner.is_prediction]
        control_methods = [name for name in LEARNERS if name not in prediction_methods]
        self.help = (
            f"Prediction of --policy: {', '.join(prediction_methods)}."
            f" Control: {', '.join(control_methods)}."
            " Several methods are compared."
        )
        return super().get_help_record(ctx)


@options.command()
@options.model_input
@click.option(
    "--method", cls=MethodOption, default="q-learning", show_default=True, metavar="M[,M...]"
)
@options.policy()
@options.episodes(help="Number of episodes. The default depends on the size of the model.")
@click.option(
    "--runs",
    type=options.POSITIVE_INTEGER,
    default=1,
    metavar="N",
    help="Average over N seeded runs.",
)
@learner_options
@click.option(
    "--evaluate-every",
    type=options.POSITIVE_INTEGER,
    metavar="N",
    help="Compute the true value of the greedy policy every N time steps.",
)
@options.criterion
@options.stage(default=0)
@options.scheduler
@options.plot
@click.option(
    "--view",
    type=click.Choice(["curves", "paths"]),
    help="Plot learning curves (the default), or each method's greedy path on the grid.",
)
@click.option("--x", metavar="episode|step|PARAMETER", help="The plot's horizontal axis.")
@click.option(
    "--y",
    metavar="Y[,Y...]",
    help="The plot's panels: return, steps, rms-error, optimal-action, cumulative-reward,"
    " greedy-value.",
)
@click.option("--curves", is_flag=True, help="List every episode instead of the learned table.")
@options.states
@options.report_output
def learn(
    model_input: ModelInput,
    output: ReportOutput,
    plot_output: PlotOutput,
    view: str | None,
    x: str | None,
    y: str | None,
    curves: bool,
    states: str | None,
    **settings: Any,
) -> None:
    """Learn from experience, and compare with the true values.

    Each hyperparameter takes a list, such as --alpha 0.1,0.5, and every combination is run.

    \b
    Example:
      mdpl learn examples/cliff.mdp --method sarsa,q-learning --alpha 0.5 \\
        --epsilon 0.1 --episodes 500 --runs 100 --plot cliff.png
    """
    model = model_input.load_model()
    # Validate the output options before learning, which may take long.
    match_states(model, states)
    plot_options = {name: value for name, value in (("view", view), ("x", x), ("y", y)) if value}
    plot_output.validate_outputs(output, **plot_options)
    if view == "paths":
        find_path_board(model, FigureOptions())
    if x or y:
        parameters = (name for name in HYPERPARAMETERS if settings[name])
        parse_axes(x, y, parameters, has_greedy_curve=bool(settings["evaluate_every"]))
    result = mdpl.learn(model, seed=model_input.seed or 0, **settings)
    notes = (note for entry in result for note in entry.notes)
    console.print_diagnostics(dict.fromkeys(notes))
    if output.resolve_format() == "csv":  # CSV cannot hold the summary
        for verdict in format_verdicts(result):
            console.print_message(verdict)
    output.write_report(build_learning_report(result, states, curves))
    plot_output.save_plot(result, **plot_options)
