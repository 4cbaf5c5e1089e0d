"""The front end's driver: parse statements, nest them, resolve names and lint."""

import re
from collections.abc import Callable
from unicodedata import normalize

from mdpl.compiler.ir import Metric, Program
from mdpl.frontends.mdp.diagnostics import DiagnosticCollector, ErrorLimitExceeded
from mdpl.frontends.mdp.grid_lowering import lower_grid_start
from mdpl.frontends.mdp.name_resolution import NameResolver
from mdpl.frontends.mdp.program_builder import ProgramBuilder
from mdpl.frontends.mdp.semantic_checks import check_declarations, lint_program
from mdpl.frontends.mdp.statement_parser import parse_statements
from mdpl.support import limits
from mdpl.support.errors import Diagnostic
from mdpl.support.source import SourceFile
lazy from mdpl.frontends.mdp import extensions

# Presentation software emits the last three. A leading character set makes the search much faster.
LINE_END = re.compile("[\r\v\u2028\u2029](?:(?<=\r)\n)?")
GROMACS_OPTION = (
    r"(?im)^[ \t]*(integrator|nsteps|nstlist|coulombtype|tcoupl|cutoff[-_]scheme)[ \t]*="
)

type ResolverFactory = Callable[[ProgramBuilder], NameResolver]


def parse_program(text: str, file: str, create_resolver: ResolverFactory = NameResolver) -> Program:
    """Parse `text` into IR. Its errors are returned in `Program.diagnostics`, located in `file`."""
    source = SourceFile(normalize_text(text), file)
    limits.check_size(source.text.count("\n"), limits.MAX_LINES, "lines")
    program, diagnostics = Program(source), DiagnosticCollector(source)
    builder = ProgramBuilder(program, diagnostics)
    try:
        _build_program(builder, create_resolver)
    except ErrorLimitExceeded:
        abort_diagnostic = Diagnostic(f"checking stopped after {diagnostics.error_count:,} errors")
        return Program(source, [abort_diagnostic, *diagnostics.list_diagnostics()])
    program.diagnostics = diagnostics.list_diagnostics()
    is_unrecognized = diagnostics.error_count and not program.states
    if is_unrecognized and (option := re.search(GROMACS_OPTION, source.text)):
        message = "this is a GROMACS parameter file, not a Markov decision process"
        hint = "both formats use the extension .mdp; `mdpl examples` lists example models"
        program.diagnostics = [source.create_diagnostic(message, option.span(1), hint)]
    return program


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, with LF line endings and no byte-order mark."""
    text = LINE_END.sub("\n", text.removeprefix("\ufeff"))
    if text.isascii():
        return text
    # Normalize in chunks: NFC takes quadratic time on a long run of combining marks.
    return re.sub(r".?[^\0-\x7f]{1,500}", lambda match: normalize("NFC", match[0]), text)


def _build_program(builder: ProgramBuilder, create_resolver: ResolverFactory) -> None:
    program, diagnostics = builder.program, builder.diagnostics
    builder.add_statements(statements := parse_statements(diagnostics))
    if builder.grid and builder.grid.is_valid and not program.start:
        program.start = lower_grid_start(builder.grid, diagnostics)
    gamma_span = builder.declaration_spans.get("`gamma` statement", (0, 0))
    program.has_discount_keyword = program.source[gamma_span].lower().startswith("discount")
    check_declarations(builder)
    resolver = create_resolver(builder)
    resolver.resolve_names()
    if metrics := [statement for statement in statements if type(statement) is Metric]:
        extensions.separate_metrics(program, metrics, diagnostics)
    if program.constraints:
        extensions.check_constraints(program, diagnostics)
    if program.reads_stage:
        extensions.check_stage_uses(program, diagnostics)
    if not diagnostics.error_count:
        lint_program(resolver)
