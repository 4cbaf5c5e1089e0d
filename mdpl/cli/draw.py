"""The `mdpl draw` command."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import click

from mdpl.cli import console, options
from mdpl.cli.command import OUTPUT_PATH, reject_input_overwrite
from mdpl.cli.streams import ModelInput
from mdpl.support.errors import OptionError
lazy from mdpl.api.figures import compute_figure_values, draw_valuation, split_draw_options
lazy from mdpl.api.interactive import validate_page
lazy from mdpl.core.results import Result
lazy from mdpl.figures.decks.figure_deck import FigureDeck
lazy from mdpl.figures.decks.writers import create_deck_writer
lazy from mdpl.figures.figure import validate_format
lazy from mdpl.figures.views import count_pages, get_formats, load_view


@options.command()
@options.model_input
@options.policy()
@options.epsilon
@options.objective
@options.temperature
@options.tolerance
@options.exact
@options.stage()
@click.option(
    "--reveal",
    metavar="PARTS",
    help="A slide per part, adding them in this order: any of"
    " states, actions, rewards, probabilities, v, q and policy.",
)
@click.option("--explain", is_flag=True, help="Add a slide that works out the value of --hide.")
@click.option(
    "--shade",
    metavar="dp,mc,td",
    help="A look-ahead tree per method, with the part shaded that it backs up.",
)
@options.figure
@options.states
@options.digits()
@click.option(
    "-o",
    "--output",
    type=OUTPUT_PATH,
    metavar="OUT",
    help="A .svg, .png, .pdf, .tex, .pptx or .dot file, or - for SVG on standard output."
    " .html is an interactive page, or a deck. Several slides also go in .gif."
    " By default, FILE's name with .svg, or .pdf.",
)
def draw(model_input: ModelInput, output: str | None, **settings: Any) -> None:
    """Draw a slide of the model, with its values and policy.

    \b
    Example:
      mdpl draw examples/student.mdp --policy uniform -o student.png
    """
    figure_options, solver_options = split_draw_options(settings)
    has_default_view = figure_options.view is None and figure_options.action is None
    if has_default_view and Path(output or "").suffix.lower() == ".dot":  # it needs nodes
        figure_options = replace(figure_options, view="graph")
    model = model_input.load_model()
    formats = get_formats(load_view(model, figure_options), figure_options)
    page_count = count_pages(model, figure_options)
    is_deck = page_count > 1
    default_suffix = ".pdf" if is_deck else ".svg"
    path = Path(output or _get_default_path(model_input.file, settings["policy"], default_suffix))
    if is_deck and output == "-":
        raise OptionError(
            "-o - writes one slide to standard output, but these options give"
            f" {page_count:,} slides"
        )
    if is_deck:  # validate the file format before solving
        create_deck_writer(path, formats)
    elif output != "-" and validate_format(path.suffix, (*formats, "html")) == "html":
        validate_page(len(model.states), figure_options)
    valuation = compute_figure_values(model, figure_options, **solver_options)
    console.print_diagnostics(valuation.notes if isinstance(valuation, Result) else ())
    figure = draw_valuation(valuation, figure_options)
    if is_deck:
        console.print_written_paths(cast(FigureDeck, figure).write_files(path))
    elif output == "-":
        console.write_stdout([figure.render("svg").decode()], force_utf8=True)
    else:
        figure.save(path)
        console.print_written_paths([path])


def _get_default_path(file_name: str, policy: str | None, suffix: str) -> Path:
    """Return the stem of `file_name` with `suffix`, in the working directory."""
    stem = "mdp" if file_name == "-" else Path(file_name).stem.removeprefix("gym:") or "mdp"
    path = Path(stem + suffix)
    reject_input_overwrite(path, Path(file_name), Path(policy or file_name))
    return path
