"""Helpers shared by the writers: chunked edge access, number and name formatting, and warnings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import BinaryIO, NamedTuple, override

import numpy as np

from mdpl.core.derived_sources import ForwardingSource
from mdpl.core.model import CHANCE_ACTION, Model
from mdpl.core.sparse_mdp import Outcomes
from mdpl.linalg.arrays import Indices, Number, Numbers, to_fraction
from mdpl.linalg.rational import compact_array
from mdpl.support import progress
from mdpl.support.errors import MdplError
from mdpl.support.json_codec import encode_numbers

OUTCOMES_PER_CHUNK = 100_000
MAX_EXACT_EXPORT_OUTCOMES = 50_000  # takes about a second in rational arithmetic
ROUNDING_WARNING = "fractions were rounded to 17 significant digits, which changes exact results"


class Edges(NamedTuple):
    """Parallel arrays with an entry per outcome, named like the arrays of the NPZ format."""

    state: Indices
    action: Indices
    next_state: Indices
    probability: Numbers
    reward: Numbers


def select_export_model(model: Model) -> Model:
    """Return `model.exact` if available and within MAX_EXACT_EXPORT_OUTCOMES, else `model`."""
    try:
        # The entry count is a lower bound on the outcome count, known without building outcomes.
        is_within_limit = (
            len(model.tensors.successors) <= MAX_EXACT_EXPORT_OUTCOMES
            and len(model.outcomes.successors) <= MAX_EXACT_EXPORT_OUTCOMES
        )
        return model.exact if is_within_limit else model
    except MdplError:
        return model


def replace_with_mean_rewards(model: Model) -> Model:
    """Return `model` with each outcome's reward replaced by the mean reward of its choice.

    This preserves values, and merges the outcomes that share a successor.
    """
    return replace(model, source=_MeanRewardSource(model))


@dataclass(frozen=True, eq=False)
class _MeanRewardSource(ForwardingSource):
    @override
    def build_outcomes(self) -> Outcomes:
        return Outcomes.from_mean_rewards(self.model.tensors)

    @override
    def build_exact(self) -> Model:
        return replace_with_mean_rewards(self.model.exact)


def iterate_state_chunks(model: Model) -> Iterator[range]:
    """Yield ranges of states with about OUTCOMES_PER_CHUNK outcomes each, reporting progress."""
    offsets = model.outcomes.offsets[model.tensors.choice_offsets]
    thresholds = np.arange(OUTCOMES_PER_CHUNK, offsets[-1], OUTCOMES_PER_CHUNK)
    boundaries = np.searchsorted(offsets, thresholds).tolist()
    for start, stop in pairwise(sorted({0, *boundaries, len(model.states)})):
        progress.report_progress("writing", start, len(model.states))
        yield range(start, stop)


def get_edges(model: Model, states: range) -> Edges:
    """Return the outcomes of `states` in `model` as parallel arrays, ordered by choice."""
    outcomes, choices = model.outcomes, get_choice_range(model, states)
    offsets = outcomes.offsets[choices.start : choices.stop + 1]
    choice_of_edge = np.repeat(np.arange(choices.start, choices.stop), np.diff(offsets))
    edge_slice = slice(offsets[0], offsets[-1])
    return Edges(
        model.tensors.state_of_choice[choice_of_edge],
        model.action_of_choice[choice_of_edge],
        outcomes.successors[edge_slice],
        outcomes.probabilities[edge_slice],
        outcomes.rewards[edge_slice],
    )


def get_deviations(model: Model, states: range) -> Numbers | None:
    """Return the reward standard deviation of each outcome of `states`, or None without noise."""
    outcomes, choices = model.outcomes, get_choice_range(model, states)
    if outcomes.noise is None:
        return None
    start, stop = outcomes.offsets[[choices.start, choices.stop]]
    return outcomes.noise.deviations[start:stop]


def get_choice_range(model: Model, states: range) -> range:
    offsets = model.tensors.choice_offsets
    return range(offsets[states.start], offsets[states.stop])


def split_by_choice(model: Model, states: range, texts: list[str]) -> Iterator[list[str]]:
    """Split `texts`, which has one item per outcome of `states`, into one list per choice."""
    choices = get_choice_range(model, states)
    offsets = model.outcomes.offsets[choices.start : choices.stop + 1]
    return (texts[start:stop] for start, stop in pairwise((offsets - offsets[0]).tolist()))


def format_decimal(number: Number) -> str:
    """Return the shortest decimal that round-trips `float(number)`, without a trailing `.0`."""
    return repr(float(number) + 0.0).removesuffix(".0")


def format_fraction(number: Number, max_integer: int) -> str:
    """Format `number` as `p/q` if its decimal is inexact and |p|, q <= `max_integer`."""
    if not isinstance(number, Fraction) or number == to_fraction(float(number)):
        return format_decimal(number)
    is_representable = max(abs(number.numerator), number.denominator) <= max_integer
    return str(number) if is_representable else format_decimal(number)


def format_numbers(
    numbers: Numbers, format_exact: Callable[[Number], str] = format_decimal
) -> list[str]:
    """Format a float array as decimals, and a Fraction array with `format_exact`."""
    if numbers.dtype == object:
        return list(map(format_exact, numbers))
    return [text.removesuffix(".0") for text in encode_numbers(numbers + 0.0)]


def take_names(names: Sequence[str], indices: Indices) -> Iterator[str]:
    return map(names.__getitem__, indices.tolist())


def sanitize_names(names: Iterable[str], sanitize_name: Callable[[str], str]) -> list[str]:
    """Apply `sanitize_name` to `names`, adding an index suffix to a changed name that collides."""
    name_pairs = [(name, sanitize_name(name)) for name in names]
    used_names = {name for name, sanitized_name in name_pairs if sanitized_name == name}
    unique_names = []
    for index, (name, sanitized_name) in enumerate(name_pairs):
        while sanitized_name != name and sanitized_name in used_names:
            sanitized_name += f"_{index}"
        used_names.add(sanitized_name)
        unique_names.append(sanitized_name)
    return unique_names


def write_chunks(stream: BinaryIO, chunks: Iterable[str]) -> None:
    """Write `chunks` to `stream` as UTF-8."""
    for chunk in chunks:
        stream.write(chunk.encode())


def describe_renaming(names: Iterable[str], sanitized_names: Iterable[str]) -> list[str]:
    """Return a warning that quotes the first of `names` that was changed, or an empty list."""
    for name, sanitized_name in zip(names, sanitized_names, strict=False):
        if name != sanitized_name:
            example = f"`{name}` is now `{sanitized_name}`"
            return [f"names were changed to be valid in the format: {example}"]
    return []


def has_default_action_order(model: Model) -> bool:
    """Return whether `model.actions` is ordered by first occurrence among the choices."""
    actions, first_choices = np.unique(model.action_of_choice, return_index=True)
    first_choices = first_choices[actions != CHANCE_ACTION]
    return len(first_choices) == len(model.actions) and bool((np.diff(first_choices) > 0).all())


def describe_rounding(model: Model) -> list[str]:
    """Return [ROUNDING_WARNING] if an outcome of `model` is inexact as a float, else []."""
    columns = model.outcomes.probabilities, model.outcomes.rewards
    is_lossy = any(compact_array(column).dtype == object for column in columns)
    return [ROUNDING_WARNING] if is_lossy else []


def describe_omissions(model: Model, *unsupported_features: str) -> list[str]:
    """Return a warning that lists the `unsupported_features` that `model` uses, if any."""
    objective = model.default_objective
    descriptions = {
        "gamma": objective.gamma is not None and f"gamma {format_decimal(objective.gamma)}",
        "horizon": objective.horizon is not None and f"horizon {objective.horizon}",
        "average": objective.is_average and "`average`",
        "start": model.start_probabilities is not None and "the start distribution",
        "final rewards": model.final_rewards is not None and "the final rewards",
        "policies": bool(model.policies) and "the policies",
    }
    omitted_features = [
        description for feature in unsupported_features if (description := descriptions[feature])
    ]
    omitted_features += ["the standard deviations of the rewards"] * model.has_reward_noise
    return [f"the format cannot store {', '.join(omitted_features)}"] if omitted_features else []
