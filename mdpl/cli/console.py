"""Console output: results go to stdout, and diagnostics and progress go to stderr."""

import codecs
import io
import logging
import math
import sys
import time
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import override

lazy from rich.console import Console
lazy from rich.progress import Progress

from mdpl.support import progress
from mdpl.support.errors import Diagnostic, MdplError
from mdpl.support.messages import format_flag

PROGRESS_DELAY_SECONDS = 1.0
ASCII_REPLACEMENTS = {
    **dict(zip("↑↓←→−–×·′’‘“”≈", "^v<>--**'''\"\"~", strict=True)),
    **{"∞": "inf", "…": "...", "±": "+-", "≤": "<=", "≥": ">=", "Σ": "sum"},
    **{letter: unicodedata.name(letter).split()[-1].lower() for letter in "αγδεπ"},
}


class ProgressBar(progress.ProgressListener):
    """A transient bar that appears after PROGRESS_DELAY_SECONDS, if stderr is a terminal."""

    def __init__(self) -> None:
        self._display: Progress | None = None
        self._show_time = math.inf

    def restart_delay(self) -> None:
        self.clear_display()
        delay_seconds = PROGRESS_DELAY_SECONDS if sys.stderr.isatty() else math.inf
        self._show_time = time.monotonic() + delay_seconds

    def clear_display(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None

    @override
    def on_progress(self, task: str, done: float, total: float | None) -> None:
        if time.monotonic() < self._show_time:
            return
        if (display := self._display) is None:
            display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            display.start()
            display.console.show_cursor()  # SIGINT may terminate the process without cleanup
            self._display = display
        if [active_task.description for active_task in display.tasks] != [task]:
            for task_id in display.task_ids:
                display.remove_task(task_id)
            display.add_task(task, total=total)
        display.update(display.task_ids[0], completed=done, total=total)

    @override
    def on_status(self, message: str) -> None:
        print_message(f"note: {message}")


_progress_bar = ProgressBar()


@contextmanager
def show_progress() -> Iterator[None]:
    """Display the progress that is reported within the `with` block."""
    _progress_bar.restart_delay()
    try:
        with progress.use_listener(_progress_bar):
            yield
    finally:
        _progress_bar.clear_display()


def print_message(message: str) -> None:
    """Print `message` to stderr."""
    _progress_bar.clear_display()
    print(message, file=sys.stderr)


def print_written_paths(paths: Sequence[object]) -> None:
    print_message(f"wrote {paths[0]} to {paths[-1]}" if len(paths) > 1 else f"wrote {paths[0]}")


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    """Print `diagnostics` to stderr, with options formatted as command-line flags."""
    for diagnostic in diagnostics:
        print_message(diagnostic.render(format_flag))


def print_error(error: MdplError) -> None:
    """Print `error` to stderr, with options formatted as command-line flags."""
    print_message(error.render(format_flag))


def write_stdout(chunks: Iterable[str], *, force_utf8: bool = False) -> None:
    """Write `chunks` in the encoding of stdout or, with `force_utf8`, as UTF-8 bytes."""
    for chunk in chunks:
        if sys.stdout.isatty():
            _progress_bar.restart_delay()
        if force_utf8:
            sys.stdout.buffer.write(chunk.encode())
        else:
            sys.stdout.write(chunk)
    sys.stdout.flush()


def configure_streams() -> None:
    """Set the encoding error handler of stdout and stderr, and replace closed streams."""
    codecs.register_error("mdpl", _replace_unencodable)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # omits cache and font warnings
    null_stream = io.TextIOWrapper(io.BytesIO())
    sys.stdout, sys.stderr = sys.stdout or null_stream, sys.stderr or null_stream
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="mdpl")


def _replace_unencodable(error: UnicodeError) -> tuple[str, int]:
    """Handle a codec `error` by substituting ASCII_REPLACEMENTS, or else escape sequences."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    characters = error.object[error.start : error.end]
    return "".join(ASCII_REPLACEMENTS.get(c, ascii(c)[1:-1]) for c in characters), error.end
