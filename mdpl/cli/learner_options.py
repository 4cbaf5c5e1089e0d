"""The options that `learn` and `steps` pass to a learner."""

import click

from mdpl.cli import options
from mdpl.cli.command import INPUT_PATH
from mdpl.learning.hyperparameters import HYPERPARAMETERS, Hyperparameter
from mdpl.support.messages import Option, format_flag

PATH_HYPERPARAMETERS = ("initial", "behavior")


def _create_option(name: str, parameter: Hyperparameter) -> options.Decorator:
    flag = format_flag(Option(name))
    if not parameter.metavar:
        return click.option(flag, name, is_flag=True, default=None, help=parameter.help)
    value_type = INPUT_PATH if name in PATH_HYPERPARAMETERS else str
    return click.option(flag, name, type=value_type, metavar=parameter.metavar, help=parameter.help)


learner_options = options.compose_decorators(
    *(_create_option(name, parameter) for name, parameter in HYPERPARAMETERS.items()),
    options.max_steps,
    click.option(
        "--from",
        "given",
        type=INPUT_PATH,
        metavar="EPISODES",
        help="Learn from the episodes recorded in a CSV or JSON file, without sampling.",
    ),
    click.option(
        "--change",
        multiple=True,
        callback=lambda context, parameter, values: values or None,
        metavar="STEP:NAME=VALUE",
        help="Set a constant after this many time steps of each run. Can be repeated.",
    ),
)
