"""Predicates that classify a trace of frames, and the difference between two frames."""

import math
from collections.abc import Sequence

import numpy as np

from mdpl.core.results import Frame, LearnerInfo, Update, Valuation
from mdpl.linalg.arrays import Mask, Numbers
from mdpl.reports.subscripts import format_subscript


def compute_change_mask(old_values: Numbers, new_values: Numbers, digits: int) -> Mask:
    """Return the mask of entries in which `old_values` and `new_values` differ.

    Floats are compared after rounding to `digits` decimals, and Fractions exactly.
    """
    if new_values.dtype != object:
        with np.errstate(over="ignore"):
            old_values = old_values.astype(float).round(digits)
            new_values = new_values.round(digits)
    defined_mask = (old_values == old_values) | (new_values == new_values)  # not both NaN
    change_mask: Mask = (old_values != new_values) & defined_mask
    return change_mask


def has_initial_values(frame: Valuation) -> bool:
    """Return whether `frame` holds input values, which a blank worksheet still shows."""
    return isinstance(frame, Frame) and (frame.step == 0 or frame.is_given)


def has_initial_policy(frames: Sequence[Valuation], index: int) -> bool:
    """Return whether `frames[index]` holds the evaluated or initial policy of the trace."""
    first_frame = frames[0]
    return (
        index == 0
        and has_explicit_policy(frames)
        and (not isinstance(first_frame, Frame) or first_frame.step <= 1 or first_frame.is_given)
    )


def get_update(frame: Valuation) -> Update | None:
    return frame.update if isinstance(frame, Frame) else None


def get_learner(frames: Sequence[Valuation]) -> LearnerInfo | None:
    return next(
        (frame.learner for frame in frames if isinstance(frame, Frame) and frame.learner), None
    )


def is_q_learning_trace(frames: Sequence[Valuation]) -> bool:
    """Return whether `frames` trace a learner of action values, whose v is derived from q."""
    return (learner := get_learner(frames)) is not None and learner.learns_q


def is_prediction_trace(frames: Sequence[Valuation]) -> bool:
    """Return whether `frames` trace a learner that evaluates a fixed policy."""
    return (learner := get_learner(frames)) is not None and learner.is_prediction


def get_step_subscripts(frame: Valuation) -> tuple[str, str]:
    """Return the subscripts (k, k + 1) of v and q if `frame` is sweep k, else empty strings."""
    if not isinstance(frame, Frame) or frame.learner or frame.objective.horizon is not None:
        return "", ""
    if frame.subject != "estimate" or frame.step == math.inf:
        return "", ""
    return format_subscript(int(frame.step)), format_subscript(int(frame.step) + 1)


def has_explicit_policy(frames: Sequence[Valuation]) -> bool:
    """Return whether to display the policy of `frames` instead of their greedy actions.

    This is true for policy iteration, and for the evaluation of a nonuniform policy.
    """
    first_frame = frames[0]
    if isinstance(first_frame, Frame):
        intermediate_frames = (
            frame for frame in frames if isinstance(frame, Frame) and frame.step < math.inf
        )
        return any(frame.subject == "policy" for frame in intermediate_frames)
    return first_frame.subject == "policy" and not has_uniform_policy(first_frame)


def has_uniform_policy(frame: Valuation) -> bool:
    mdp = frame.model.tensors
    uniform_policy = 1 / np.diff(mdp.choice_offsets)[mdp.state_of_choice]
    return np.allclose(frame.policy.astype(float), uniform_policy)
