"""Locates the bundled font."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path


@cache
def get_font_path(*, is_bold: bool, is_italic: bool = False) -> Path:
    """Return the path of matplotlib's DejaVu Sans, without the cost of importing matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    suffix = ("-" + "Bold" * is_bold + "Oblique" * is_italic).rstrip("-")
    return Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / f"DejaVuSans{suffix}.ttf"
