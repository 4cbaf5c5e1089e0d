"""Seeded models that vary in SCC size, depth, mixing time, end components, discount and rewards."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads import Indices, Vector, Workload, build_workload, shuffle_states

type Topology = Callable[[np.random.Generator, int, tuple[int, int, int]], Indices]


def _sample_random_successors(
    rng: np.random.Generator, block_size: int, shape: tuple[int, int, int]
) -> Indices:
    return rng.integers(block_size, size=shape)


def _create_lattice_topology(dimension: int) -> Topology:
    """Return a topology in which the successors are neighbors on a lattice of `dimension` axes."""

    def sample_successors(
        rng: np.random.Generator, block_size: int, shape: tuple[int, int, int]
    ) -> Indices:
        side_length = round(block_size ** (1 / dimension))
        displacements = np.outer(side_length ** np.arange(dimension), [1, -1]).ravel()
        moves = [np.resize(np.roll(displacements, -action), shape[2]) for action in range(shape[1])]
        states = np.arange(shape[0])[:, None, None] % block_size
        successors = states + np.array(moves)
        return np.where((successors >= 0) & (successors < block_size), successors, states)

    return sample_successors


def _sample_cyclic_successors(
    rng: np.random.Generator, block_size: int, shape: tuple[int, int, int]
) -> Indices:
    """Sample successors in the next layer of a periodic ring of `block_size` states."""
    layer_width, states = max(block_size // 40, 1), np.arange(shape[0])[:, None, None] % block_size
    return (
        (states // layer_width + 1) * layer_width + rng.integers(layer_width, size=shape)
    ) % block_size


def _sample_restart_successors(
    rng: np.random.Generator, block_size: int, shape: tuple[int, int, int]
) -> Indices:
    """Sample later successors in a block of `block_size` states; reset with probability 0.02."""
    states = np.arange(shape[0])[:, None, None] % block_size
    successors = states + rng.integers(1, block_size // 50 + 2, size=shape)
    return np.where((successors < block_size) & (rng.random(shape) > 0.02), successors, 0)


def _sample_level_successors(
    rng: np.random.Generator, block_size: int, shape: tuple[int, int, int]
) -> Indices:
    """Sample successors as an action's level in `block_size` plus noise, as in inventory models."""
    levels = np.arange(shape[0])[:, None, None] % block_size
    offsets = np.arange(shape[1])[:, None] - shape[1] // 4 - np.arange(shape[2])
    return (levels + offsets * max(block_size // 1_000, 1)).clip(0, block_size - 1)


TOPOLOGIES: dict[str, Topology] = {
    "expander": _sample_random_successors,
    "path": _create_lattice_topology(1),
    "grid": _create_lattice_topology(2),
    "cube": _create_lattice_topology(3),
    "ring": _sample_cyclic_successors,
    "restarts": _sample_restart_successors,
    "levels": _sample_level_successors,
}


@dataclass(frozen=True)
class ModelSpec:
    """The parameters of a generated model: `block_count` blocks with exits to later blocks."""

    seed: int
    topology: str
    block_size: int
    block_count: int
    action_count: int
    outcome_count: int
    gamma: float
    rewards: str  # a case of `_sample_rewards`
    reward_scale: float
    has_exit: bool
    can_wait: bool  # an extra action is a zero-reward self-loop, which is an end component
    is_shuffled: bool

    def __str__(self) -> str:
        flags = {"exit": self.has_exit, "wait": self.can_wait, "shuffled": self.is_shuffled}
        return (
            f"{self.seed}: {self.block_count} x {self.topology}({self.block_size}),"
            f" {self.action_count} x {self.outcome_count}, γ {self.gamma:g},"
            f" {self.rewards} {self.reward_scale:g}"
        ) + "".join(f", {name}" for name, is_set in flags.items() if is_set)


def sample_spec(seed: int) -> ModelSpec:
    rng = np.random.default_rng(seed)

    def sample_option[T](*options: T) -> T:
        return options[rng.integers(len(options))]

    state_count = sample_option(1_000, 3_000, 10_000, 20_000, 30_000)
    block_size = min(sample_option(1, 8, 100, 2_000, *[state_count] * 6), state_count)
    gamma = sample_option(0.5, 0.9, 0.95, 0.99, 0.99, 0.999, 0.9999, 1.0, 1.0)
    rewards = sample_option("cost", "goal", "smooth", *(["uniform", "normal"] if gamma < 1 else []))
    has_exit = (
        gamma == 1 or rewards == "goal" or block_size < state_count or sample_option(True, False)
    )
    return ModelSpec(
        seed,
        sample_option(*TOPOLOGIES),
        block_size,
        state_count // block_size,
        sample_option(1, 2, 4, 4, 8, 40 if state_count <= 10_000 else 3),
        sample_option(1, 2, 3, 3, 6),
        gamma,
        rewards,
        sample_option(1e-9, 1.0, 1.0, 1.0, 100.0),
        has_exit,
        can_wait=rewards == "goal" and sample_option(True, False),
        is_shuffled=sample_option(True, False, False),
    )


def build_generated_workload(spec: ModelSpec) -> Workload:
    """Build the random workload of `spec`, with an extra absorbing state if `spec.has_exit`."""
    rng, block_size = np.random.default_rng(spec.seed), spec.block_size
    state_count = block_size * spec.block_count
    shape = state_count, spec.action_count, spec.outcome_count
    states = np.arange(state_count)[:, None, None]
    successors = states // block_size * block_size + TOPOLOGIES[spec.topology](
        rng, block_size, shape
    )
    probabilities = rng.dirichlet(np.append(6, np.ones(shape[2] - 1)), size=shape[:2])
    if spec.has_exit:
        exit_mask = (states % block_size == block_size - 1) | (
            rng.random((state_count, 1, 1)) < 0.002
        )
        exits = (states // block_size + 1) * block_size + rng.integers(
            max(block_size, 30), size=shape
        )
        exit_mask = exit_mask & (np.arange(shape[2]) == 0)
        successors = np.minimum(np.where(exit_mask, exits, successors), state_count)
    rewards = spec.reward_scale * _sample_rewards(rng, spec, successors, probabilities)
    if spec.can_wait:
        successors = np.concatenate(
            [successors, np.broadcast_to(states, successors[:, :1].shape)], 1
        )
        probabilities = np.concatenate([probabilities, probabilities[:, :1]], 1)
        rewards = np.pad(rewards, ((0, 0), (0, 1)))
    if spec.has_exit:
        successors = np.concatenate([successors, np.full_like(successors[:1], state_count)])
        probabilities = np.concatenate([probabilities, probabilities[:1]])
        rewards = np.pad(rewards, ((0, 1), (0, 0)))
    workload = build_workload(successors, probabilities, rewards, spec.gamma)
    return shuffle_states(workload) if spec.is_shuffled else workload


def _sample_rewards(
    rng: np.random.Generator, spec: ModelSpec, successors: Indices, probabilities: Vector
) -> Vector:
    state_count, shape = len(successors), successors.shape[:2]
    match spec.rewards:
        case "uniform":
            return rng.random(shape)
        case "normal":
            return rng.normal(size=shape)
        case "cost":
            return -1 - rng.random(shape)
        case "smooth":  # a holding cost, and a convex cost of the action
            levels = np.linspace(0, 1, state_count)[:, None]
            return -0.1 - (3 * levels - 1) ** 2 - np.linspace(0, 0.5, shape[1]) ** 2
    # "goal": only the exits of the last block have a reward.
    terminal_rewards = rng.choice([0.0, 0.5, 1.0], size=(state_count, 1))
    return terminal_rewards * (probabilities * (successors == state_count)).sum(axis=2)
