"""The tree of actions and successors below a state or an action, pruned to fit on a slide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mdpl.core.model import Model
from mdpl.figures.graph.diagram import Choice, Diagram, Edge, merge_outcomes
from mdpl.linalg.arrays import Numbers

MAX_LEAVES = 12
MAX_ENTRIES_FOR_OUTCOMES = 20_000  # a larger model shows mean rewards and builds no outcomes


@dataclass(frozen=True)
class PrunedBranches:
    """A placeholder for `count` omitted siblings."""

    count: int


@dataclass(frozen=True, eq=False)
class Node:
    item: int | Choice | PrunedBranches  # an int is a state index
    level: int
    is_next_step: bool  # whether the path from the root contains a transition
    children: tuple[Node, ...] = ()
    choice: Choice | None = None  # if the children are states, the choice that leads to them

    def __iter__(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child

    @property
    def leaves(self) -> list[Node]:
        return [node for node in self if not node.children]

    def create_edge(self, child: Node) -> Edge | None:
        """Return the edge to `child`, or None if an endpoint is a `PrunedBranches`."""
        if isinstance(self.item, PrunedBranches) or isinstance(child.item, PrunedBranches):
            return None
        choice = child.item if isinstance(child.item, Choice) else self.choice
        return Edge(self.item, child.item, (choice,) if choice else ())

    def to_diagram(self) -> Diagram:
        """Return the nodes and edges of the tree as a `Diagram`, the input of `FrameStyler`."""
        states = list({node.item for node in self if isinstance(node.item, int)})
        action_nodes = [node.item for node in self if isinstance(node.item, Choice)]
        edges = [node.create_edge(child) for node in self for child in node.children]
        chance_choices = {}
        if isinstance(self.item, int) and self.choice:
            chance_choices[self.item] = self.choice
        return Diagram(states, action_nodes, [*filter(None, edges)], chance_choices, set(states))


@dataclass(frozen=True, eq=False)
class TreeBuilder:
    model: Model
    get_choice: Callable[[int], Choice]  # by choice index
    choice_scores: Numbers  # pruning keeps the highest
    depth: int
    max_children: int

    def build_state_node(self, state: int, level: int = 0, is_next_step: bool = False) -> Node:
        choices = self.model.tensors.get_choices(state)
        if level == self.depth or not choices:
            return Node(state, level, is_next_step)
        if self.model.decision_mask[state]:
            scores = self.choice_scores[choices.start : choices.stop]
            kept_indices, placeholders = self._prune_children(scores, level + 1)
            actions = (
                self.build_action_node(choices[i], level + 1, is_next_step) for i in kept_indices
            )
            return Node(state, level, is_next_step, (*actions, *placeholders))
        if level:  # expanding a chance state below the root would add a second transition
            return Node(state, level, is_next_step)
        choice = self.get_choice(choices[0])
        return Node(state, level, is_next_step, self._build_successors(choice, self.depth), choice)

    def build_action_node(self, index: int, level: int = 0, is_next_step: bool = False) -> Node:
        choice = self.get_choice(index)
        successors = self._build_successors(choice, level + 1) if level < self.depth else ()
        return Node(choice, level, is_next_step, successors, choice)

    def _build_successors(self, choice: Choice, level: int) -> tuple[Node, ...]:
        successors = list(choice.outcomes)
        probabilities = np.array([choice.get_probability(state) for state in successors])
        kept_indices, placeholders = self._prune_children(probabilities, level)
        nodes = (
            self.build_state_node(successors[i], level, is_next_step=True) for i in kept_indices
        )
        return (*nodes, *placeholders)

    def _prune_children(self, weights: Numbers, level: int) -> tuple[list[int], list[Node]]:
        """Return the sorted indices of the largest `weights`, and a list of placeholder nodes.

        The list has a `PrunedBranches` node at `level` if `weights` exceed `max_children` in
        number, and is otherwise empty.
        """
        if len(weights) <= self.max_children:
            return list(range(len(weights))), []
        kept_indices = sorted(np.argsort(-weights, kind="stable")[: self.max_children - 1].tolist())
        return kept_indices, [Node(PrunedBranches(len(weights) - len(kept_indices)), level, False)]


def generate_trees(
    model: Model, state: int, choice: int | None, depth: int, choice_scores: Numbers
) -> Iterator[Node]:
    """Yield trees of decreasing size, rooted at `choice`, or at `state` if `choice` is None."""
    get_choice = cache(partial(_read_choice, model))
    for max_children in range(MAX_LEAVES, 1, -1):
        builder = TreeBuilder(model, get_choice, choice_scores, depth, max_children)
        if choice is None:
            tree = builder.build_state_node(state)
        else:
            tree = builder.build_action_node(choice)
        if len(tree.leaves) <= MAX_LEAVES:
            yield tree


def _read_choice(model: Model, index: int) -> Choice:
    mdp = model.tensors
    entry_count = max(mdp.distributions.entry_count, mdp.choice_count)
    if has_mean_rewards := entry_count > MAX_ENTRIES_FOR_OUTCOMES:
        successors, probabilities = mdp.get_distribution(index)
        pairs = zip(successors.tolist(), probabilities.tolist(), strict=True)
        triples = [(*pair, mdp.choice_rewards.item(index)) for pair in pairs]
    else:
        triples = model.outcomes.list_outcomes(index)
    state = int(mdp.state_of_choice[index])
    action = model.get_action_name(index)
    return Choice(index, state, action, merge_outcomes(triples), has_mean_rewards)
