"""Arranges a diagram by the structure of its model: as a line, a tree, a graph or panels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import networkx

from mdpl.core.labels import get_label_kind
from mdpl.figures.graph.diagram import (
    Choice,
    Diagram,
    Edge,
    Subgraph,
    build_diagram,
    build_inline_diagram,
)
from mdpl.figures.graph.measurement import build_layout_graph, get_pinned_positions
from mdpl.figures.graph.notation import Notation
from mdpl.figures.graph.transition_labels import DetailLevel
from mdpl.figures.layout import candidates
from mdpl.figures.layout.assembly import Layout
from mdpl.figures.layout.forest import compute_forest_layout
from mdpl.figures.layout.layout_graph import LayoutGraph
from mdpl.figures.layout.line import compute_line_layout
from mdpl.figures.layout.orders import find_path_order
from mdpl.figures.layout.scores import score_crossings, score_legibility
from mdpl.figures.layout.search import MAX_SMALL_GRAPH_EDGES, estimate_scale, search_layout
from mdpl.figures.scene.geometry import Shape

MIN_LEGIBILITY = 0.62  # 16-pixel text; below it, the next lower detail level is tried
SUFFICIENT_SCORE = 0.74  # an arrangement that reaches it is kept, and no later one is tried
# These multiply the scale. A line or a tree shows the structure, and panels hide it.
STRUCTURE_WEIGHT, PANEL_WEIGHT, INLINE_WEIGHT = 1.2, 0.9, 0.75
FALLBACK_PANEL_FACTOR = 0.65  # for a path or pinned states, panels have the lowest priority
MAX_GRAPH_EDGES = 240  # of a graph with action nodes
MAX_LINE_STATES, MAX_SHORT_LINE_STATES, MAX_SHORT_LINE_EDGES = 24, 4, 30
MAX_PANEL_CHOICES, MAX_LEAVES, MAX_INLINE_OUTCOMES = 120, 160, 800
MIN_DENSE_DEGREE = 4  # the mean number of successors from which arrows between states are illegible
OUTCOMES_PER_LINE = (1, 2, 3, 4, 6)


@dataclass(frozen=True)
class DiagramPlan:
    diagram: Diagram
    detail: DetailLevel
    shapes: list[Shape]  # by `diagram.nodes`
    layout: Layout
    weight: float = 1

    @property
    def score(self) -> float:
        return score_legibility(self.layout, self.weight)

    @property
    def is_legible(self) -> bool:
        return score_legibility(self.layout) >= MIN_LEGIBILITY


class Arranger:
    def __init__(self, subgraph: Subgraph, notations: list[Notation], viewport: complex) -> None:
        self.subgraph, self.notations, self.viewport = subgraph, notations, viewport
        self.diagram = build_diagram(subgraph, has_action_nodes=True)
        self.model = notations[0].frame.model
        self.is_pinned = len(get_pinned_positions(self.model, subgraph.states)) > 1
        self.outcome_edges = [
            edge
            for edge in self.diagram.edges
            if edge.choices and not isinstance(edge.head, Choice)
        ]
        self.estimate_ratio = 1.0  # the actual over the estimated legibility of the last search

    def arrange_diagram(self, detail: DetailLevel, min_legibility: float) -> DiagramPlan | None:
        """Return the best plan for `detail`, or None if none can reach `min_legibility`."""
        if not detail.has_action_nodes:
            diagram = build_diagram(self.subgraph, has_action_nodes=False)
            graph = build_layout_graph(diagram, detail, self.notations)
            return self._search_plan(diagram, detail, graph)
        plans = []
        for plan in self._generate_plans(detail, min_legibility):
            if plan.score >= SUFFICIENT_SCORE and plan.is_legible:
                return plan
            plans.append(plan)
        return _select_best_plan(plans)

    def _generate_plans(self, detail: DetailLevel, min_legibility: float) -> Iterator[DiagramPlan]:
        """Yield layout plans for `detail`, skipping searches estimated below `min_legibility`."""
        is_searchable = len(self.diagram.edges) <= MAX_GRAPH_EDGES
        graph = build_layout_graph(self.diagram, detail, self.notations) if is_searchable else None
        order = find_path_order(graph) if graph and not self.is_pinned else None
        if graph and not self.is_pinned and self._is_acyclic and not self._has_merges:
            yield from self._generate_tree_plans(detail)
        if graph and order:
            yield from self._generate_line_plans(detail, graph, order)
        # Pinned positions are discarded only where no more detail may be omitted.
        has_panels = not self.is_pinned or not min_legibility
        panel_plan = _select_best_plan(self._generate_panel_plans(detail)) if has_panels else None
        if panel_plan and (order or self.is_pinned):
            panel_plan = replace(panel_plan, weight=panel_plan.weight * FALLBACK_PANEL_FACTOR)
        panel_score = panel_plan.score if panel_plan else 0
        threshold = max(min_legibility, min(SUFFICIENT_SCORE, panel_score))
        if graph:
            yield from self._generate_graph_plans(detail, graph, order, threshold)
        if panel_plan:
            yield panel_plan

    def _generate_graph_plans(
        self, detail: DetailLevel, graph: LayoutGraph, order: list[int] | None, threshold: float
    ) -> Iterator[DiagramPlan]:
        """Yield plans for `graph` from the layout searches estimated to score `threshold` or more.

        If `order` is given, `graph` is a path with that state order, and is wrapped into rows.
        """
        estimate = self.estimate_ratio * estimate_scale(graph, self.viewport)
        if STRUCTURE_WEIGHT * estimate < threshold:
            return
        estimate *= score_crossings(candidates.estimate_crossing_count(graph), len(graph.edges))
        if self._is_acyclic and not self.is_pinned and STRUCTURE_WEIGHT * estimate >= threshold:
            yield self._search_with_copies(detail, graph, is_layered=True)
        if estimate >= threshold:
            if order:
                rows = candidates.generate_row_candidates(graph, order, self._aspect_ratio)
                plan = self._search_plan(self.diagram, detail, graph, rows)
            elif self.is_pinned or self._is_acyclic or len(graph.edges) > MAX_SMALL_GRAPH_EDGES:
                plan = self._search_plan(self.diagram, detail, graph)
            else:
                plan = self._search_with_copies(detail, graph, is_layered=False)
            self.estimate_ratio *= min(1, score_legibility(plan.layout) / estimate)
            yield plan

    def _search_with_copies(
        self, detail: DetailLevel, graph: LayoutGraph, is_layered: bool
    ) -> DiagramPlan:
        """Return a plan for `graph`, with a copy of a sink per edge if that removes crossings."""

        def search_plan(diagram: Diagram, graph: LayoutGraph) -> DiagramPlan:
            layers = candidates.generate_layered_candidates(graph) if is_layered else None
            return self._search_plan(diagram, detail, graph, layers)

        plan = search_plan(self.diagram, graph)
        has_shared_sink = len({edge.head for edge in self._sink_edges}) < len(self._sink_edges)
        if not (plan.layout.crossing_count and has_shared_sink):
            return plan
        diagram = self.diagram.repeat_heads(self._sink_edges)
        copied_graph = build_layout_graph(diagram, detail, self.notations)
        copied_plan = search_plan(diagram, copied_graph)
        if copied_plan.layout.crossing_count >= plan.layout.crossing_count:
            return plan
        return max(plan, copied_plan, key=_get_rank)

    def _generate_line_plans(
        self, detail: DetailLevel, graph: LayoutGraph, order: list[int]
    ) -> Iterator[DiagramPlan]:
        """Yield single-row plans for the path graph `graph`, whose states are in `order`."""
        is_short = len(order) <= MAX_SHORT_LINE_STATES and len(graph.edges) <= MAX_SHORT_LINE_EDGES
        if is_short:
            row = candidates.generate_row_candidates(graph, order, aspect_ratio=len(order))
            yield self._search_plan(self.diagram, detail, graph, row)
        if len(order) <= MAX_LINE_STATES:
            layout = compute_line_layout(graph, order, self.viewport)
            yield DiagramPlan(self.diagram, detail, graph.shapes, layout, STRUCTURE_WEIGHT)

    def _generate_tree_plans(self, detail: DetailLevel) -> Iterator[DiagramPlan]:
        """Yield the tree with a branch per payoff, and then the tree with one per successor."""
        tree = self.diagram.repeat_heads(self._sink_edges)
        split_tree = tree.split_outcomes()
        has_payoffs = "rewards" in detail.parts and not detail.has_mean_rewards
        for diagram in [split_tree, tree] if has_payoffs and split_tree.split_choices else [tree]:
            if plan := _select_best_plan(
                self._generate_forest_plans(diagram, detail, STRUCTURE_WEIGHT)
            ):
                yield plan

    def _generate_panel_plans(self, detail: DetailLevel) -> Iterator[DiagramPlan]:
        """Yield plans for `detail` with a panel per state, with and then without outcome edges."""
        if len(self.subgraph.choices) > MAX_PANEL_CHOICES:
            return
        diagram = self.diagram.repeat_heads(self.outcome_edges)
        if plan := _select_best_plan(self._generate_forest_plans(diagram, detail, PANEL_WEIGHT)):
            yield plan
        if plan and plan.score >= INLINE_WEIGHT:
            return
        detail = replace(detail, has_flat_actions=True, has_outcome_edges=False)
        display_labels = map(self.model.get_display_label, self.subgraph.states)
        has_text_labels = not any(map(get_label_kind, display_labels))
        if "probabilities" not in detail.parts:
            if self._is_dense and not (plan and plan.is_legible):
                diagram = build_inline_diagram(self.subgraph, has_chance_nodes=False)
                variant = replace(detail, has_mean_rewards=True)
                yield self._plan_forest(diagram, variant, INLINE_WEIGHT)
        elif len(self.outcome_edges) <= MAX_INLINE_OUTCOMES and has_text_labels:
            diagram = build_inline_diagram(self.subgraph, has_chance_nodes=True)
            max_count = max((len(choice.outcomes) for choice in self.subgraph.choices), default=0)
            for outcomes_per_line in OUTCOMES_PER_LINE[:max_count]:
                variant = replace(detail, outcomes_per_line=outcomes_per_line)
                yield self._plan_forest(diagram, variant, INLINE_WEIGHT)

    def _generate_forest_plans(
        self, diagram: Diagram, detail: DetailLevel, weight: float
    ) -> Iterator[DiagramPlan]:
        """Yield forest plans for `diagram`, with progressively flatter labels and action nodes."""
        if len(diagram.repeated_edges) <= MAX_LEAVES:
            for has_flat_labels, has_flat_actions in ((False, False), (True, False), (True, True)):
                variant = replace(
                    detail, has_flat_labels=has_flat_labels, has_flat_actions=has_flat_actions
                )
                yield self._plan_forest(diagram, variant, weight)

    def _plan_forest(self, diagram: Diagram, detail: DetailLevel, weight: float) -> DiagramPlan:
        graph = build_layout_graph(diagram, detail, self.notations, has_columns=True)
        layout = compute_forest_layout(graph, self.viewport)
        return DiagramPlan(diagram, detail, graph.shapes, layout, weight)

    def _search_plan(
        self,
        diagram: Diagram,
        detail: DetailLevel,
        graph: LayoutGraph,
        structured_candidates: Iterable[candidates.Candidate] | None = None,
    ) -> DiagramPlan:
        """Search from `structured_candidates`, with `STRUCTURE_WEIGHT`, or else from all kinds."""
        all_candidates = candidates.generate_candidates(graph, self._aspect_ratio)
        layout = search_layout(graph, structured_candidates or all_candidates, self.viewport)
        weight = STRUCTURE_WEIGHT if structured_candidates else 1
        return DiagramPlan(diagram, detail, graph.shapes, layout, weight)

    @property
    def _aspect_ratio(self) -> float:
        return self.viewport.real / self.viewport.imag

    @cached_property
    def _state_graph(self) -> networkx.DiGraph[int]:
        edges = self.outcome_edges
        return networkx.DiGraph((edge.choices[0].state, edge.successor) for edge in edges)

    @cached_property
    def _is_acyclic(self) -> bool:
        return networkx.is_directed_acyclic_graph(self._state_graph)

    @property
    def _is_dense(self) -> bool:
        min_edge_count = MIN_DENSE_DEGREE * len(self.diagram.expanded_states)
        return self._state_graph.number_of_edges() >= min_edge_count

    @cached_property
    def _has_merges(self) -> bool:
        """Whether an expanded state has several incoming edges, counting its start arrow."""
        in_degrees = Counter(edge.head for edge in self.diagram.edges)
        return any(in_degrees[state] > 1 for state in self.diagram.expanded_states)

    @cached_property
    def _sink_edges(self) -> list[Edge]:
        expanded_states = self.diagram.expanded_states
        return [edge for edge in self.outcome_edges if edge.head not in expanded_states]


def _select_best_plan(plans: Iterable[DiagramPlan]) -> DiagramPlan | None:
    return max(plans, key=_get_rank, default=None)


def _get_rank(plan: DiagramPlan) -> tuple[bool, float]:
    return plan.is_legible, plan.score
