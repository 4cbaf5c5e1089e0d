"""The matplotlib settings and fonts that `Canvas` and the scene renderer share."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontEntry, FontProperties, fontManager, get_font
from matplotlib.ft2font import FT2Font

from mdpl.figures.fonts import get_font_path
from mdpl.figures.themes import FONT

# For scripts that DejaVu Sans lacks, in order of preference.
PREFERRED_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)
RENDERER_SETTING_PREFIXES = ("agg.", "font.", "mathtext.", "path.", "pdf.", "text.")

_MATPLOTLIB_LOCK = threading.RLock()  # rcParams and the font cache are global to the process
_uses_default_settings = ContextVar("uses_default_settings", default=False)


@contextmanager
def use_default_settings() -> Iterator[None]:
    """Hold the matplotlib lock and reset the rcParams that renderers read; restore them on exit.

    Warnings about missing glyphs and about fallback fonts without a bold face are suppressed.
    A nested block changes nothing.
    """
    if _uses_default_settings.get():
        yield
        return
    defaults = matplotlib.rcParamsDefault
    settings = {key: defaults[key] for key in defaults if key.startswith(RENDERER_SETTING_PREFIXES)}
    font_logger = logging.getLogger("matplotlib.font_manager")
    with _MATPLOTLIB_LOCK, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        matplotlib.rc("text", hinting="none")
        previous_level = font_logger.level
        font_logger.setLevel(logging.ERROR)
        try:
            with _uses_default_settings.set(True):
                yield
        finally:
            font_logger.setLevel(previous_level)


@cache
def get_font_families() -> list[str]:
    """Return `FONT`, then the installed `PREFERRED_FALLBACK_FONTS`, then the generic family."""
    installed_fonts = set(fontManager.get_font_names())
    return [
        FONT,
        *(name for name in PREFERRED_FALLBACK_FONTS if name in installed_fonts),
        "sans-serif",
    ]


def create_font(
    font_size: float,
    *,
    is_bold: bool,
    is_italic: bool = False,
    fallback_families: tuple[str, ...] = (),
) -> FontProperties:
    """Return the font of `font_size` points. `fallback_families` follow `get_font_families()`."""
    return FontProperties(
        family=[*get_font_families(), *fallback_families],
        style="oblique" if is_italic else "normal",
        weight="bold" if is_bold else "normal",
        size=font_size,
    )


@lru_cache(maxsize=1 << 10)
def select_font(text: str, font_size: float, *, is_bold: bool, is_italic: bool) -> FontProperties:
    """Return a font of `font_size` points with the glyphs of `text`, if one is installed."""
    path = get_font_path(is_bold=is_bold, is_italic=is_italic)
    if text.isascii() or set(map(ord, text)) <= _read_codepoints(str(path), 0):
        return FontProperties(fname=path, size=font_size)  # a file name skips the font search
    fallback_families = find_fallback_families(text)
    return create_font(
        font_size, is_bold=is_bold, is_italic=is_italic, fallback_families=fallback_families
    )


@lru_cache(maxsize=1 << 10)
def find_fallback_families(text: str) -> tuple[str, ...]:
    """Return installed font families with the characters of `text` that the default fonts lack."""
    missing_codepoints = set(map(ord, text))
    for family in get_font_families()[:-1]:
        font = get_font(fontManager.findfont(FontProperties(family=[family])))
        missing_codepoints = {
            codepoint for codepoint in missing_codepoints if not font.get_char_index(codepoint)
        }
    families = []
    for entry in _list_system_fonts():
        if not missing_codepoints:
            break
        if covered_codepoints := missing_codepoints & _read_codepoints(entry.fname, entry.index):
            families.append(entry.name)
            missing_codepoints -= covered_codepoints
    return tuple(families)


@cache
def _list_system_fonts() -> list[FontEntry]:
    """Return one face per family, sans-serif first, without the fonts bundled with matplotlib."""
    data_directory = matplotlib.get_data_path()
    entries = sorted(fontManager.ttflist, key=lambda entry: ("Sans" not in entry.name, entry.name))
    entry_by_family = {
        entry.name: entry
        for entry in entries
        if entry.style == "normal" and not Path(entry.fname).is_relative_to(data_directory)
    }
    return list(entry_by_family.values())


@cache
def _read_codepoints(path: str, face_index: int) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path, face_index=face_index).get_charmap())
    except OSError, RuntimeError:  # matplotlib's font cache can list a removed or corrupt file
        return frozenset()
