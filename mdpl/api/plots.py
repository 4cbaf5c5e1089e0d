"""The public function `plot`, which charts the result of `learn`, `sweep` or `analyze`."""

from collections.abc import Iterable

from mdpl.core.analysis_results import Sweep
from mdpl.core.chain_analysis import Analysis
from mdpl.core.learned import Learned
from mdpl.figures.charts.chain_analysis import build_analysis_figure
from mdpl.figures.charts.learning_curves import build_learning_curves
from mdpl.figures.charts.sweep import build_sweep_figure
from mdpl.figures.figure import Figure
from mdpl.figures.options import FigureOptions
from mdpl.figures.page import SizeLike
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option
lazy from mdpl.figures.charts.tradeoff import build_tradeoff_figure
lazy from mdpl.figures.grid.greedy_paths import build_greedy_paths

LEARNING_VIEWS = ("curves", "paths")


def plot(
    result: Learned | Sweep | Analysis,
    *,
    theme: str = "light",
    states: str | None = None,
    bare: bool = False,
    size: SizeLike | None = None,
    title: str | None = None,
    view: str | None = None,
    x: str | None = None,
    y: str | Iterable[str] | None = None,
) -> Figure:
    """Plot learning curves, a sweep or an analysis, restricted to `states` if given.

    For learning curves, `x` is "episode", "step" or a hyperparameter, and `y` lists any of
    "return", "steps", "rms-error", "optimal-action", "cumulative-reward" and "greedy-value".
    With `view` "paths" instead of "curves", the figure shows each method's greedy path on the grid.
    For a sweep, `x` and `y` each name a metric, the parameter, or "value".
    """
    options = FigureOptions(theme=theme, states=states, bare=bare, size=size, title=title)
    if view not in (None, *LEARNING_VIEWS):
        raise create_unknown_value_error("view", str(view), LEARNING_VIEWS)
    if isinstance(result, Learned) and view != "paths":
        return build_learning_curves(result, options, x, y)
    if isinstance(result, Sweep) and (x or y) and not view:
        return build_tradeoff_figure(result, options, x, None if y is None else str(y))
    if x or y:
        raise OptionError(
            t"{Option('x' if x else 'y')} applies only to the curves of `learn` or `sweep`"
        )
    if isinstance(result, Learned):
        return build_greedy_paths(result, options)
    if view:
        raise OptionError(t"{Option('view', view)} applies only to the result of `learn`")
    if isinstance(result, Analysis):
        return build_analysis_figure(result, options)
    if isinstance(result, Sweep):
        return build_sweep_figure(result, options)
    raise OptionError(
        f"`plot` requires the result of `learn`, `sweep` or `analyze`, got {type(result).__name__}",
        hint="`draw` shows models and values",
    )
