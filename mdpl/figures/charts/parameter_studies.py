"""The axis of a parameter study, on which each entry of an experiment is one point."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from mdpl.core.learned import Curve, Learned, Setting
from mdpl.reports.learning_labels import format_entry

MIN_LOG_AXIS_RATIO = 10  # of the largest value to the smallest
MAX_VALUE_TICKS = 12


class Series(NamedTuple):
    label: str
    curve: Curve


class HyperparameterAxis:
    """The x axis for the hyperparameter `name`: numeric if all its values are, else categorical."""

    def __init__(self, entries: Sequence[Learned], name: str) -> None:
        self.entries, self.name = entries, name
        settings = [
            entry.hyperparameters[name] for entry in entries if name in entry.hyperparameters
        ]
        self.title = settings[0].symbol or name
        self.positions: dict[Setting, float] = {
            setting: index for index, setting in enumerate(dict.fromkeys(settings))
        }
        self.is_numeric = False
        with suppress(ValueError):
            self.positions = {setting: float(str(setting.value)) for setting in settings}
            self.is_numeric = True

    def create_series(self, metric: str) -> list[Series]:
        """Return a series of `metric` per group of entries that differ only in this parameter.

        An entry without the parameter becomes a horizontal line.
        """
        points: dict[str, list[tuple[float, float, float]]] = {}
        for entry in self.entries:
            _, [mean], [margin] = entry.curves["run", metric]
            if metric == "rms-error" and margin > mean:
                margin = np.nan  # runs diverged, so the band would fill the axes
            setting = entry.hyperparameters.get(self.name)
            x_values = self.positions.values() if setting is None else [self.positions[setting]]
            label = format_entry(entry, self.entries, omitted=self.name)
            points.setdefault(label, []).extend((x, mean, margin) for x in x_values)
        return [Series(label, Curve(*np.array(sorted(rows)).T)) for label, rows in points.items()]

    def configure_axes(self, axes: Axes) -> None:
        axes.set_xlabel(self.title)
        values = sorted(self.positions.values())
        if not self.is_numeric:
            axes.set_xticks(values, [str(setting.value) for setting in self.positions])
        elif _is_geometric(values):
            axes.set_xscale("log")
            settings = sorted(self.positions, key=self.positions.__getitem__)
            settings = settings[:: -(-len(values) // MAX_VALUE_TICKS)]
            has_fractions = any("/" in setting.format_value() for setting in settings)
            axes.set_xticks(
                [self.positions[setting] for setting in settings],
                [setting.format_value(0 if has_fractions else 6) for setting in settings],
            )
            axes.xaxis.set_minor_locator(NullLocator())


def _is_geometric(values: list[float]) -> bool:
    """Return whether the ascending `values` span a wide range, more evenly on a log axis."""
    if not 0 < MIN_LOG_AXIS_RATIO * values[0] <= values[-1]:
        return False
    linear_gaps = np.diff(values)
    log_gaps = np.diff(np.log(values))
    return bool(log_gaps.max() / log_gaps.sum() < linear_gaps.max() / linear_gaps.sum())
