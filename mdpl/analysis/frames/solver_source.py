"""Selects frames from the trace of a solver."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from mdpl.analysis.frames.selection import FrameSelection, compute_max_frames
from mdpl.analysis.frames.solver_trace import (
    build_solver_frame,
    get_iteration_label,
    iterate_solver,
)
from mdpl.analysis.frames.source import DEFAULT_MAX_FRAMES
from mdpl.analysis.frames.worksheets import find_missing_predecessors, mark_as_input
from mdpl.analysis.policies import PolicyLike, format_policy_phrase, resolve_policy
from mdpl.analysis.values import compute_optimal_result, compute_policy_result
from mdpl.core.frame_pair import FramePair
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.results import Frame, Result
from mdpl.linalg.arrays import Number, Numbers
from mdpl.solvers.methods.iterative import DEFAULT_SWEEP_COUNT, Iterate
from mdpl.solvers.task import Task
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError, OptionError
from mdpl.support.messages import Option
from mdpl.support.pluralization import format_count

DEFAULT_SWEEP_STEPS = (0, 1, 2, 3, 4, 5, 10)
DEFAULT_WORKSHEET_ITERATIONS = (1, 2)  # of policy iteration


@dataclass(frozen=True, eq=False, kw_only=True)
class SolverFrameSource:
    model: Model
    objective: Objective
    method: str
    policy: PolicyLike | None
    epsilon: Number
    initial_values: Numbers | None  # to maximize
    sweeps: int | None

    @property
    def title(self) -> str:
        if self.method == "policy-evaluation" and self.model.decision_mask.any():
            return f"Evaluation of {format_policy_phrase(self.model, self._policy, self.epsilon)}"
        if self.method == "modified-policy-iteration":
            sweeps = format_count(self.sweeps or DEFAULT_SWEEP_COUNT, "sweep")
            return f"Modified policy iteration, {sweeps} a round"
        if self.method == "gauss-seidel":
            return "Value iteration in place"
        return self.method.replace("-", " ").capitalize()

    def select_frames(self, steps: Sequence[float] | None) -> FrameSelection:
        requested_steps, selection = steps or self._choose_default_steps(), FrameSelection()
        max_step, has_horizon = limits.scale_limit(limits.MAX_SWEEPS), self._has_horizon
        if excess_steps := [step for step in requested_steps if max_step < step < math.inf]:
            raise OptionError(
                t"steps in {Option('at')} must be at most {max_step:,}, got {excess_steps[0]:,}",
                hint="the step inf gives the limit",
            )
        selection.collect_frames(self._trace_frames(), requested_steps)
        if has_horizon:
            selection.frame_pairs = list(map(_convert_to_stage, selection.frame_pairs))
        final_frame = selection.final_frame
        missing_steps = selection.find_missing_steps(steps or ())
        if final_frame and missing_steps:
            if has_horizon or self.method == "policy-iteration":
                cause = f"the last is {final_frame.step}"
                selection.add_warning(f"there is no step {missing_steps[0]}: {cause}")
            else:
                selection.repeat_final_frame(missing_steps, get_iteration_label(self.method))
        if math.inf in requested_steps:
            self._add_limit_frame(selection, is_requested=steps is not None)
        elif not steps and final_frame is None and not has_horizon:
            hint = t"{Option('at')} selects later iterations, or inf"
            selection.add_warning("the policy has not converged by the last frame", hint)
        return selection

    def select_worksheet(self, steps: Sequence[float] | None) -> FrameSelection:
        is_policy_iteration = self.method == "policy-iteration"
        if not steps and is_policy_iteration:
            steps = DEFAULT_WORKSHEET_ITERATIONS
        steps = steps or [step for step in self._choose_default_steps() if step < math.inf]
        # Every later step follows from the first, so only that needs its predecessor.
        input_steps = find_missing_predecessors(steps[:1], first_step=int(is_policy_iteration))
        selection = self.select_frames([*input_steps, *steps])
        if is_policy_iteration:
            _pad_iterations(selection, [*input_steps, *steps])
        frame_pairs = selection.frame_pairs
        if input_steps:  # of an iteration, the last frame has the improved policy
            input_count = sum(pair.frame.step in input_steps for pair in frame_pairs)
            frame_pairs[:input_count] = map(mark_as_input, frame_pairs[:input_count][-1:])
        is_uniform = isinstance(self._policy, str) and self._policy == "uniform"
        if frame_pairs and self.method == "policy-evaluation" and not is_uniform:
            frame = replace(frame_pairs[0].frame, subject="policy", policy=self._resolve_policy())
            frame_pairs[0] = frame_pairs[0]._replace(frame=frame)
        return selection

    @property
    def _policy(self) -> PolicyLike:
        return "uniform" if self.policy is None else self.policy

    @property
    def _has_horizon(self) -> bool:
        return self.objective.horizon is not None

    def _resolve_policy(self) -> Numbers:
        model, objective = self.model, self.objective
        return resolve_policy(model, self._policy, epsilon=self.epsilon, objective=objective)

    def _choose_default_steps(self) -> list[float]:
        max_frame_count = min(DEFAULT_MAX_FRAMES, compute_max_frames(self.model))
        horizon = self.objective.horizon
        if self.method == "policy-iteration":  # two frames per iteration
            return list(range(1, max_frame_count // 2 + 1))
        if horizon is not None and horizon < max_frame_count:
            return list(range(horizon + 1))
        return [
            *DEFAULT_SWEEP_STEPS[: max_frame_count - 1],
            math.inf if horizon is None else horizon,
        ]

    def _add_limit_frame(self, selection: FrameSelection, is_requested: bool) -> None:
        try:
            reference = self._compute_reference()
        except NoAnswerError as error:
            if is_requested:
                raise
            selection.add_warning(t"the limit frame is omitted: {error.diagnostics[0].message}")
            return
        final_frame, has_converged = selection.final_frame, selection.has_converged_to(reference)
        if final_frame and not has_converged and not self._has_horizon:
            selection.add_warning(
                f"{self.method} converges to a fixed point that differs from the true values"
            )
        if is_requested or not (has_converged and selection.frame_pairs[-1].frame is final_frame):
            caption = f"{get_iteration_label(self.method)} ∞ (true values)"
            selection.add_limit_frame(reference, caption)

    def _compute_reference(self) -> Result:
        task = Task.from_model(self.model, self.objective)
        if self.method == "policy-evaluation":
            return compute_policy_result(task, self._policy, self.epsilon)
        return compute_optimal_result(task)

    def _trace_frames(self) -> Iterator[Frame]:
        """Trace `method`, deriving its initial policy from initial values or the reverse."""
        model, method, objective = self.model, self.method, self.objective
        policy, values = None, self.initial_values
        if self.policy is not None or self.epsilon:
            policy = self._resolve_policy()
        if method == "policy-iteration" and values is not None:
            iterate = self._compute_iterate("value-iteration", 0, None)
            policy = build_solver_frame(model, method, objective, iterate).policy
        if method == "modified-policy-iteration" and policy is not None:
            sweep_count = self.sweeps or DEFAULT_SWEEP_COUNT
            values = self._compute_iterate("policy-evaluation", sweep_count, policy).backup.values
        iterates = iterate_solver(
            model, method, objective, policy=policy, initial_values=values, sweeps=self.sweeps
        )
        return map(partial(build_solver_frame, model, method, objective), iterates)

    def _compute_iterate(self, method: str, iteration: int, policy: Numbers | None) -> Iterate:
        iterates = iterate_solver(
            self.model, method, self.objective, policy=policy, initial_values=self.initial_values
        )
        return deque(islice(iterates, iteration + 1), maxlen=1).pop()


def _pad_iterations(selection: FrameSelection, steps: Sequence[float]) -> None:
    """Repeat the final frame of policy iteration, so that each of `steps` has both its phases."""
    if (final_frame := selection.final_frame) is None:
        return
    pair_of_caption = {pair.frame.caption: pair for pair in selection.frame_pairs}
    limit_pairs = [pair for pair in selection.frame_pairs if pair.frame.step == math.inf]
    label = get_iteration_label("policy-iteration")
    frames = (
        replace(final_frame, step=step, caption=f"{label} {step}: {phase}")
        for step in steps
        for phase in ("evaluate", "improve")
        if 0 < step < math.inf
    )
    frame_pairs = [
        pair_of_caption.get(frame.caption, FramePair(frame, final_frame)) for frame in frames
    ]
    selection.frame_pairs = [*frame_pairs, *limit_pairs]
    selection.notes = []  # they would reveal the iteration that converges


def _convert_to_stage(pair: FramePair) -> FramePair:
    """Return `pair` as a stage of backward induction, with the previous frame's q and policy."""
    frame, previous_frame = pair
    caption = f"{frame.caption} ({format_count(int(frame.step), 'step')} to go)"
    decision_frame = previous_frame or replace(
        frame, q=frame.q * np.nan, greedy=frame.greedy & False, policy=0 * frame.policy
    )
    stage = replace(
        frame,
        caption=caption,
        q=decision_frame.q,
        greedy=decision_frame.greedy,
        policy=decision_frame.policy,
    )
    return FramePair(stage, previous_frame)
