"""Selects frames from the trace of a learner."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile

from mdpl.analysis.experiments.reference_solutions import solve_target
from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.analysis.frames.learner_trace import DEFAULT_TRACE_EPISODES, FrameUnit, trace_learner
from mdpl.analysis.frames.selection import FrameSelection, compute_max_frames
from mdpl.analysis.frames.source import DEFAULT_MAX_FRAMES
from mdpl.analysis.frames.worksheets import find_missing_predecessors, mark_as_input, undo_updates
from mdpl.analysis.policies import format_policy_phrase
from mdpl.analysis.values import compute_optimal_result, compute_policy_result
from mdpl.core.results import Evaluation, Result
from mdpl.solvers.results import build_result
from mdpl.solvers.task import Task
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

DEFAULT_UPDATE_FRAMES = 21
DEFAULT_FIXED_RUN_FRAMES = 100  # if the episodes are recorded, or their number is specified


@dataclass(frozen=True, eq=False)
class LearnerFrameSource:
    setup: LearningSetup
    unit: FrameUnit

    @property
    def title(self) -> str:
        setup, learner = self.setup, self.setup.learner
        has_policy = learner.is_prediction and not setup.is_policy_unknown
        if not (has_policy and setup.model.decision_mask.any()):
            return learner.title
        phrase = format_policy_phrase(setup.model, setup.target_policy, setup.target_epsilon)
        return f"{learner.title} for {phrase}"

    def select_frames(self, steps: Sequence[float] | None) -> FrameSelection:
        requested_steps, selection = steps or self._choose_default_steps(), FrameSelection()
        finite_steps = [int(step) for step in requested_steps if step < math.inf]
        is_default_prefix = steps is None and self.unit == "update"
        sentinel_steps = (
            [finite_steps[-1] + 1] if is_default_prefix else []
        )  # detects further updates
        trace = trace_learner(self.setup, self.unit, finite_steps + sentinel_steps or [0])
        selection.collect_frames(trace, requested_steps)
        selection.frame_pairs = [
            pair._replace(previous_frame=None) for pair in selection.frame_pairs
        ]
        if is_default_prefix and selection.final_frame is None:
            selection.add_warning(
                f"only the first {finite_steps[-1]} updates are shown",
                t"{Option('at')} selects others, and {Option('by', 'episode')} selects episodes",
            )
        collected_steps = {pair.frame.step for pair in selection.frame_pairs}
        missing_steps = [step for step in finite_steps if step not in collected_steps]
        if steps and missing_steps:
            missing_frame = f"{self.unit} {missing_steps[0]:,}"
            selection.add_warning(f"there is no {missing_frame}: the run ends before it")
        if math.inf in requested_steps:
            selection.add_limit_frame(self._compute_reference(), "True values")
        self._check_frames_share_choices(selection)
        return selection

    def select_worksheet(self, steps: Sequence[float] | None) -> FrameSelection:
        if self.unit == "update":
            selection = self.select_frames(steps)
            selection.frame_pairs = undo_updates(selection.frame_pairs)
            return selection
        requested_steps = steps or self._choose_default_steps()
        input_steps = find_missing_predecessors(requested_steps)
        selection = self.select_frames(
            sorted([*input_steps, *requested_steps]) if input_steps else steps
        )
        selection.frame_pairs = [
            mark_as_input(pair) if pair.frame.step in input_steps else pair
            for pair in selection.frame_pairs
        ]
        return selection

    def _check_frames_share_choices(self, selection: FrameSelection) -> None:
        """Raise OptionError if a change of the states or actions lies between selected frames."""
        models = [pair.frame.model for pair in selection.frame_pairs]
        earlier_models = [self.setup.model]
        for step, index_map, problem in self.setup.problem.later_phases:
            if index_map and 0 < sum(model in earlier_models for model in models) < len(models):
                raise OptionError(
                    t"{Option('change')} replaces states or actions at time step {step:,},"
                    t" but all frames of `steps` must share states and actions",
                    hint=t"with {Option('at')}, select frames before the change or after it",
                )
            earlier_models.append(problem.model)

    def _choose_default_steps(self) -> list[float]:
        """Return a prefix of the run or, for a long run by episode, the 1-2-5 series."""
        setup = self.setup
        max_frame_count = compute_max_frames(setup.model)
        if not setup.is_sampled or (self.unit == "update" and setup.episode_count):
            return list(range(min(max_frame_count, DEFAULT_FIXED_RUN_FRAMES)))
        if self.unit == "update":
            return list(range(min(max_frame_count, DEFAULT_UPDATE_FRAMES)))
        last_episode = setup.episode_count or DEFAULT_TRACE_EPISODES
        if last_episode < min(max_frame_count, DEFAULT_MAX_FRAMES):
            return list(range(last_episode + 1))
        series = (digit * 10**power for power in count() for digit in (1, 2, 5))
        return [0, *takewhile(lambda step: step < last_episode, series), last_episode][
            -max_frame_count:
        ]

    def _compute_reference(self) -> Result:
        setup = self.setup.final_setup
        task = Task.from_model(setup.model, setup.objective)
        if setup.learner.is_prediction:
            return compute_policy_result(task, setup.target_policy, setup.target_epsilon)
        if setup.target_epsilon and setup.objective.horizon is None:
            solution = solve_target(task.model, task.objective, setup.target)
            return build_result(Evaluation, task, [solution], None, "Best ε-soft policy")
        return compute_optimal_result(task)
