"""Stores the distribution of a draw once per assignment of its live variables, across batches.

A stored distribution is a *node*. A row that reaches it gets the single successor
`state_count + node`, so the mixture over an earlier draw is not multiplied by the later ones.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from mdpl.compiler import ir
from mdpl.compiler.distribution_batch import (
    BatchConcatenator,
    DistributionBatch,
    concatenate_batches,
    scatter_batches,
)
from mdpl.compiler.evaluation.batch import EvaluationBatch
from mdpl.compiler.evaluation.budget import Resource
from mdpl.compiler.evaluation.columns import ArrayBuilder, remap_indices
from mdpl.compiler.factoring.cache_keys import Dependencies, collect_dependencies, create_keys
from mdpl.compiler.factoring.row_table import MISSING_INDEX, RowTable
from mdpl.linalg.arrays import Indices, select_index_dtype
from mdpl.linalg.sparse import CSRMatrix

type ExpandRows = Callable[[EvaluationBatch], DistributionBatch]

# A later draw stores at most this many nodes per state and node of a first draw. Memory is then
# linear in the model's size, and a draw that does not factor is mixed into the preceding one.
MAX_NODE_RATIO = 4
MIN_NODE_LIMIT = 4_096


@dataclass
class _CacheSite:
    """The hash tables that index the cached distributions of one draw."""

    dependencies: Dependencies
    tables: dict[Hashable, RowTable] = field(default_factory=dict)  # by signature
    node_count: int = 0


@dataclass
class _CacheLayer:
    """The cached distributions of all draws at the same depth in their bodies."""

    rows: BatchConcatenator = field(default_factory=BatchConcatenator)
    nodes: ArrayBuilder = field(default_factory=ArrayBuilder)  # one per row


class DrawCache:
    def __init__(self, state_count: int) -> None:
        self._state_count = state_count
        self._sites: dict[ir.Draw, _CacheSite] = {}
        self._layers: list[_CacheLayer] = []
        self._operand_layer, self._sum_layer = _CacheLayer(), _CacheLayer()  # of `sampled_sums`
        self.step_counts: dict[ir.Draw, int] = {}  # the entries that each such sum adds to a path
        self._depth = self._node_count = self._root_count = 0
        # The usage for the nodes of later draws, which does not recur in each batch of states.
        self.amortized_usage = Counter[Resource]()

    def __contains__(self, draw: ir.Draw) -> bool:
        return draw in self._sites

    def add_body(self, state: ir.State, body: ir.Body) -> None:
        """Enable the cache for the draws of `body`, which belongs to an action of `state`."""
        dependencies = collect_dependencies(state.steps, body)
        for nested_body, _ in body.iterate_bodies():
            self._sites |= {draw: _CacheSite(dependencies) for draw in nested_body.draws}

    def expand_rows(
        self,
        batch: EvaluationBatch,
        draw: ir.Draw,
        live_variables: set[str],
        expand_batch: ExpandRows,
        is_unique: bool,
    ) -> DistributionBatch:
        """Return an equivalent of `expand_batch(batch)`, expanding only the uncached rows.

        `is_unique` means that `live_variables` include the key from which the rows derive. At a
        first draw that is the choice itself, so no row can recur.
        """
        site, context = self._sites[draw], batch.context
        if self._depth == len(self._layers):
            self._layers.append(_CacheLayer())
        if not self._depth and is_unique:
            self._root_count += batch.size
            return self._expand_next_layer(batch, expand_batch)
        if (keys := create_keys(batch, live_variables, site.dependencies)) is None:
            return self._expand_next_layer(batch, expand_batch)
        table = site.tables.setdefault(tuple(keys.signature), RowTable())
        layer = self._layers[self._depth]
        indices = table.find_values(keys.columns, batch.size)
        if not len(rows := np.flatnonzero(indices == MISSING_INDEX)):
            return self._create_references(layer, indices)
        self._root_count += 0 if self._depth else len(rows)
        node_limit = max(MAX_NODE_RATIO * (self._state_count + self._root_count), MIN_NODE_LIMIT)
        error_count = context.error_log.error_count
        has_capacity = site.node_count + len(rows) <= node_limit
        is_amortized = self._depth and has_capacity
        expand_uncached = self._expand_amortized_rows if is_amortized else self._expand_next_layer
        expansion = expand_uncached(
            batch if len(rows) == batch.size else batch.take(rows), expand_batch
        )
        # A row with an error is not stored, so that the error is counted for each of its choices.
        if not has_capacity or context.error_log.error_count > error_count:
            parts = [(rows, expansion)]
            if len(cached_rows := np.flatnonzero(indices != MISSING_INDEX)):
                parts.append((cached_rows, self._create_references(layer, indices[cached_rows])))
            return scatter_batches(parts, batch)
        indices[rows] = self._store_nodes(layer, expansion)
        table.add_rows([column.take(rows) for column in keys.columns], indices.take(rows))
        site.node_count += len(rows)
        context.budget.add_usage("outcomes", expansion.entry_count)
        return self._create_references(layer, indices)

    def store_sum_rows(self, rows: DistributionBatch, is_operand: bool = False) -> Indices:
        """Store `rows` of a sampled sum as consecutive nodes, and return their indices."""
        first_successor = self._state_count + self._node_count
        layer = self._operand_layer if is_operand else self._sum_layer
        # `entry_rewards` has all rewards, and sampling needs no magnitudes.
        self._store_nodes(layer, replace(rows, reward_magnitudes=np.zeros(0)))
        return first_successor + np.arange(rows.row_count, dtype=np.int32)

    @property
    def operand_count(self) -> int:
        """The number of operand rows, which `link_factors` returns before all other rows."""
        return self._operand_layer.nodes.size

    def _expand_next_layer(
        self, batch: EvaluationBatch, expand_batch: ExpandRows
    ) -> DistributionBatch:
        self._depth += 1
        try:
            return expand_batch(batch)
        finally:
            self._depth -= 1

    def _expand_amortized_rows(
        self, batch: EvaluationBatch, expand_batch: ExpandRows
    ) -> DistributionBatch:
        budget, scale = batch.context.budget, batch.scale
        batch.scale = 1
        recurring_usage = budget.usage - self.amortized_usage
        expansion = self._expand_next_layer(batch, expand_batch)
        batch.scale = scale
        self.amortized_usage = budget.usage - recurring_usage
        self.amortized_usage["outcomes"] += expansion.entry_count
        return expansion

    def _store_nodes(self, layer: _CacheLayer, expansion: DistributionBatch) -> Indices:
        """Append the rows of `expansion` to `layer`, and return their indices in it."""
        offsets = np.arange(expansion.row_count, dtype=np.int32)
        indices = layer.nodes.size + offsets
        layer.rows.append_batch(expansion)
        layer.nodes.extend(self._node_count + offsets)
        self._node_count += expansion.row_count
        return indices

    def _create_references(self, layer: _CacheLayer, indices: Indices) -> DistributionBatch:
        """Return a batch with the rewards of the rows `indices` of `layer`, and their nodes."""
        dtype = select_index_dtype(self._state_count + self._node_count)
        successors = np.add(layer.nodes.entries.take(indices), self._state_count, dtype=dtype)
        return layer.rows.create_references(indices, successors)

    def pop_nodes(self) -> CSRMatrix:
        """Return a matrix with the distribution of each node, and empty the cache."""
        layers = [layer for layer in self._layers if layer.nodes.size]
        self._sites = {draw: _CacheSite(site.dependencies) for draw, site in self._sites.items()}
        self._layers, self._node_count, self._root_count = [], 0, 0
        rows = concatenate_batches([layer.rows.build_batch() for layer in layers]).distributions
        if not layers:
            return rows
        nodes = np.concatenate([layer.nodes.build_array() for layer in layers])
        return rows.take_rows(np.argsort(nodes, kind="stable"))

    def link_factors(
        self, choices: DistributionBatch
    ) -> tuple[DistributionBatch, list[DistributionBatch]]:
        """Return `choices` with their first draw's distributions, and the factors of later draws.

        Successors are renumbered as in `FactoredMatrix`. The cache must not be used afterward.
        """
        if not self._node_count:
            return choices, []
        root_layer, *later_layers = self._layers
        candidates = [self._operand_layer, self._sum_layer, *reversed(later_layers)]
        layers = [layer for layer in candidates if layer.nodes.size]
        choices = self._resolve_roots(choices, root_layer) if root_layer.nodes.size else choices
        factors = [layer.rows.build_batch() for layer in layers]
        if factors:
            nodes = np.concatenate([layer.nodes.build_array() for layer in layers])
            new_indices = np.arange(self._state_count + self._node_count, dtype=np.int32)
            new_indices[self._state_count + nodes] = self._state_count + np.arange(len(nodes))
            for batch in choices, *factors:
                remap_indices(batch.distributions.indices, new_indices)
        return choices, factors

    def _resolve_roots(self, choices: DistributionBatch, layer: _CacheLayer) -> DistributionBatch:
        """Replace each reference in `choices` to a node of `layer` by that node's distribution."""
        roots = layer.rows.build_batch()
        (indptr, successors, _) = choices.distributions
        root_of_successor = np.full(
            self._state_count + self._node_count, MISSING_INDEX, dtype=np.int32
        )
        root_nodes = layer.nodes.build_array()
        root_of_successor[self._state_count + root_nodes] = np.arange(len(root_nodes))
        new_rows = np.full(len(indptr) - 1, MISSING_INDEX, dtype=np.int32)
        singletons = np.flatnonzero(np.diff(indptr) == 1)
        new_rows[singletons] = root_of_successor.take(successors[indptr[singletons]], mode="clip")
        if len(other_rows := np.flatnonzero(new_rows == MISSING_INDEX)):
            new_rows[other_rows] = roots.row_count + np.arange(len(other_rows))
            other_choices = replace(choices, distribution_of_row=other_rows).expand_distributions()
            zeros = np.zeros(len(other_rows))
            roots = concatenate_batches([roots, replace(other_choices, rewards=zeros)])
        if (distribution_of_row := choices.distribution_of_row) is not None:
            remap_indices(distribution_of_row, new_rows)
        return replace(
            roots,
            rewards=choices.rewards,
            reward_magnitudes=choices.reward_magnitudes,
            distribution_of_row=new_rows if distribution_of_row is None else distribution_of_row,
        ).limit_sharing()
