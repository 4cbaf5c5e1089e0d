"""Compares mdpl's values on large models with QuantEcon's and Storm's, and lists error bounds."""

from collections.abc import Iterator

import numpy as np
lazy import stormpy

import mdpl
from benchmarks import solver_runner, workloads
from benchmarks.harness import MODELS, TableRow, print_table
from benchmarks.workloads import Vector

SIDE_LENGTH = 317  # 317² is just over 100,000 states
PEER_TOLERANCE = 1e-6  # absolute for QuantEcon, relative for Storm


def solve_with_storm(model_name: str, query: str) -> Vector:
    """Return the value of `query` in every state, in Storm's state order."""
    program = stormpy.parse_prism_program(str(MODELS / f"{model_name}.prism"))
    program, _ = stormpy.instantiate_constants(program, {"n": SIDE_LENGTH})
    [formula] = stormpy.parse_properties(query, program)
    model = stormpy.build_model(program, [formula])
    result = stormpy.model_checking(model, formula)
    return np.array([result.get_value(state) for state in range(model.nr_states)])


def compare_values(
    title: str, peer: str, error_bound: float, mdpl_values: Vector, peer_values: Vector
) -> TableRow:
    """Report whether `mdpl_values` and `peer_values` agree to `error_bound` + PEER_TOLERANCE."""
    difference = np.abs(mdpl_values - peer_values)
    tolerance = PEER_TOLERANCE * (np.maximum(1, np.abs(peer_values)) if peer == "Storm" else 1)
    agreement_text = "yes" if (difference <= error_bound + tolerance).all() else "NO"
    return [title, len(mdpl_values), peer, error_bound, float(difference.max()), agreement_text]


def compare_with_peers() -> Iterator[TableRow]:
    discounted_workloads = {
        "slippery, gamma 0.99": workloads.build_grid(SIDE_LENGTH, 0.99),
        "random, gamma 0.99": workloads.build_random_sparse(100_000, 10, 10, 0.99),
    }
    for title, workload in discounted_workloads.items():
        result = mdpl.solve(solver_runner.build_model(workload), gamma=workload.gamma)
        peer_values = solver_runner.prepare_quantecon(workload, "modified_policy_iteration")()
        yield compare_values(title, "QuantEcon", result.error_bound, result.values, peer_values)
    undiscounted_cases = {
        "slippery, gamma 1": ("slippery", {"gamma": 1}, 'Rmin=? [F "goal"]'),
        "tandem, average": ("tandem", {"average": True}, "Rmin=? [LRA]"),
    }
    for title, (name, criterion, query) in undiscounted_cases.items():
        model = mdpl.load(MODELS / f"{name}.mdp", constants={"n": SIDE_LENGTH})
        result = mdpl.solve(model, **criterion)
        # mdpl and Storm index states differently, so the costs are compared in sorted order.
        costs = np.sort(-result.values), np.sort(solve_with_storm(name, query))
        yield compare_values(title, "Storm", result.error_bound, *costs)


def build_lake(hole_probability: float, slip_probability: str) -> mdpl.Model:
    """Build a 100 x 100 FrozenLake grid with `hole_probability` and `slip_probability`."""
    tiles = np.where(np.random.default_rng(0).random((100, 100)) < hole_probability, "H", ".")
    tiles[0, 0], tiles[-1, -1] = "S", "G"
    rows = [f"|{''.join(row)}|" for row in tiles]
    rules = [f"slip {slip_probability}", "tile H terminal", "tile G terminal reward 1"]
    return mdpl.loads("\n".join(["gamma 1", "grid", *rows, *rules]))


def compute_error_bounds() -> Iterator[TableRow]:
    models = {"slippery, n = 1000": mdpl.load(MODELS / "slippery.mdp")}
    for hole_probability in (0.02, 0.1, 0.2):
        for slip_probability in ("0.2", "2/3"):
            title = f"lake, {hole_probability:.0%} holes, slip {slip_probability}"
            models[title] = build_lake(hole_probability, slip_probability)
    for title, model in models.items():
        result = mdpl.solve(model)
        yield [title, len(model.states), f"{result.start_value:.10g}", result.error_bound]


def main() -> None:
    header = ["model", "states", "peer", "mdpl's bound", "largest difference", "agree"]
    print_table("Agreement with peers", header, compare_with_peers())
    header = ["model", "states", "start value", "bound"]
    print_table("Error bounds at gamma 1", header, compute_error_bounds())


if __name__ == "__main__":
    main()
