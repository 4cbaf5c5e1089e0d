import subprocess
import sys
from functools import partial

import pytest

from mdpl.support.threads import run_concurrently


def test_each_job_runs_once():
    for job_count in range(1, 20):
        indices = []
        run_concurrently([partial(indices.append, i) for i in range(job_count)])
        assert sorted(indices) == list(range(job_count))


def test_error_in_any_job_propagates():
    for jobs in ([int, lambda: 1 / 0], [lambda: 1 / 0, int]):
        with pytest.raises(ZeroDivisionError):
            run_concurrently(jobs)


def test_jobs_run_after_fork_and_at_exit():
    script = """
import atexit, os
from mdpl.support.threads import run_concurrently
jobs = [lambda: os.write(1, b"x")] * 2
run_concurrently(jobs)
if child := os.fork():
    os.waitpid(child, 0)
atexit.register(run_concurrently, jobs)
run_concurrently(jobs)
"""
    assert subprocess.check_output([sys.executable, "-c", script], timeout=60) == b"x" * 10
