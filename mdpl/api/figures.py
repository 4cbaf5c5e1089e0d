"""The public function `draw`, which renders a model and its values as a figure."""

from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from mdpl.api.arguments import require_standard_bellman_equation
from mdpl.api.interactive import InteractiveFigure
from mdpl.api.values import solve_or_evaluate
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Result, StageValuation, Valuation
from mdpl.figures.figure import Figure
from mdpl.figures.options import FigureOptions
from mdpl.figures.views import create_figures, get_view_name, load_view
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option
lazy from mdpl.figures.decks.figure_deck import FigureDeck
lazy from mdpl.figures.decks.slides import SlideDeck

SOLVE_OPTIONS = (
    *("policy", "epsilon", "gamma", "horizon", "average", "stage", "exact", "tol"),
    *("property", "properties", "reach", "avoid", "minimize", "temperature"),
)
FIGURE_OPTIONS = tuple(field.name for field in fields(FigureOptions))


def draw(model: Model, result: Valuation | None = None, **options: Any) -> Figure:
    """Return a figure of `model` with `result`, or else with the values of `policy` or v*.

    With a multi-slide option, such as `reveal`, the result is a deck with `figures` and `save`.

    `options` are those of `mdpl draw`. The options shared with `solve` and `evaluate`, such as
    `gamma` and `policy`, apply only if `result` is None.
    """
    figure_options, solve_options = split_draw_options(options)
    _validate_arguments(model, result, solve_options)
    load_view(model, figure_options)  # validates the options before solving
    valuation = result or compute_figure_values(model, figure_options, **solve_options)
    return draw_valuation(valuation, figure_options)


def draw_valuation(valuation: Valuation, options: FigureOptions) -> Figure:
    _validate_extensions(valuation, options)
    if valuation.model.stage_models and isinstance(valuation, Result):
        valuation = replace(valuation, caption=f"{valuation.caption} at stage {valuation.stage}")
    elif isinstance(valuation, StageValuation):
        valuation = replace(valuation, model=valuation.model.get_stage_model(valuation.stage))
    figures = create_figures([valuation] * options.slide_count, options)
    if len(figures) == 1 and isinstance(valuation, Result):
        build_scene, formats = figures[0].build_scene, (*figures[0].formats, "html")
        return InteractiveFigure(build_scene, formats, result=valuation, options=options)
    if len(figures) == 1:
        return figures[0]
    title = options.title or valuation.model.annotations.title or valuation.caption
    deck = SlideDeck(title, options.colors.background, figures)
    return FigureDeck(figures[-1].build_scene, figures[-1].formats, deck=deck)


def _validate_extensions(valuation: Valuation, options: FigureOptions) -> None:
    view_name = get_view_name(valuation.model, options)
    if options.explain or view_name in ("backup", "lookahead"):
        option = Option("explain", True) if options.explain else Option("view", view_name)
        require_standard_bellman_equation(valuation, t"{option}")


def split_draw_options(options: dict[str, Any]) -> tuple[FigureOptions, dict[str, Any]]:
    """Split `options` into the figure options and the solve options that are not None."""
    if unknown_names := [name for name in options if name not in (*FIGURE_OPTIONS, *SOLVE_OPTIONS)]:
        raise create_unknown_value_error(
            "option", unknown_names[0], (*FIGURE_OPTIONS, *SOLVE_OPTIONS)
        )
    return (
        FigureOptions(**{name: options[name] for name in FIGURE_OPTIONS if name in options}),
        {name: options[name] for name in SOLVE_OPTIONS if options.get(name) is not None},
    )


def compute_figure_values(
    model: Model, figure_options: FigureOptions, **solve_options: Any
) -> Valuation:
    """Return the valuation to draw, solving `model` only if `figure_options` show a solution."""
    view_name = get_view_name(model, figure_options)
    is_schematic = view_name == "backup" and figure_options.symbolic
    has_policy = solve_options.get("policy") is not None or solve_options.get("epsilon")
    if not model.stage_models and (  # only a solution selects the model of a stage
        view_name == "lookahead"
        or (view_name == "graph" and not figure_options.has_solution_parts)
        or (is_schematic and not has_policy)
    ):
        return _create_zero_valuation(model.exact if solve_options.get("exact") else model)
    if solve_options.get("stage") == "all":
        raise OptionError(
            t"a figure shows one stage, so {Option('stage', 'all')} is not supported",
            hint=None if model.stage_models else "`mdpl steps` renders one slide per stage",
        )
    result = solve_or_evaluate(model, **solve_options)
    return add_required_stages(model, result, figure_options, solve_options)


def add_required_stages(
    model: Model, result: Result, figure_options: FigureOptions, solve_options: dict[str, Any]
) -> Result:
    """Return `result` with all stages, if `figure_options` request a Bellman backup."""
    has_backup = get_view_name(model, figure_options) == "backup" or figure_options.explain
    if not has_backup or result.objective.horizon is None:
        return result
    stage_options: dict[str, Any] = {**solve_options, "stage": "all"}
    return replace(result, stages=solve_or_evaluate(model, **stage_options).stages)


def _create_zero_valuation(model: Model) -> Valuation:
    """Return a placeholder valuation, for a figure that shows only the structure of `model`."""
    zeros = np.zeros(model.tensors.choice_count)
    return Valuation(
        model=model,
        objective=Objective(Fraction(1), direction=model.direction),
        subject="estimate",
        caption="",
        values=np.zeros(len(model.states)),
        q=zeros,
        policy=zeros,
        greedy=zeros > 0,
    )


def _validate_arguments(model: object, result: object, solve_options: dict[str, Any]) -> None:
    if not isinstance(model, Model):
        raise OptionError(
            f"the first argument of `draw` must be a Model, got {type(model).__name__}",
            hint="call mdpl.draw(model) or mdpl.draw(model, result), with a model from mdpl.load",
        )
    if result is None:
        return
    if not isinstance(result, Valuation):
        raise OptionError(
            f"the second argument of `draw` must be a result, got {type(result).__name__}",
            hint=t"pass the result of `solve` or `evaluate`, or name a policy: {Option('policy')}",
        )
    if solve_options:
        option_name = next(iter(solve_options))
        raise OptionError(t"{Option(option_name)} cannot be combined with an existing result")
    result_model = result.model
    is_stage_model = model.stage_models and result_model.stage_models is model.stage_models
    if not (result_model is model or is_stage_model) and not (
        np.array_equal(result_model.action_of_choice, model.action_of_choice)
        and result_model.states == model.states
    ):
        raise OptionError(
            "`result` was computed for another model: its states or actions differ from `model`"
        )
