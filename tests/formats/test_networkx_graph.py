from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

import mdpl
from mdpl.formats.networkx_graph import to_graph
from tests.formats.helpers import (
    approx_absolute,
    compute_optimal_values,
    create_random_model,
    get_error_message,
    snapshot_model,
)


@pytest.mark.parametrize(
    "name", ["student", "four_by_three", "gambler", "inventory", "tic_tac_toe"]
)
def test_from_graph_of_model_graph_equals_model(example, name):
    model = example(name)
    restored_model = mdpl.from_graph(model.graph)
    assert np.array_equal(restored_model.tensors.choice_offsets, model.tensors.choice_offsets)
    assert np.array_equal(restored_model.action_of_choice, model.action_of_choice)
    assert restored_model.tensors.choice_rewards == approx_absolute(model.tensors.choice_rewards)
    assert (
        abs(restored_model.tensors.transition_matrix - model.tensors.transition_matrix).max()
        < 1e-15
    )
    assert snapshot_model(restored_model) == snapshot_model(model)


def test_round_trip_preserves_random_models():
    for model in map(create_random_model, range(50)):
        assert snapshot_model(mdpl.from_graph(model.graph)) == snapshot_model(model)


def test_graph_is_accepted_by_networkx_algorithms(example):
    graph = example("student").graph
    assert type(graph) is nx.MultiDiGraph
    assert nx.shortest_path(graph, "pub", "done") == ["pub", "home", "group", "done"]
    assert sum(nx.pagerank(graph, weight="probability").values()) == approx_absolute(1)


def test_from_graph_applies_edge_defaults():
    graph = nx.DiGraph(gamma=1)
    graph.add_edge((0, 0), (0, 0), probability=2 / 3, reward=np.float32(0.1))
    graph.add_edge((0, 0), 7, probability=Fraction(1, 3))
    # v = 2/3 (1/10 + v)
    assert mdpl.solve(mdpl.from_graph(graph), exact=True).value("(0, 0)") == Fraction(1, 5)


def test_from_graph_accepts_edited_graph(example):
    graph = nx.relabel_nodes(example("student").graph, {"home": "flat"})
    graph.add_edge("flat", "done", action="cheat", reward=7)
    model = mdpl.from_graph(graph)
    assert list(mdpl.solve(model).action_values("flat")) == ["study", "pub", "cheat"]
    assert compute_optimal_values(model)["flat"] == approx_absolute(7)
    assert "hasty" in model.policies


def test_from_graph_omits_invalid_policy_with_warning(example):
    graph = example("student").graph.copy()
    graph.remove_edge("home", "group")
    model = mdpl.from_graph(graph)
    assert not model.policies
    assert "takes the unavailable action `study`" in model.notes[0].message


def test_grid_is_dropped_when_cell_is_out_of_bounds(example):
    graph = nx.relabel_nodes(example("robot_grid").graph, {"cell(0, 0)": "cell(9, 9)"})
    assert mdpl.from_graph(graph).annotations.grid is None


def test_to_graph_selects_outgoing_edges_of_states(example):
    model = example("student")
    graph = to_graph(model, np.array([model.states.get_index("group")]))
    assert set(graph.edges(data="action")) == {
        ("group", "office", "study"),
        ("group", "done", "submit"),
    }
    assert graph.nodes["done"] == {"index": model.states.get_index("done"), "terminal": True}


def create_single_edge_graph(edge=(), a=(), b=(), **attributes):
    graph = nx.MultiDiGraph(**attributes)
    graph.add_nodes_from([("a", dict(a)), ("b", dict(b))])
    graph.add_edge("a", "b", **{"action": "go", **dict(edge)})
    return graph


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.Graph([(1, 2)]), "got Graph"),
        (None, "got NoneType"),
        (nx.DiGraph(), "no states"),
        (nx.DiGraph([(1, "1")]), "2 states are named `1`"),
        (nx.DiGraph([(1, 2, {"action": 1}), (1, 3, {"action": "1"})]), "2 actions are named `1`"),
        (nx.DiGraph([(1, 2, {"action": 1}), (1, 3)]), "an outcome with no action"),
        (create_single_edge_graph({"probability": 0.9}), "action `go` in state `a` sum to 0.9"),
        (create_single_edge_graph({"probability": -1}), "has probability -1"),
        (
            create_single_edge_graph({"probability": "1"}),
            "`probability` of the edge from `a` to `b` must be a number",
        ),
        (create_single_edge_graph({"reward": None}), "must be a number, got None"),
        (
            create_single_edge_graph({"reward": float("nan")}),
            "a reward of action `go` in state `a` is nan",
        ),
        (create_single_edge_graph({"reward": 10**5000}), "must be a finite number"),
        (create_single_edge_graph({"Reward": 5}), "the attribute `Reward`, and no `reward`"),
        (create_single_edge_graph({"reward": 5, "cost": 2}), "an edge has the attribute `cost`"),
        (create_single_edge_graph({"weight": 2}), "the attribute `weight`, and no `reward`"),
        (create_single_edge_graph({"done": True}), "an edge has the attribute `done`"),
        (create_single_edge_graph(a={"reward": 2}), "a node has the attribute `reward`"),
        (create_single_edge_graph(discount=0.5), "name it `gamma`"),
        (nx.DiGraph([(1, 2, {"reward": 1}), (2, 3, {"rewrd": 1})]), "`rewrd`, and no `reward`"),
        (create_single_edge_graph({"action": ["go"]}), "must be hashable"),
        (create_single_edge_graph({"order": "first"}), "`order` of the edge"),
        (create_single_edge_graph(a={"terminal": True}), "leaves a terminal state"),
        (create_single_edge_graph(b={"terminal": False}), "`b` has no action and is not terminal"),
        (create_single_edge_graph(b={"terminal": "no"}), "true or false"),
        (create_single_edge_graph(b={"final_reward": 1}), "has a nonzero `final_reward`"),
        (create_single_edge_graph(a={"start": 0.5}), "sum to 0.5"),
        (create_single_edge_graph(a={"position": 3}), "`position` of `a` must be a list"),
        (create_single_edge_graph(gamma=1.5), "`gamma` must be from 0 to 1"),
        (create_single_edge_graph(horizon=2.5), "an integer"),
        (create_single_edge_graph(gamma=1, average=True), "cannot be combined"),
    ],
)
def test_from_graph_rejects_invalid_graph(graph, message):
    assert message in get_error_message(mdpl.from_graph, graph)


def test_zero_mean_reward_is_detected_above_exact_state_limit():
    # 0.4 × 3 − 0.6 × 2 is 0, but 2e-16 in floats. So `bet` has zero gain, and `quit` has reward 1.
    graph = nx.MultiDiGraph(gamma=1)
    graph.add_edge("table", "table", action="bet", probability=0.4, reward=3)
    graph.add_edge("table", "table", action="bet", probability=0.6, reward=-2)
    graph.add_edge("table", 0, action="quit", reward=1)
    nx.add_path(graph, range(2_500))
    assert mdpl.solve(mdpl.from_graph(graph)).value("table") == pytest.approx(1)


def test_editing_graph_does_not_affect_next_graph(example):
    model = example("student")
    model.graph.remove_node("home")
    assert list(model.graph) == model.states
