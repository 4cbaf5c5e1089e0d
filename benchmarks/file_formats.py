"""Times `mdpl.save` and `mdpl.load` in each format, on a random model with a million outcomes."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from scipy import sparse

import mdpl
from benchmarks.harness import print_table, time_call

STATE_COUNT, ACTION_COUNT, SUCCESSOR_COUNT = 50_000, 4, 5
LARGE_ROW_COUNT = 5_000_000


def build_random_model() -> mdpl.Model:
    """Build a model whose probabilities and rewards are all distinct, which is the worst case."""
    rng, choice_count = np.random.default_rng(0), STATE_COUNT * ACTION_COUNT
    indptr = np.arange(choice_count + 1) * SUCCESSOR_COUNT
    successors = rng.integers(STATE_COUNT, size=indptr[-1])
    probabilities = rng.dirichlet(np.ones(SUCCESSOR_COUNT), choice_count).ravel()
    transitions, rewards = (
        sparse.csr_array((data, successors, indptr), shape=(choice_count, STATE_COUNT))
        for data in (probabilities, rng.normal(size=indptr[-1]))
    )
    state_of_choice = np.arange(choice_count) // ACTION_COUNT
    return mdpl.from_arrays(transitions, rewards, state_of_row=state_of_choice, gamma=0.9)


def generate_large_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield tables of LARGE_ROW_COUNT transitions, each with a description."""
    rng, rows = np.random.default_rng(0), np.arange(LARGE_ROW_COUNT)
    choices = rows // SUCCESSOR_COUNT
    state_count = len(rows) // SUCCESSOR_COUNT // ACTION_COUNT
    frame = pd.DataFrame(
        {
            "state": choices // ACTION_COUNT,
            "action": choices % ACTION_COUNT,
            "next_state": rng.integers(state_count, size=len(rows)),
            "probability": 1 / SUCCESSOR_COUNT,
            "reward": rng.integers(-9, 9, len(rows)),
        }
    )
    yield "integer states, short numbers", frame
    probabilities = rng.dirichlet(np.ones(SUCCESSOR_COUNT), choices[-1] + 1).ravel()
    yield (
        "integer states, 17 digits",
        frame.assign(probability=probabilities, reward=rng.normal(size=len(rows))),
    )
    names = {title: "s" + frame[title].astype(str) for title in ("state", "next_state")}
    yield "named states, short numbers", frame.assign(**names)
    yield "a `done` column", frame.assign(done=rng.random(len(rows)) < 0.01)
    yield "no header", frame


def compare_with_pandas(path: Path) -> None:
    rows = []
    for description, frame in generate_large_tables():
        has_header = description != "no header"
        options = pyarrow.csv.WriteOptions(
            include_header=has_header, quoting_style="none", quoting_header="none"
        )
        read_csv = partial(pd.read_csv, header=0 if has_header else None)
        pyarrow.csv.write_csv(pyarrow.table(frame), path, options)
        pandas_seconds, mdpl_seconds = (
            time_call(partial(load, path), 2).seconds for load in (read_csv, mdpl.load)
        )
        rows.append(
            [
                description,
                f"{pandas_seconds:.2f}",
                f"{mdpl_seconds:.2f}",
                f"{mdpl_seconds / pandas_seconds:.1f}x",
            ]
        )
    print_table(
        "Five million rows", ["table", "pandas.read_csv (s)", "mdpl.load (s)", "ratio"], rows
    )


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)  # formats warn about the fields that they omit
    model, rows = build_random_model(), []
    with tempfile.TemporaryDirectory() as directory:
        for suffix in "npz", "json", "csv", "cassandra":
            path = Path(directory, f"model.{suffix}")
            calls = partial(mdpl.save, model, path), partial(mdpl.load, path)
            seconds = [f"{time_call(call, 1).seconds:.2f}" for call in calls]
            rows.append([suffix, *seconds, f"{path.stat().st_size / 1e6:.0f}"])
        compare_with_pandas(Path(directory, "large.csv"))
    print_table("A million outcomes", ["format", "write (s)", "read (s)", "MB"], rows)
