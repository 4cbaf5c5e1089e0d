"""The public function `from_frame`, which builds a model from a DataFrame."""

import os
from typing import Any

from mdpl.core.derived_sources import replace_objective
from mdpl.core.model import Model
from mdpl.formats.data_files import read_frame
from mdpl.formats.read_options import ColumnsArgument, create_read_options
from mdpl.linalg.arrays import Number


def from_frame(
    frame: Any,
    *,
    rewards: Any = None,
    columns: ColumnsArgument = None,
    layout: str | None = None,
    estimate: bool = False,
    gamma: Number | None = None,
) -> Model:
    """Build a model from a table of transitions, a matrix or a log, as `load` does from a file.

    `frame` is a pandas or Polars DataFrame, or a mapping of columns. `rewards` is such a table, a
    Series, or a file path.
    """
    rewards_path = rewards if isinstance(rewards, str | os.PathLike) else None
    options = create_read_options(rewards_path, layout, columns, estimate)
    model = read_frame(frame, rewards if rewards_path is None else None, options)
    if gamma is None:
        return model
    return replace_objective(model, model.default_objective.resolve(gamma).to_partial())
