"""The `mdpl steps` command."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import click

import mdpl
from mdpl.cli import console, options
from mdpl.cli.learner_options import learner_options
from mdpl.cli.streams import FORMAT_OF_SUFFIX, ModelInput, ReportOutput
from mdpl.support.errors import OptionError
from mdpl.support.number_parser import parse_number
lazy from mdpl.analysis.frames.solver_trace import TRACEABLE_METHODS
lazy from mdpl.api.decks import build_deck_report, extract_figure_options
lazy from mdpl.figures.decks.writers import (
    DECK_FORMATS,
    SLIDE_NUMBER_PLACEHOLDER,
    create_deck_writer,
)
lazy from mdpl.figures.views import get_formats, load_view

SLIDE_ONLY_OPTIONS = ("bare", "size", "title", "panels", "highlight", "hide", "symbolic")


@options.command()
@options.model_input
@click.option(
    "--method",
    default="value-iteration",
    metavar="M",
    help="value-iteration (the default), policy-evaluation, gauss-seidel, policy-iteration,"
    " modified-policy-iteration, or any method of `mdpl learn`.",
)
@click.option(
    "--at",
    metavar="0,1,5..8,inf",
    help="The sweeps, iterations, updates or episodes to show; inf gives the true values.",
)
@options.policy()
@options.criterion
@options.exact
@options.sweeps
@click.option(
    "--by",
    type=click.Choice(["update", "episode"]),
    help="The unit of a learner's frames.  [default: update]",
)
@options.episodes(help="A learner's number of episodes.")
@learner_options
@click.option("--explain", is_flag=True, help="Print the arithmetic above each table.")
@options.figure
@options.states
@options.report_output
def steps(model_input: ModelInput, output: ReportOutput, explain: bool, **settings: Any) -> None:
    """Show an algorithm frame by frame, as tables or slides.

    For slides, end the name after -o with .pdf, .pptx, .gif or .html; .png and .svg give numbered
    files. A .tex file has tables, or Beamer overlays with a slide option such as --view or --size.

    \b
    Example:
      mdpl steps examples/small_gridworld.mdp --method policy-evaluation \\
        --policy uniform --at 0,1,2,3,10,inf -o deck.pdf
    """
    settings |= {name: _parse_if_number(settings[name]) for name in ("initial", "epsilon")}
    model, slides_path = model_input.load_model(), _get_slides_path(output, settings)
    if slides_path:  # validate the view and the file format before computing the frames
        figure_options = extract_figure_options(settings)
        view = load_view(model, figure_options)
        create_deck_writer(slides_path, get_formats(view, figure_options))
    if settings["method"] not in TRACEABLE_METHODS:
        settings["seed"] = model_input.seed
    deck = mdpl.steps(model, digits=output.digits, explain=explain, **settings)
    console.print_diagnostics(deck.notes)
    if slides_path:
        console.print_written_paths(deck.save(slides_path))
    else:
        output.write_report(build_deck_report(deck))


def _parse_if_number(text: str | None) -> Fraction | str | None:
    """Return `text` as a Fraction if it is a number, and unchanged otherwise."""
    try:
        return None if text is None else parse_number(text)
    except ValueError:
        return text


def _get_slides_path(output: ReportOutput, settings: dict[str, Any]) -> Path | None:
    """Return the path of `output` if it requests slides, or None if it requests tables.

    A .tex file holds tables, unless `settings` have a view or one of `SLIDE_ONLY_OPTIONS`.
    """
    path = Path(output.path or "-")
    suffix = path.suffix.lower()
    slide_options = [name for name in SLIDE_ONLY_OPTIONS if settings[name]]
    if suffix == ".tex" and (slide_options or settings["view"]) and not output.format:
        return path
    if SLIDE_NUMBER_PLACEHOLDER not in path.name and suffix in ("", *FORMAT_OF_SUFFIX):
        if slide_options:
            raise OptionError(
                f"--{slide_options[0]} applies to slides, but the output is tables",
                hint="write slides, as with -o deck.pdf",
            )
        return None
    if output.format and suffix[1:] in (*DECK_FORMATS, "png", "svg") and suffix != ".tex":
        raise OptionError(f"--format applies to tables, but `{path}` is a slide file")
    return None if output.format else path
