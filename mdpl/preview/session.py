"""The state of a preview: the watched files, their version, and the cached model."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, override

from mdpl.api.figures import add_required_stages, draw_valuation, split_draw_options
from mdpl.api.loader import ModelFile
from mdpl.api.reports import report
from mdpl.api.values import solve_or_evaluate
from mdpl.core.model import Model
from mdpl.formats.prism_explicit import list_sibling_paths
from mdpl.linalg.arrays import Number
from mdpl.support import files, progress
from mdpl.support.errors import MdplError, OptionError
from mdpl.support.messages import format_flag

POLL_INTERVAL_SECONDS = 0.05


class StaleVersionError(Exception):
    """The file changed while an earlier version was being compiled or solved."""


class PreviewSession:
    """The preview of `model_file`, with the `options` of `mdpl.draw`."""

    def __init__(self, model_file: ModelFile, options: dict[str, Any]) -> None:
        if model_file.content is not None:
            raise OptionError("cannot watch standard input: pass a file path")
        if not Path(model_file.name).is_dir():
            files.read_bytes(model_file.name)  # report an unreadable path before the server starts
        self.model_file = model_file
        self.figure_options, self.solve_options = split_draw_options(options)
        self.version = 0  # incremented at each change of an input file
        self._signatures = self._read_signatures()
        self._cached_model: tuple[int, Model] | None = None  # with its version
        self._render_lock = threading.Lock()

    def watch_files(self) -> NoReturn:
        """Increment `version` at each change of an input file, until KeyboardInterrupt.

        This polls by path, because a file system watch ends when its directory is replaced.
        """
        working_directory = Path.cwd()
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            with suppress(OSError):
                os.chdir(working_directory)  # it may have been replaced too
            if (signatures := self._read_signatures()) != self._signatures:
                self._signatures = signatures
                self.version += 1

    def _read_signatures(self) -> list[object]:
        file = self.model_file
        names = [file.name, file.options.rewards, file.properties, self.solve_options.get("policy")]
        names += [str(value).removeprefix("@") for value in file.constants.values()]
        if Path(file.name).suffix.lower() == ".tra":
            names += list_sibling_paths(Path(file.name))
        return [_read_signature(Path(name)) for name in names if name]

    def render_view(self, gamma: Number | None) -> dict[str, object]:
        """Return the figure and table, or an error. `gamma` overrides the criterion options."""
        version = self.version
        with self._render_lock, progress.use_listener(_CancellationListener(self, version)):
            try:
                return {"version": version, **self._render_model(self._load_model(version), gamma)}
            except MdplError as error:
                return {"version": version, "error": error.render(format_flag)}
            except StaleVersionError:
                return {"version": version, "error": ""}

    def _load_model(self, version: int) -> Model:
        if self._cached_model is None or self._cached_model[0] != version:
            self._cached_model = version, self.model_file.compile_model()
        return self._cached_model[1]

    def _render_model(self, model: Model, gamma: Number | None) -> dict[str, object]:
        base_options = self.solve_options
        is_average = base_options.get("average") or (
            model.default_objective.is_average
            and base_options.keys().isdisjoint(["gamma", "horizon"])
        )
        has_discount = not (is_average or model.queries or "reach" in base_options)
        has_override = has_discount and gamma is not None
        solve_options: dict[str, Any] = base_options | ({"gamma": gamma} if has_override else {})
        result = solve_or_evaluate(model, **solve_options)
        options = self.figure_options
        warnings = [note for note in (*model.notes, *result.notes) if note.severity == "warning"]
        messages = [warning.render(format_flag) for warning in warnings]
        try:
            valuation = add_required_stages(model, result, options, solve_options)
            figure = draw_valuation(valuation, options).render("svg").decode()
        except MdplError as error:  # the table is still shown if the model is too large to draw
            figure, messages = "", [*messages, error.render(format_flag)]
        return {
            "title": model.annotations.title or self.model_file.name,
            "gamma": float(result.objective.gamma) if has_discount else None,
            "figure": figure,
            "table": report(result, "html", digits=options.digits, states=options.states),
            "notes": "\n\n".join(messages),
        }


def _read_signature(path: Path) -> object:
    """Return the inode, mtime and size of `path` or of its files; None if it is unreadable."""
    try:
        statuses = map(Path.stat, sorted(path.iterdir()) if path.is_dir() else [path])
        return [(status.st_ino, status.st_mtime_ns, status.st_size) for status in statuses]
    except OSError:
        return None


class _CancellationListener(progress.ProgressListener):
    """Raises StaleVersionError at the first progress report after `version` is superseded."""

    def __init__(self, session: PreviewSession, version: int) -> None:
        self.session, self.version = session, version

    @override
    def on_progress(self, task: str, done: float, total: float | None) -> None:
        if self.session.version != self.version:
            raise StaleVersionError
