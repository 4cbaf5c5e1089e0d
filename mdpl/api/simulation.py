"""The public function `simulate`, which samples episodes under a policy."""

from mdpl.analysis.experiments.simulation import run_simulation
from mdpl.analysis.policies import PolicyLike
from mdpl.api.arguments import resolve_objective
from mdpl.api.learning import create_learning_setups
from mdpl.core.episodes import Simulation
from mdpl.core.model import Model
from mdpl.learning.registry import SIMULATOR
from mdpl.linalg.arrays import Number


def simulate(
    model: Model,
    policy: PolicyLike = "uniform",
    *,
    episodes: int = 100,
    epsilon: Number = 0,
    max_steps: int | None = None,
    seed: int = 0,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
) -> Simulation:
    """Sample `episodes` episodes under the `epsilon`-soft `policy`, reproducibly from `seed`."""
    objective = resolve_objective(model, gamma, horizon, average)
    model.reject_extensions("`simulate`", "metric", "stage", "minimize", "constraint")
    [setup] = create_learning_setups(
        model,
        objective,
        [SIMULATOR],
        policy=policy,
        episodes=episodes,
        epsilon=[epsilon],
        max_steps=max_steps,
        seed=seed,
    )
    return run_simulation(setup)
