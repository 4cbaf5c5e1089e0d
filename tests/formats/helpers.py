"""Generators of random models with every feature and special names, and comparison helpers."""

import io
import random
from collections import Counter
from fractions import Fraction

import networkx as nx
import pytest

import mdpl
from mdpl.formats.registry import FORMATS, ReadRequest, read_foreign_model

SPECIAL_NAMES = [
    *("home", "Home", "room:1", "room:2", "node", "x<3 & y", "\\nu", "50%_$", "=1+1", "'=2", "-1"),
    *("007", "7", "a,b", "a;b", 'say "hi"', "T", "start", "terminal", "if", "reward", "*", "#1"),
    *("cell(0, 1)", "घर", "état", "{x}", "1e3", "s"),
]
REWARDS = [0, 0, 1, -2, 0.1, Fraction(1, 3), Fraction(-22, 7), 1e-7, 1234.5]


def create_random_distribution(rng, outcome_count):
    weights = [rng.randint(1, 7) for _ in range(outcome_count)]
    return [Fraction(weight, sum(weights)) for weight in weights]


def create_random_graph(seed, names=SPECIAL_NAMES):
    rng = random.Random(seed)
    states = rng.sample(names, rng.randint(2, 6))
    graph = nx.MultiDiGraph(gamma=rng.choice([0.5, 0.9, Fraction(2, 3)]), title="A title")
    graph.graph["report_cost"] = rng.random() < 0.3
    graph.add_nodes_from(states)
    action_names = rng.sample(names, 3)
    for state in states:
        state_kind = (
            "decision" if state == states[0] else rng.choice(["decision", "chance", "terminal"])
        )
        actions = {"chance": [None], "terminal": []}.get(
            state_kind, rng.sample(action_names, rng.randint(1, 3))
        )
        for order, action in enumerate(actions):
            for probability in create_random_distribution(rng, rng.randint(1, 3)):
                outcome = {"probability": probability, "reward": rng.choice(REWARDS)}
                graph.add_edge(state, rng.choice(states), action=action, order=order, **outcome)
        if state_kind == "decision":
            policy = dict(zip(actions, create_random_distribution(rng, len(actions)), strict=True))
            graph.nodes[state].update(
                policies={"mixed": policy}, label="A label", position=(1, -2.5)
            )
            graph.nodes[state]["final_reward"] = rng.choice(REWARDS)
    start_states = rng.sample(states, rng.randint(0, 2))
    nx.set_node_attributes(
        graph,
        dict(zip(start_states, create_random_distribution(rng, len(start_states)), strict=True)),
        "start",
    )
    return graph


def create_random_model(seed, names=SPECIAL_NAMES):
    return mdpl.from_graph(create_random_graph(seed, names))


def write_to_bytes(model, format_name):
    """Return the content that `model` has in `format_name`, and the export warnings."""
    stream = io.BytesIO()
    warnings = list(FORMATS[format_name].write_model(model, stream))
    return stream.getvalue(), warnings


def read_content(content, name, **options):
    content = content if isinstance(content, bytes) else content.encode()
    return read_foreign_model(ReadRequest(content, name, **options))


def get_outcome_table(model):
    """Return {(state, action): {(next_state, reward): probability}} for `model`."""
    table = {}
    for choice, state in enumerate(model.tensors.state_of_choice):
        outcomes, outcome_slice = Counter(), model.outcomes.get_slice(choice)
        for outcome_index in range(outcome_slice.start, outcome_slice.stop):
            successor = model.states[model.outcomes.successors[outcome_index]]
            outcomes[successor, model.outcomes.rewards[outcome_index]] += (
                model.outcomes.probabilities[outcome_index]
            )
        table[model.states[state], model.get_action_name(choice)] = dict(outcomes)
    return table


def snapshot_model(model):
    """Return all data of `model` that affects a result or a figure, in order and in fractions."""
    exact_model, annotations, grid = model.exact, model.annotations, model.annotations.grid
    columns = {
        "start": exact_model.start_probabilities,
        "final": exact_model.final_rewards,
        **exact_model.policies,
    }
    return {
        "states": list(model.states),
        "outcomes": list(get_outcome_table(exact_model).items()),
        **{
            key: list(column)
            for key, column in columns.items()
            if column is not None and any(column)
        },
        "settings": (exact_model.default_objective, exact_model.annotations.title),
        "annotations": (
            dict(annotations.display_labels),
            dict(annotations.positions),
            grid and grid.tiles,
        ),
    }


def compute_optimal_values(model, **criterion):
    return dict(zip(model.states, mdpl.solve(model, tol=1e-9, **criterion).values, strict=True))


def approx_absolute(expected):
    return pytest.approx(expected, abs=1e-7)


def get_error_message(function, *arguments, **options):
    with pytest.raises(mdpl.MdplError) as error_info:
        function(*arguments, **options)
    return str(error_info.value)
