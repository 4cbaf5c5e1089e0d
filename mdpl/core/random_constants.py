"""The sampled values of a model's random constants, and their samplers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np

from mdpl.linalg.arrays import Numbers, Vector

# The override that seeds the random constants. No constant can have this name.
SEED_OVERRIDE = "(seed)"
SIGNIFICANT_DIGITS = 6  # of the scale of a real draw, so that a report can state it exactly

type Seed = tuple[int, ...]


def create_seed_override(*seed: int) -> dict[str, str]:
    """Return the constant override that makes `source.rebuild` sample with `seed`."""
    return {SEED_OVERRIDE: " ".join(map(str, seed))}


class Sampler(NamedTuple):
    """The distribution of a random constant, with its evaluated arguments and shape."""

    name: str
    shape: tuple[int, ...]
    distribution: str  # a built-in one, or "index" or "table" for an index into a list
    arguments: Vector  # for "index" the length of the list, and for "table" its probabilities

    def draw_numbers(self, seed: Seed) -> Numbers:
        """Sample the constant from a random stream seeded by `seed` and its `name`."""
        rng = np.random.default_rng([crc32(self.name.encode()), len(seed), *seed])
        shape, arguments = self.shape, self.arguments
        match self.distribution:
            case "normal":
                mean, deviation = arguments.tolist()
                return _round_draws(rng.normal(mean, deviation, shape), deviation)
            case "uniform":
                low, high = arguments.tolist()
                samples = _round_draws(rng.uniform(low, high, shape), high - low)
                return np.asarray(samples.clip(low, high))
            case "index":
                return rng.integers(int(arguments[0]), size=shape)
            case "table":
                return rng.choice(len(arguments), shape, p=arguments / arguments.sum())
            case "geometric":  # NumPy counts the success too
                return np.asarray(rng.geometric(arguments[0], shape) - 1)
            case "poisson":
                return rng.poisson(arguments[0], shape)
        trial_count = 1 if self.distribution == "bernoulli" else int(arguments[0])
        return rng.binomial(trial_count, arguments[-1], shape)


def _round_draws(samples: Vector, scale: float) -> Vector:
    """Round `samples` to SIGNIFICANT_DIGITS of `scale`, unless it is 0."""
    if not scale:
        return samples
    return np.asarray(samples.round(SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(scale)))))


@dataclass(frozen=True, eq=False)
class RandomConstants:
    seed: Seed
    values: Mapping[str, object]  # numbers, booleans, symbols as strings, or nested lists of them
    # If only rewards read the constants and are affine in them, the sampler of each; else empty.
    affine_samplers: tuple[Sampler, ...] = ()
