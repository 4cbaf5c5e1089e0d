"""Times whole processes, from model file to solution, against Storm in its default, sound mode."""

import json
from typing import NamedTuple

from benchmarks.harness import (
    MDPL,
    MODELS,
    PYTHON,
    TableRow,
    format_speedup,
    print_table,
    time_process,
)

# Relative. Storm targets 1e-6, but does not guarantee it for discounted rewards.
STORM_TOLERANCE = 1e-5


class Case(NamedTuple):
    model_name: str
    size: int | None  # the model's constant `n`
    gamma: float
    storm_query: str  # `Rmin` costs are mdpl's rewards, negated


CASES = [
    Case("slippery", 1000, 1, 'Rmin=? [F "goal"]'),
    Case("slippery", 700, 0.99, "Rmin=? [Cdiscount=0.99]"),
    Case("tandem", 400, 0.999, "Rmin=? [Cdiscount=0.999]"),
    Case("repairs", None, 0.99, "Rmin=? [Cdiscount=0.99]"),
    Case("seats", None, 1, 'Rmax=? [F "goal"]'),
]

# Passed to `python -c`, so that Storm's process imports no other package.
STORM_SCRIPT = """
import json, sys, stormpy
path, query, constants = sys.argv[1:]
program = stormpy.parse_prism_program(path)
program, _ = stormpy.instantiate_constants(program, json.loads(constants))
[formula] = stormpy.parse_properties(query, program)
model = stormpy.build_model(program, [formula])
print(model.nr_states, stormpy.model_checking(model, formula).get_value(model.initial_states[0]))
"""


def measure_case(case: Case) -> TableRow:
    path, constants = MODELS / case.model_name, {"n": case.size} if case.size else {}
    flags = ["--gamma", case.gamma, *(f"--set={name}={value}" for name, value in constants.items())]
    mdpl_run = time_process(*MDPL, "solve", f"{path}.mdp", *flags, "--digits", 6, repeat_count=2)
    storm_arguments = (f"{path}.prism", case.storm_query, json.dumps(constants))
    storm_run = time_process(*PYTHON, "-c", STORM_SCRIPT, *storm_arguments)
    state_count, storm_value = storm_run.output.split()[-2:]
    mdpl_value = mdpl_run.output.partition("Start value:")[2].split()[0].replace(",", "")
    relative_error = abs(abs(float(mdpl_value) / float(storm_value)) - 1)
    assert relative_error <= STORM_TOLERANCE, (
        f"start values of {case.model_name} differ: mdpl {mdpl_value}, Storm {storm_value}"
    )
    memory_usage = [mdpl_run.seconds, mdpl_run.megabytes, storm_run.seconds, storm_run.megabytes]
    speedup = format_speedup(storm_run.seconds, mdpl_run.seconds)
    return [case.model_name, int(state_count), str(case.gamma), *memory_usage, speedup]


def main() -> None:
    header = ["model", "states", "γ", "mdpl (s)", "MB", "Storm (s)", "MB", "ratio"]
    print_table("From a file to the solution", header, map(measure_case, CASES))
