"""Collects the requested frames from a trace."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np

from mdpl.core.frame_pair import FramePair
from mdpl.core.model import Model
from mdpl.core.results import Frame, Result, Valuation
from mdpl.support import limits, progress
from mdpl.support.errors import Diagnostic, NoAnswerError
from mdpl.support.messages import Option, Text


def compute_max_frames(model: Model) -> int:
    """Return the maximum frame count for `model`, under MAX_FRAMES and MAX_FRAME_ENTRIES."""
    frame_size = model.tensors.choice_count + len(model.states)
    max_entries = limits.scale_limit(limits.MAX_FRAME_ENTRIES)
    return max(2, min(limits.MAX_FRAMES, max_entries // frame_size))


@dataclass
class FrameSelection:
    frame_pairs: list[FramePair] = field(default_factory=list)
    notes: list[Diagnostic] = field(default_factory=list)
    final_frame: Frame | None = None  # the last frame of the trace, if it was exhausted

    def collect_frames(self, trace: Iterator[Frame], steps: Sequence[float]) -> None:
        """Keep each frame of `trace` that is numbered in `steps`, with its predecessor."""
        requested_steps = set(steps)
        last_step = max((step for step in steps if step < math.inf), default=-1)
        previous_frame = None
        for frame in trace if last_step >= 0 else ():
            if frame.step > last_step:
                return
            progress.report_progress("Stepping", frame.step, last_step)
            _check_denominator_size(frame)
            if frame.step in requested_steps:
                self.frame_pairs.append(FramePair(frame, previous_frame))
            previous_frame = frame
        self.final_frame = previous_frame

    def find_missing_steps(self, steps: Sequence[float]) -> list[int]:
        """Return the finite `steps` that come after `final_frame`."""
        final_step = math.inf if self.final_frame is None else self.final_frame.step
        return [int(step) for step in steps if final_step < step < math.inf]

    def repeat_final_frame(self, steps: Sequence[int], label: str) -> None:
        """Append a copy of `final_frame`, a fixed point, for each of `steps`."""
        if final_frame := self.final_frame:
            copies = (replace(final_frame, step=step, caption=f"{label} {step}") for step in steps)
            self.frame_pairs += [FramePair(frame, final_frame) for frame in copies]

    def add_limit_frame(self, reference: Result, caption: str) -> None:
        """Append `reference` as the frame of step `math.inf`."""
        valuation = {item.name: getattr(reference, item.name) for item in fields(Valuation)}
        frame = replace(Frame(**valuation, step=math.inf), caption=caption)
        self.frame_pairs.append(FramePair(frame, None))
        self.notes += reference.notes

    def has_converged_to(self, reference: Result) -> bool:
        if self.final_frame is None:
            return False
        values = self.final_frame.values.astype(float)
        return np.allclose(values, reference.values.astype(float), rtol=1e-9, atol=1e-5)

    def add_warning(self, message: Text, hint: Text | None = None) -> None:
        self.notes.append(Diagnostic(message, hint=hint, severity="warning"))


def _check_denominator_size(frame: Frame) -> None:
    if frame.model.arithmetic.is_exact and any(
        getattr(value, "denominator", 1).bit_length() > limits.MAX_EXACT_BITS
        for value in frame.values
    ):
        raise NoAnswerError(
            f"at step {frame.step}, a denominator exceeds {limits.MAX_EXACT_BITS:,} bits",
            hint=t"request earlier steps or inf, or omit {Option('exact', True)}",
        )
