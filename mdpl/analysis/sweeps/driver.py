"""Runs a sweep: the grid of settings, and for one parameter the search for policy changes."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import batched, pairwise, product

from mdpl.analysis.sweeps import costs
from mdpl.analysis.sweeps.breakpoints import locate_policy_changes, merge_intervals
from mdpl.analysis.sweeps.coverage import SegmentCertifier
from mdpl.analysis.sweeps.matching import match_points
from mdpl.analysis.sweeps.points import OBJECTIVE_PARAMETERS, FailedPoint, PointSolver, SweepJob
from mdpl.analysis.sweeps.reachability import is_reducible, reduce_to_total_reward
from mdpl.analysis.sweeps.regions import number_policies
from mdpl.core.analysis_results import Interval, Settings, Sweep, SweepAxis, SweepPoint
from mdpl.core.model import Degrees, Model
from mdpl.core.objective import Objective
from mdpl.support import limits
from mdpl.support.errors import Diagnostic, ModelError, OptionError
from mdpl.support.messages import Option
from mdpl.support.parallel import map_parallel

RELATIVE_RESOLUTION = Fraction(1, 10**6)  # as a fraction of the swept range
NON_INTEGER_PROBE = Fraction(37, 100)
CHAIN_LENGTH = 6  # solves per worker call; fixed, so that warm starts do not depend on the cores


@dataclass(frozen=True)
class ParameterRange:
    """A list of `values` or, if `point_count` is given, the two ends of a range."""

    name: str
    values: tuple[Fraction, ...]
    point_count: int | None

    @property
    def may_be_integer(self) -> bool:
        return self.name not in OBJECTIVE_PARAMETERS and all(x.is_integer() for x in self.values)

    def create_axis(self, is_integer: bool) -> SweepAxis:
        settings: Sequence[Fraction] = self.values
        if point_count := self.point_count:
            low, high = self.values
            settings = [
                low + (high - low) * Fraction(i, point_count - 1) for i in range(point_count)
            ]
            settings = [Fraction(round(x)) for x in settings] if is_integer else settings
        return SweepAxis(self.name, tuple(sorted(set(settings))), is_integer)


class _IntegerRequiredError(Exception):
    """The model rejects a non-integer value of the constant `args[0]`."""


@dataclass(frozen=True, eq=False)
class SweepRunner:
    model: Model
    solver: PointSolver
    ranges: Sequence[ParameterRange]
    caption: str | None  # of the evaluated policy; None to solve for the optimum
    # Has the signature of `solver.solve`. None for a query, which has its own rewards.
    resolve_objective: Callable[..., Objective] | None
    stage: int
    scheduler: str | None

    def run_sweep(self) -> Sweep:
        """Run the sweep over `ranges`, using integer settings where the model requires them.

        With a guard, the first probe may not detect that requirement; the sweep then restarts.
        """
        integer_names = {"horizon"} | {
            item.name
            for item in self.ranges
            if self._is_setting_rejected(item, min(item.values) + NON_INTEGER_PROBE)
        }
        while True:
            axes = tuple(item.create_axis(item.name in integer_names) for item in self.ranges)
            try:
                return self._sweep_axes(axes)
            except _IntegerRequiredError as error:
                integer_names.add(error.args[0])

    def _is_setting_rejected(self, parameter_range: ParameterRange, setting: Fraction) -> bool:
        """Return whether the model rejects `setting` of the integer-valued `parameter_range`."""
        if not parameter_range.may_be_integer or setting.is_integer():
            return False
        try:
            self.model.source.rebuild({parameter_range.name: setting})
        except ModelError:
            return True
        return False

    def _sweep_axes(self, axes: tuple[SweepAxis, ...]) -> Sweep:
        if (
            point_count := math.prod(len(axis.settings) for axis in axes)
        ) > limits.MAX_SWEEP_GRID_POINTS:
            raise OptionError(
                f"the grid has {point_count:,} points,"
                f" and the limit is {limits.MAX_SWEEP_GRID_POINTS:,}",
                hint=t"reduce {Option('points')}",
            )
        grid = product(*(axis.settings for axis in axes))
        points, failures = self._solve_jobs(list(map(SweepJob, grid)))
        for failure in failures:
            if isinstance(failure.error, ModelError) or not points:
                raise failure.error
        notes = [replace(failure.error.diagnostics[0], severity="warning") for failure in failures]
        sweep = Sweep(
            title=self.model.annotations.title,
            caption=self.caption,
            axes=axes,
            points=tuple(points),
            direction=points[0].objective.naming_direction,
            notes=tuple(notes),
        )
        if self.caption is not None:
            return sweep
        if not all(match_points(*pair).is_identity for pair in pairwise(points)):
            message = "the states or actions vary, so policies are compared in the common states"
            sweep = replace(sweep, notes=(*notes, Diagnostic(message, severity="warning")))
        if len(axes) > 1:
            return replace(sweep, policy_numbers=number_policies(axes, points))
        return self._add_changes(sweep)

    def _add_changes(self, sweep: Sweep) -> Sweep:
        [axis], points = sweep.axes, sweep.points
        certifier = self._create_certifier(axis, points[0].objective)
        solve_cost = self._estimate_cost([point.settings for point in points]) // len(points)
        changes, uncertified_intervals = locate_policy_changes(
            points,
            self._solve_intermediate_points,
            certifier,
            is_integer=axis.is_integer,
            solve_budget=max(costs.MIN_SEARCH_SOLVES, costs.MAX_SEARCH_COST // solve_cost),
            sample_count=min(costs.MAX_SAMPLE_COST // solve_cost, costs.MAX_SAMPLES),
        )
        low, high = certifier.bounds
        unsolved_ends = Interval(low, points[0].setting), Interval(points[-1].setting, high)
        uncertified_intervals += [end for end in unsolved_ends if end.width > certifier.resolution]
        upper_settings = [change.high for change in changes]
        return replace(
            sweep,
            changes=tuple(changes),
            uncertified=merge_intervals(uncertified_intervals, certifier.resolution),
            policy_numbers=tuple(1 + bisect_right(upper_settings, p.setting) for p in points),
        )

    def _solve_intermediate_points(
        self, settings: Sequence[Fraction], points: Sequence[SweepPoint]
    ) -> list[SweepPoint]:
        """Solve at `settings`, each from the values of the next lower of the sorted `points`."""
        jobs = []
        for setting in settings:
            index = bisect_right(points, setting, key=lambda point: point.setting)
            jobs.append(SweepJob((setting,), points[max(index - 1, 0)].values))
        return self._solve_jobs(jobs)[0]

    def _create_certifier(self, axis: SweepAxis, objective: Objective) -> SegmentCertifier:
        def build_problem(setting: Fraction) -> tuple[Model, Objective]:
            model = self.solver.build_model((setting,))
            if self.resolve_objective is None:
                return reduce_to_total_reward(model, objective)
            options = self.solver.get_objective_options((setting,))
            return model, self.resolve_objective(model, **options)

        def round_setting(setting: Fraction | float) -> Fraction:
            """Round to a short decimal, so that the compiler's fractions stay small."""
            rounded_setting: Fraction = Fraction(setting) // unit * unit
            return min(max(rounded_setting, bounds.low), bounds.high)

        bounds = Interval(axis.settings[0], axis.settings[-1])
        resolution = Fraction(1) if axis.is_integer else bounds.width * RELATIVE_RESOLUTION
        exponent = math.floor(math.log10(resolution or 1)) - 2
        unit = Fraction(1) if axis.is_integer else Fraction(10) ** exponent
        is_gamma = axis.name == "gamma"
        degrees = Degrees(1, 0) if is_gamma else self.model.source.compute_degrees(axis.name)
        if self.resolve_objective is None:
            degree = degrees.transitions if is_reducible(objective) else math.inf
            degrees = Degrees(degree, degree)
        # A certificate proves the Bellman inequalities of one maximizer in one MDP.
        if set(self.model.extensions) - {"metric"}:
            degrees = Degrees()
        stage = self.stage
        return SegmentCertifier(degrees, build_problem, bounds, resolution, round_setting, stage)

    def _estimate_cost(self, grid: Sequence[Settings]) -> int:
        entry_count = self.model.tensors.entry_count
        options, resolve_objective = (
            map(self.solver.get_objective_options, grid),
            self.resolve_objective,
        )
        horizons = (
            resolve_objective(self.model, **item).horizon if resolve_objective else None
            for item in options
        )
        return sum(costs.estimate_solve_cost(entry_count, horizon) for horizon in horizons)

    def _solve_jobs(self, jobs: Sequence[SweepJob]) -> tuple[list[SweepPoint], list[FailedPoint]]:
        cost = self._estimate_cost([job.settings for job in jobs])
        chains = map_parallel(
            self.solver,
            list(batched(jobs, CHAIN_LENGTH, strict=False)),
            description="Sweeping",
            use_workers=cost > costs.PARALLEL_MIN_COST,
            use_threads=isinstance(self.solver.source, Model),  # all settings share one model
            scheduler=self.scheduler,
        )
        results = [result for chain in chains for result in chain]
        failures = [result for result in results if isinstance(result, FailedPoint)]
        for failure in (item for item in failures if isinstance(item.error, ModelError)):
            for item, setting in zip(self.ranges, failure.settings, strict=True):
                if self._is_setting_rejected(item, setting):
                    raise _IntegerRequiredError(item.name)
        return [result for result in results if isinstance(result, SweepPoint)], failures
