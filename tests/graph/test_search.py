import math

import networkx as nx
import numpy as np
import pytest

from mdpl.graph.search import UNREACHED, find_choices_into, find_successors, search_breadth_first
from mdpl.support import jit
from tests.solvers.random_problems import create_mdp

STATE_COUNT = 40


def generate_mdp(rng, is_shared):
    """Return a sparse MDP with terminal states, and a list of its (choice, state, successor)."""
    action_counts = rng.integers(0, 4, STATE_COUNT)
    choice_count = action_counts.sum()
    row_count = 25 if is_shared else choice_count
    successors = rng.integers(STATE_COUNT, size=(row_count, 2))
    rows = rng.integers(row_count, size=choice_count) if is_shared else np.arange(choice_count)
    mdp = create_mdp(
        np.append(0, action_counts.cumsum()),
        np.zeros(choice_count),
        2 * np.arange(row_count + 1),
        successors.ravel(),
        np.full(successors.size, 0.5),
        rows if is_shared else None,
    )
    sources = np.repeat(np.arange(STATE_COUNT), action_counts)
    edges = [(c, sources[c], t) for c in range(choice_count) for t in successors[rows[c]]]
    return mdp, edges


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_search_distances_match_networkx(monkeypatch, direction, is_shared, is_compiled):
    monkeypatch.setattr(jit, "JIT_MIN_OPERATIONS", -1 if is_compiled else math.inf)
    for seed, max_depth in enumerate([None, None, None, 0, 1, 2, 10**12]):
        rng = np.random.default_rng(seed)
        mdp, edges = generate_mdp(rng, is_shared)
        choice_mask, sources = rng.random(mdp.choice_count) < 0.8, np.arange(STATE_COUNT) < 3
        graph = nx.DiGraph((state, successor) for c, state, successor in edges if choice_mask[c])
        graph.add_nodes_from(range(STATE_COUNT))
        graph = graph if direction == "forward" else graph.reverse()
        expected = nx.multi_source_dijkstra_path_length(graph, {0, 1, 2}, cutoff=max_depth)

        search = search_breadth_first(
            mdp, sources, direction, choice_mask=choice_mask, max_depth=max_depth
        )

        assert search.distance.tolist() == [expected.get(s, UNREACHED) for s in range(STATE_COUNT)]
        assert sorted(search.order) == sorted(expected)
        assert (np.diff(search.distance[search.order]) >= 0).all()
        assert "transition_matrix" not in vars(mdp)  # shared distributions were not expanded


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_search_without_sources_reaches_no_state(direction):
    mdp, _ = generate_mdp(np.random.default_rng(0), is_shared=True)
    search = search_breadth_first(mdp, np.zeros(STATE_COUNT, dtype=bool), direction)
    assert not search.reached_mask.any()


@pytest.mark.parametrize("is_shared", [False, True])
def test_one_step_queries_match_edge_list(is_shared):
    mdp, edges = generate_mdp(np.random.default_rng(0), is_shared)
    successors = {successor for _, state, successor in edges if state < 5}
    assert find_successors(mdp, np.arange(5)).tolist() == sorted(successors)
    choices = {choice for choice, _, successor in edges if successor < 5}
    choice_mask = find_choices_into(mdp, np.arange(STATE_COUNT) < 5)
    assert np.flatnonzero(choice_mask).tolist() == sorted(choices)
