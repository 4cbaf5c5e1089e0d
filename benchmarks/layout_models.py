"""Seeded generators of small `.mdp` models, one for each structure that a diagram should show."""

from collections.abc import Callable, Iterator
from random import Random

MIN_STATES, MAX_STATES = 3, 15
STATE_WORDS = "idle busy low high worn broken home work open shut calm storm rich poor asleep"
ACTION_WORDS = "wait go repair sell search invest rest advertise"

# By state, then by action, the successors. The only choice of a chance state has the action None.
# A state that is not a key is terminal.
type Structure = dict[int, dict[str | None, list[int]]]


def choose_actions(rng: Random, max_count: int) -> list[str | None]:
    """Return up to `max_count` action names, or [None] if `max_count` is 0."""
    return [*rng.sample(ACTION_WORDS.split(), rng.randint(1, max_count))] if max_count else [None]


def generate_path(rng: Random, state_count: int) -> Structure:
    """Return a birth-death chain of `state_count` states, with optional actions and terminals."""
    last_state, has_actions, margin = state_count - 1, rng.random() < 0.5, rng.randint(0, 1)
    structure: Structure = {}
    for state in range(margin, state_count - margin):
        left_state, right_state = max(state - 1, 0), min(state + 1, last_state)
        structure[state] = (
            {"left": [left_state], "right": [right_state]}
            if has_actions
            else {None: [left_state, right_state]}
        )
    return structure


def generate_tree(rng: Random, state_count: int) -> Structure:
    """Return a decision tree of `state_count` states, including up to four shared terminals."""
    inner_state_count = max(1, state_count - rng.randint(2, 4))
    terminals = range(inner_state_count, state_count)
    structure: Structure = {}
    for state in range(inner_state_count):
        if state:
            siblings = structure[rng.randrange((state + 1) // 2)]
            rng.choice(list(siblings.values())).append(state)
        structure[state] = {action: [] for action in choose_actions(rng, rng.choice([0, 2, 2]))}
    for choices in structure.values():
        for successors in choices.values():
            successors += rng.sample(
                terminals, rng.randint(0, 1) if successors else rng.randint(1, 2)
            )
    return structure


def generate_acyclic(rng: Random, state_count: int) -> Structure:
    """Return a DAG of `state_count` states, in which each successor is at most 4 states ahead."""
    max_actions, structure = rng.choice([0, 2]), {}
    for state in range(max(1, state_count - 2)):
        later_states = range(state + 1, min(state + 5, state_count))
        structure[state] = {
            action: rng.sample(later_states, rng.randint(1, 2))
            for action in choose_actions(rng, max_actions)
        }
    return structure


def generate_ring(rng: Random, state_count: int) -> Structure:
    """Return a cycle of `state_count` states, some with a self-loop or an edge to state 0."""
    return {
        state: {"go": [(state + 1) % state_count]}
        | rng.choice([{}, {}, {"wait": [state]}, {"restart": [0]}])
        for state in range(state_count)
    }


def generate_sparse(rng: Random, state_count: int) -> Structure:
    max_actions = rng.choice([0, 2, 2, 3])
    return {
        state: {
            action: rng.sample(range(state_count), rng.randint(1, 2) + (action is None))
            for action in choose_actions(rng, max_actions)
        }
        for state in range(state_count - rng.randint(0, 1))
    }


def generate_dense(rng: Random, state_count: int) -> Structure:
    """Return `state_count` states in which each action has min(`state_count`, 6) successors."""
    actions = choose_actions(rng, rng.choice([0, 3, 3]))
    return {
        state: {
            action: sorted(rng.sample(range(state_count), min(state_count, 6)))
            for action in actions
        }
        for state in range(state_count)
    }


GENERATORS: dict[str, Callable[[Random, int], Structure]] = {
    "path": generate_path,
    "tree": generate_tree,
    "acyclic": generate_acyclic,
    "ring": generate_ring,
    "sparse": generate_sparse,
    "dense": generate_dense,
}


def find_terminal_states(structure: Structure) -> list[int]:
    rows = (row for choices in structure.values() for row in choices.values())
    return sorted({state for row in rows for state in row} - structure.keys())


def generate_model(seed: int) -> tuple[str, str]:
    """Return the kind of structure and the source text of model number `seed`."""
    rng, kind = Random(seed), list(GENERATORS)[seed % len(GENERATORS)]
    state_count = rng.randint(MIN_STATES, MAX_STATES)
    structure = GENERATORS[kind](rng, state_count)
    names = rng.choice([STATE_WORDS.split(), [f"s{index}" for index in range(MAX_STATES)]])
    lines = [f'title "{kind} {seed}"', "gamma 0.9", f"start {names[min(structure)]}"]
    lines += [f"terminal {names[state]}" for state in find_terminal_states(structure)]
    return kind, "\n".join([*lines, *_format_states(rng, structure, names)])


def _format_states(rng: Random, structure: Structure, names: list[str]) -> Iterator[str]:
    """Yield the `.mdp` statements for `structure`, with state `names` and random rewards."""
    has_terminal = bool(find_terminal_states(structure))
    reward_location = rng.choice(["action", "outcome", "terminal" if has_terminal else "action"])
    for state, choices in structure.items():
        yield f"state {names[state]}"
        for action, successors in choices.items():
            if action:
                yield f"  action {action}"
            action_reward = rng.randint(-9, 9)
            cumulative_weights = [0, *sorted(rng.sample(range(1, 20), len(successors) - 1)), 20]
            for index, successor in enumerate(successors):
                reward = {
                    "action": action_reward,
                    "outcome": rng.choice([0, 1, -2, 10]),
                    "terminal": 0 if successor in structure else 50 * rng.randint(-2, 4),
                }[reward_location]
                probability = (cumulative_weights[index + 1] - cumulative_weights[index]) / 20
                yield f"    {probability:g} -> {names[successor]} reward {reward}"
