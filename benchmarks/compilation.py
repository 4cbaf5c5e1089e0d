"""Times `mdpl.load`: against Storm's `build_model`, and by model size."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module

# Lazy, so that a worker's peak memory includes only the tool that it measures.
lazy import stormpy

from benchmarks.harness import (
    MODELS,
    PYTHON,
    TableRow,
    format_speedup,
    print_table,
    time_call,
    time_process,
)
lazy import mdpl

# Maps each model that also has a PRISM file to its constant `n`, or to None.
STORM_MODELS = {"slippery": 1000, "tandem": 400, "seats": None, "repairs": None, "network": None}


def build_with_mdpl(name: str, model_size: int | None) -> tuple[float, int]:
    constants = {"n": model_size} if model_size else {}
    measurement = time_call(partial(mdpl.load, MODELS / f"{name}.mdp", constants=constants), 1)
    return measurement.seconds, len(measurement.output.states)


def build_with_storm(name: str, model_size: int | None) -> tuple[float, int]:
    program = stormpy.parse_prism_program(str(MODELS / f"{name}.prism"))
    if model_size:
        program, _ = stormpy.instantiate_constants(program, {"n": model_size})
    measurement = time_call(partial(stormpy.build_model, program), 1)
    return measurement.seconds, measurement.output.nr_states


def measure_build(
    tool: str, name: str, model_size: int | None, repeat_count: int
) -> tuple[float, int, float | None]:
    """Return (build seconds, state count, peak MB), the best of `repeat_count` processes."""
    command = (*PYTHON, "-m", "benchmarks.compilation", tool, name, json.dumps(model_size))
    runs = [time_process(*command) for _ in range(repeat_count)]
    return min((*json.loads(run.output.splitlines()[-1]), run.megabytes) for run in runs)


def compare_with_storm() -> Iterator[TableRow]:
    for name, model_size in STORM_MODELS.items():
        seconds, state_count, megabytes = measure_build("mdpl", name, model_size, 2)
        storm_seconds, storm_state_count, storm_megabytes = measure_build(
            "storm", name, model_size, 2
        )
        assert state_count == storm_state_count
        speedup = format_speedup(storm_seconds, seconds)
        yield [name, state_count, seconds, storm_seconds, speedup, megabytes, storm_megabytes]


def measure_scaling() -> Iterator[TableRow]:
    for model_size in (1000, 3163):
        seconds, state_count, megabytes = measure_build("mdpl", "slippery", model_size, 1)
        yield [state_count, seconds, megabytes]


def main() -> None:
    header = ["model", "states", "mdpl (s)", "Storm (s)", "ratio", "mdpl (MB)", "Storm (MB)"]
    print_table("Compilation against Storm", header, compare_with_storm())
    print_table("Compilation by model size", ["states", "seconds", "MB"], measure_scaling())


if __name__ == "__main__":
    build_model = {"mdpl": build_with_mdpl, "storm": build_with_storm}[sys.argv[1]]
    if build_model is build_with_mdpl:
        build_model("tandem", 2)  # a warm-up call resolves the lazy imports
        import_module("scipy.sparse")  # which only a large model needs
    print(json.dumps(build_model(sys.argv[2], json.loads(sys.argv[3]))))
