"""Resolves the root of a backup diagram or a look-ahead tree."""

from mdpl.core.model import Model
from mdpl.figures.options import FigureOptions
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

type Root = tuple[int, int | None]  # a state, and its choice if the root is an action node


def resolve_root(model: Model, options: FigureOptions) -> Root:
    """Return the root state `options.around` and the choice `options.action` (None if unset).

    The default root is the nonterminal state with the highest initial probability.
    """
    if options.states is not None:
        raise OptionError(
            t"{Option('states', options.states)} does not apply to a backup or look-ahead tree",
            hint=t"select the root state with {Option('around', metavar='STATE')}",
        )
    nonterminal_mask, start_probabilities = ~model.tensors.terminal_mask, model.start_probabilities
    if options.around is None:
        state = int(
            (
                nonterminal_mask * (1 if start_probabilities is None else 1 + start_probabilities)
            ).argmax()
        )
    else:
        state = model.states.get_index(options.around)
    if not nonterminal_mask[state]:
        raise OptionError(f"state `{model.states[state]}` is terminal, so it has no backup diagram")
    return state, None if options.action is None else model.get_choice(state, str(options.action))
