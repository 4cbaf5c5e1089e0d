"""Bounds the effect of the values that a draw omits: an infinite tail, or those that underflow.

Interval analysis of the rest of the body uses the declared domains, not a batch, so every pass
truncates a draw at the same value.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.body_ranges import Block, BodyAnalysis, Box, subdivide_domain
from mdpl.compiler.discrete_distributions import (
    INFINITE_DISTRIBUTIONS,
    NEGLIGIBLE_LOG_PROBABILITY,
    UNDERFLOW_LOG_PROBABILITY,
    Truncation,
    bound_log_moments,
)
from mdpl.compiler.evaluation.batch import CompilationContext
from mdpl.compiler.evaluation.error_tracker import MIN_PROBABILITY
from mdpl.compiler.evaluation.errors import create_factory
from mdpl.compiler.growth import add_growths
from mdpl.compiler.ranges import Range, RangeAnalyzer, find_period
from mdpl.linalg.arrays import Indices, Mask, Vector, reduce_segments
from mdpl.support import limits
lazy from mdpl.compiler.omitted_states import bound_declared_rewards

MAX_TAIL_PROBABILITY = 1e-15
MAX_TAIL_REWARD = 1e-11  # the contribution of a tail to an expected reward
MAX_REMAINDER_RATIO = 1e-9  # of the omitted terms of a series to its retained terms
MAX_BOX_REWARD = MAX_TAIL_REWARD / 1_000  # the contribution of one box of a subdivision
HOLDER_EXPONENTS = 1 + np.geomspace(1e-3, 100, 200)  # each gives a bound, and the least is used
MASS_EXPONENTS = 1 - 1 / HOLDER_EXPONENTS
# The drawn values from which the rest of a body is tested for being constant or periodic.
TAIL_START_VALUES = [0, *(2**exponent for exponent in range(limits.MAX_DRAW_VALUES.bit_length()))]

diagnose_divergence = create_factory(
    "the expected reward of this draw diverges, or converges too slowly to be bounded",
    "the reward may grow as fast as the probability decays; bound the drawn value with `min`",
)


class Omission(NamedTuple):
    """Per-row bounds on the probability mass that the truncation of a draw omits."""

    omitted_masses: Vector  # per row, a bound on their probability
    min_drawn_value: (
        int  # none is below this, and each row that omits any retains a value from it on
    )


class _RewardNorms(NamedTuple):
    log_norms: Vector  # bounds on log E[|reward|^p]^(1/p), for each p of HOLDER_EXPONENTS
    draw_count: int  # the draws with which the reward grows

    @classmethod
    def from_analysis(cls, analysis: BodyAnalysis) -> _RewardNorms:
        """Bound `analysis.rewards` by an exponential of the drawn counts, with known moments."""
        growths = map(Range.get_growth, analysis.rewards or [Range(0, 0)])
        log_form = reduce(add_growths, growths).log_form[:, 1]
        log_scale, rates = log_form[0], np.zeros(len(analysis.count_draws))
        rates[: len(log_form) - 1] = np.maximum(log_form[1:], 0)
        log_moments = bound_log_moments(analysis.count_draws, np.outer(rates, HOLDER_EXPONENTS))
        # A tail is both omitted and moved, and the first draw also covers those nested in it.
        draw_count = int(np.count_nonzero(rates))
        log_norms = math.log(2 * max(draw_count, 1)) + log_scale + log_moments / HOLDER_EXPONENTS
        return cls(np.where(np.isnan(log_norms), math.inf, log_norms), draw_count)

    def add(self, other: _RewardNorms) -> _RewardNorms:
        log_norms = np.logaddexp(self.log_norms, other.log_norms)
        return _RewardNorms(log_norms, max(self.draw_count, other.draw_count))

    def bound_omitted_terms(self, log_mass: float) -> float:
        """Bound the expected reward on an event of probability e^`log_mass` (Hölder)."""
        return float(np.exp((self.log_norms + MASS_EXPONENTS * log_mass).min()))

    def compute_max_mass(self, max_error: float) -> float:
        """Return the largest mass for which `bound_omitted_terms` is at most `max_error`."""
        return float(np.exp(((math.log(max_error) - self.log_norms) / MASS_EXPONENTS).max()))


@dataclass(eq=False)
class DrawTail:
    """The interval analysis of `draw`, computed lazily when its support is truncated.

    `draw` may be rewritten. The analysis reads the draw with the same span in the program.
    """

    context: CompilationContext
    draw: ir.Draw
    _analyses: dict[int, BodyAnalysis] = field(default_factory=dict)  # by lowest value

    @property
    def is_extended(self) -> bool:
        return self.context.extended_tail_probability is not None

    @cached_property
    def operand_tails(self) -> tuple[DrawTail, DrawTail]:
        assert isinstance(self.draw, ir.SumDraw)
        return DrawTail(self.context, self.draw.first), DrawTail(self.context, self.draw.second)

    def select_truncation(self, distribution_name: str) -> Truncation:
        if distribution_name not in INFINITE_DISTRIBUTIONS:
            return Truncation(MIN_PROBABILITY, 0 if self.is_extended else None)
        return Truncation(
            self._tail_probability, self._required_value if self.is_extended else None
        )

    @cached_property
    def _tail_probability(self) -> float:
        """The probability of the upper tail that is moved onto the last retained value."""
        requested_probability = self.context.extended_tail_probability or MAX_TAIL_PROBABILITY
        max_reward = self._max_reward
        if max_reward == math.inf and (norms := self._reward_norms).draw_count > 1:
            # The longest tails of several draws would multiply the branches, and overflow rewards.
            max_mass = norms.compute_max_mass(MAX_TAIL_REWARD / 2)
            requested_probability = min(requested_probability, max_mass)
            max_reward = 0.0
        if self.context.program.keeps_reachable and self._analyze_tail(0).successor_period > 1:
            max_reward += bound_declared_rewards(self._analyzer, self.context.program)
        if max_reward:
            requested_probability = min(requested_probability, MAX_TAIL_REWARD / max_reward)
        return max(requested_probability, MIN_PROBABILITY)

    @cached_property
    def _support_value(self) -> float:
        """A drawn value above which no new successor occurs; inf if none is known."""

        @cache
        def find_successor_period(low: int) -> float:
            analyses = subdivide_domain(
                lambda box: self._create_analysis(box, low).run(self._block),
                lambda analysis: analysis.successor_period < math.inf,
                splits_varying_variables=False,
            )
            if analyses is None:
                return math.inf
            return find_period(x for analysis in analyses for x in analysis.successor_ranges)

        index = bisect_left(
            TAIL_START_VALUES, True, key=lambda x: find_successor_period(x) < math.inf
        )
        if index == len(TAIL_START_VALUES):
            return math.inf
        return TAIL_START_VALUES[index] + find_successor_period(TAIL_START_VALUES[index]) - 1

    @cached_property
    def _required_value(self) -> int:
        """The finite `_support_value`, increased if the omitted rewards then become constant."""
        if self._support_value > limits.MAX_DRAW_VALUES:
            return 0
        values = [x for x in TAIL_START_VALUES if x >= self._support_value][:4]
        constant_values = (x for x in values if not self._analyze_tail(x).max_reward)
        return next(constant_values, int(self._support_value))

    def bound_reward_errors(
        self, omission: Omission, offsets: Indices, probabilities: Vector, magnitudes: Vector
    ) -> tuple[Vector, Mask]:
        """Record the error that `omission` causes in the successor distributions.

        Return the error of each row's expected reward, and the rows in which it has no bound. The
        branches in each segment of `offsets` have `probabilities` and reward `magnitudes`.
        """
        tracker, span = self.context.error_tracker, self.draw.span
        omitted_masses, analysis = (
            omission.omitted_masses,
            self._analyze_tail(omission.min_drawn_value),
        )
        tracker.has_omissions |= analysis.successor_period > 1 or analysis.max_reward > 0
        if analysis.successor_period > 1:
            tracker.record_errors(span, "tail", absolute_error=float(omitted_masses.max()))
            if not self.is_extended or omission.min_drawn_value < self._support_value:
                tracker.truncated_draws[span] = self.draw.name
        if not analysis.max_reward or self._max_reward < math.inf:
            max_reward = analysis.max_reward and self._max_reward
            return 2 * omitted_masses * max_reward, np.zeros(1, dtype=bool)
        max_error = self._reward_norms.bound_omitted_terms(np.log(omitted_masses.max()))
        errors = np.where(omitted_masses > 0, max_error, 0)
        term_sums = reduce_segments(np.add, probabilities * magnitudes, offsets)
        max_errors = np.maximum(MAX_REMAINDER_RATIO * term_sums, MAX_TAIL_REWARD)
        is_bounded = (errors <= max_errors) & (term_sums < math.inf)
        return np.where(is_bounded, errors, 0), ~is_bounded & (omitted_masses > 0)

    @cached_property
    def _reward_norms(self) -> _RewardNorms:
        get_norms = cache(_RewardNorms.from_analysis)

        def analyze_box(box: Box) -> BodyAnalysis:
            # Within a box, a reward can be constant although it differs from that of another box.
            analysis = self._create_analysis(box)
            analysis.includes_all_rewards, analysis.tracks_growth = bool(box), True
            return analysis.run(self._block)

        def is_resolved(analysis: BodyAnalysis) -> bool:
            error = get_norms(analysis).bound_omitted_terms(-UNDERFLOW_LOG_PROBABILITY)
            return error <= MAX_BOX_REWARD

        analyses = subdivide_domain(analyze_box, is_resolved, splits_varying_variables=True) or [
            analyze_box({})
        ]
        return reduce(_RewardNorms.add, map(get_norms, analyses))

    @cached_property
    def _max_reward(self) -> float:
        """A bound on the mean reward of a tail of at least MIN_PROBABILITY, or inf."""
        if (max_reward := self._analyze_tail(0).max_reward) == math.inf:
            analysis = self._create_analysis({})
            analysis.log_probability = NEGLIGIBLE_LOG_PROBABILITY
            remainder = self._reward_norms.bound_omitted_terms(-NEGLIGIBLE_LOG_PROBABILITY)
            max_reward = analysis.run(self._block).max_reward + remainder / MIN_PROBABILITY
        return max_reward if max_reward * MIN_PROBABILITY < MAX_TAIL_REWARD else math.inf

    def _analyze_tail(self, low: int) -> BodyAnalysis:
        if low not in self._analyses:
            self._analyses[low] = self._create_analysis({}, low).run(self._block)
        return self._analyses[low]

    def _create_analysis(self, box: Box, min_drawn_value: int = 0) -> BodyAnalysis:
        return BodyAnalysis(self._analyzer, box, self.draw.span, min_drawn_value)

    @cached_property
    def _analyzer(self) -> RangeAnalyzer:
        return RangeAnalyzer(self.context)

    @cached_property
    def _block(self) -> Block:
        """The action or `start` block that contains the draw."""
        program = self.context.program
        for state in program.all_states:
            for action in state.actions:
                if _contains_draw(action.body, self.draw):
                    return Block.from_action(state, action)
        assert program.start is not None
        return Block([], program.start.body)


def _contains_draw(body: ir.Body, draw: ir.Draw) -> bool:
    bodies = body.iterate_bodies()
    return any(step.span == draw.span for nested_body, _ in bodies for step in nested_body.draws)
