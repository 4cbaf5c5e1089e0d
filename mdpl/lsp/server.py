"""The handlers of the Language Server Protocol."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.workspace import PositionCodec

from mdpl.compiler.ir import Program
from mdpl.frontends.mdp.symbol_index import SymbolIndex, build_symbol_index
from mdpl.lsp.completion import list_completions
from mdpl.lsp.hover import describe_occurrence
from mdpl.lsp.positions import PositionMap
from mdpl.lsp.rename import rename_symbol
from mdpl.lsp.worker import check_document
from mdpl.support.errors import Diagnostic, MdplError
from mdpl.support.messages import format_flag, render_text
from mdpl.support.source import SourceFile, Span

DEBOUNCE_SECONDS = 0.15
MAX_INDEXED_CHARACTERS = 1_000_000  # a thread cannot be canceled, so its work must be bounded
SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "remark": types.DiagnosticSeverity.Information,
}


@dataclass
class Snapshot:
    """One version of an open document."""

    uri: str
    version: int | None
    text: str
    file: str
    codec: PositionCodec

    @cached_property
    def positions(self) -> PositionMap:
        return PositionMap(self.text, self.codec)

    @cached_property
    def _indexing_task(self) -> asyncio.Task[SymbolIndex]:
        return asyncio.create_task(asyncio.to_thread(build_symbol_index, self.text, self.file))

    async def get_index(self) -> SymbolIndex:
        """Return the symbol index, built once in a thread; empty above MAX_INDEXED_CHARACTERS."""
        if len(self.text) > MAX_INDEXED_CHARACTERS:
            return SymbolIndex(Program(SourceFile("", self.file)))
        return await asyncio.shield(self._indexing_task)

    async def find_occurrence(self, position: types.Position) -> tuple[SymbolIndex, Span | None]:
        index = await self.get_index()
        return index, index.find_occurrence(self.positions.get_offset(position))

    def get_locations(self, spans: list[Span]) -> list[types.Location]:
        return [types.Location(self.uri, self.positions.get_range(span)) for span in spans]

    def convert_diagnostic(self, diagnostic: Diagnostic) -> types.Diagnostic:
        span = self.positions.get_span(diagnostic.location) if diagnostic.location else (0, 0)
        texts = (diagnostic.message, diagnostic.hint)
        return types.Diagnostic(
            self.positions.get_range(span),
            "\nhint: ".join(render_text(text, format_flag) for text in texts if text),
            SEVERITIES[diagnostic.severity],
            source="mdpl",
        )


server = LanguageServer("mdpl", version("mdpl"), types.TextDocumentSyncKind.Full)
snapshots: dict[str, Snapshot] = {}
checking_tasks: dict[str, asyncio.Task[None]] = {}


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def update_document(
    params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams,
) -> None:
    uri = params.text_document.uri
    document = server.workspace.get_text_document(uri)
    file_name, codec = document.filename or uri, server.workspace.position_codec
    snapshots[uri] = Snapshot(uri, document.version, document.source, file_name, codec)
    _cancel_check(uri)
    checking_tasks[uri] = asyncio.create_task(_check_snapshot(snapshots[uri]))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def close_document(params: types.DidCloseTextDocumentParams) -> None:
    _cancel_check(params.text_document.uri)
    _publish_diagnostics(snapshots.pop(params.text_document.uri), [])


def _cancel_check(uri: str) -> None:
    if task := checking_tasks.pop(uri, None):
        task.cancel()


async def _check_snapshot(snapshot: Snapshot) -> None:
    """Publish the front-end errors of `snapshot` first, and then the compiler's diagnostics."""
    await asyncio.sleep(DEBOUNCE_SECONDS)
    diagnostics = (await snapshot.get_index()).program.diagnostics
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        _publish_diagnostics(snapshot, diagnostics)
    _publish_diagnostics(snapshot, await check_document(snapshot.text, snapshot.file))


def _publish_diagnostics(snapshot: Snapshot, diagnostics: Sequence[Diagnostic]) -> None:
    lsp_diagnostics = [snapshot.convert_diagnostic(diagnostic) for diagnostic in diagnostics]
    server.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(snapshot.uri, lsp_diagnostics, snapshot.version)
    )


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions([">", "~"]))
async def complete_name(params: types.CompletionParams) -> list[types.CompletionItem]:
    snapshot = snapshots[params.text_document.uri]
    index = await snapshot.get_index()
    return list_completions(index, snapshot.positions.get_offset(params.position))


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
async def find_definitions(params: types.DefinitionParams) -> list[types.Location] | None:
    snapshot = snapshots[params.text_document.uri]
    index, span = await snapshot.find_occurrence(params.position)
    if span is None:
        return None
    return snapshot.get_locations(index.definitions.get(index.occurrences[span], []))


@server.feature(types.TEXT_DOCUMENT_REFERENCES)
async def find_references(params: types.ReferenceParams) -> list[types.Location] | None:
    snapshot = snapshots[params.text_document.uri]
    index, span = await snapshot.find_occurrence(params.position)
    if span is None:
        return None
    symbol = index.occurrences[span]
    spans = set(index.list_occurrences(symbol))
    if not params.context.include_declaration:
        spans.difference_update(index.definitions.get(symbol, []))
    return snapshot.get_locations(sorted(spans))


@server.feature(types.TEXT_DOCUMENT_RENAME)
async def rename_occurrences(params: types.RenameParams) -> types.WorkspaceEdit | None:
    snapshot = snapshots[params.text_document.uri]
    index, span = await snapshot.find_occurrence(params.position)
    if span is None:
        return None
    try:
        replacements = await asyncio.to_thread(
            rename_symbol, index, index.occurrences[span], params.new_name
        )
    except MdplError as error:
        message = error.diagnostics[0].message
        raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed) from None
    edits = [
        types.TextEdit(snapshot.positions.get_range(edit_span), new_text)
        for edit_span, new_text in replacements.items()
    ]
    return types.WorkspaceEdit({snapshot.uri: edits})


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def describe_name(params: types.HoverParams) -> types.Hover | None:
    snapshot = snapshots[params.text_document.uri]
    index, span = await snapshot.find_occurrence(params.position)
    if span is None or (markdown := await describe_occurrence(index, span)) is None:
        return None
    content = types.MarkupContent(types.MarkupKind.Markdown, markdown)
    return types.Hover(content, snapshot.positions.get_range(span))
