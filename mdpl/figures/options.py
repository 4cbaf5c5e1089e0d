"""The options of `draw`, `steps` and `plot` that affect a figure."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import ClassVar

import numpy as np

from mdpl.core.model import Model
from mdpl.core.validators import validate_digits
from mdpl.figures.page import Page, Rect, SizeLike, format_size, parse_page
from mdpl.figures.themes import THEMES, Theme
from mdpl.linalg.arrays import Mask
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option

PARTS = ("v", "q", "policy", "rewards", "probabilities")
FOCUS_PARTS = ("states", "actions", "rewards", "probabilities", "v", "q", "policy")
MODEL_PARTS = frozenset({"rewards", "probabilities"})  # those that need no solution
SHADED_METHODS = ("dp", "mc", "td")
EXCLUSIVE_OPTIONS = (("explain", "panels"), ("hide", "blank"), ("hide", "symbolic"))
MAX_PANELS_PER_SIDE = 4
PANEL_GAP = 16
PANEL_PADDING = (8, 48, 8, 10)  # left, top (for the caption), right, bottom
MIN_PANEL_SCALE, FULL_SCALE_PANEL_WIDTH = 0.75, 880
ASIDE_GAP, ASIDE_WIDTH = 44, 580

type NamesLike = str | Iterable[str]


@dataclass(frozen=True, kw_only=True)
class FigureOptions:
    """Validated figure options. Each field has the name of its command-line flag."""

    has_state_regions: ClassVar[bool] = False  # whether each cell gets a named, clickable path

    view: str | None = None  # None selects a view from the model's structure
    show: NamesLike | None = None  # e.g. "v,policy"; None shows all parts that fit
    blank: bool = False
    around: str | None = None  # the center state of a neighborhood, or a backup's root
    action: str | None = None  # the action at a backup's root
    depth: int | None = None  # the radius of a neighborhood, or the depth of a backup
    theme: str = "light"
    states: str | None = None
    digits: int | None = None  # None selects the decimals from the range of the values
    bare: bool = False  # only the diagram, cropped, on a transparent background
    size: SizeLike | None = None  # "4:3", or pixels such as "1200x800"
    title: str | None = None  # None selects the model's title
    panels: SizeLike | None = None  # columns and rows of frames on one slide, e.g. "3x2"
    highlight: NamesLike | None = None  # e.g. ["rewards", "path:home,group"]
    hide: NamesLike | None = None  # the states whose value is shown as ?
    explain: bool = False  # add a slide that derives the hidden values
    reveal: NamesLike | None = None  # e.g. "states,actions,v"; each part gets a slide
    symbolic: bool = False
    shade: NamesLike | None = None  # members of SHADED_METHODS; each gets a look-ahead tree

    def __post_init__(self) -> None:
        _ = self.page, self.panel_boxes  # parsing validates them
        if not isinstance(self.title, str | None):
            raise OptionError(t"{Option('title')} must be a string, got {self.title!r}")
        if str(self.theme) not in THEMES:
            raise create_unknown_value_error("theme", str(self.theme), THEMES)
        for name in ("show", "reveal", "shade", "highlight", "hide"):
            value = getattr(self, name)
            if not isinstance(value, Iterable | None):
                raise OptionError(t"{Option(name)} must be a string or a list, got {value!r}")
            if isinstance(value, Iterator):  # it is read more than once
                object.__setattr__(self, name, tuple(value))
        _validate_names("show", self.show, PARTS, "part")
        _validate_names("reveal", self.reveal, FOCUS_PARTS, "part")
        _validate_names("shade", self.shade, SHADED_METHODS, "method")
        self._validate_combinations()
        validate_digits(self.digits)
        if self.depth is not None and not (isinstance(self.depth, Integral) and self.depth >= 1):
            raise OptionError(t"{Option('depth')} must be a positive integer, got {self.depth!r}")

    def _validate_combinations(self) -> None:
        if self.explain and not self.hidden_names:
            raise OptionError(
                t"{Option('explain', True)} requires a state whose value is hidden",
                hint=t"add {Option('hide', metavar='STATE')}",
            )
        for first_option, second_option in EXCLUSIVE_OPTIONS:
            if getattr(self, first_option) and getattr(self, second_option):
                raise OptionError(
                    t"{Option(first_option)} cannot be combined with {Option(second_option)}"
                )
        for part in self.reveal_order:
            if self.reveal_order.count(part) > 1:
                raise OptionError(t"{Option('reveal')} names the part `{part}` twice")

    @property
    def colors(self) -> Theme:
        return THEMES[self.theme]

    @cached_property
    def page(self) -> Page:
        return parse_page(self.size)

    @cached_property
    def panel_boxes(self) -> list[Rect]:
        """The area of each panel on the page, row by row. Empty without `panels`."""
        if self.panels is None:
            return []
        column_count, row_count = _parse_panels(self.panels)
        rows = self.page.content_box.split_rows(row_count, PANEL_GAP)
        return [box for row in rows for box in row.split_columns(column_count, PANEL_GAP)]

    @property
    def panel_scale(self) -> float:
        """The scale of the text and lines in a panel."""
        box = self.panel_boxes[0]
        scale = min(box.width, 1.5 * box.height) / FULL_SCALE_PANEL_WIDTH
        return min(1, max(MIN_PANEL_SCALE, scale))

    @property
    def viewport(self) -> Rect:
        """The area in which a view draws one frame and its notes."""
        if self.panel_boxes:
            panel_size = self.panel_boxes[0].inset(*PANEL_PADDING).size / self.panel_scale
            return Rect(0, 0, panel_size.real, panel_size.imag)
        aside_width = min(ASIDE_GAP + ASIDE_WIDTH, 0.4 * self.page.content_box.width)
        return self.page.content_box.inset(right=aside_width * self.explain)

    @property
    def parts(self) -> frozenset[str] | None:
        """The members of `PARTS` to draw, or None to draw as many as fit."""
        if self.show is not None:
            parts = frozenset(_split_names(self.show))
        elif self.hidden_names and not self.reveal_order:
            parts = MODEL_PARTS | {"policy"}
        elif self.symbolic or self.reveal_order:
            parts = MODEL_PARTS
        else:
            return None
        if self.hidden_names:
            parts |= {"v"}
        return parts | {*self.reveal_order, *self.highlighted_parts}.intersection(PARTS)

    @property
    def reveal_order(self) -> list[str]:
        return _split_names(self.reveal)

    @property
    def highlighted_parts(self) -> frozenset[str]:
        items = (item for item in _list_items(self.highlight) if ":" not in item)
        return frozenset(_split_names(list(items))).intersection(FOCUS_PARTS)

    @property
    def highlight_targets(self) -> list[str]:
        """The items of `highlight` that are not parts, such as "state:home"."""
        return [
            target
            for item in _list_items(self.highlight)
            for target in ([item] if ":" in item else _split_names(item) or [item])
            if target not in FOCUS_PARTS
        ]

    @property
    def hidden_names(self) -> list[str]:
        return _list_items(self.hide)

    @property
    def shaded_methods(self) -> list[str]:
        return _split_names(self.shade) or list(SHADED_METHODS)

    @property
    def slide_count(self) -> int:
        """The number of slides per valuation, given the options `reveal` and `explain`."""
        return max(1, len(self.reveal_order)) + self.explain

    @property
    def has_solution_parts(self) -> bool:
        return not {"v", "q", "policy"}.isdisjoint(self.parts or PARTS)

    def select_states(self, model: Model) -> Mask:
        """Return the mask of the states of `model` that match the `states` pattern."""
        if self.states is None:
            return np.ones(len(model.states), dtype=bool)
        return model.match_states(self.states)


def _parse_panels(panels: SizeLike) -> tuple[int, int]:
    text = format_size(panels)
    count_pattern = rf"\s*([1-{MAX_PANELS_PER_SIDE}])\s*"
    if not (match := re.fullmatch(f"{count_pattern}[xX×]{count_pattern}", text)):
        raise OptionError(
            t"{Option('panels', text)} must give columns and rows,"
            t" each from 1 to {MAX_PANELS_PER_SIDE}",
            hint=t"for example, {Option('panels', '3x2')}",
        )
    return int(match[1]), int(match[2])


def _list_items(value: NamesLike | None) -> list[str]:
    return [value] if isinstance(value, str) else list(map(str, value or ()))


def _split_names(value: NamesLike | None) -> list[str]:
    return " ".join(_list_items(value)).lower().replace(",", " ").split()


def _validate_names(
    option: str, value: NamesLike | None, allowed_names: Iterable[str], item_name: str
) -> None:
    if value is not None and not _split_names(value):
        raise OptionError(
            t"{Option(option)} must name at least one {item_name}, got {value!r}",
            hint=f"choose from {', '.join(allowed_names)}",
        )
    if unknown_names := [name for name in _split_names(value) if name not in allowed_names]:
        raise create_unknown_value_error(
            f"{item_name} to {option}", unknown_names[0], allowed_names
        )
