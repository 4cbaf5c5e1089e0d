"""Fixtures shared by all tests."""

import functools
import signal

import pytest
from click.testing import CliRunner

import mdpl
from mdpl.cli.main import mdpl as command_line


@pytest.fixture(scope="session", autouse=True)
def enable_keyboard_interrupt():
    """Restore SIGINT, which a background job inherits as ignored, for the tests that send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run():
    """Return a function that runs `mdpl ARGUMENTS` in process and propagates internal errors."""

    def run_command(*arguments, input=None):
        runner = CliRunner(env={"MDPL_DEBUG": "1"})
        return runner.invoke(command_line, list(map(str, arguments)), input, catch_exceptions=False)

    return run_command


@pytest.fixture(scope="session")
def example():
    """Return `mdpl.example`, cached for the session."""
    return functools.cache(mdpl.example)


@pytest.fixture(scope="session")
def scheduler():
    """Yield the scheduler address of a local Dask cluster."""
    distributed = pytest.importorskip("distributed")
    cluster_options = {"n_workers": 1, "threads_per_worker": 2}
    with distributed.LocalCluster(
        host="127.0.0.1", dashboard_address="127.0.0.1:0", **cluster_options
    ) as cluster:
        yield cluster.scheduler_address
