"""Runs calls in one reusable child process, each under a timeout and a memory limit."""

from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from typing import Any

lazy from joblib.externals.loky import ProcessPoolExecutor

from mdpl.support import limits
from mdpl.support.errors import MdplError, NoAnswerError
from mdpl.support.isolation import SINGLE_THREAD_ENVIRONMENT, limit_resources


class Worker:
    """A child process that starts at the first call, and restarts after a timeout or crash."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._executor: Any = None

    def call_function[*Arguments, Output](
        self, function: Callable[[*Arguments], Output], *arguments: *Arguments
    ) -> Output:
        """Return `function(*arguments)`. Raise MdplError if it fails or exceeds a limit."""
        max_bytes = limits.scale_limit(limits.MAX_WORKER_BYTES)
        if self._executor is None:  # unlike multiprocessing, loky does not run `__main__` again
            self._executor = ProcessPoolExecutor(1, env=SINGLE_THREAD_ENVIRONMENT)
            self._executor.submit(_prepare_process, function.__module__, max_bytes).result()
        try:
            output: Output = self._executor.submit(function, *arguments).result(self._timeout)
        except TimeoutError:
            self.close()
            raise NoAnswerError(
                f"the worker process exceeded the timeout of {self._timeout:g} s"
            ) from None
        except MemoryError, BrokenProcessPool:
            self.close()
            raise NoAnswerError(
                f"the worker process exceeded the memory limit of {max_bytes:,} bytes"
            ) from None
        except MdplError:
            raise
        except Exception as error:  # the caller's other jobs must still run
            raise MdplError(f"internal error in mdpl ({type(error).__name__}: {error})") from error
        return output

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None


def _prepare_process(module_name: str, max_bytes: int) -> None:
    """Import `module_name` before the first timeout starts, and limit memory to `max_bytes`."""
    import_module(module_name)
    limit_resources(max(max_bytes, limits.MAX_WORKER_BYTES // 4))  # libraries need this much
