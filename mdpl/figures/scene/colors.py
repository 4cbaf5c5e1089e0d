"""Colors, as "#rrggbb" or "#rrggbbaa" strings, or as rows of RGBA channels from 0 to 1."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mdpl.linalg.arrays import Numbers, Vector


def split_alpha(color: str) -> tuple[str, float]:
    """Return the "#rrggbb" and the opacity of `color`."""
    return color[:7], int(color[7:] or "ff", 16) / 255


def replace_alpha(color: str, opacity: float) -> str:
    return f"{color[:7]}{round(255 * opacity):02x}"


def mix_colors(color: str, background: str, opacity: float) -> str:
    """Return `color` composited on `background` at `opacity`. An alpha channel is preserved."""
    pairs = zip(bytes.fromhex(color[1:7]), bytes.fromhex(background[1:7]), strict=True)
    channels = bytes(round(opacity * front + (1 - opacity) * back) for front, back in pairs)
    return f"#{channels.hex()}{color[7:]}"


def parse_color(color: str) -> Vector:
    return np.frombuffer(bytes.fromhex(f"{color[1:]:f<8}"), np.uint8) / 255


def format_color(channels: Vector) -> str:
    return "#" + bytes(convert_to_bytes(channels[:3])).hex()


def convert_to_bytes(channels: Numbers) -> NDArray[np.uint8]:
    return np.ascontiguousarray((255 * channels).round(), dtype=np.uint8)


def interpolate_colors(colors: Sequence[str], fractions: Vector) -> Vector:
    """Return the RGBA rows at `fractions`, in [0, 1], of a gradient through `colors`."""
    stops = np.linspace(0, 1, len(colors))
    channels = np.array([parse_color(color) for color in colors]).T
    return np.stack([np.interp(fractions, stops, channel) for channel in channels], axis=-1)
