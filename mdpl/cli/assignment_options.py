"""The options that `mdpl sheet` and `mdpl grade` share."""

import functools

import click

from mdpl.cli import console, options
from mdpl.cli.command import INPUT_PATH
from mdpl.cli.streams import ModelInput
lazy from mdpl.core.model import Model

students = functools.partial(
    click.option,
    "--students",
    type=INPUT_PATH,
    metavar="FILE",
    help="The roster: a table with a column id, and optionally name.",
)
ask = functools.partial(click.option, "--ask", metavar="v,q,policy,sweep:K,model")
assignment = options.compose_decorators(
    options.policy(help="Ask about this policy: uniform, a policy in FILE, or a JSON file."),
    options.criterion,
    options.states,
    options.digits(help="Decimal places that an answer must have."),
)


def load_template(model_input: ModelInput) -> Model:
    """Compile `model_input` and print its warnings, but not its default random constants."""
    model = model_input.open_file().compile_model()
    console.print_diagnostics(note for note in model.notes if note.severity == "warning")
    return model
