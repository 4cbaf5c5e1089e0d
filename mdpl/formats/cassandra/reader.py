"""Reader for Cassandra's format: parses the T, O and R entries into edges for `ModelBuilder`."""

import math
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile

import numpy as np

from mdpl.core import invariants
from mdpl.core.batches import ChoiceBatch, EdgeColumns
from mdpl.core.builder import ModelBuilder
from mdpl.core.model import Model
from mdpl.formats.cassandra.preamble import SUM_TOLERANCE, Axis, Preamble, create_keyword_error
from mdpl.formats.cassandra.tokens import ENTRY_KEYWORDS, Statement, TokenList
from mdpl.formats.cassandra.wildcard_table import Coordinates, WildcardTable
from mdpl.formats.registry import ReadRequest
from mdpl.linalg.arrays import Vector, compute_offsets, reduce_segments
from mdpl.support import files, limits
from mdpl.support.errors import Diagnostic, ModelError
from mdpl.support.messages import Option


def read_model(request: ReadRequest) -> Model:
    request.options.reject_options("Cassandra's format")
    tokens = TokenList(files.decode_text(request.content, request.file_name), request.file_name)
    preamble_statements = list(
        takewhile(lambda item: item.keyword not in ENTRY_KEYWORDS, tokens.iterate_statements())
    )
    preamble = Preamble(tokens, preamble_statements)
    if preamble.observations and not request.ignore_observations:
        location = tokens.locate_token(preamble.statements["observations"].keyword_index)
        message = "the file defines a POMDP, and mdpl solves only fully observable MDPs"
        hint = t"{Option('ignore_observations', True)} reads the underlying MDP"
        raise ModelError(Diagnostic(message, location, hint))
    parser = EntryParser(tokens, preamble)
    for statement in islice(tokens.iterate_statements(), len(preamble_statements), None):
        if statement.run_length > 1:
            parser.add_run(statement)
        else:
            parser.add_entry(statement)
    return parser.build_model()


class EntryParser:
    """Collects the T, O and R entries in one `WildcardTable` per keyword."""

    def __init__(self, tokens: TokenList, preamble: Preamble) -> None:
        self.tokens, self.preamble = tokens, preamble
        transition_axes = [preamble.actions, preamble.states, preamble.states]
        self.axes: dict[str, list[Axis]] = {"T": transition_axes, "R": transition_axes}
        if observations := preamble.observations:
            self.axes["O"] = [preamble.actions, preamble.states, observations]
            self.axes["R"] = [*transition_axes, observations]
        self.tables = {
            keyword: WildcardTable(*(axis.size for axis in axes))
            for keyword, axes in self.axes.items()
        }

    def add_run(self, run: Statement) -> None:
        """Add the entries of `run`, vectorized if all have one field per axis and equal axes."""
        stop_index = run.keyword_index + run.run_length * run.stride
        keyword_indices = range(run.keyword_index, stop_index, run.stride)
        keywords, axes = self.tokens.get_texts(keyword_indices), self.axes.get(run.keyword, [])
        if len(axes) != len(run.fields) or any(self.axes.get(k) != axes for k in set(keywords)):
            for entry in self.tokens.split_run(run):
                self.add_entry(entry)
            return
        columns = (range(field, stop_index, run.stride) for field in run.fields)
        cells = np.array(list(map(Axis.resolve_tokens, axes, columns, strict=True)))
        values = self.tokens.parse_numbers(range(run.values[0], stop_index, run.stride))
        for keyword in set(keywords):
            rows = np.flatnonzero(np.array(keywords) == keyword)
            token_indices = run.keyword_index + run.stride * rows
            self.tables[keyword].set_cells(list(cells[:, rows]), values[rows], token_indices)

    def add_entry(self, entry: Statement) -> None:
        if entry.keyword not in self.axes:
            raise create_keyword_error(self.tokens, entry)
        axes, fields = self.axes[entry.keyword], entry.fields
        if len(fields) == 4 and len(axes) == 3 and self.tokens.texts[fields[3]] == "*":
            fields = fields[:3]  # an MDP reward with a POMDP's observation field
        if not 0 < len(fields) <= len(axes):
            message = f"`{entry.keyword}` takes from 1 to {len(axes)} fields, got {len(fields)}"
            raise self.tokens.create_error(entry.keyword_index, message)
        prefix = list(map(Axis.resolve_token, axes, fields, strict=False))
        if len(prefix) == len(axes) and len(entry.values) == 1:
            value = self.tokens.parse_number(entry.values[0])
            self.tables[entry.keyword].fill_block(prefix, value, entry.keyword_index)
        else:
            self._add_block(entry, prefix)

    def build_model(self) -> Model:
        preamble = self.preamble
        actions, states, successors = transitions = self.tables["T"].find_nonzero_cells()
        if not len(states):
            message = f"`{self.tokens.file_name}` has no transitions"
            raise ModelError(message, hint="a transition entry begins with `T:`")
        probabilities, token_indices = self.tables["T"].lookup_cells(transitions)
        rewards, rounding_scale = self._compute_rewards(transitions)
        edges = EdgeColumns(
            source=states,
            action=actions,
            successor=successors,
            probability=probabilities,
            reward=preamble.objective.direction.apply(rewards),
            locate=lambda edge: self.tokens.locate_token(token_indices[edge]),
        )
        batch = edges.group_by_choice(preamble.states.size)
        self._reject_missing_actions(batch)
        builder = ModelBuilder(preamble.states.names, preamble.actions.names)
        batch = replace(batch, tolerance=SUM_TOLERANCE, rounding_scale=rounding_scale)
        builder.add_choices(batch.remove_absorbing_choices())
        return builder.build_model(
            default_objective=preamble.objective, start_probabilities=preamble.start_probabilities
        )

    def _add_block(self, entry: Statement, prefix: list[int]) -> None:
        """Set the row or matrix at index `prefix` to the values of `entry`.

        The values are numbers, `uniform`, `identity` or `reset`.
        """
        table, start_probabilities = self.tables[entry.keyword], self.preamble.start_probabilities
        shape, token_index = table.shape[len(prefix) :], entry.keyword_index
        entry_signature = entry.keyword, len(shape), *self.tokens.get_texts(entry.values[:2])
        match entry_signature:
            case "T" | "O", 1 | 2, "uniform":
                table.fill_block(prefix, 1 / shape[-1], token_index)
            case "T", 2, "identity":
                diagonal = [np.arange(shape[0])] * 2
                table.replace_block(prefix, diagonal, np.ones(shape[0]), token_index)
            case "T", 1, "reset":
                if start_probabilities is None:
                    message = "`reset` requires a `start:` statement"
                    raise self.tokens.create_error(entry.values[0], message)
                cells = self._start_cells
                table.replace_block(prefix, cells, start_probabilities[cells[0]], token_index)
            case _:
                values = self._parse_values(entry, math.prod(shape)).reshape(shape)
                table.replace_block(prefix, values.nonzero(), values[values != 0], token_index)

    @cached_property
    def _start_cells(self) -> Coordinates:
        start_probabilities = self.preamble.start_probabilities
        return np.nonzero(() if start_probabilities is None else start_probabilities)

    def _parse_values(self, entry: Statement, expected_count: int) -> Vector:
        values = self.tokens.parse_numbers(entry.values)
        if len(values) != expected_count:
            is_single_reward = entry.keyword == "R" and len(values) == 1
            raise self.tokens.create_error(
                entry.keyword_index,
                f"`{entry.keyword}` has {len(values):,} numbers, expected {expected_count:,}",
                "for one reward, give every field: `*` matches all" if is_single_reward else None,
            )
        return values

    def _compute_rewards(self, transitions: Coordinates) -> tuple[Vector, float]:
        """Return the mean reward over the observations of `transitions`, and its rounding scale."""
        reward_table = self.tables["R"]
        if "O" not in self.tables or not reward_table.has_explicit_index(axis=3):
            return reward_table.lookup_cells(transitions)[0], 0.0
        # Join the transitions with the nonzero cells of O on (action, next state).
        actions, _, successors = transitions
        cells, state_count = self.tables["O"].find_nonzero_cells(), self.preamble.states.size
        cell_keys, keys = cells[0] * state_count + cells[1], actions * state_count + successors
        first_cells = np.searchsorted(cell_keys, keys)
        observation_counts = np.searchsorted(cell_keys, keys, side="right") - first_cells
        pair_count = int(observation_counts.sum())
        limits.check_size(pair_count, limits.MAX_CASSANDRA_CELLS, "transition-observation pairs")
        offsets = compute_offsets(observation_counts)
        cell_of_pair = np.repeat(first_cells - offsets[:-1], observation_counts) + np.arange(
            pair_count
        )
        probabilities = self.tables["O"].lookup_cells(cells)[0][cell_of_pair]
        if (is_invalid := invariants.is_invalid_probability(probabilities)).any():
            value = probabilities[is_invalid.argmax()]
            raise ModelError(f"an entry of `O` is {value:.12g}, expected a probability from 0 to 1")
        sums = reduce_segments(np.add, probabilities, offsets)
        is_invalid = invariants.classify_sums(probabilities, offsets, sums, SUM_TOLERANCE)[0]
        if is_invalid.any():
            index = is_invalid.argmax()
            action = self.preamble.actions.names[actions[index]]
            entry = f"O: {action} : {self.preamble.states.names[successors[index]]}"
            raise ModelError(f"probabilities of `{entry}` sum to {sums[index]:.12g}, expected 1")
        pairs = [
            *(np.repeat(indices, observation_counts) for indices in transitions),
            cells[2][cell_of_pair],
        ]
        terms = (
            reward_table.lookup_cells(pairs)[0]
            * probabilities
            / np.repeat(sums, observation_counts)
        )
        return reduce_segments(np.add, terms, offsets), float(np.abs(terms).max(initial=0))

    def _reject_missing_actions(self, batch: ChoiceBatch) -> None:
        """Raise ModelError unless each state of `batch` has all actions, or none (terminal)."""
        state_names, action_names = self.preamble.states.names, self.preamble.actions.names
        action_counts = np.diff(batch.choice_offsets)
        if (
            states := np.flatnonzero((action_counts > 0) & (action_counts < len(action_names)))
        ).size:
            available_actions = batch.action_of_choice[batch.state_of_choice == states[0]]
            missing_actions = np.setdiff1d(np.arange(len(available_actions) + 1), available_actions)
            action = action_names[missing_actions[0]]
            choice = invariants.format_choice(state_names[states[0]], action, len(states) - 1)
            raise ModelError(
                f"probabilities of {choice} sum to 0, expected 1",
                hint="Cassandra's format requires a `T` row for every action in every state",
            )
