"""The hover text of a symbol occurrence."""

import re

from mdpl.frontends.mdp.symbol_index import SymbolIndex
from mdpl.lsp.worker import describe_values
from mdpl.support.source import Span


async def describe_occurrence(index: SymbolIndex, span: Span) -> str | None:
    """Return the hover Markdown for the symbol at `span`, or None if it has no definition.

    The Markdown has v* and q* for a state or an action, and otherwise the definition.
    """
    source, symbol = index.program.source, index.occurrences[span]
    definitions = index.definitions.get(symbol, [])
    if symbol.kind == "state":
        arguments = re.compile(r"\([^()\n]*\)").match(source.text, span[1])
        patterns = [symbol.name + arguments[0]] if arguments else []
        return await describe_values(source.text, source.file, [*patterns, symbol.name])
    if symbol.kind == "action" and span in definitions:
        for state in index.program.states.values():
            if any(action.span[0] <= span[0] < action.span[1] for action in state.actions):
                return await describe_values(source.text, source.file, [state.name])
    if definitions:
        return f"````mdp\n{source.get_location(definitions[0]).text.strip()}\n````"
    return None
