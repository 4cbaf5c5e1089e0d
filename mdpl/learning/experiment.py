"""An experiment (a learner, an environment and settings), and one seeded run of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np

from mdpl.core.sparse_mdp import SparseMDP
from mdpl.learning.agent import Agent, AgentSettings, TableKind, create_agent
from mdpl.learning.environment import Environment, LoopState
from mdpl.learning.greedy_policies import make_softmax_policy
from mdpl.learning.index_map import REMOVED_INDEX
from mdpl.learning.learner import Learner, RunContext, ignore_event
from mdpl.learning.loop import Loop, LoopConstants, get_kernel
from mdpl.learning.metrics import create_metrics, replace_reference
from mdpl.learning.phases import Phase, transfer_agent
from mdpl.learning.random_numbers import RandomState, create_random_state
from mdpl.learning.updates import RunState
from mdpl.linalg.arrays import Vector

UNLIMITED = 2**62
OPERATIONS_PER_STEP = 25  # cost of an interpreted step, in `Kernel` inner-loop operations
# One-step updates per call of the loop. KeyboardInterrupt is raised only between compiled calls.
INTERPRETED_CHUNK_STEPS, COMPILED_CHUNK_STEPS = 2_000, 200_000
NEGLIGIBLE_DISCOUNT = 1e-6


@dataclass(frozen=True, eq=False)
class Experiment:
    """The picklable inputs that all runs share: learner, phases and seed."""

    learner: Learner[Any]
    phases: tuple[Phase, ...]  # several if the model changes
    seed: int

    @property
    def env(self) -> Environment:
        return self.phases[0].env

    @property
    def mdp(self) -> SparseMDP:
        return self.phases[0].mdp

    @property
    def settings(self) -> AgentSettings:
        return self.phases[0].settings

    @property
    def episode_count(self) -> int:
        return self.settings.episode_count

    @property
    def step_cost(self) -> int:
        """The work of a step, in one-step updates."""
        return self.learner.step_cost * (1 + self.settings.planning_steps)

    @property
    def has_truncation_bias(self) -> bool:
        """Whether rewards after `env.max_steps` have a non-negligible discount factor."""
        return bool(self.env.gamma**self.env.max_steps > NEGLIGIBLE_DISCOUNT)

    @cached_property
    def loop_constants(self) -> LoopConstants:
        return LoopConstants.from_learner(self.learner, [phase.env for phase in self.phases])

    def replace_episode_count(self, episode_count: int) -> Experiment:
        phases = (
            phase._replace(settings=phase.settings._replace(episode_count=episode_count))
            for phase in self.phases
        )
        return replace(self, phases=tuple(phases))

    def select_loop(self, step_count: float) -> Loop[Any]:
        """Return the compiled loop if the cumulative `step_count` amortizes compilation."""
        kernel = get_kernel(self.loop_constants)
        if not self.learner.is_compilable:
            return kernel.interpreted
        return kernel.select_implementation(OPERATIONS_PER_STEP * self.step_cost * step_count)

    def precompile_loop(self, step_count: float) -> None:
        """Compile the loop now if `step_count` steps would trigger compilation during a run."""
        Run(self.replace_episode_count(1)).call_loop(self.select_loop(step_count), step_limit=0)

    def estimate_episode_length(self, step_count: int) -> float:
        """Return the mean episode length over the first `step_count` steps of run 0."""
        run = Run(self)
        while run.loop_state.step_count < step_count and not run.is_done:
            run.run_chunk(step_count)
        return max(1.0, run.loop_state.step_count / max(1, run.episode_count))


class Run:
    """A resumable run of `experiment`, independent of chunk boundaries and of compilation."""

    def __init__(self, experiment: Experiment, index: int = 0, history_length: int = 0) -> None:
        self.experiment, self._seed = experiment, (experiment.seed, index)
        self.phase, *self._later_phases = experiment.phases
        self.agent = self._create_agent(create_random_state(self._seed))
        self.metrics = create_metrics(
            self.phase.reference, self.agent.v, experiment.episode_count, history_length
        )
        self.loop_state = LoopState()
        self._last_chunk_step_count = 0

    @property
    def episode_count(self) -> int:
        """The number of completed episodes."""
        return int(self.agent.episode_count[0])

    @property
    def is_done(self) -> bool:
        return self.episode_count == self.experiment.episode_count

    def run_chunk(self, step_limit: int = UNLIMITED, episode_limit: int = UNLIMITED) -> None:
        """Run one chunk of steps, stopping early at a total of `step_limit` or `episode_limit`."""
        experiment, start_step = self.experiment, self.loop_state.step_count
        loop = experiment.select_loop(self._last_chunk_step_count)
        is_interpreted = isinstance(loop, FunctionType)
        chunk_step_count = INTERPRETED_CHUNK_STEPS if is_interpreted else COMPILED_CHUNK_STEPS
        stop_step = start_step + max(1, chunk_step_count // experiment.step_cost)
        self.call_loop(loop, min(step_limit, stop_step), episode_limit)
        self._last_chunk_step_count = self.loop_state.step_count - start_step

    def call_loop(self, loop: Loop[Any], step_limit: int, episode_limit: int = UNLIMITED) -> None:
        """Call `loop` once from `loop_state`, after applying any scheduled model change."""
        if self._later_phases and self._later_phases[0].first_step <= self.loop_state.step_count:
            if not self._can_continue_episode(self._later_phases[0]):
                self._truncate_episode(loop)
                return
            self._enter_phase(self._later_phases.pop(0))
        if self._later_phases:
            step_limit = min(step_limit, self._later_phases[0].first_step)
        self._execute_loop(loop, self.phase.env, step_limit, episode_limit)

    def enter_final_phase(self) -> None:
        """Apply the changes of the model that the finished run has not reached."""
        while self._later_phases:
            self._enter_phase(self._later_phases.pop(0))

    def compute_action_values(self) -> Vector:
        """Return a copy of the learned Q or preferences, or the lookahead from the learned V."""
        if self.experiment.learner.table_kind != TableKind.V:
            return self.agent.q.copy()
        return self.phase.mdp.compute_action_values(self.agent.v, self.phase.env.gamma)

    def _execute_loop(
        self, loop: Loop[Any], env: Environment, step_limit: int, episode_limit: int
    ) -> None:
        run_state = RunState(env, self.agent, self.metrics)
        episode_limit = min(episode_limit, self.experiment.episode_count)
        with np.errstate(over="ignore", invalid="ignore"):  # the compiled loop does not warn either
            self.loop_state = LoopState(
                *loop(run_state, self.loop_state, step_limit, episode_limit)
            )

    def _can_continue_episode(self, phase: Phase) -> bool:
        """Return whether `phase` has the current state, and no pending update needs old indices."""
        if phase.index_map is None or self.loop_state.episode_length == 0:
            return True
        has_state = phase.index_map.states[self.loop_state.state] != REMOVED_INDEX
        return has_state and self.experiment.learner.on_episode_end is ignore_event

    def _truncate_episode(self, loop: Loop[Any]) -> None:
        env = self.phase.env._replace(max_steps=self.loop_state.episode_length)
        episode = self.episode_count
        self._execute_loop(loop, env, UNLIMITED, episode + 1)
        self.metrics.truncated_mask[episode] = False  # reports attribute that flag to `max_steps`

    def _enter_phase(self, phase: Phase) -> None:
        learner, old_agent = self.experiment.learner, self.agent
        self.phase = phase
        if phase.index_map is None:
            state = self._create_state() if learner.reads_model else old_agent.algorithm_state
            self.agent = old_agent._replace(settings=phase.settings, algorithm_state=state)
        else:
            self.agent = self._create_agent(old_agent.random_state)
            transfer_agent(old_agent, self.agent, phase)
            assert learner.transfer_state is not None
            run = RunState(phase.env, self.agent, self.metrics)
            learner.transfer_state(run, old_agent.algorithm_state, phase.index_map)
            if self.loop_state.episode_length:
                state = int(phase.index_map.states[self.loop_state.state])
                self.loop_state = self.loop_state._replace(state=state)
        self.metrics = replace_reference(self.metrics, phase.reference, self.agent.v)

    def _create_agent(self, random_state: RandomState) -> Agent[Any]:
        table_kind = self.experiment.learner.table_kind
        agent = create_agent(table_kind, self.phase.settings, random_state, self._create_state())
        if table_kind == TableKind.PREFERENCES:
            agent.scores[:] = make_softmax_policy(self.phase.mdp, agent.q)
        return agent

    def _create_state(self) -> Any:
        learner, phase, mdp = self.experiment.learner, self.phase, self.phase.mdp
        entry_count = mdp.state_count if learner.table_kind == TableKind.V else mdp.choice_count
        context = RunContext(phase.env, mdp, phase.stages, phase.settings, entry_count, self._seed)
        return learner.create_state(context)
