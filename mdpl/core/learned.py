"""The result of `learn`. As in `Valuation`, numbers are costs if the direction is MINIMIZE."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isnan
from pathlib import PurePath
from typing import NamedTuple, SupportsIndex

import numpy as np

from mdpl.core.results import Valuation
from mdpl.linalg.arrays import Indices, Mask, Vector
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, OptionError, create_unknown_value_error

METRICS = ("return", "steps", "rms-error", "optimal-action", "cumulative-reward")
GREEDY_VALUE = "greedy-value"  # a metric by step only, and only with `evaluate_every`
MAX_CURVE_POINTS = 100  # consecutive episodes are averaged in at most this many bins
MIN_UNBINNED_RUNS = 500  # the mean of this many runs is smooth without bins
MAX_LINEAR_AXIS_EPISODES = 2_000  # a longer curve is binned logarithmically
MIN_LOG_BIN_SIZE = 10  # episodes; the mean of a smaller bin is dominated by noise
MAX_SETTING_DIGITS = 3

type SettingValue = str | int | float | bool


def compute_bin_edges(episode_count: int, run_count: int) -> Indices:
    """Return the bin offsets of a curve with `episode_count` episodes and `run_count` runs."""
    if episode_count > MAX_LINEAR_AXIS_EPISODES:
        multiples = np.geomspace(1, episode_count // MIN_LOG_BIN_SIZE, MAX_CURVE_POINTS)
        edges = MIN_LOG_BIN_SIZE * multiples.round()[:-1]
    else:
        bin_count = episode_count if run_count >= MIN_UNBINNED_RUNS else MAX_CURVE_POINTS
        edges = np.linspace(0, episode_count, bin_count + 1).round()
    return np.unique(np.concatenate([[0, episode_count], edges]).astype(int))


def compute_bin_means(curves: Vector, edges: Indices) -> Vector:
    """Return the mean of `curves` in each bin of `edges`, along the last axis."""
    if len(edges) > curves.shape[-1]:
        return curves
    means: Vector = np.add.reduceat(curves, edges[:-1], axis=-1) / np.diff(edges)
    return means


class Curve(NamedTuple):
    """A learning curve's mean over runs, with the half-width of its 95% confidence interval."""

    x: Vector
    mean: Vector
    margin: Vector


class Setting(NamedTuple):
    """The value of a hyperparameter. If `symbol` is empty, only `value` is displayed."""

    symbol: str
    value: SettingValue

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return self.symbol if self.value else f"no {self.symbol}"
        return f"{self.symbol} = {self.format_value()}" if self.symbol else self.format_value()

    def format_value(self, max_digits: int = MAX_SETTING_DIGITS) -> str:
        """Format `value`, as the fraction 1/k if it equals one and exceeds `max_digits` digits."""
        text = f"{self.value:g}" if isinstance(self.value, float) else str(self.value)
        try:
            number = float(text)
        except ValueError:
            return PurePath(text).name if text.lower().endswith(".json") else text
        has_excess_digits = (
            1 / limits.MAX_INTEGER < number < 1
            and len(text.partition("e")[0].strip("0.")) > max_digits
        )
        is_unit_fraction = has_excess_digits and f"{1 / round(1 / number):g}" == text
        return f"1/{round(1 / number)}" if is_unit_fraction else text


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Learned(Valuation):
    """A learner's value table and learning curves, averaged over its runs.

    `policy` is the evaluated policy for prediction, the mean of the runs' softmax policies for
    policy gradients, and otherwise the mean of their greedy policies. If each run has its own
    random constants, the tables are those of the first run.
    """

    method: str
    title: str  # the textbook name of `method`
    settings: dict[str, SettingValue]  # the effective options, including defaults
    hyperparameters: Mapping[str, Setting]  # the settings that a report shows
    varied_names: tuple[str, ...]  # the hyperparameters that differ between this method's entries
    is_prediction: bool
    learns_q: bool  # if False, `q` is a one-step lookahead from the learned `values`
    preferences: Vector | None  # per choice, for policy gradients
    reference_solution: Valuation | None  # None if unavailable; `notes` then gives the reason
    reference_return: float | None  # its value under the initial distribution; the mean over runs
    optimal_return: float | None  # the same for the optimal policy
    # By (x, metric), for each of METRICS. x is "episode", "bin" (of episodes), "step", or "run"
    # for one point that summarizes all episodes. See also `greedy_curve`.
    curves: Mapping[tuple[str, str], Curve]
    greedy_values: Vector  # per state, the true value of the learned greedy policy
    greedy_returns: Vector  # per run, its greedy policy's value under the initial distribution
    suboptimal_runs: Mask | None  # per run; None for prediction, or if the optimum is unknown
    has_run_instances: bool = False  # each run has drawn its own random constants
    change_steps: tuple[int, ...] = ()  # the time steps at which the model changes
    notes: tuple[Diagnostic, ...] = ()
    other_methods: tuple[Learned, ...] = ()  # the remaining entries of a comparison

    @property
    def returns(self) -> Vector:
        return self.curves["episode", "return"].mean

    @property
    def steps(self) -> Vector:
        return self.curves["episode", "steps"].mean

    @property
    def rms_error(self) -> Vector:
        """The root-mean-square error over the reachable states, after each episode."""
        return self.curves["episode", "rms-error"].mean

    @property
    def optimal_action(self) -> Vector:
        """Per episode, the fraction of runs whose first action was optimal."""
        return self.curves["episode", "optimal-action"].mean

    @property
    def greedy_curve(self) -> Curve | None:
        """The greedy policy's true start value by time step; None without `evaluate_every`."""
        return self.curves.get(("step", GREEDY_VALUE))

    @property
    def is_optimal(self) -> bool | None:
        """Whether the final greedy policy of every run is optimal; None if that is unknown."""
        return None if self.suboptimal_runs is None else not self.suboptimal_runs.any()

    @property
    def greedy_start_value(self) -> float | None:
        """The greedy policy's mean value at the start states; None if no start is declared."""
        return None if self.model.start_probabilities is None else self.greedy_return

    @property
    def greedy_return(self) -> float | None:
        """The mean of `greedy_returns`, or None if it is undefined."""
        with np.errstate(invalid="ignore"):
            mean = float(self.greedy_returns.mean())
        return None if isnan(mean) else mean

    @property
    def run_count(self) -> int:
        return len(self.greedy_returns)

    @property
    def label(self) -> str:
        """`method`, and the settings that distinguish this entry from others of that method."""
        return " ".join(
            [self.method, *(f"{name}={self.settings[name]}" for name in self.varied_names)]
        )

    @property
    def methods(self) -> tuple[Learned, ...]:
        return self, *self.other_methods

    def __len__(self) -> int:
        return len(self.methods)

    def __iter__(self) -> Iterator[Learned]:
        return iter(self.methods)

    def __getitem__(self, key: str | SupportsIndex | slice) -> Learned:
        """Return the entry of `methods` whose index or `label` is `key`."""
        if isinstance(key, SupportsIndex | slice):
            return self.methods[key]  # type: ignore[return-value]
        learned_by_label = {learned.label: learned for learned in self.methods}
        if key in learned_by_label:
            return learned_by_label[key]
        if any(learned.method == key for learned in self.methods):
            hint = f"use an index, or one of {', '.join(map(repr, learned_by_label))}"
            raise OptionError(
                f"the method `{key}` has several entries with different hyperparameters", hint=hint
            )
        raise create_unknown_value_error("learned method", str(key), learned_by_label)
