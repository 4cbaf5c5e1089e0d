import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import mdpl
from mdpl.core.batches import ChoiceBatch, EdgeColumns
from mdpl.core.builder import ModelBuilder
from mdpl.core.derived_sources import replace_objective
from mdpl.core.model import CHANCE_ACTION, ModelSource
from mdpl.core.names import Names
from mdpl.core.objective import PartialObjective
from mdpl.core.sparse_mdp import RewardModel
from mdpl.linalg.sparse import CSRMatrix
from mdpl.support.errors import SourceLocation

STATES = Names.from_sequence(["a", "b", "end"])
ACTIONS = Names.from_sequence(["stay", "go"])
TERMINAL_MASK = np.array([False, False, True])
# (source, action, successor, probability, reward)
EDGES = [(1, 1, 2, 1, 6), (0, 1, 1, 1 / 3, 3), (0, 0, 0, 1, 0), (0, 1, 2, 2 / 3, -3)]


def create_edge_builder(edges=EDGES):
    columns = EdgeColumns(
        *map(np.array, zip(*edges, strict=True)),
        locate=lambda edge: SourceLocation("edges.csv", edge + 1),
    )
    builder = ModelBuilder(STATES, ACTIONS)
    builder.add_edges(columns, TERMINAL_MASK)
    return builder


def create_shared_batch(probabilities=(0.5, 0.5, 1.0), **changes):
    """Return a `ChoiceBatch` in which two choices share distribution 0, with `changes` applied."""
    batch = ChoiceBatch(
        choice_offsets=np.int32([0, 2, 3, 3]),
        action_of_choice=np.int32([0, 1, 1]),
        distributions=CSRMatrix(np.int32([0, 2, 3]), np.int32([1, 2, 0]), np.array(probabilities)),
        distribution_of_choice=np.int32([1, 0, 0]),
        rewards=np.array([0.0, 1.0, 2.0]),
        has_choice_rewards=True,
    )
    return replace(batch, **changes)


def build_from_batch(batch, source=None, **attributes):
    builder = ModelBuilder(STATES, ACTIONS, source=source)
    builder.add_choices(batch)
    return builder.build_model(**attributes)


def test_add_edges_orders_actions_by_first_edge_and_averages_rewards():
    model = create_edge_builder().build_model()
    assert list(map(model.get_action_name, range(3))) == ["go", "stay", "go"]
    # The first choice has 1/3 * 3 + 2/3 * -3 = -1.
    assert model.exact.tensors.choice_rewards.tolist() == [-1, 0, 6]
    assert model.outcomes.rewards.tolist() == [3, -3, 0, 6]


def test_build_model_drops_zero_probability_edge_with_infinite_reward():
    model = create_edge_builder([*EDGES, (1, 1, 0, 0, np.inf)]).build_model()
    assert model.outcomes.successors.tolist() == [1, 2, 0, 2]


def test_exact_model_has_rational_attributes_after_pickling():
    model = create_edge_builder().build_model(
        start_probabilities=np.array([0.1, 0.9, 0]),
        final_rewards=np.array([0.3, 0, 0]),
        policies={"mixed": np.array([1 / 3, 2 / 3, 1])},
        auxiliary_rewards={"energy": RewardModel(np.array([0.7, 0, 0]))},
    )
    exact_model = pickle.loads(pickle.dumps(model)).exact
    assert exact_model.start_probabilities[0] == Fraction(1, 10)
    assert exact_model.final_rewards[0] == Fraction(3, 10)
    assert exact_model.policies["mixed"][0] == Fraction(1, 3)
    assert list(exact_model.reward_models) == ["reward", "energy"]
    assert exact_model.reward_models["energy"].choice_rewards[0] == Fraction(7, 10)


@pytest.mark.parametrize("source", [None, ModelSource()], ids=["format", "compiler"])
def test_build_model_adopts_valid_arrays_without_copying(source):
    batch = create_shared_batch()
    mdp = build_from_batch(batch, source=source).tensors
    assert all(map(np.shares_memory, mdp.distributions, batch.distributions, strict=True))
    assert mdp.choice_rewards is batch.rewards


@pytest.mark.parametrize(
    ("has_choice_rewards", "expected_rewards"), [(True, [0, 1, 1, 2, 2]), (False, [2, 0, 1, 0, 1])]
)
def test_shared_distributions_are_expanded_only_in_outcomes(has_choice_rewards, expected_rewards):
    model = build_from_batch(create_shared_batch(has_choice_rewards=has_choice_rewards))
    for variant in model, model.exact:
        assert variant.tensors.distribution_count == 2
        assert variant.outcomes.successors.tolist() == [0, 1, 2, 1, 2]
        assert variant.outcomes.rewards.tolist() == expected_rewards


def test_invalid_shared_distribution_is_reported_for_each_choice():
    with pytest.raises(mdpl.ModelError, match=r"`a` \(and 1 more\) .* 0\.9"):
        build_from_batch(create_shared_batch([0.5, 0.4, 1]))


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        ((1, 0, 0, -0.5, 0), "has probability -0.5"),
        ((1, 0, 0, 0.5, 0), "0.5 is missing"),
        ((1, 0, 0, 1, np.nan), "is nan"),
        ((2, 0, 0, 1, 0), "terminal state"),
        ((1, CHANCE_ACTION, 0, 1, 0), "`b` has actions"),
    ],
)
def test_build_model_reports_location_of_invalid_edge(edge, message):
    with pytest.raises(mdpl.ModelError, match=message) as error:
        create_edge_builder([*EDGES, edge]).build_model()
    assert [diagnostic.location.line for diagnostic in error.value.diagnostics] == [5]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"start_probabilities": np.array([0.5, 0, 0])}, "sum to 0.5"),
        ({"start_probabilities": np.array([2, -1, 0])}, "probability is -1"),
        ({"final_rewards": np.array([0, 0, 1])}, "terminal state `end`"),
        ({"final_rewards": np.array([np.inf, 0, 0])}, "is inf"),
        ({"policies": {"p": np.array([1, 1, 1])}}, "sum to 2"),
        ({"policies": {"p": np.array([-1, 2, 1])}}, "probability -1"),
    ],
)
def test_build_model_rejects_invalid_attribute(attributes, message):
    with pytest.raises(mdpl.ModelError, match=message):
        create_edge_builder().build_model(**attributes)


def test_replace_rewards_keeps_cached_predecessor_matrix():
    mdp = build_from_batch(create_shared_batch()).tensors
    assert [array.tolist() for array in mdp.predecessor_matrix[:2]] == [[0, 1, 2, 3], [1, 0, 0]]
    replaced_mdp = mdp.replace_rewards(np.ones(3))
    assert replaced_mdp.predecessor_matrix is mdp.predecessor_matrix
    assert (replaced_mdp.choice_rewards.tolist(), mdp.choice_rewards.tolist()) == (
        [1] * 3,
        [0, 1, 2],
    )


def test_replace_objective_applies_to_exact_model():
    objective = PartialObjective(Fraction(1, 2), horizon=3)
    model = replace_objective(create_edge_builder().build_model(), objective)
    assert model.exact.default_objective == objective
