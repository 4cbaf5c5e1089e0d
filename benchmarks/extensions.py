"""Times `stage` against backward induction in NumPy, `metric` against `evaluate`, and Pig."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

import mdpl
from benchmarks.harness import print_table, time_call
from benchmarks.stage_models import STAGE_CASES, Values

RUN_NUMBERS = count()
RANDOM_SOURCE = """
gamma 0.95
start s(0)
state s(i in 0..999999)
  action a(k in 0..1)
    reward (i * 31 + k * 17) % 101
    metric energy = (i + k) % 7
    draw j in 1..3
    -> s((i * 7919 * j + 104729 * k + j) % 1000000)
"""
SOURCE_WITHOUT_METRIC = RANDOM_SOURCE.replace("metric", "#")


def compare_stages() -> Iterator[list[object]]:
    for name, text, solve_baseline in STAGE_CASES:
        peer_run, mdpl_run = time_call(solve_baseline, 3), time_call(partial(solve_text, text), 3)
        values = mdpl_run.output[-len(peer_run.output) :]
        np.testing.assert_allclose(values, peer_run.output, rtol=1e-9, atol=1e-9)
        time_ratio = mdpl_run.seconds / peer_run.seconds
        yield [name, peer_run.seconds, mdpl_run.seconds, f"{time_ratio:.1f}x"]


def solve_text(text: str) -> Values:
    """Compile and solve `text`, with a comment that keeps the compilation from being reused."""
    return mdpl.solve(mdpl.loads(f"{text}# {next(RUN_NUMBERS)}")).values


def main() -> None:
    print_table("Stages", ["model", "NumPy (s)", "mdpl (s)", "ratio"], compare_stages())
    model_without_metric, model = (
        mdpl.loads(SOURCE_WITHOUT_METRIC),
        mdpl.loads(RANDOM_SOURCE),
    )
    calls = {
        "evaluate a million states": partial(mdpl.evaluate, model_without_metric, compare=False),
        "the same, with one metric": partial(mdpl.evaluate, model, compare=False),
        "compile and solve Pig to 100": lambda: mdpl.solve(mdpl.example("pig", {"goal": 100})),
    }
    rows = ([name, time_call(call, 2).seconds] for name, call in calls.items())
    print_table("Metrics and games", ["task", "seconds"], rows)
