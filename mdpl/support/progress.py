"""Progress events of long computations. They are discarded unless a listener is installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ProgressListener:
    """A listener that ignores all events. The command line installs a subclass with a bar."""

    def on_progress(self, task: str, done: float, total: float | None) -> None:
        pass

    def on_status(self, message: str) -> None:
        pass


_NULL_LISTENER = ProgressListener()
_listener: ContextVar[ProgressListener] = ContextVar("listener", default=_NULL_LISTENER)


def report_progress(task: str, completed_count: float, total_count: float | None = None) -> None:
    """Report that `completed_count` of `total_count` units of `task` are complete.

    Call once per chunk or sweep.
    """
    _listener.get().on_progress(task, completed_count, total_count)


def report_status(message: str) -> None:
    """Report a `message` that explains a delay."""
    _listener.get().on_status(message)


@contextmanager
def use_listener(listener: ProgressListener) -> Iterator[None]:
    """Send the progress events of the current context to `listener` within the block."""
    with _listener.set(listener):
        yield
