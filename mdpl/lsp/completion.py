"""The names and keywords that are valid at a cursor."""

import re
from collections.abc import Iterable

from lsprotocol.types import CompletionItem, CompletionItemKind

from mdpl.frontends.mdp.scanner import ARROW, mask_strings_and_comments
from mdpl.frontends.mdp.scopes import DISTRIBUTION_ARITIES, FUNCTION_ARITIES
from mdpl.frontends.mdp.statements import CONTEXTUAL_USAGE, STATEMENT_USAGE, TOP_LEVEL_USAGE
from mdpl.frontends.mdp.symbol_index import SymbolIndex, SymbolKind
from mdpl.lsp.rename import format_name

ITEM_KINDS: dict[SymbolKind, CompletionItemKind] = {
    "state": CompletionItemKind.Class,
    "action": CompletionItemKind.Method,
    "constant": CompletionItemKind.Constant,
    "function": CompletionItemKind.Function,
    "variable": CompletionItemKind.Variable,
    "symbol": CompletionItemKind.EnumMember,
}
# Each pattern matches the text of a line up to the word under the cursor.
STATE_CONTEXT = rf"(?i).*{ARROW}\s*|\s*(start|in)\s+|\s*terminal\s+(?!if\b)([^(]*,\s*)?"
ACTION_CONTEXT = r"(?i)\s*action\s+|.*\btake\s+([^(]*,\s*)?"
DISTRIBUTION_CONTEXT = r".*~\s*"
BLOCK_KEYWORDS = "|".join(keyword for keyword in TOP_LEVEL_USAGE if keyword != "terminal")


def list_completions(index: SymbolIndex, offset: int) -> list[CompletionItem]:
    """Return the unfiltered completions from `index` for the word that ends at `offset`."""
    text = index.program.source.text
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    if mask_strings_and_comments(line + "x").endswith(" "):  # the cursor is in a comment
        return []
    line_prefix = re.sub(r"\w*$", "", line)
    if re.fullmatch(STATE_CONTEXT, line_prefix):
        return _list_names(index, offset, ["state"])
    if re.fullmatch(ACTION_CONTEXT, line_prefix):
        return _list_names(index, offset, ["action"])
    if re.fullmatch(DISTRIBUTION_CONTEXT, line_prefix):
        return _list_built_ins(DISTRIBUTION_ARITIES) + _list_names(index, offset, ["constant"])
    value_completions = _list_names(index, offset, ["variable", "constant", "function", "symbol"])
    if line_prefix.strip():
        return value_completions + _list_built_ins(FUNCTION_ARITIES)
    keywords = [
        CompletionItem(keyword, kind=CompletionItemKind.Keyword, detail=usage.replace("`", ""))
        for keyword, usage in (STATEMENT_USAGE | CONTEXTUAL_USAGE).items()
        if keyword.isalpha()
    ]
    return keywords + value_completions  # a statement may also start with a probability


def _list_names(index: SymbolIndex, offset: int, kinds: list[SymbolKind]) -> list[CompletionItem]:
    """Return the names of `kinds`; variables only if bound earlier in the block at `offset`."""
    headers = re.finditer(rf"(?im)^[ \t]*({BLOCK_KEYWORDS})\b", index.program.source.text[:offset])
    block_start = max((header.start() for header in headers), default=0)
    kind_of_name = {
        symbol.name: symbol.kind
        for symbol in index.definitions
        if symbol.kind in kinds
        and (symbol.kind != "variable" or block_start <= symbol.binding_offset < offset)
    }
    return [
        CompletionItem(name, kind=ITEM_KINDS[kind], detail=kind, insert_text=format_name(name))
        for name, kind in kind_of_name.items()
    ]


def _list_built_ins(names: Iterable[str]) -> list[CompletionItem]:
    return [CompletionItem(name, kind=CompletionItemKind.Function) for name in names]
