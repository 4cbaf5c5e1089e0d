"""Times solving alone against Storm, on the Quantitative Verification Benchmark Set (QVBS).

The directory holds PRISM files and `instances.json`, a list of objects with the keys `model`,
`properties`, `constants` and `results`. Storm builds each model. mdpl gets the same matrix through
`from_arrays`, with the property restated as a total reward at gamma 1.
"""

import json
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy.sparse import csr_array
lazy import stormpy

import mdpl
from benchmarks.harness import Measurement, TableRow, format_speedup, print_table, time_call
from benchmarks.solver_runner import build_model
from benchmarks.workloads import Workload

RESULT_RTOL = 2e-6
SKIPPED_MODELS = ("haddad-monmege",)  # value iteration, and so Storm, does not converge on it
TIME_BUDGET_SECONDS, MAX_REPEAT_COUNT = 1.0, 30  # per property and tool
WARM_UP_STATE_COUNT = 200_000


def read_transitions(model: Any) -> tuple[csr_array, np.ndarray]:
    """Return the matrix of Storm's `model`, and the state of each row."""
    options = stormpy.io.UmbExportOptions()
    options.compression = stormpy.io.CompressionMode.NO_COMPRESSION
    with tempfile.TemporaryDirectory() as directory:
        stormpy.io.export_to_umb(model, path := Path(directory, "model.umb"), options=options)
        with tarfile.open(path) as archive:
            files = {
                item.name: archive.extractfile(item).read() for item in archive if item.isfile()
            }

    def read_indices(name: str) -> np.ndarray:
        return np.frombuffer(files[f"{name}.bin"], "<i8").astype(np.int32)

    probabilities = np.frombuffer(files["branch-to-probability.bin"], "<f8")
    entries = probabilities, read_indices("branch-to-target"), read_indices("choice-to-branches")
    choice_counts = (
        np.diff(read_indices("state-to-choices")) if model.is_nondeterministic_model else 1
    )
    matrix = csr_array(entries, shape=(model.nr_choices, model.nr_states))
    return matrix, np.arange(model.nr_states, dtype=np.int32).repeat(choice_counts)


def restate_property(model: Any, formula: Any) -> tuple[Workload, int, np.ndarray]:
    """Return the total-reward problem of `formula`, the sign of its values, and their offsets."""

    def find_states(state_formula: Any) -> np.ndarray:
        state_mask = np.zeros(model.nr_states, dtype=bool)
        state_mask[list(stormpy.model_checking(model, state_formula).get_truth_values_vector())] = (
            True
        )
        return state_mask

    (matrix, state_of_choice), path = read_transitions(model), formula.subformula
    target_mask = find_states(path.right_subformula if path.is_until_formula else path.subformula)
    end_mask = (
        target_mask | ~find_states(path.left_subformula) if path.is_until_formula else target_mask
    )
    target_values = target_mask * float(formula.is_probability_operator_formula)
    rewards = matrix @ target_values
    for reward_model in model.reward_models.values():
        if reward_model.has_state_rewards:
            rewards += np.array(reward_model.state_rewards)[state_of_choice]
        if reward_model.has_state_action_rewards:
            rewards += reward_model.state_action_rewards
    is_minimum = formula.has_optimality_type and formula.optimality_type.name == "MINIMIZE"
    sign = -1 if is_minimum or formula.has_bound else 1  # P>=1 is about the minimum
    choice_mask = ~end_mask[state_of_choice]
    rows = matrix[choice_mask], sign * rewards[choice_mask], state_of_choice[choice_mask]
    return Workload(*rows, 1.0), sign, target_values


def measure_property(
    program: Any, storm_property: Any, expected: float
) -> tuple[int, float, float] | None:
    """Time mdpl and Storm on `storm_property` of `program`, and assert mdpl's value is `expected`.

    Return (state count, mdpl seconds, Storm seconds), or None if the property is not comparable.
    """
    formula = storm_property.get_raw_formula()
    if not (formula.subformula.is_eventually_formula or formula.subformula.is_until_formula):
        return None
    model = stormpy.build_model(program, [storm_property])
    storm_run = time_repeated_calls(lambda: stormpy.model_checking(model, storm_property))
    workload, sign, target_values = restate_property(model, formula)
    run = time_repeated_calls(lambda: mdpl.solve(build_model(workload), gamma=1))
    value = (sign * run.output.values + target_values)[list(model.initial_states)].max()
    assert abs(value - expected) <= RESULT_RTOL * expected, f"got {value}, expected {expected}"
    assert not run.output.notes, run.output.notes
    return model.nr_states, run.seconds, storm_run.seconds


def time_repeated_calls[Output](function: Callable[[], Output]) -> Measurement[Output]:
    """Return the fastest of as many calls of `function` as fit in `TIME_BUDGET_SECONDS`."""
    run = time_call(function, 1)
    if repeat_count := min(int(TIME_BUDGET_SECONDS / run.seconds), MAX_REPEAT_COUNT):
        return min(run, time_call(function, repeat_count), key=lambda item: item.seconds)
    return run


def load_kernels() -> None:
    """Solve a model with a cycle and one without, both so large that mdpl loads its kernels."""
    for step in 0, 1:
        source = f"""state s(i in 0..{WARM_UP_STATE_COUNT})
            terminal if i == {WARM_UP_STATE_COUNT}
            action move(k in 1..2)
                0.5 -> s(min(i + k, {WARM_UP_STATE_COUNT})) reward 1
                0.5 -> s(i - {step} * (i % 2))"""
        mdpl.solve(mdpl.loads(source), gamma=1)


def measure_instances(directory: Path) -> Iterator[TableRow]:
    load_kernels()
    speedups = []
    for instance in json.loads((directory / "instances.json").read_text()):
        if instance["model"].startswith(SKIPPED_MODELS):
            continue
        program = stormpy.parse_prism_program(str(directory / instance["model"]))
        properties = stormpy.parse_properties(
            (directory / instance["properties"]).read_text(), program
        )
        program, properties = stormpy.instantiate_constants(
            program, instance["constants"], properties
        )
        for storm_property in properties:
            expected = instance["results"].get(name := storm_property.get_name())
            if expected is not None and (
                row := measure_property(program, storm_property, expected)
            ):
                speedups.append(row[2] / row[1])
                yield [Path(instance["model"]).stem, name, *row, format_speedup(row[2], row[1])]
    yield ["geometric mean", "", "", "", "", format_speedup(geometric_mean(speedups), 1)]


def main(directory: Path) -> None:
    header = ["model", "property", "states", "mdpl (s)", "Storm (s)", "ratio"]
    print_table("QVBS, solving only", header, measure_instances(directory))
