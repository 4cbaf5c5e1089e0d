"""Selects what `solve` and `evaluate` compute: a criterion, a property or a reachability query."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mdpl.api.arguments import resolve_objective
from mdpl.core import validators
from mdpl.core.model import Model
from mdpl.core.objective import Direction, Goal, Objective
from mdpl.core.queries import Answer, Query
from mdpl.core.results import Result
from mdpl.linalg.arrays import Number
from mdpl.support.errors import ModelError, OptionError
from mdpl.support.files import PathLike
from mdpl.support.messages import Option
from mdpl.support.pluralization import format_count
lazy from mdpl.analysis.queries import ResultFunction, answer_query
lazy from mdpl.api.loader import read_selection
lazy from mdpl.frontends.prism.loader import attach_properties


def select_properties(model: Model, property: str | None, properties: PathLike | None) -> Model:
    """Return `model` with the queries of `property` and `properties`, if either is given."""
    model = validators.validate_model(model)
    if property is None and properties is None:  # avoids the imports below
        return model
    selection = read_selection(property, properties)
    return model if selection is None else attach_properties(model, selection)


@dataclass(frozen=True)
class ObjectiveOptions:
    gamma: Number | None
    horizon: float | None
    average: bool
    reach: str | None
    avoid: str | None
    minimize: bool
    temperature: float | None = None

    def compute_result[ResultType: Result](
        self,
        model: Model,
        tolerance: float,
        function: ResultFunction[ResultType],
        *,
        is_optimum: bool,
    ) -> ResultType:
        """Call `function` with `model`, the selected objective and `tolerance`."""
        if query := self._select_query(model, is_optimum):
            option = Option("property" if model.queries else "reach")
            model.reject_extensions(t"{option}", "metric")
            return answer_query(model, query, tolerance, function)
        objective = resolve_objective(model, self.gamma, self.horizon, self.average)
        if self.temperature:
            model.reject_extensions(t"{Option('temperature')}", "metric", "stage")
            if objective.is_average:
                raise OptionError(
                    t"{Option('temperature')} does not support the `average` criterion"
                )
            objective = replace(objective, temperature=self.temperature)
        return function(model, objective, tolerance)

    def _select_query(self, model: Model, is_optimum: bool) -> Query | None:
        """Return the single query of `model`, or that of `reach`, or None."""
        if model.queries:
            self._reject_options("property", *vars(self))
            return _get_single_query(model)
        if self.reach is not None:
            self._reject_options("reach", "gamma", "average", "temperature")
            return self._create_reach_query(model, self.reach, is_optimum)
        if names := self._list_specified_options("avoid", "minimize"):
            raise OptionError(t"{Option(names[0])} requires {Option('reach')}")
        return None

    def _list_specified_options(self, *names: str) -> list[str]:
        option_values = vars(self)
        return [
            name
            for name in names
            if option_values[name] is not None and option_values[name] is not False
        ]

    def _reject_options(self, option: str, *names: str) -> None:
        if conflicting_names := self._list_specified_options(*names):
            raise OptionError(
                t"{Option(conflicting_names[0])} cannot be combined with {Option(option)}"
            )

    def _create_reach_query(self, model: Model, reach: str, is_optimum: bool) -> Query:
        validators.validate_argument_type(reach, str, "reach", "a state pattern")
        validators.validate_argument_type(self.avoid, str | None, "avoid", "a state pattern")
        target_mask, path_mask = model.match_states(reach), np.ones(len(model.states), dtype=bool)
        conditions = [f"reach {reach}"]
        if self.avoid is not None:
            path_mask = ~model.match_states(self.avoid)
            conditions.append(f"avoid {self.avoid}")
        if (horizon := model.default_objective.resolve(1, self.horizon).horizon) is not None:
            conditions.append(f"within {format_count(horizon, 'step')}")
        description = f"P({', '.join(conditions)})"
        if is_optimum:
            description = f"{'min' if self.minimize else 'max'} {description}"
        objective = Objective(
            Fraction(1),
            horizon,
            direction=Direction.MINIMIZE if self.minimize else Direction.MAXIMIZE,
            reward_name="probability",
            goal=Goal(target_mask, path_mask),
            description=description,
        )
        return Query(objective)


def _get_single_query(model: Model) -> Query:
    query, *other_queries = model.queries
    if other_queries:
        raise OptionError(
            f"{len(model.queries):,} properties are selected, expected exactly 1",
            hint=t"pass the name of a single property as {Option('property')}",
        )
    if isinstance(query, Answer):
        raise ModelError(*query.notes)
    return query
