"""The items that a slide emphasizes, dims or hides, given `highlight`, `reveal` and `hide`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mdpl.core.model import Model
from mdpl.core.names import split_at_commas
from mdpl.figures.options import FOCUS_PARTS, FigureOptions
from mdpl.graph.search import find_choices_into
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option

DIMMED_OPACITY = 0.33
TARGET_FORMS = ("state:NAME", "action:STATE/ACTION", "path:A,B,C")


@dataclass(frozen=True)
class Focus:
    parts: frozenset[str] = frozenset()  # the highlighted members of FOCUS_PARTS
    states: frozenset[int] = frozenset()
    transitions: frozenset[tuple[int, int]] = frozenset()  # each a choice and a successor
    actions: tuple[int, ...] = ()  # the choices of `action:` targets
    paths: tuple[tuple[int, ...], ...] = ()  # the states of `path:` targets
    reveal_order: tuple[str, ...] = ()
    unrevealed_parts: frozenset[str] = frozenset()
    questioned_states: frozenset[int] = frozenset()  # those of `hide`, even once explained
    hidden_states: frozenset[int] = frozenset()  # whose value is shown as ?
    hidden_choices: frozenset[int] = frozenset()  # whose q would reveal such a value

    @property
    def choices(self) -> set[int]:
        return {choice for choice, _ in self.transitions}

    @property
    def has_targets(self) -> bool:
        return bool(self.states or self.transitions)

    @property
    def has_highlight(self) -> bool:
        return bool(self.parts) or self.has_targets

    def get_reveal_index(self, part: str) -> int:
        """Return the index of `part` in `reveal_order`, or -1 if it is visible on every slide."""
        return self.reveal_order.index(part) if part in self.reveal_order else -1

    def get_opacity(self, part: str) -> float:
        """Return the opacity of `part`: 0 if unrevealed, reduced if other parts are highlighted."""
        if part in self.unrevealed_parts:
            return 0
        return DIMMED_OPACITY if self.parts and part not in self.parts else 1


def create_focuses(model: Model, options: FigureOptions, slide_count: int) -> list[Focus]:
    """Return a `Focus` for each of `slide_count` slides. Unknown names in `options` raise."""
    focus = Focus(parts=options.highlighted_parts, reveal_order=tuple(options.reveal_order))
    for target in options.highlight_targets:
        focus = _add_target(focus, model, target)
    states = frozenset(_find_hidden_state(model, name) for name in options.hidden_names)
    choices = _find_adjacent_choices(model, states)
    focus = replace(focus, questioned_states=states, hidden_states=states, hidden_choices=choices)
    focuses = [
        replace(focus, unrevealed_parts=frozenset(options.reveal_order[index + 1 :]))
        for index in range(slide_count)
    ]
    if options.explain:
        focuses[-1] = replace(focuses[-1], hidden_states=frozenset(), hidden_choices=frozenset())
    return focuses


def _find_hidden_state(model: Model, name: str) -> int:
    state = model.states.get_index(name)
    if model.tensors.terminal_mask[state]:
        raise OptionError(t"{Option('hide', name)} names a terminal state, whose value is always 0")
    return state


def _find_adjacent_choices(model: Model, states: frozenset[int]) -> frozenset[int]:
    """Return the choices whose source state or any successor is in `states`."""
    if not states:
        return frozenset()
    mdp = model.tensors
    state_mask = np.isin(np.arange(mdp.state_count), list(states))
    choice_mask = state_mask[mdp.state_of_choice]
    choice_mask[find_choices_into(mdp, state_mask)] = True
    return frozenset(np.flatnonzero(choice_mask).tolist())


def _add_target(focus: Focus, model: Model, target: str) -> Focus:
    kind, separator, argument = (text.strip() for text in target.partition(":"))
    match kind.lower() if separator else None:
        case "state":
            states = np.flatnonzero(model.states.match_patterns(argument)).tolist()
            return replace(focus, states=focus.states.union(states))
        case "action":
            _, choice = _parse_step(model, argument)
            if choice is None:
                raise OptionError(
                    t"{Option('highlight', target)} names no action, expected action:STATE/ACTION",
                    hint="append `/` and the action name to the state",
                )
            transitions = focus.transitions.union(_list_transitions(model, [choice]))
            return replace(focus, transitions=transitions, actions=(*focus.actions, choice))
        case "path":
            return _add_path(focus, model, argument)
    raise create_unknown_value_error("highlight", target, [*FOCUS_PARTS, *TARGET_FORMS])


def _add_path(focus: Focus, model: Model, text: str) -> Focus:
    """Return `focus` with the states and transitions of the comma-separated path `text` added."""
    path_steps = [_parse_step(model, item) for item in split_at_commas(text)]
    transitions = set(focus.transitions)
    for (state, choice), (successor, _) in pairwise(path_steps):
        choices = model.tensors.get_choices(state) if choice is None else [choice]
        matches = [pair for pair in _list_transitions(model, choices) if pair[1] == successor]
        if not matches:
            action = "" if choice is None else f" by action `{model.get_action_name(choice)}`"
            raise OptionError(
                f"the highlighted path has no transition from `{model.states[state]}`"
                f" to `{model.states[successor]}`{action}"
            )
        transitions.update(matches)
    path = tuple(state for state, _ in path_steps)
    focus = replace(focus, states=focus.states.union(path), paths=(*focus.paths, path))
    return replace(focus, transitions=frozenset(transitions))


def _parse_step(model: Model, text: str) -> tuple[int, int | None]:
    """Parse `text` as `STATE/ACTION` into (state, choice), or as `STATE` into (state, None)."""
    if text in model.states or "/" not in text:
        return model.states.get_index(text), None
    separators = [index for index, character in enumerate(text) if character == "/"]
    index = next((offset for offset in separators if text[:offset] in model.states), separators[-1])
    state = model.states.get_index(text[:index])
    return state, model.get_choice(state, text[index + 1 :].strip())


def _list_transitions(model: Model, choices: Iterable[int]) -> list[tuple[int, int]]:
    get_distribution = model.tensors.get_distribution
    return [(choice, state) for choice in choices for state in get_distribution(choice)[0].tolist()]
