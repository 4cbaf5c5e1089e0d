"""The `mdpl watch` command."""

import contextlib
from typing import Any
lazy import webbrowser

import click

from mdpl.cli import console, options
from mdpl.cli.streams import ModelInput
lazy from mdpl.preview.server import run_server
lazy from mdpl.preview.session import PreviewSession


@options.command()
@options.model_input
@options.policy()
@options.epsilon
@options.objective
@options.temperature
@options.tolerance
@options.exact
@options.stage_or_all
@options.figure
@options.states
@options.digits()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, a free port."
)
@click.option("--open/--no-open", "open_browser", default=True, help="Open the page in a browser.")
def watch(model_input: ModelInput, port: int, open_browser: bool, **settings: Any) -> None:
    """Show a live preview in the browser, redrawn at each save.

    \b
    Example:
      mdpl watch examples/student.mdp
    """
    session = PreviewSession(model_input.open_file(), settings)
    with run_server(session, port) as url, contextlib.suppress(KeyboardInterrupt):
        console.print_message(f"watching {model_input.file} at {url} (Ctrl-C stops)")
        if open_browser:
            webbrowser.open(url)
        session.watch_files()
