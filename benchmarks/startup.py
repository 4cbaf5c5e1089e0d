"""Times start-up overhead: imports, and JIT compilation with an empty numba cache."""

import tempfile
from collections.abc import Iterator

from benchmarks.harness import EXAMPLES, MDPL, MODELS, PYTHON, TableRow, print_table, time_process

BASELINE_IMPORTS = "import click, lark, numpy, scipy.sparse.linalg"
COLD_CACHE_ARGUMENTS = {
    "slippery, gamma 1": (MODELS / "slippery.mdp", "--set", "n=500"),
    "tandem": (MODELS / "tandem.mdp",),
    "warehouse": (MODELS / "warehouse.mdp",),
}


def measure_startup() -> Iterator[TableRow]:
    grid_arguments = (MODELS / "slippery.mdp", "--set", "n=100", "--gamma", 0.99)
    commands = {
        f'`python -c "{BASELINE_IMPORTS}"`': (*PYTHON, "-c", BASELINE_IMPORTS),
        '`python -c "import quantecon"`': (*PYTHON, "-c", "import quantecon"),
        "`mdpl --help`": (*MDPL, "--help"),
        "`mdpl solve examples/student.mdp`": (*MDPL, "solve", EXAMPLES / "student.mdp"),
        "`mdpl solve` on slippery, 10,000 states, gamma 0.99": (*MDPL, "solve", *grid_arguments),
    }
    durations = [time_process(*command, repeat_count=7).seconds for command in commands.values()]
    for name, seconds in zip(commands, durations, strict=True):
        yield [name, seconds, f"{seconds / durations[0]:.2f}"]


def measure_jit_compilation() -> Iterator[TableRow]:
    for name, arguments in COLD_CACHE_ARGUMENTS.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            cold_seconds, warm_seconds = (
                time_process(*MDPL, "solve", *arguments, NUMBA_CACHE_DIR=cache_directory).seconds
                for _ in range(2)
            )
        yield [name, cold_seconds, warm_seconds, cold_seconds - warm_seconds]


def main() -> None:
    print_table("Start-up", ["command", "seconds", "relative to the imports"], measure_startup())
    header = ["model", "first run (s)", "second run (s)", "JIT compilation (s)"]
    print_table("Empty numba cache", header, measure_jit_compilation())
