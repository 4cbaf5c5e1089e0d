"""The `mdpl convert` command."""

import sys
from typing import Unpack

import click

from mdpl.cli import console, options
from mdpl.cli.command import OUTPUT_PATH
from mdpl.cli.streams import ModelInput
lazy from mdpl.api.export import apply_export_options, write_model_file, write_model_stream
lazy from mdpl.formats.registry import get_output_format


@options.command()
@options.model_input
@click.argument("out", type=OUTPUT_PATH)
@click.option(
    "--to",
    metavar="FORMAT",
    help="mdp, cassandra, csv, tsv, json, npz or prism. By default, the extension of OUT.",
)
@options.criterion
@click.option(
    "--mean-rewards",
    is_flag=True,
    help="Write each action's mean reward: the same values, and often a much smaller file.",
)
def convert(
    model_input: ModelInput,
    out: str,
    to: str | None,
    mean_rewards: bool,
    **criterion: Unpack[options.CriterionOptions],
) -> None:
    """Write a model in another format. OUT may be - for standard output.

    \b
    Example:
      mdpl convert examples/student.mdp student.json
    """
    file_format = get_output_format(out, to)
    model = apply_export_options(model_input.load_model(), mean_rewards=mean_rewards, **criterion)
    if out == "-":
        notes = write_model_stream(model, sys.stdout.buffer, file_format)
        sys.stdout.flush()
    else:
        notes = write_model_file(model, out, file_format)
    console.print_diagnostics(notes)
