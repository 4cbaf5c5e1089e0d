"""Cleanup before the process terminates on a signal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Convert TERMINATION_SIGNALS to SystemExit in the block, and re-raise them after it.

    A signal that the application handles or ignores is unchanged, as are all off the main thread.
    """
    received_signals: list[int] = []

    def raise_exit(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 1:  # a second signal must not interrupt the cleanup
            raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    replaced_signals = [
        number
        for number in TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) is signal.SIG_DFL
    ]
    try:
        for number in replaced_signals:
            signal.signal(number, raise_exit)
        yield
    finally:
        for number in replaced_signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])
