"""Times `analyze`, which computes nine quantities, against one `evaluate` of the same policy."""

from collections.abc import Iterator
from functools import partial

import mdpl
from benchmarks.extensions import SOURCE_WITHOUT_METRIC
from benchmarks.harness import MODELS, print_table, time_call


def compare_with_evaluation() -> Iterator[list[object]]:
    loaders = {
        "random": partial(mdpl.loads, SOURCE_WITHOUT_METRIC),
        "slippery": partial(mdpl.load, MODELS / "slippery.mdp"),
        "tandem": partial(mdpl.load, MODELS / "tandem.mdp", {"n": 1000}),
        "maintenance": partial(mdpl.load, MODELS / "maintenance.mdp"),
    }
    for name, load_model in loaders.items():
        model = load_model()
        policy = mdpl.solve(model, gamma=0.99)
        evaluation = time_call(partial(mdpl.evaluate, model, policy, gamma=0.99, compare=False), 2)
        analysis = time_call(partial(mdpl.analyze, model, policy, gamma=0.99), 2)
        time_ratio = f"{analysis.seconds / evaluation.seconds:.1f}x"
        yield [name, len(model.states), evaluation.seconds, analysis.seconds, time_ratio]


def main() -> None:
    header = ["model", "states", "evaluate (s)", "analyze (s)", "ratio"]
    print_table("Analysis of the optimal policy", header, compare_with_evaluation())
