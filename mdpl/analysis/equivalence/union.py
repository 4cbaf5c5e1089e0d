"""The disjoint union of two models, on which bisimulation compares their initial distributions."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array, vstack

from mdpl.core.model import Model
from mdpl.core.sparse_mdp import RewardModel, SparseMDP
from mdpl.graph.bisimulation import Refinement, classify_numbers
from mdpl.linalg.arrays import Indices, Vector, compute_offsets
from mdpl.linalg.sparse import CSRMatrix

NO_MODEL_CHOICE = -1


@dataclass(frozen=True, eq=False)
class RootedModel:
    """`model` with a self-loop of reward 0 in each terminal state, and a root as its last state.

    The root has one choice, the initial distribution, or one per state if `model` has no start.
    """

    model: Model
    choice_counts: Indices
    transitions: csr_array
    model_choices: Indices  # per choice; NO_MODEL_CHOICE for an added one

    @classmethod
    def from_model(cls, model: Model) -> RootedModel:
        mdp, start_probabilities = model.tensors.convert_to_float(), model.start_probabilities
        identity = eye_array(mdp.state_count, format="csr")
        root_rows = (
            identity
            if start_probabilities is None
            else csr_array(start_probabilities.astype(float)[np.newaxis])
        )
        terminal_states = np.flatnonzero(mdp.terminal_mask)
        rows = vstack([mdp.transition_matrix, identity[terminal_states], root_rows], format="csr")
        root_states = np.full(root_rows.shape[0], mdp.state_count)
        state_of_row = np.concatenate([mdp.state_of_choice, terminal_states, root_states])
        order = np.argsort(state_of_row, kind="stable")
        transitions = CSRMatrix.from_scipy(csr_array(rows[order])).to_scipy(mdp.state_count + 1)
        model_choices = np.where(order < mdp.choice_count, order, NO_MODEL_CHOICE)
        return cls(model, np.bincount(state_of_row), transitions, model_choices)

    def pad_choice_values(self, values: Vector | None) -> Vector:
        """Return `values` of the model's choices, with 0 for the added ones."""
        if values is None:
            return np.zeros(len(self.model_choices))
        padded_values: Vector = np.append(values.astype(float), 0)[self.model_choices]
        return padded_values

    @property
    def final_rewards(self) -> Vector:
        rewards = self.model.final_rewards
        return np.zeros(len(self.choice_counts)) if rewards is None else np.append(rewards, 0.0)


class ModelUnion:
    """The states and choices of `first_model`, followed by those of `second_model`."""

    def __init__(self, first_model: Model, second_model: Model) -> None:
        self.rooted_models = rooted_models = list(
            map(RootedModel.from_model, (first_model, second_model))
        )
        reward_models = [(part, part.model.tensors.rewards) for part in rooted_models]
        rewards = [part.pad_choice_values(item.choice_rewards) for part, item in reward_models]
        errors = [part.pad_choice_values(item.errors) for part, item in reward_models]
        self.mdp = SparseMDP(
            compute_offsets(np.concatenate([part.choice_counts for part in rooted_models])),
            CSRMatrix.from_scipy(
                block_diag([part.transitions for part in rooted_models], format="csr")
            ),
            RewardModel(np.concatenate(rewards), errors=np.concatenate(errors)),
        )
        self.roots = len(first_model.states), self.mdp.state_count - 1
        self.final_rewards = np.concatenate([part.final_rewards for part in rooted_models]).astype(
            float
        )

    def create_refinement(self, has_final_rewards: bool) -> Refinement:
        rewards = self.mdp.rewards
        blocks = classify_numbers(self.final_rewards * has_final_rewards) + 1
        blocks[list(self.roots)] = 0
        errors = 0.0 if rewards.errors is None else rewards.errors
        return Refinement(self.mdp, classify_numbers(rewards.choice_rewards, errors), blocks)

    def get_model_index(self, state: int) -> int:
        """Return 0 if `state` belongs to the first model, and 1 if it belongs to the second."""
        return int(state > self.roots[0])

    def get_model(self, state: int) -> Model:
        return self.rooted_models[self.get_model_index(state)].model

    def get_state_name(self, state: int) -> str:
        return self.get_model(state).states[
            state - self.get_model_index(state) * (self.roots[0] + 1)
        ]

    def get_model_choice(self, choice: int) -> int:
        model_index = self.get_model_index(int(self.mdp.state_of_choice[choice]))
        return int(
            self.rooted_models[model_index].model_choices[
                choice - model_index * len(self.rooted_models[0].model_choices)
            ]
        )

    def get_action_name(self, choice: int | None) -> str | None:
        if choice is None or self.get_model_choice(choice) == NO_MODEL_CHOICE:
            return None
        model = self.get_model(int(self.mdp.state_of_choice[choice]))
        return model.get_action_name(self.get_model_choice(choice))
