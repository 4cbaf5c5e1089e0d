import math
from itertools import product

import networkx as nx
import numpy as np
import pytest

from mdpl.core import transforms
from mdpl.core.transforms import expand_distributions, make_choice_mask
from mdpl.graph.components import decompose
from mdpl.graph.end_components import find_end_components
from mdpl.graph.qualitative import find_probability_0, find_probability_1
from mdpl.support import jit
from tests.solvers.random_problems import create_mdp

parametrize_modes = pytest.mark.parametrize("jit_threshold", [math.inf, -1])


def generate_mdp(seed, state_count, is_shared=False):
    rng = np.random.default_rng(seed)
    action_counts = rng.choice([0, 1, 1, 2, 2], state_count)
    action_counts[0] = 2
    choice_count = action_counts.sum()
    row_lengths = rng.integers(1, 3, state_count if is_shared else choice_count)
    return create_mdp(
        np.append(0, action_counts.cumsum()),
        np.zeros(choice_count),
        np.append(0, row_lengths.cumsum()),
        rng.integers(state_count, size=row_lengths.sum()),
        np.repeat(1 / row_lengths, row_lengths),
        rng.integers(state_count, size=choice_count) if is_shared else None,
    )


def build_graph(mdp, choice_mask):
    graph = nx.DiGraph()
    graph.add_nodes_from(range(mdp.state_count))
    choices, successors = mdp.transition_matrix.nonzero()
    edge_mask = choice_mask[choices]
    sources = mdp.state_of_choice[choices[edge_mask]]
    graph.add_edges_from(zip(sources.tolist(), successors[edge_mask].tolist(), strict=True))
    return graph


@parametrize_modes
def test_decompose_returns_sccs_in_reverse_topological_order(monkeypatch, jit_threshold):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", jit_threshold)
    for seed in range(40):
        mdp = generate_mdp(seed, 30)
        graph, decomposition = build_graph(mdp, np.ones(mdp.choice_count, bool)), decompose(mdp)
        components = map(decomposition.get_states, range(decomposition.component_count))
        expected = nx.strongly_connected_components(graph)
        assert {frozenset(c.tolist()) for c in components} == set(map(frozenset, expected))
        assert decomposition.order[decomposition.inverse_order].tolist() == list(range(30))
        component_of_state = decomposition.component_of_state
        assert all(component_of_state[s] >= component_of_state[t] for s, t in graph.edges)


def test_decomposition_is_shared_when_only_rewards_change():
    mdp = generate_mdp(0, 30)
    assert decompose(mdp.replace_rewards(np.ones(mdp.choice_count))) is decompose(mdp)


@pytest.mark.parametrize("max_expansion_factor", [0, 4])
def test_end_components_match_repeated_scc_removal(monkeypatch, max_expansion_factor):
    monkeypatch.setattr(transforms, "MAX_EXPANSION_FACTOR", max_expansion_factor)
    for seed in range(60):
        mdp = generate_mdp(seed, 10, is_shared=seed % 2)
        expected, matrix = np.ones(mdp.choice_count, bool), mdp.transition_matrix.toarray()
        for _ in range(mdp.choice_count):
            mapping = nx.condensation(build_graph(mdp, expected)).graph["mapping"]
            component_ids = np.array([mapping[state] for state in range(10)])
            expected &= ~(matrix * (component_ids != component_ids[mdp.state_of_choice, None])).any(
                axis=1
            )
        assert find_end_components(mdp).choice_mask.tolist() == expected.tolist()


def classify_states(mdp, selected_choices, target_mask):
    """Return the masks of the states with probability 0 and 1 under `selected_choices`."""
    choice_mask = make_choice_mask(mdp, np.where(target_mask, -1, selected_choices))
    graph = build_graph(mdp, choice_mask)
    reachable_states = [[state, *nx.descendants(graph, state)] for state in graph]
    zero_mask = np.array([not target_mask[states].any() for states in reachable_states])
    return zero_mask, np.array([not zero_mask[states].any() for states in reachable_states])


@parametrize_modes
def test_qualitative_states_match_enumeration_of_policies(monkeypatch, jit_threshold):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", jit_threshold)
    for seed in range(40):
        mdp, target_mask = generate_mdp(seed, 7, is_shared=seed % 2), np.arange(7) == seed % 7
        policies = product(*(mdp.get_choices(state) or [-1] for state in range(7)))
        expanded_mdp = expand_distributions(mdp)
        masks = np.array(
            [classify_states(expanded_mdp, np.array(p), target_mask) for p in policies]
        )
        for probability, find_states in enumerate([find_probability_0, find_probability_1]):
            for maximize in (False, True):
                result = find_states(mdp, target_mask, maximize=maximize)
                quantifier = np.any if maximize == probability else np.all
                assert (result.state_mask == quantifier(masks[:, probability], axis=0)).all()
                attained_masks = classify_states(expanded_mdp, result.select_choices(), target_mask)
                assert attained_masks[probability][result.state_mask].all()
