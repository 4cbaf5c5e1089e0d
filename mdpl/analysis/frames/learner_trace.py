"""Traces of a learner. The frames come from the ordinary learner loop, paused between steps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from mdpl.analysis.experiments.results import build_estimate
from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.core.results import Frame, LearnerInfo, Update
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.core.stages import Stages
from mdpl.learning.agent import TableKind
from mdpl.learning.experiment import UNLIMITED, Experiment, Run
from mdpl.learning.greedy_policies import compute_soft_values
from mdpl.learning.loop import Loop, create_loop
from mdpl.learning.updates import RunState, Step, UpdateTarget, apply_update
from mdpl.support import limits

type FrameUnit = Literal["update", "episode"]

DEFAULT_TRACE_EPISODES = 10


def trace_learner(
    setup: LearningSetup,
    unit: FrameUnit = "update",
    steps: Sequence[int] | None = None,
) -> Iterator[Frame]:
    """Yield a frame per `unit` of run 0, or only those numbered in `steps`.

    Frame 0 has the initial table.
    """
    experiment = setup.create_experiment()
    if not setup.has_episode_count:
        episode_count = min(max([DEFAULT_TRACE_EPISODES, *(steps or ())]), limits.MAX_EPISODES)
        experiment = experiment.replace_episode_count(episode_count)
    tracer = LearnerTracer(experiment, steps)
    return tracer.trace_updates() if unit == "update" else tracer.trace_episodes()


class LearnerTracer:
    def __init__(self, experiment: Experiment, steps: Sequence[int] | None) -> None:
        self.experiment = experiment
        self.requested_steps = range(UNLIMITED) if steps is None else frozenset(steps)
        self.last_step = UNLIMITED if steps is None else max(steps, default=0)
        self.run = Run(experiment, history_length=1)
        self.path: list[int] = []  # the states of the current episode
        self.choices: list[int] = []  # of each transition along `path`
        self.rewards: list[float] = []
        self.update_count = 0
        self.pending_frames: list[Frame] = []

    @property
    def stages(self) -> Stages:
        return self.run.phase.stages

    def trace_updates(self) -> Iterator[Frame]:
        yield from self._generate_initial_frame()
        loop = create_loop(self.experiment.loop_constants, self._apply_and_record_update)
        while not self.run.is_done and self.update_count < self.last_step:
            self._take_step(loop)
            yield from map(self._attach_episode, self.pending_frames)
            self.pending_frames.clear()

    def trace_episodes(self) -> Iterator[Frame]:
        yield from self._generate_initial_frame()
        run, loop = self.run, create_loop(self.experiment.loop_constants)
        episodes = range(1, min(self.last_step, self.experiment.episode_count) + 1)
        for episode in filter(self.requested_steps.__contains__, episodes):
            while run.episode_count < episode - 1:
                run.run_chunk(episode_limit=episode - 1)
            while run.episode_count < episode:
                self._take_step(loop, episode_limit=episode)
            frame = self._build_frame(episode, f"After episode {episode:,}")
            yield self._attach_episode(frame)

    def _generate_initial_frame(self) -> Iterator[Frame]:
        if 0 in self.requested_steps:
            yield self._build_frame(0, "Before the first episode")

    def _take_step(self, loop: Loop[Any], episode_limit: int = UNLIMITED) -> None:
        """Run `loop` for one step, and append the transition to `path`, `choices` and `rewards`."""
        run = self.run
        previous_loop_state, previous_phase = run.loop_state, run.phase
        run.call_loop(loop, previous_loop_state.step_count + 1, episode_limit)
        is_reindexed = run.phase is not previous_phase and run.phase.index_map is not None
        if previous_loop_state.episode_length == 0 or is_reindexed:
            self.path, self.choices, self.rewards = [], [], []
        model = self.stages.model
        if run.loop_state.step_count > previous_loop_state.step_count:
            choice, reward = int(run.metrics.history.item(0)), run.metrics.history.item(1)
            if not self.path:
                self.path.append(run.phase.env.state_of_choice.item(choice))
            self.path.append(int(run.loop_state.state) % len(model.states))
            self.choices.append(choice % model.tensors.choice_count)
            self.rewards.append(self.stages.objective.direction.apply(reward))

    def _attach_episode(self, frame: Frame) -> Frame:
        path, choices, rewards = tuple(self.path), tuple(self.choices), tuple(self.rewards)
        return replace(frame, path=path, choices=choices, rewards=rewards)

    def _apply_and_record_update(
        self, run: RunState[Any], step: Step, target: UpdateTarget
    ) -> None:
        """Apply the update `target`, and queue a frame if its number is in `requested_steps`."""
        old_value = run.agent.table.item(target.entry)
        apply_update(run, step, target)
        self.update_count += 1
        if self.update_count in self.requested_steps:
            caption = f"Episode {self.run.episode_count + 1:,}, update {self.update_count:,}"
            stage = int(step.state) // len(self.stages.model.states)
            frame = self._build_frame(self.update_count, caption, stage)
            update = self._build_update(step, target, old_value)
            self.pending_frames.append(replace(frame, update=update))

    def _build_update(self, step: Step, target: UpdateTarget, old_value: float) -> Update:
        model, learner = self.stages.model, self.experiment.learner
        direction, symbol = self.stages.objective.direction, learner.bootstrap_symbol
        choice, bootstrap_value = (
            int(step.choice) % model.tensors.choice_count,
            target.bootstrap_value,
        )
        is_preference = learner.table_kind == TableKind.PREFERENCES
        convert_value = float if is_preference else direction.apply  # a preference is never a cost
        update = Update(
            state=int(step.state) % len(model.states),
            choice=None if learner.table_kind == TableKind.V else choice,
            taken_choice=choice,
            reward=direction.apply(float(step.reward)),
            next_state=int(step.next_state) % len(model.states),
            old_value=convert_value(old_value),
            target=convert_value(float(target.value)),
            step_size=float(target.step_size),
            new_value=convert_value(self.run.agent.table.item(target.entry)),
            bootstrap_value=None
            if math.isnan(bootstrap_value)
            else direction.apply(float(bootstrap_value)),
            bootstrap_symbol=symbol.replace("max", "min") if direction.is_minimize else symbol,
            is_double=learner.table_kind == TableKind.DOUBLE_Q,
            time=int(step.time_step),
            rule=learner.rule.replace("max", "min") if direction.is_minimize else learner.rule,
            is_preference=is_preference,
        )
        if update.choice is None or update.bootstrap_value is None:
            return update
        next_choices = self.stages.unrolled_model.tensors.get_choices(step.next_state)
        q = self.run.agent.q
        next_q = [old_value if entry == target.entry else q.item(entry) for entry in next_choices]
        update = replace(update, next_action_values=tuple(map(direction.apply, next_q)))
        if step.next_choice != NO_CHOICE:
            return replace(update, next_choice=int(step.next_choice) % model.tensors.choice_count)
        if next_q and symbol.startswith("max"):
            greedy_choice = next_choices[next_q.index(max(next_q))]
            return replace(update, greedy_choice=greedy_choice % model.tensors.choice_count)
        return update

    def _build_frame(self, step: int, caption: str, stage: int = 0) -> Frame:
        if self.stages.objective.horizon is not None:
            caption += f", stage {stage}"
        learner, settings = self.experiment.learner, self.experiment.settings
        values, q = self.run.agent.v, self.run.compute_action_values()
        if learner.table_kind == TableKind.Q:  # `agent.v` lags where a trace is active
            values = compute_soft_values(self.run.phase.mdp, q, settings.value_epsilon)
        if learner.is_average:
            average_reward = self.stages.objective.direction.apply(self.run.agent.average_reward[0])
            caption += f", R̄ = {average_reward:.4g}"
        estimate = build_estimate(self.run.phase, learner, caption, values, q)
        learns_q = learner.table_kind != TableKind.V
        learner_info = LearnerInfo(learns_q, learner.is_prediction, str(settings.alpha))
        return Frame(
            **vars(self.stages.extract_stage(estimate, stage)), step=step, learner=learner_info
        )
