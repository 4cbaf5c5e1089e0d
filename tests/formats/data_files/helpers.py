"""A small reference model, writers for its data file variants, and an independent solver."""

from pathlib import Path

import numpy as np
import pytest

import mdpl

SAMPLES = Path(__file__).parent / "samples"
STATES, ACTIONS = ["new", "worn", "broken"], ["run", "fix"]
P = np.array(
    [
        [[0.75, 0.25, 0], [0, 0.5, 0.5], [0, 0.125, 0.875]],
        [[1, 0, 0], [0.75, 0.25, 0], [0.5, 0.25, 0.25]],
    ]
)
R = np.array([[9.0, 4], [6, 2], [-3, -7]])
STATE_REWARDS = np.array([5.0, 2.5, -4])


def compute_expected_values(P=P, R=R):
    """Return the optimal values of `P` and `R` at γ = 0.9, by value iteration."""
    values = np.zeros(P.shape[1])
    for _ in range(400):
        values = (R.reshape(len(values), -1) + 0.9 * (P @ values).T).max(axis=1)
    return pytest.approx(values, abs=1e-7)


def solve_model(model, state_count=3):
    """Return the values of the first `state_count` states."""
    return mdpl.solve(model, gamma=0.9, tol=1e-9).values[:state_count]


def list_transitions(states=STATES, actions=ACTIONS):
    """Return a mapping with the keys s, a, n, p and r for each transition."""
    return [
        {
            "s": states[state],
            "a": actions[action],
            "n": states[next_state],
            "p": P[action, state, next_state].item(),
            "r": R[state, action].item(),
        }
        for state, action, next_state in np.argwhere(P.swapaxes(0, 1))
    ]


def format_table(column_order, header="", delimiter=",", **names):
    rows = [[transition[key] for key in column_order] for transition in list_transitions(**names)]
    return (header and f"{header}\n") + format_rows(rows, delimiter)


def format_rows(rows, delimiter=","):
    return "".join(
        delimiter.join(f"{cell:g}" if isinstance(cell, float) else str(cell) for cell in row) + "\n"
        for row in rows
    )


def format_matrix(matrix, row_labels=STATES, column_labels=STATES, corner=""):
    rows = ([label, *row] for label, row in zip(row_labels, matrix, strict=True))
    return format_rows([[corner, *column_labels], *rows])


def write_files(directory, text_of_name):
    directory.mkdir(exist_ok=True)
    for name, text in text_of_name.items():
        (directory / name).write_text(text, encoding="utf-8")
    return directory


def load_texts(directory, text, rewards=None, **options):
    """Load the table `text`, with the table `rewards` in a second file."""
    write_files(directory, {"model.csv": text, "second.csv": rewards or ""})
    return mdpl.load(
        directory / "model.csv", rewards=rewards and directory / "second.csv", **options
    )
