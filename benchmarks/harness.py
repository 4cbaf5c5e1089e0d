"""Measurement of wall-clock time and peak memory, and Markdown output."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODELS = ROOT / "benchmarks" / "models"
EXAMPLES = ROOT / "examples"
PYTHON = (sys.executable,)
MDPL = (sys.executable, "-m", "mdpl")

# A child inherits its parent's peak RSS, so a small launcher process starts and measures it.
_LAUNCHER_SCRIPT = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, output, peak / (1e6 if sys.platform == "darwin" else 1e3)]))
"""

type TableRow = list[object]


@dataclass(frozen=True)
class Measurement[Output]:
    seconds: float
    output: Output  # the function's return value, or the process's stdout
    megabytes: float | None = None  # peak resident memory; None for a function call


def time_call[Output](function: Callable[[], Output], repeat_count: int = 3) -> Measurement[Output]:
    """Return the fastest of `repeat_count` calls of `function`; 2 or more exclude JIT time."""
    measurements = (_measure_call(function) for _ in range(repeat_count))
    return min(measurements, key=lambda measurement: measurement.seconds)


def time_process(
    *command: object, repeat_count: int = 1, **environment_variables: str
) -> Measurement[str]:
    """Return the fastest of `repeat_count` runs of `command` with `environment_variables`."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **environment_variables}
    arguments = [str(argument) for argument in command]
    measurements = (_measure_process(arguments, environment) for _ in range(repeat_count))
    return min(measurements, key=lambda measurement: measurement.seconds)


def _measure_call[Output](function: Callable[[], Output]) -> Measurement[Output]:
    start_time = time.perf_counter()
    output = function()
    return Measurement(time.perf_counter() - start_time, output)


def _measure_process(command: list[str], environment: dict[str, str]) -> Measurement[str]:
    launcher = [*PYTHON, "-S", "-c", _LAUNCHER_SCRIPT, *command]
    process = subprocess.run(launcher, env=environment, cwd=ROOT, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"`{' '.join(command)}` failed:\n{process.stderr}")
    return Measurement(*json.loads(process.stdout))


def format_speedup(peer_seconds: float, mdpl_seconds: float) -> str:
    """Format `peer_seconds / mdpl_seconds`, which exceeds 1 when mdpl is faster."""
    speedup = peer_seconds / mdpl_seconds
    decimals = 0 if speedup >= 100 else 1 if speedup >= 2 else 2
    return f"{speedup:.{decimals}f}x"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table for docs/performance.md, flushing each row as `rows` yields it."""
    print(f"\n### {title}\n")
    _print_row(header)
    _print_row(["---"] * len(header))
    for row in rows:
        _print_row(row)


def _print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(_format_cell, cells)), "|", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
