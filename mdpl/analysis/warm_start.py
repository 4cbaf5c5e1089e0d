"""Converts an earlier result or an array to the initial values of `solve`."""

import numpy as np
from numpy.typing import ArrayLike

from mdpl.core.choice_matching import match_names
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Vector
from mdpl.support import limits
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

NAME_SAMPLE_SIZE = 16


def resolve_warm_start(
    model: Model, objective: Objective, initial: Valuation | ArrayLike
) -> Vector | None:
    """Return `initial` as values to maximize, or None if incompatible with `objective`.

    The states of a result are matched by name. A missing or infinite value becomes 0.
    """
    if isinstance(initial, Valuation):
        if initial.objective.is_average != objective.is_average:
            return None
        numbers = initial.values if initial.bias is None else initial.bias
        values = _match_states(model, initial.model, initial.objective.direction.apply(numbers))
    else:
        values = objective.direction.apply(_convert_array(model, initial))
        if objective.is_average:  # gains do not determine the bias
            return None
    return np.where(np.abs(values) <= limits.MAX_REWARD, values, 0)


def _match_states(model: Model, source_model: Model, numbers: Vector) -> Vector:
    values = numbers.astype(float)
    # A wrong match would only cost time, so a sample of the names suffices.
    sample_indices = np.arange(0, len(values), len(values) // NAME_SAMPLE_SIZE + 1)
    states, source_states = model.states, source_model.states
    if len(states) == len(values) and states.take(sample_indices) == source_states.take(
        sample_indices
    ):
        return values
    return np.append(values, 0)[match_names(states, source_states)]  # NO_MATCH reads the 0


def _convert_array(model: Model, initial: ArrayLike) -> Vector:
    expected_text = f"a result or an array of {len(model.states):,} state values"
    try:
        values = np.asarray(initial, dtype=float)
    except TypeError, ValueError, OverflowError:
        type_name = type(initial).__name__
        raise OptionError(t"{Option('initial')} must be {expected_text}, got {type_name}") from None
    if values.shape != (len(model.states),):
        raise OptionError(
            t"{Option('initial')} must be {expected_text}, got the shape {values.shape}"
        )
    return values
