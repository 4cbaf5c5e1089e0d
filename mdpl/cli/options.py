"""Decorators for the options that commands share, and the parsers of their values."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any, TypedDict

import click

from mdpl.cli.command import INPUT_PATH, OUTPUT_PATH, ValidatingCommand
from mdpl.cli.streams import FORMAT_OF_SUFFIX, Assignment, ModelInput, PlotOutput, ReportOutput
from mdpl.support.errors import OptionError
from mdpl.support.number_parser import parse_number

type Callback = Callable[..., Any]
type Decorator = Callable[[Callback], Callback]

POSITIVE_INTEGER = click.IntRange(min=1)


class CriterionOptions(TypedDict):
    """The keyword arguments that the `criterion` decorator passes to a command."""

    gamma: Fraction | None
    horizon: float | None
    average: bool


def parse_horizon(text: str) -> float:
    if text.lower() != "inf" and not text.isdecimal():
        raise ValueError(f"expected a non-negative integer or `inf`, got `{text}`")
    return int(text) if text.isdecimal() else math.inf


def parse_stage(text: str) -> int | str:
    if text != "all" and not text.isdecimal():
        raise ValueError(f"expected a non-negative integer or `all`, got `{text}`")
    return text if text == "all" else int(text)


def parse_assignment(text: str) -> Assignment:
    """Parse `text` as NAME=VALUE, where a value of the form @FILE is a path."""
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise ValueError(f"expected NAME=VALUE, got `{text}`")
    return name, Path(value[1:]) if value.startswith("@") else value


def reject_repeated_names(
    ctx: click.Context, parameter: click.Parameter, assignments: tuple[Assignment, ...]
) -> tuple[Assignment, ...]:
    """Return the NAME=VALUE `assignments`, or raise OptionError if a name is repeated."""
    names = [name for name, _ in assignments]
    if repeated_names := [name for name in names if names.count(name) > 1]:
        raise OptionError(f"{parameter.opts[-1]} gives `{repeated_names[0]}` more than one value")
    return assignments


def compose_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to stacking `decorators` in order."""

    def apply_decorators(callback: Callback) -> Callback:
        for decorator in reversed(decorators):
            callback = decorator(callback)
        return callback

    return apply_decorators


def group_options(
    parameter_name: str,
    group_type: type[ModelInput | PlotOutput | ReportOutput],
    *options: Decorator,
) -> Decorator:
    """Return a decorator that passes `options` as one `group_type` argument, `parameter_name`."""

    def wrap_callback(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def invoke_callback(**arguments: Any) -> Any:
            fields = {
                field: arguments.pop(field) for field in group_type._fields if field in arguments
            }
            return callback(**arguments, **{parameter_name: group_type(**fields)})

        return invoke_callback

    return compose_decorators(*options, wrap_callback)


command = functools.partial(click.command, cls=ValidatingCommand)

model_input = group_options(
    "model_input",
    ModelInput,
    click.argument("file", type=INPUT_PATH),
    click.option(
        "--set",
        "constants",
        type=parse_assignment,
        multiple=True,
        callback=reject_repeated_names,
        metavar="NAME=VALUE",
        help="Override a constant; NAME=@FILE.csv reads a list or a matrix. Can be repeated.",
    ),
    click.option(
        "--seed",
        type=click.IntRange(min=0),
        metavar="N",
        help="Seed of the random constants, and of any sampling.  [default: 0]",
    ),
    click.option("--ignore-observations", is_flag=True, help="Read a POMDP as its underlying MDP."),
    click.option(
        "--rewards", type=INPUT_PATH, metavar="FILE", help="Add the rewards in this file."
    ),
    click.option(
        "--layout",
        metavar="L",
        help="The axes of an array: pymdptoolbox (A,S,S), quantecon (S,A,S) or mdptoolbox (S,S,A).",
    ),
    click.option(
        "--columns", metavar="ROLE=TITLE,...", help="A table's columns, as in state=from,ignore=id."
    ),
    click.option("--estimate", is_flag=True, help="Estimate the model from a log of transitions."),
)
properties = compose_decorators(
    click.option(
        "--property",
        metavar="P",
        help="""A PRISM property, such as 'Pmax=? [ F "done" ]', or a name in --properties.""",
    ),
    click.option("--properties", type=INPUT_PATH, metavar="FILE", help="A PRISM properties file."),
)
reachability = compose_decorators(
    click.option(
        "--reach", metavar="PATTERN", help="Use the probability of reaching the matching states."
    ),
    click.option("--avoid", metavar="PATTERN", help="With --reach: before any of these states."),
    click.option("--minimize", is_flag=True, help="With --reach: make it as unlikely as possible."),
)
criterion = compose_decorators(
    click.option("--gamma", type=parse_number, metavar="X", help="Discount factor, from 0 to 1."),
    click.option(
        "--horizon",
        type=parse_horizon,
        metavar="N",
        help="Number of steps; inf removes the file's horizon.",
    ),
    click.option("--average", is_flag=True, help="Use the long-run average reward per step."),
)
objective = compose_decorators(criterion, reachability, properties)
tolerance = click.option(
    "--tol", type=float, default=1e-6, metavar="X", show_default=True, help="Error tolerance."
)
temperature = click.option(
    "--temperature",
    type=parse_number,
    metavar="T",
    help="Solve the soft Bellman equation, whose policy is the softmax of q / T.",
)
exact = click.option("--exact", is_flag=True, help="Use exact rational arithmetic.")
stage_or_all = click.option(
    "--stage",
    type=parse_stage,
    metavar="K|all",
    help="With a horizon: the stage after K decisions, or all stages.",
)
stage = functools.partial(
    click.option,
    "--stage",
    type=click.IntRange(min=0),
    metavar="K",
    help="With a horizon: the stage after K decisions.",
)
policy = functools.partial(
    click.option,
    "--policy",
    type=INPUT_PATH,
    metavar="P",
    help="uniform, optimal, the name of a policy in FILE, or a JSON file.",
)
epsilon = click.option(
    "--epsilon",
    type=parse_number,
    default="0",
    metavar="X",
    help="Act at random with this probability, and follow the policy otherwise.",
)
sweeps = click.option(
    "--sweeps",
    type=POSITIVE_INTEGER,
    metavar="K",
    help="Sweeps per iteration of modified-policy-iteration; 1 is value iteration.",
)
episodes = functools.partial(click.option, "--episodes", type=POSITIVE_INTEGER, metavar="N")
max_steps = click.option(
    "--max-steps",
    type=POSITIVE_INTEGER,
    metavar="N",
    help="Truncate an episode after N steps. The default depends on the model.",
)
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
states = click.option(
    "--states", metavar="PATTERN", help="Only the matching states, such as 'hand(*, *, true)'."
)
digits = functools.partial(
    click.option, "--digits", type=click.IntRange(0, 17), metavar="N", help="Decimal places."
)
appearance = compose_decorators(
    click.option(
        "--theme", default="light", metavar="T", help="light (the default), dark or print."
    ),
    click.option(
        "--bare", is_flag=True, help="The diagram alone, cropped, on a transparent background."
    ),
    click.option(
        "--size", metavar="4:3|16:9|WxH", help="An aspect ratio, or pixels.  [default: 16:9]"
    ),
    click.option("--title", metavar="TEXT", help="The figure's title, in place of the model's."),
)
plot = group_options(
    "plot_output",
    PlotOutput,
    click.option(
        "--plot",
        "plot_path",
        type=OUTPUT_PATH,
        metavar="FILE",
        help="Also plot the results, as .svg, .png, .pdf, .tex or .pptx.",
    ),
    appearance,
)
figure = compose_decorators(
    click.option(
        "--view",
        metavar="V",
        help="graph, grid, plot, backup, lookahead or chain. The default depends on the model.",
    ),
    click.option("--show", metavar="PARTS", help="Any of v,q,policy,rewards,probabilities."),
    click.option("--blank", is_flag=True, help="Leave the answers empty, for a problem sheet."),
    click.option(
        "--around", metavar="STATE", help="The center of a neighborhood, or the root of a backup."
    ),
    click.option(
        "--action", metavar="ACTION", help="Start a backup from this action of the state."
    ),
    click.option(
        "--depth",
        type=POSITIVE_INTEGER,
        metavar="N",
        help="The depth of a neighborhood or a backup, in steps.",
    ),
    click.option(
        "--highlight",
        multiple=True,
        metavar="WHAT",
        help="Emphasize states, actions, rewards, probabilities, v, q, policy, state:NAME,"
        " action:STATE/ACTION or path:A,B,C, and dim the rest. Can be repeated.",
    ),
    click.option(
        "--hide", multiple=True, metavar="STATE", help="Show its value as ?. Can be repeated."
    ),
    click.option(
        "--symbolic",
        is_flag=True,
        help="Show the model's expressions as written, or a backup diagram in symbols.",
    ),
    click.option("--panels", metavar="CxR", help="Put C columns and R rows of frames on a slide."),
    appearance,
)
report_format = functools.partial(
    click.option,
    "--format",
    type=click.Choice(list(FORMAT_OF_SUFFIX.values())),
    help="By default, inferred from the extension of -o, or else table.",
)
report_path = click.option(
    "-o", "--output", "path", type=OUTPUT_PATH, metavar="FILE", help="Write to a file."
)
report_output = group_options("output", ReportOutput, digits(), report_format(), report_path)
