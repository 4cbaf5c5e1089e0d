"""Writer for the PRISM language, which PRISM and Storm read. Variable `s` is the state index."""

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import numpy as np

from mdpl.core.model import Model
from mdpl.core.objective import Direction
from mdpl.formats import export
from mdpl.formats.registry import ExportWarnings
from mdpl.linalg.arrays import Mask
from mdpl.support.errors import replace_control_characters

MAX_FLAT_DISJUNCTS = 19
RESERVED_LABELS = ("init", "deadlock", "terminal")

_format_number = partial(export.format_fraction, max_integer=2**31 - 1)


def write_model(model: Model, stream: BinaryIO, step_bound: int | None = None) -> ExportWarnings:
    """Write `model` to `stream` in the PRISM language, and return the export warnings.

    If `needs_step_bound(model)`, a property is written only if `step_bound` is set.
    """
    model = export.select_export_model(export.replace_with_mean_rewards(model))
    writer = PrismWriter(model, step_bound)
    export.write_chunks(stream, writer.generate_chunks())
    omitted_features = ["policies"] if writer.has_stages else ["final rewards", "policies"]
    warnings = export.describe_omissions(model, *omitted_features)
    if model.start_probabilities is not None and np.count_nonzero(model.start_probabilities) > 1:
        warnings.append(
            "the format cannot store start probabilities: every start state is an initial state"
        )
    if writer.direction != model.direction:
        warnings.append(
            f"PRISM and Storm reject a negative total, so the file has {writer.reward_name}s,"
            " and the property has the opposite sign"
        )
    if (query := writer.format_property()) is not None:
        warnings.append(f"the format cannot store the objective: check the property {query}")
    elif needs_step_bound(model):
        warnings.append("no property is written: the total reward has positive and negative terms")
    return warnings


def needs_step_bound(model: Model) -> bool:
    """Return whether `model` has a total-reward objective and rewards of both signs.

    Storm rejects negative rewards in `C`, and computes wrong values from them in `F`.
    """
    rewards = model.tensors.choice_rewards
    return _is_total(model) and bool((rewards > 0).any() and (rewards < 0).any())


def _is_total(model: Model) -> bool:
    return model.default_objective.gamma == 1 and model.default_objective.horizon is None


class PrismWriter:
    """Generates the PRISM source text of `model`, and the property for its objective."""

    def __init__(self, model: Model, step_bound: int | None) -> None:
        self.model, self.objective, self.step_bound = model, model.default_objective, step_bound
        self.direction, rewards = model.direction, model.tensors.choice_rewards
        if _is_total(model) and not needs_step_bound(model) and rewards.any():
            self.direction = Direction.MAXIMIZE if (rewards > 0).any() else Direction.MINIMIZE
        self.reward_name = "cost" if self.direction.is_minimize else "reward"
        # The variable `t` counts the steps, so that an additional step can yield the final rewards.
        self.has_stages = self.objective.horizon is not None and model.final_rewards is not None
        # The prefix `do_` prevents collisions with keywords. CHANCE_ACTION indexes the empty label.
        names = export.sanitize_names((f"do_{a}" for a in model.actions), _sanitize_identifier)
        self.action_labels = [f"[{name}]" for name in [*names, ""]]

    @property
    def horizon(self) -> int | None:
        horizon = self.objective.horizon
        return None if horizon is None else horizon + self.has_stages

    def format_property(self) -> str | None:
        """Return the PRISM property for the objective, or None if PRISM has no equivalent.

        Only Storm supports `Cdiscount`.
        """
        gamma, horizon = self.objective.gamma, self.horizon
        if gamma is None and horizon is None and not self.objective.is_average:
            return None
        if needs_step_bound(self.model) and (horizon := self.step_bound) is None:
            return None
        if gamma == 0 and horizon != 0:  # Storm rejects a discount factor of 0
            horizon = 1
        formula = "C" if horizon is None else f"C<={horizon}"
        if gamma is not None and 0 < gamma < 1:
            formula += f"discount={export.format_decimal(gamma)}"
        formula = "LRA" if self.objective.is_average else formula
        return f"R{'min' if self.direction.is_minimize else 'max'}=? [ {formula} ]"

    def generate_chunks(self) -> Iterator[str]:
        model, start_probabilities = self.model, self.model.start_probabilities
        comments = model.annotations.title, self.format_property(), self._format_objective()
        yield from (f"// {replace_control_characters(text)}\n" for text in comments if text)
        initial_mask = (
            np.ones(len(model.states), dtype=bool)
            if start_probabilities is None
            else start_probabilities > 0
        )
        has_single_initial_state = np.count_nonzero(initial_mask) == 1
        initializer = f" init {initial_mask.argmax()}" if has_single_initial_state else ""
        yield f"mdp\n\nmodule main\n  s : [0..{len(model.states) - 1}]{initializer};\n"
        if self.has_stages:
            yield f"  t : [0..{self.objective.horizon}];\n"
            yield f"  [final] t={self.objective.horizon} -> true;\n"
        for states in export.iterate_state_chunks(model):
            yield "".join(self._generate_commands(states))
        yield "endmodule\n\n"
        if not has_single_initial_state:
            predicate = _format_state_predicate(initial_mask)
            yield f"init {f'({predicate}) & t=0' if self.has_stages else predicate} endinit\n\n"
        yield from self._generate_labels()
        yield from self._generate_rewards()

    def _format_objective(self) -> str | None:
        """Return the comment that stores the default objective, or None without an objective."""
        settings = {"gamma": self.objective.gamma, "horizon": self.horizon}
        objective_terms = [
            f"{name}={value}" for name, value in settings.items() if value is not None
        ]
        objective_terms = ["average"] if self.objective.is_average else objective_terms
        objective_terms += ["negated"] * (self.direction != self.model.direction)
        return f"mdpl objective: {' '.join(objective_terms)}" if objective_terms else None

    def _generate_commands(self, states: range) -> Iterator[str]:
        model, edges = self.model, export.get_edges(self.model, states)
        guard = f" & t<{self.objective.horizon}" if self.has_stages else ""
        step_update = "&(t'=t+1)" if self.has_stages else ""
        probabilities = export.format_numbers(edges.probability, _format_number)
        updates = [
            f"{probability}:(s'={successor}){step_update}"
            for probability, successor in zip(probabilities, edges.next_state.tolist(), strict=True)
        ]
        updates_by_choice = export.split_by_choice(model, states, updates)
        for state, name in zip(states, model.states[states.start : states.stop], strict=True):
            yield f"\n  // {replace_control_characters(name)}\n"
            for choice in model.tensors.get_choices(state):
                label = self.action_labels[model.action_of_choice[choice]]
                command = " + ".join(next(updates_by_choice))
                yield f"  {label} s={state}{guard} -> {command};\n"
            if model.tensors.terminal_mask[state]:
                yield f"  [] s={state} -> true;\n"

    def _generate_labels(self) -> Iterator[str]:
        labels = self.model.state_labels
        names = [name for name in labels if name not in RESERVED_LABELS]
        identifiers = export.sanitize_names(names, _sanitize_identifier)
        masks = [self.model.tensors.terminal_mask, *map(labels.__getitem__, names)]
        for identifier, mask in zip(["terminal", *identifiers], masks, strict=True):
            yield f'label "{identifier}" = {_format_state_predicate(mask)};\n'

    def _generate_rewards(self) -> Iterator[str]:
        """Yield the `rewards` block, with mean choice rewards: PRISM has no outcome rewards."""
        model, rewards = self.model, self.model.tensors.choice_rewards
        yield f'\nrewards "{self.reward_name}"\n'
        yield "  true : 0;\n"  # Storm rejects an empty reward structure
        for states in export.iterate_state_chunks(model):
            choice_range = export.get_choice_range(model, states)
            first_choice = choice_range.start
            choices = first_choice + np.flatnonzero(rewards[first_choice : choice_range.stop])
            reward_values = self.direction.apply(rewards[choices])
            columns = zip(
                export.take_names(self.action_labels, model.action_of_choice[choices]),
                model.tensors.state_of_choice[choices].tolist(),
                export.format_numbers(reward_values, _format_number),
                strict=True,
            )
            yield "".join(
                f"  {label} s={state} : {reward_text};\n" for label, state, reward_text in columns
            )
        if self.has_stages and model.final_rewards is not None:
            reward_values = model.direction.apply(model.final_rewards)
            for state in np.flatnonzero(reward_values).tolist():
                yield f"  [final] s={state} : {_format_number(reward_values[state])};\n"
        yield "endrewards\n"


def _format_state_predicate(state_mask: Mask) -> str:
    """Return an expression in `s` that is true exactly where `state_mask` is."""
    intervals = np.flatnonzero(np.diff(state_mask, prepend=False, append=False)).reshape(-1, 2)
    conditions = [
        f"s={start}" if stop == start + 1 else f"s>={start} & s<{stop}"
        for start, stop in intervals.tolist()
    ]
    return _format_disjunction(conditions or ["false"])


def _format_disjunction(conditions: list[str]) -> str:
    """Join `conditions` as a balanced tree, since a long chain overflows a parser's stack."""
    if len(conditions) <= MAX_FLAT_DISJUNCTS:
        return " | ".join(conditions)
    middle_index = len(conditions) // 2
    left_operand, right_operand = (
        _format_disjunction(conditions[:middle_index]),
        _format_disjunction(conditions[middle_index:]),
    )
    return f"({left_operand}) | ({right_operand})"


def _sanitize_identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name.replace("(-", "(minus_"), flags=re.ASCII).removesuffix("_")
