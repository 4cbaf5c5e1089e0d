"""Times the commands on a small and a large model, as processes and as Python calls."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import mdpl
from benchmarks.harness import (
    EXAMPLES,
    MDPL,
    MODELS,
    TableRow,
    print_table,
    time_call,
    time_process,
)

MODEL_PATHS = (EXAMPLES / "student.mdp", MODELS / "tandem.mdp")


def measure_commands(figure_path: Path) -> Iterator[TableRow]:
    calls: dict[str, Callable[[mdpl.Model], object]] = {
        "check": mdpl.check,
        "solve": mdpl.solve,
        "evaluate --policy uniform": mdpl.evaluate,
        "solve --average": partial(mdpl.solve, average=True),
        "solve --horizon 100": partial(mdpl.solve, horizon=100),
        "draw": lambda model: mdpl.draw(model).save(figure_path),
        "learn": mdpl.learn,
        "simulate": mdpl.simulate,
        "analyze": mdpl.analyze,
    }
    models = {path: mdpl.load(path) for path in MODEL_PATHS}
    for name, call in calls.items():
        command, *options = [*name.split(), *(["-o", figure_path] if name == "draw" else [])]
        row: TableRow = [f"`{name}`"]
        for path, model in models.items():
            row.append(time_process(*MDPL, command, path, *options, repeat_count=2).seconds)
            row.append(time_call(partial(call, model), 2).seconds)
        yield row


def main() -> None:
    header = ["command", "small, process", "small, Python", "large, process", "large, Python"]
    with tempfile.TemporaryDirectory() as directory:
        rows = measure_commands(Path(directory, "figure.png"))
        print_table("Every command, in seconds", header, rows)
