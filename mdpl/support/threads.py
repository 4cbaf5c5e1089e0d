"""A pool of threads for short jobs that release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
lazy from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 8  # memory bandwidth is saturated beyond this


def run_concurrently(jobs: Sequence[Callable[[], object]]) -> None:
    """Run `jobs` on the pool. The calling thread runs `jobs[0]`, then every unstarted job."""
    if not threading.main_thread().is_alive():  # an exiting interpreter has shut the pool down
        for job in jobs:
            job()
        return
    futures = [_get_pool().submit(job) for job in jobs[1:]]
    try:
        jobs[0]()
    finally:
        for job, future in zip(jobs[1:], futures, strict=True):
            (job if future.cancel() else future.result)()


@cache
def _get_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS - 1, "mdpl")


def _shut_down_pool() -> None:
    if _get_pool.cache_info().currsize:
        _get_pool().shutdown()
        _get_pool.cache_clear()


if hasattr(os, "register_at_fork"):  # a process with threads cannot fork safely
    os.register_at_fork(before=_shut_down_pool)
