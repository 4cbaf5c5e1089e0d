"""The pair of frames from which one step of an algorithm can be reconstructed."""

from typing import NamedTuple

from mdpl.core.results import Frame


class FramePair(NamedTuple):
    frame: Frame
    previous_frame: Frame | None  # precedes `frame` in a solver's trace, even if not selected
