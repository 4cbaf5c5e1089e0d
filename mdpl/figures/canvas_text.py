"""Measures and fits the text of a `Canvas`."""

from dataclasses import dataclass, replace

from mdpl.figures.scene.items import Align
from mdpl.figures.scene.text import measure_em_width
from mdpl.support.errors import replace_control_characters


@dataclass(frozen=True)
class TextStyle:
    size: float  # in pixels
    color: str = "#000000"
    is_bold: bool = False
    align: Align = "left"

    def measure_width(self, text: str) -> float:
        return self.size * measure_em_width(replace_control_characters(text), self.is_bold)

    def shrink_to_fit(self, text: str, max_width: float) -> TextStyle:
        """Return this style with its font size reduced so that `text` fits in `max_width`."""
        width = self.measure_width(text)
        return self if width <= max_width else replace(self, size=self.size * max_width / width)

    def truncate_text(self, text: str, max_width: float) -> str:
        """Return `text`, truncated with an ellipsis if it is wider than `max_width`."""
        truncated_text = text[:500]
        while truncated_text and (width := self.measure_width(truncated_text)) > max_width + 0.5:
            length = min(len(truncated_text) - 2, int(len(truncated_text) * max_width / width))
            prefix = text[:length].rstrip()
            truncated_text = prefix + "…" if prefix else ""
        return truncated_text
