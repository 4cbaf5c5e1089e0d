"""The state nodes, action nodes and edges of a diagram, read from the outcomes of a model."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from mdpl.core.model import Model
from mdpl.core.written_outcomes import WrittenOutcomes
from mdpl.linalg.arrays import Indices, Number, gather_segment_indices
from mdpl.support import limits

MAX_EXPRESSION_LENGTH = 48


class Outcome(NamedTuple):
    probability: Number
    reward: Number | str  # a string is the expression as written
    expression: str | None = None  # of `probability`, as written


@dataclass(frozen=True, eq=False)
class Choice:
    """A state-action pair, or the only choice of a chance state, whose `action` is None."""

    index: int
    state: int
    action: str | None
    outcomes: dict[int, list[Outcome]]  # by successor
    has_mean_rewards: bool = False  # whether each outcome carries the mean reward of the choice

    @cached_property
    def rewards(self) -> set[Number | str]:
        return {outcome.reward for outcomes in self.outcomes.values() for outcome in outcomes}

    @property
    def is_stochastic(self) -> bool:
        return len(self.outcomes) > 1

    def get_probability(self, successor: int) -> Number:
        return sum(outcome.probability for outcome in self.outcomes[successor])

    @cached_property
    def most_probable_successors(self) -> set[int]:
        max_probability = max(map(self.get_probability, self.outcomes))
        return {state for state in self.outcomes if self.get_probability(state) == max_probability}


@dataclass(frozen=True, eq=False)
class Edge:
    """A directed edge whose endpoints are state indices or the `Choice`s of action nodes."""

    tail: int | Choice | None  # None for a start arrow
    head: int | Choice
    choices: tuple[Choice, ...] = ()  # the choices that the edge represents
    outcome_index: int | None = None  # set if each outcome at `head` has its own edge

    @property
    def successor(self) -> int:
        """The index of the state at the head of the edge, which must not be an action node."""
        assert isinstance(self.head, int)
        return self.head

    @property
    def is_stochastic(self) -> bool:
        """Whether the edge leads to one of several successors or outcomes of a choice."""
        if self.outcome_index is not None:
            return True
        return isinstance(self.head, int) and any(choice.is_stochastic for choice in self.choices)


type Node = int | Choice | Edge  # an edge stands for the copy of its head, in `repeated_edges`


@dataclass(frozen=True)
class Subgraph:
    """The part of a model that a diagram shows, at any detail level."""

    states: list[int]  # the expanded states, then their other successors
    choices: list[Choice]
    initial_states: list[int]


@dataclass(frozen=True)
class Diagram:
    states: list[int]
    action_nodes: list[Choice]
    edges: list[Edge]
    chance_choices: dict[int, Choice]  # by chance state
    expanded_states: set[int]  # the states whose choices are drawn
    repeated_edges: Collection[Edge] = ()  # those that end at their own copy of a state

    @cached_property
    def state_nodes(self) -> list[int]:
        """The states that have a primary node, and not only copies at the heads of edges."""
        copied_states = {edge.head for edge in self.repeated_edges}
        retained_nodes = self.expanded_states.union(map(self.get_head_node, self.edges))
        copied_states -= retained_nodes
        return [state for state in self.states if state not in copied_states]

    @property
    def nodes(self) -> list[Node]:
        return [*self.state_nodes, *self.repeated_edges, *self.action_nodes]

    def get_head_node(self, edge: Edge) -> Node:
        return edge if edge in self.repeated_edges else edge.head

    def repeat_heads(self, edges: Iterable[Edge]) -> Diagram:
        """Return the diagram in which each of `edges` ends at its own copy of its head."""
        return replace(self, repeated_edges=dict.fromkeys(edges))

    def split_outcomes(self) -> Diagram:
        """Return the diagram with a separate edge for each outcome of a repeated edge."""

        def split_edge(edge: Edge) -> list[Edge]:
            is_repeated = edge in self.repeated_edges
            edge_count = len(edge.choices[0].outcomes[edge.successor]) if is_repeated else 1
            return (
                [replace(edge, outcome_index=i) for i in range(edge_count)]
                if edge_count > 1
                else [edge]
            )

        parts = {edge: split_edge(edge) for edge in self.edges}
        diagram = replace(self, edges=[part for edge in self.edges for part in parts[edge]])
        return diagram.repeat_heads(part for edge in self.repeated_edges for part in parts[edge])

    @cached_property
    def split_choices(self) -> set[Choice]:
        """The choices that have several edges to one successor."""
        return {edge.choices[0] for edge in self.edges if edge.outcome_index is not None}

    @cached_property
    def choices(self) -> list[Choice]:
        edge_choices = (choice for edge in self.edges for choice in edge.choices)
        return list(dict.fromkeys([*edge_choices, *self.chance_choices.values()]))

    @cached_property
    def available_parts(self) -> set[str]:
        """The members of `PARTS` for which the diagram has data."""
        has_actions = any(choice.action is not None for choice in self.choices)
        availability = {
            "v": True,
            "q": has_actions,
            "policy": has_actions,
            "rewards": any(choice.rewards != {0} for choice in self.choices),
            "probabilities": any(choice.is_stochastic for choice in self.choices),
        }
        return set(filter(availability.get, availability))


def merge_outcomes(outcomes: Iterable[tuple[int, Number, Number]]) -> dict[int, list[Outcome]]:
    """Group (successor, probability, reward) triples by successor, and merge equal rewards."""
    probabilities: dict[int, dict[Number, Number]] = defaultdict(lambda: defaultdict(int))
    for successor, probability, reward in outcomes:
        probabilities[successor][reward] += probability
    return {
        successor: [Outcome(probability, reward) for reward, probability in by_reward.items()]
        for successor, by_reward in probabilities.items()
    }


def read_subgraph(model: Model, expanded_states: Indices, is_symbolic: bool = False) -> Subgraph:
    """Return the choices of `expanded_states` in `model`, and every state that they involve."""
    written_outcomes = model.source.build_written_outcomes() if is_symbolic else None
    outcomes = written_outcomes.outcomes if written_outcomes else model.outcomes
    choices = []
    choice_indices = gather_segment_indices(model.tensors.choice_offsets, expanded_states)
    outcome_count = int(
        (outcomes.offsets[choice_indices + 1] - outcomes.offsets[choice_indices]).sum()
    )
    limits.check_size(outcome_count, limits.MAX_GRAPH_EDGES, "outcomes to draw")
    for state in expanded_states.tolist():
        # All choices of a state list their successors in one order: that of first appearance.
        ranks: dict[int, int] = {}
        for index in model.tensors.get_choices(state):
            triples = outcomes.list_outcomes(index)
            if not model.tensors.is_exact:  # `written_outcomes` may have fractions
                triples = [
                    (successor, float(probability), float(reward))
                    for successor, probability, reward in triples
                ]
            groups = merge_outcomes(triples)
            for successor, group in groups.items():
                ranks.setdefault(successor, len(ranks))
                if written_outcomes:
                    groups[successor] = _resolve_expressions(group, written_outcomes)
            groups = {
                successor: groups[successor] for successor in sorted(groups, key=ranks.__getitem__)
            }
            choices.append(Choice(index, state, model.get_action_name(index), groups))
    successors = sorted({successor for choice in choices for successor in choice.outcomes})
    states = list(dict.fromkeys([*expanded_states.tolist(), *successors]))
    start_probabilities = model.start_probabilities
    initial_states = [
        state for state in states if start_probabilities is not None and start_probabilities[state]
    ]
    return Subgraph(states, choices, initial_states)


def _resolve_expressions(
    tagged_outcomes: list[Outcome], written_outcomes: WrittenOutcomes
) -> list[Outcome]:
    """Return `tagged_outcomes` with rewards and expressions looked up in `written_outcomes`.

    The reward field of each tagged outcome is the lookup index. Equal rewards are merged.
    """
    terms_by_reward = defaultdict(list)
    for probability, tag, _ in tagged_outcomes:
        expression, reward = written_outcomes.expressions[int(tag)]
        terms_by_reward[reward].append(Outcome(probability, reward, expression))
    return [
        Outcome(sum(term.probability for term in terms), reward, add_expressions(terms))
        for reward, terms in terms_by_reward.items()
    ]


def add_expressions(outcomes: list[Outcome]) -> str | None:
    """Return the sum expression of `outcomes`, or None if it lacks a term or is too long."""
    expressions = [outcome.expression for outcome in outcomes]
    text = " + ".join(filter(None, expressions))
    return text if all(expressions) and len(text) <= MAX_EXPRESSION_LENGTH else None


def build_inline_diagram(subgraph: Subgraph, *, has_chance_nodes: bool) -> Diagram:
    """Build the diagram of `subgraph` without edges from choices to their successors.

    With `has_chance_nodes`, each chance state also gets a node, which lists its outcomes.
    """
    choices = subgraph.choices
    nodes = [choice for choice in choices if has_chance_nodes or choice.action is not None]
    edges = [
        *(Edge(choice.state, choice, (choice,)) for choice in nodes),
        *(Edge(None, state) for state in subgraph.initial_states),
    ]
    chance_choices = {choice.state: choice for choice in choices if choice not in nodes}
    expanded_states = {choice.state for choice in choices}
    return Diagram(sorted(subgraph.states), nodes, edges, chance_choices, expanded_states)


def build_diagram(subgraph: Subgraph, *, has_action_nodes: bool) -> Diagram:
    """Build the diagram of `subgraph`. Without `has_action_nodes`, merge parallel edges."""
    choices = subgraph.choices
    action_nodes = [choice for choice in choices if has_action_nodes and choice.action is not None]
    choices_with_node = set(action_nodes)
    edge_choices: dict[tuple[int | Choice, int], list[Choice]] = defaultdict(list)
    for choice in choices:
        tail = choice if choice in choices_with_node else choice.state
        for successor in choice.outcomes:
            edge_choices[tail, successor].append(choice)
    edges = [
        *(Edge(choice.state, choice, (choice,)) for choice in action_nodes),
        *(Edge(*endpoints, tuple(members)) for endpoints, members in edge_choices.items()),
        *(Edge(None, state) for state in subgraph.initial_states),
    ]
    return Diagram(
        states=sorted(subgraph.states),
        action_nodes=action_nodes,
        edges=edges,
        chance_choices={choice.state: choice for choice in choices if choice.action is None},
        expanded_states={choice.state for choice in choices},
    )
