"""Builds the report of `check`: the counts of states, actions and transitions."""

from collections.abc import Iterator, Sequence

import numpy as np

from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.sparse_mdp import SparseMDP
from mdpl.core.transforms import broadcast_to_choices
from mdpl.linalg.factored import FactoredMatrix
from mdpl.reports.document import Block, Heading, Report, ReportOptions, Table
from mdpl.support.errors import Diagnostic
from mdpl.support.messages import format_flag, render_text
from mdpl.support.pluralization import format_count

MAX_COUNTED_ENTRIES = 50_000_000  # of a product of factors


def build_size_report(model: Model, notes: Sequence[Diagnostic] = ()) -> Report:
    element_counts = _count_elements(model)

    def build_blocks(options: ReportOptions) -> Iterator[Block]:
        if model.annotations.title:
            yield Heading(model.annotations.title)
        yield f"No errors, {format_count(len(notes), 'note')}." if notes else "No errors."
        rows = [
            (name.replace("_", " ").replace("state action", "state-action"), count)
            for name, count in element_counts.items()
            if count
        ]
        yield Table.from_rows(["", ""], rows)
        if model.policies:
            yield f"Policies: {', '.join(model.policies)}"

    return Report(
        build_blocks,
        lambda options: Table.from_rows(list(element_counts), [list(element_counts.values())]),
        lambda options: {
            **element_counts,
            "policies": list(model.policies),
            "notes": [render_text(note.message, format_flag) for note in notes],
        },
    )


def _count_elements(model: Model) -> dict[str, int]:
    mdp = model.tensors
    chance_state_count = int(np.count_nonzero(model.action_of_choice == CHANCE_ACTION))
    return {
        "states": len(model.states),
        "terminal_states": int(mdp.terminal_mask.sum()),
        "chance_states": chance_state_count,
        "actions": len(model.actions),
        "state_action_pairs": mdp.choice_count - chance_state_count,
    } | _count_entries(mdp)


def _count_entries(mdp: SparseMDP) -> dict[str, int]:
    """Count the transitions of `mdp`, or its factor entries above `MAX_COUNTED_ENTRIES`."""
    matrix = mdp.transitions
    if isinstance(matrix, FactoredMatrix) and matrix.has_larger_product(MAX_COUNTED_ENTRIES):
        return {"factor_entries": matrix.entry_count}
    return {"transitions": int(broadcast_to_choices(mdp, mdp.distributions.row_lengths).sum())}
