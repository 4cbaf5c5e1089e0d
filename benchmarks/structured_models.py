"""Times `load` and `solve` against hand-written code that exploits each model's structure."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import mdpl
from benchmarks import factored_baselines
from benchmarks import structured_baselines as baselines
from benchmarks.harness import MODELS, TableRow, format_speedup, print_table, time_call

RESOLVE_COUNT = 1_000
VALUE_TOLERANCE = 1e-5
FACTORED_MODELS = (
    *("perishable_inventory", "two_echelon", "savings", "reservoir", "tandem_arrivals"),
    *("rental_lots", "machine_subsets"),
)


class Case(NamedTuple):
    name: str
    run_baseline: Callable[[], object]
    run_mdpl: Callable[[], object]
    tolerance: float = VALUE_TOLERANCE


def load_model(name: str, **constants: object) -> mdpl.Model:
    return mdpl.load(MODELS / f"{name}.mdp", constants)


def solve_model(name: str, **constants: object) -> baselines.Array:
    return mdpl.solve(load_model(name, **constants)).values


def create_bus_engine_case() -> Case:
    costs = np.random.default_rng(0).uniform([8, 1.5], [14, 3.5], (RESOLVE_COUNT, 2)).round(6)
    solve = partial(solve_model, "bus_engine")

    def run_mdpl() -> baselines.Array:
        return np.concatenate(
            [solve(replacement_cost=r, maintenance_cost=m) for r, m in costs.tolist()]
        )

    return Case("bus_engine", partial(baselines.solve_bus_engine, costs), run_mdpl)


def create_array_constant_case(state_count: int = 400) -> Case:
    matrix = np.random.default_rng(0).dirichlet(np.ones(state_count), state_count)
    payoff = np.linspace(0, 100, state_count)
    run_mdpl = partial(solve_model, "array_constant", n=state_count, P=matrix, payoff=payoff)
    return Case("array_constant", partial(baselines.solve_array_constant, matrix, payoff), run_mdpl)


def create_action_lookup_case() -> Case:
    result = mdpl.solve(load_model("tandem", n=165), gamma=0.9)
    states, actions = list(result.model.states), list(result.model.actions)
    index_of_action = {name: index for index, name in enumerate(actions)}
    return Case(
        "action_lookup",
        lambda: result.model.action_of_choice[np.flatnonzero(result.policy)].tolist(),
        lambda: [index_of_action[str(result.action(state))] for state in states],
    )


def create_explicit_grid_case() -> Case:
    source_text = baselines.generate_explicit_grid()
    run_baseline = partial(baselines.solve_explicit_grid, source_text)
    return Case("explicit_grid", run_baseline, lambda: mdpl.solve(mdpl.loads(source_text)).values)


def generate_cases() -> Iterator[Case]:
    for name in "maintenance", "seasonal_inventory", "epidemic":
        yield Case(name, getattr(baselines, f"solve_{name}"), partial(solve_model, name))
    daily_constants = {"weeks": 365, "capacity": 100}
    yield Case(
        "seasonal_inventory, daily",
        partial(baselines.solve_seasonal_inventory, **daily_constants),
        partial(solve_model, "seasonal_inventory", **daily_constants),
    )
    for name in FACTORED_MODELS:
        yield Case(name, getattr(factored_baselines, f"solve_{name}"), partial(solve_model, name))
    yield create_bus_engine_case()
    yield create_array_constant_case()
    yield create_action_lookup_case()
    yield create_explicit_grid_case()
    yield Case(
        "many_draws",
        baselines.simulate_many_draws,
        lambda: mdpl.simulate(load_model("many_draws")).mean,
        tolerance=50,  # the difference of two sample means has a standard deviation of about 10
    )


def measure_case(case: Case) -> TableRow:
    baseline, measurement = time_call(case.run_baseline, 2), time_call(case.run_mdpl, 2)
    difference = np.abs(np.asarray(measurement.output) - np.asarray(baseline.output)).max()
    assert difference <= case.tolerance, f"results of {case.name} differ by {difference:g}"
    speedup = format_speedup(baseline.seconds, measurement.seconds)
    return [case.name, measurement.seconds, baseline.seconds, speedup]


def main() -> None:
    header = ["model", "mdpl (s)", "hand-written (s)", "ratio"]
    print_table("Structured models", header, map(measure_case, generate_cases()))
