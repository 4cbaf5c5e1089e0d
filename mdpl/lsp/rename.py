"""Renames a symbol, and verifies that every name still resolves as before."""

from mdpl.frontends.mdp.statements import RESERVED_WORDS
from mdpl.frontends.mdp.symbol_index import Symbol, SymbolIndex, build_symbol_index
from mdpl.support.errors import Diagnostic, MdplError
from mdpl.support.source import Span


def format_name(name: str) -> str:
    """Return `name` in source syntax: quoted unless an identifier or a number."""
    is_bare = (name.isidentifier() and name.lower() not in RESERVED_WORDS) or name.isdecimal()
    return name if is_bare else f'"{name}"'


def rename_symbol(index: SymbolIndex, symbol: Symbol, new_name: str) -> dict[Span, str]:
    """Return the edits that rename `symbol` to `new_name`; raise MdplError on a conflict."""
    if symbol not in index.definitions:
        raise MdplError(f"`{symbol.name}` is not defined in this file")
    if error := _find_error(index):  # an invalid statement may contain further occurrences
        raise MdplError(f"cannot rename while the file has an error: {error.message}")
    replacements = dict.fromkeys(index.list_occurrences(symbol), format_name(new_name.strip('"')))
    source, chunks, offset = index.program.source, [], 0
    for (start, stop), replacement in replacements.items():
        chunks += [source.text[offset:start], replacement]
        offset = stop
    renamed_index = build_symbol_index("".join(chunks) + source.text[offset:], source.file)
    prefix = f"cannot rename `{symbol.name}` to `{new_name}`"
    if error := _find_error(renamed_index):
        raise MdplError(f"{prefix}: {error.message}")
    if _number_occurrences(renamed_index) != _number_occurrences(index):
        raise MdplError(f"{prefix}: that name is already in use")
    return replacements


def _find_error(index: SymbolIndex) -> Diagnostic | None:
    return next((item for item in index.program.diagnostics if item.severity == "error"), None)


def _number_occurrences(index: SymbolIndex) -> list[int]:
    """Return the symbol number of each occurrence in `index`, numbered by first appearance."""
    number_of_symbol: dict[Symbol, int] = {}
    occurrences = sorted(index.occurrences.items())
    return [number_of_symbol.setdefault(symbol, len(number_of_symbol)) for _, symbol in occurrences]
