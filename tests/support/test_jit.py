import os
import subprocess
import sys

import pytest

from mdpl.support import jit

# It prints (0 + 1) + (1 + 1) + (4 + 1) + (9 + 1) = 18, and whether numba was imported.
SCRIPT = """
import sys
import numpy as np
from mdpl.support import jit, progress

class StatusPrinter(progress.ProgressListener):
    def on_status(self, message):
        print(message)

def compute_square(x):
    return x * x

def compute_term(x):
    return compute_square(x) + 1

@jit.Kernel
def sum_terms(numbers):
    total = 0.0
    for number in numbers:
        total += compute_term(number)
    return total

with progress.use_listener(StatusPrinter()):
    function = sum_terms.select_implementation(float(sys.argv[1]))
    print(function(np.arange(4.0)), "numba" in sys.modules)
"""


@pytest.fixture
def run_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)

    def run_with_count(operation_count, **environment_variables):
        command = [sys.executable, script, str(operation_count)]
        environment = {**os.environ, **environment_variables}
        return subprocess.check_output(command, text=True, env=environment).splitlines()

    return run_with_count


def test_small_input_does_not_import_numba(run_script):
    assert run_script(4) == ["18.0 False"]


def test_large_input_reports_compilation_then_uses_cache(run_script):
    status, output = run_script(1e9)
    assert "later runs" in status
    assert output == "18.0 True"
    assert run_script(1e9) == ["18.0 True"]


def test_kernel_compiles_without_writable_cache_directory(run_script, tmp_path):
    # A regular file at the cache path prevents even root from creating the directory.
    cache_path = tmp_path / "__pycache__"
    cache_path.touch()
    environment_variables = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(cache_path)
    )
    status, output = run_script(1e9, **environment_variables)
    assert "is writable" in status
    assert output == "18.0 True"


def test_select_implementation_accumulates_operation_count():
    kernel = jit.Kernel(lambda: None)
    assert kernel.select_implementation(0.6 * jit.JIT_MIN_OPERATIONS) is kernel.interpreted
    assert kernel.select_implementation(0.6 * jit.JIT_MIN_OPERATIONS) is not kernel.interpreted


def test_cache_is_invalidated_when_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "kernel.py").write_text(
        "from mdpl.support.jit import Kernel\n"
        "from package.callee import scale_value\n"
        "print(Kernel(lambda x: scale_value(x)).compiled(3))\n"
    )
    for factor in (2, 10):
        (package / "callee.py").write_text(f"def scale_value(x):\n    return {factor} * x\n")
        command = [sys.executable, "-c", "import package.kernel"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == factor * 3


def test_kernel_is_interpreted_when_jit_is_disabled(run_script):
    assert run_script(1e9, NUMBA_DISABLE_JIT="1") == ["18.0 True"]


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_corrupt_cache_file_is_replaced(tmp_path, monkeypatch, pattern):
    def call_new_kernel():
        def add_one(number):
            return number + 1

        dispatcher = jit.Kernel(add_one).compiled
        return dispatcher(2), dispatcher.stats.cache_hits.total()

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert call_new_kernel() == (3, 0)
    [path] = tmp_path.rglob(pattern)
    content = path.read_bytes()
    midpoint = len(content) // 2
    # The index is truncated. The data file remains a valid pickle, with one byte changed.
    corrupt_content = content[:midpoint] + bytes([content[midpoint] ^ 1]) + content[midpoint + 1 :]
    path.write_bytes(content[:midpoint] if pattern == "*.nbi" else corrupt_content)
    assert [call_new_kernel(), call_new_kernel()] == [(3, 0), (3, 1)]


def test_kernel_runs_when_cache_file_cannot_be_written(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError("no space left on device")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", raise_disk_full)
    assert jit.Kernel(lambda number: number + 1).compiled(2) == 3
