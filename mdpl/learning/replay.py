"""Regenerates the steps of a run from its seed, in chunks of bounded size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdpl.core.episodes import StepBatch
from mdpl.core.stages import Stages
from mdpl.learning.experiment import Experiment, Run
from mdpl.linalg.arrays import Indices, compute_offsets
from mdpl.support import progress

CHUNK_STEPS = 1 << 16


def replay_steps(
    experiment: Experiment, stages: Stages, episode_lengths: Indices
) -> Iterator[StepBatch]:
    """Repeat run 0, whose episodes have `episode_lengths`, and yield its steps through `stages`."""
    if stages.objective.horizon:  # final rewards count in a return, but not in a step
        rewards = stages.step_rewards
        phase = experiment.phases[0]._replace(env=experiment.env._replace(entry_rewards=rewards))
        experiment = replace(experiment, phases=(phase,))
    run, episode_offsets = (
        Run(experiment, history_length=CHUNK_STEPS),
        compute_offsets(episode_lengths),
    )
    total_step_count = int(episode_offsets[-1])
    while (start_step := run.loop_state.step_count) < total_step_count:
        run.run_chunk(step_limit=start_step + CHUNK_STEPS)
        progress.report_progress("Writing", start_step, total_step_count)
        steps = np.arange(start_step, run.loop_state.step_count, dtype=episode_offsets.dtype)
        episodes = np.searchsorted(episode_offsets, steps, side="right") - 1
        choices, rewards, successors = run.metrics.history[steps % CHUNK_STEPS].T
        yield StepBatch(
            stages.unrolled_model,
            choices.astype(np.int64),
            rewards,
            successors.astype(np.int64),
            steps - episode_offsets[episodes],
            state_names=stages.model.states,
        )
