"""A parallel map over local cores or a Dask cluster."""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any
lazy import pickle
lazy import warnings
lazy from concurrent.futures import CancelledError
lazy from multiprocessing.pool import ThreadPool

lazy import cloudpickle
lazy from distributed import Client, KilledWorker
lazy from joblib import Parallel, delayed

from mdpl.support import progress
from mdpl.support.errors import MdplError
from mdpl.support.extras import require_extra

CONNECT_TIMEOUT_SECONDS = 10
INTERRUPT_CHECK_SECONDS = 0.1  # not every interrupt ends a wait for a lock


def map_parallel[T, R](
    function: Callable[[T], R],
    jobs: Sequence[T],
    *,
    description: str,
    use_workers: bool,
    use_threads: bool = False,
    scheduler: str | None = None,
) -> Iterator[R]:
    """Yield `function(job)` in the order of `jobs`, and report progress under `description`.

    Jobs run on the Dask cluster at `scheduler` if it is given. Otherwise they run serially unless
    `use_workers` is set, because workers take a second to start. Set `use_threads` if `function`
    releases the GIL.
    """
    if scheduler is not None:
        results = _map_on_cluster(function, jobs, scheduler)
    elif use_workers and len(jobs) > 1:
        results = (_map_on_threads if use_threads else _map_on_processes)(function, jobs)
    else:
        results = map(function, jobs)
    for completed_count, result in enumerate(results, start=1):
        progress.report_progress(description, completed_count, len(jobs))
        yield result


def _map_on_threads[T, R](function: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    """Map `function` over `jobs` on daemon threads. joblib would add 10 ms per map."""
    with ThreadPool(min(len(jobs), os.process_cpu_count() or 1)) as pool:
        pending_results = deque(pool.apply_async(function, (job,)) for job in jobs)
        while pending_results:
            pending_results[0].wait(INTERRUPT_CHECK_SECONDS)
            if pending_results[0].ready():
                yield pending_results.popleft().get()


def _map_on_processes[T, R](function: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    yield from Parallel(n_jobs=-1, return_as="generator")(delayed(function)(job) for job in jobs)


def _map_on_cluster[T, R](
    function: Callable[[T], R], jobs: Sequence[T], address: str
) -> Iterator[R]:
    """Map on the cluster at `address`. `function` may hold a model, so it is sent once.

    `function` is a task result, which Dask recomputes if a worker is lost, unlike scattered data.
    """
    with require_extra("dask", "distributed"):
        client_class: Any = Client  # resolves the lazy import
    with ExitStack() as stack:
        try:
            client = stack.enter_context(client_class(address, timeout=CONNECT_TIMEOUT_SECONDS))
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError) as error:
            raise MdplError(f"cannot use the Dask cluster at `{address}`: {error}") from None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            function_future = client.submit(pickle.loads, cloudpickle.dumps(function), pure=False)
        try:
            functions = [function_future] * len(jobs)
            for future in client.map(operator.call, functions, jobs, pure=False):
                yield future.result()
        except (KilledWorker, CancelledError) as error:
            raise MdplError(
                f"a task on the Dask cluster at `{address}` was killed or canceled: {error}"
            ) from None
