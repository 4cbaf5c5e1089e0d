"""Random numbers for the learner loop: the stream of NumPy's default generator, PCG64.

The generator is inlined in the loop, so that its instructions overlap with the rest of a step.
Calling NumPy, or reading a prefilled buffer, makes the fastest learners 20% slower.
"""

import math

import numpy as np
from numpy.typing import NDArray

type RandomState = NDArray[np.uint64]  # the high and low words of the state, then of the increment

MULTIPLIER_HIGH, MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
HALF_WORD_MASK, SHIFT_MASK = np.uint64(0xFFFFFFFF), np.uint64(63)


def create_random_state(seed: tuple[int, ...]) -> RandomState:
    generator_state = np.random.PCG64(seed).state["state"]
    return np.array(
        [*divmod(generator_state["state"], 2**64), *divmod(generator_state["inc"], 2**64)],
        np.uint64,
    )


def sample_uniform(random_state: RandomState) -> float:
    """Return a uniform sample on [0, 1). The integer arithmetic overflows by design."""
    high_word, low_word = random_state[0], random_state[1]
    high_word = (
        high_word * MULTIPLIER_LOW
        + low_word * MULTIPLIER_HIGH
        + _multiply_high_word(low_word, MULTIPLIER_LOW)
    )
    low_word = low_word * MULTIPLIER_LOW + random_state[3]
    high_word += random_state[2] + np.uint64(low_word < random_state[3])
    random_state[0], random_state[1] = high_word, low_word
    word, rotation = high_word ^ low_word, high_word >> 58
    word = (word >> rotation) | (word << (-rotation & SHIFT_MASK))
    return float(word >> 11) * 2.0**-53


def _multiply_high_word(left: np.uint64, right: np.uint64) -> np.uint64:
    """Return the high word of the 128-bit product of `left` and `right`."""
    left_high, left_low = left >> 32, left & HALF_WORD_MASK
    right_high, right_low = right >> 32, right & HALF_WORD_MASK
    middle_word = left_high * right_low + ((left_low * right_low) >> 32)
    carry = (left_low * right_high + (middle_word & HALF_WORD_MASK)) >> 32
    return left_high * right_high + (middle_word >> 32) + carry


def sample_normal(random_state: RandomState) -> float:
    """Return a standard normal sample, by the Box-Muller transform."""
    radius = math.sqrt(-2 * math.log(1 - sample_uniform(random_state)))
    return radius * math.cos(2 * math.pi * sample_uniform(random_state))


def sample_index(random_state: RandomState, item_count: int) -> int:
    """Return a uniform sample from `range(item_count)`."""
    return int(sample_uniform(random_state) * item_count) if item_count > 1 else 0
