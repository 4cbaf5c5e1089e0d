"""Registry of model file formats. The module of a format is imported on first use."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path, PurePath
from typing import BinaryIO
lazy from pkgutil import resolve_name

from mdpl.core.model import Model
from mdpl.formats.read_options import DEFAULT_OPTIONS, ReadOptions
from mdpl.support import files
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option

type ExportWarnings = Iterable[str]  # one message per part of the model that the file omits


@dataclass(frozen=True)
class ReadRequest:
    """The content of a model file, and the reader options."""

    content: bytes
    file_name: str
    ignore_observations: bool = False
    options: ReadOptions = DEFAULT_OPTIONS
    is_path: bool = False  # whether `file_name` locates the file, and the files beside it


@dataclass(frozen=True, eq=False)
class FileFormat:
    """An output format, whose module defines `write_model`."""

    module_name: str
    suffixes: tuple[str, ...]
    has_state_labels: bool = False
    options: Mapping[str, object] = field(default_factory=dict)  # keywords of `write_model`

    def write_model(self, model: Model, stream: BinaryIO, **options: object) -> ExportWarnings:
        module = import_module(self.module_name)
        warnings: ExportWarnings = module.write_model(model, stream, **self.options, **options)
        return warnings


@dataclass(frozen=True)
class FileReader:
    function_name: str  # as `module:function`
    suffixes: tuple[str, ...]
    signature: str | None = None  # regular expression for the start of the file

    def read_model(self, request: ReadRequest) -> Model:
        model: Model = resolve_name(self.function_name)(request)
        return model


# A `.mdp` file may begin with `discount: 0.9`, but `states:` or `actions:` never follows.
CASSANDRA_SIGNATURE = (
    r"(?i)(?:\s|\#[^\r\n]*+|(?:discount|horizon|start)\s*+:(?:\s|\#[^\r\n]*+)*+[^\s\#]*+)*+"
    r"(?:values|states|actions|observations)\s*+:"
)
ARRAY_SIGNATURE = r"(?s)PK\x03\x04.{0,300}\.npy|.NUMPY|MATLAB \d"
TABLE_SIGNATURE = (
    r"PK\x03\x04|(?i:(?=.{0,200}next.?state)(?=.{0,200}prob)(?:\"?[a-z_ ]{0,30}\"?[,;\t]){2})"
)
SOURCE_TEXT_PATTERN = (  # what `.mdp` text has anywhere, or begins with
    r"(?im)->|→|=|^[ \t]*(?:(?:grid|gamma|discount|horizon|terminal)\b(?![,;])|state +\w+ *\()"
    r"|\A\s*+(?:(?:title|const|def|policy|report|keep|average)\s"
    r'|(?:state|start|action) +(?:"[^"\n]*+"|[^\s,;]++) *(?:if\b|[:#\r]|$))'
)
MAX_SIGNATURE_BYTES = 1_000_000
MAX_TABLE_SAMPLE_BYTES = 10_000

FORMATS = {
    "mdp": FileFormat("mdpl.formats.mdp", (".mdp",)),
    "cassandra": FileFormat("mdpl.formats.cassandra.writer", (".pomdp", ".cassandra")),
    "csv": FileFormat("mdpl.formats.tabular.csv_format", (".csv",)),
    "tsv": FileFormat("mdpl.formats.tabular.csv_format", (".tsv",), options={"delimiter": "\t"}),
    "json": FileFormat("mdpl.formats.native.json_format", (".json",)),
    "npz": FileFormat("mdpl.formats.native.npz_format", (".npz",)),
    "prism": FileFormat("mdpl.formats.prism", (".prism", ".nm"), has_state_labels=True),
}
ARRAY_READER = FileReader(
    "mdpl.formats.data_files:read_array_file", (".npz", ".npy", ".mat"), ARRAY_SIGNATURE
)
TABLE_READER = FileReader(
    "mdpl.formats.data_files:read_table_file",
    (".csv", ".tsv", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    TABLE_SIGNATURE,
)
JSON_READER = FileReader(
    "mdpl.formats.data_files:read_json_file",
    (".json", ".jsonl", ".ndjson"),
    r'\s*+(?:\{\s*+"|\[\s*+[\[{])',
)
DIRECTORY_READER = FileReader("mdpl.formats.data_files:read_directory", ())
READERS = (
    FileReader(
        "mdpl.formats.cassandra.reader:read_model",
        FORMATS["cassandra"].suffixes,
        CASSANDRA_SIGNATURE,
    ),
    FileReader(
        "mdpl.formats.data_files:read_explicit_file", (".tra", ".pexp"), r"# Transitions \("
    ),
    ARRAY_READER,
    JSON_READER,
    TABLE_READER,
)


def read_foreign_model(request: ReadRequest) -> Model | None:
    """Read `request` in the format given by the suffix of its file name, or else by its content.

    Return None if `request.content` is `.mdp` source text, which the caller compiles.
    """
    if request.is_path and Path(request.file_name).is_dir():
        return DIRECTORY_READER.read_model(request)
    reader = find_reader_by_suffix(request.file_name) or _detect_reader(request.content)
    if PurePath(request.file_name).suffix.lower() == ".mdp":
        reader = None if reader is TABLE_READER else reader
    elif reader is None and (request.options.estimate or _is_delimited_text(request.content)):
        reader = TABLE_READER
    return reader.read_model(request) if reader else None


def find_reader_by_suffix(file_name: str) -> FileReader | None:
    suffix = PurePath(file_name).suffix.lower()
    return next((reader for reader in READERS if suffix in reader.suffixes), None)


def get_output_format(file_name: str, to: str | None = None) -> FileFormat:
    """Return the format named by `to`, or else by the suffix of `file_name`."""
    format_name = _detect_format_by_suffix(file_name) if to is None else str(to).lower()
    if format_name is None:
        raise OptionError(
            f"cannot infer the output format from the file name `{file_name}`",
            hint=t"pass {Option('to', metavar='FORMAT')} with one of {', '.join(FORMATS)}",
        )
    if format_name not in FORMATS:
        raise create_unknown_value_error("format", format_name, FORMATS)
    return FORMATS[format_name]


def _detect_format_by_suffix(file_name: str) -> str | None:
    suffix = PurePath(file_name).suffix.lower()
    return next((name for name, entry in FORMATS.items() if suffix in entry.suffixes), None)


def _detect_reader(content: bytes) -> FileReader | None:
    prefix = files.decode_prefix(content, MAX_SIGNATURE_BYTES)
    return next((r for r in READERS if r.signature and re.match(r.signature, prefix)), None)


def _is_delimited_text(content: bytes) -> bool:
    """Return whether `content` is not source text, and at least half its rows have numbers."""
    text = re.sub(
        r"(?im)^\s*(?:#[^\d,;]|sep=).*", "", files.decode_prefix(content, MAX_TABLE_SAMPLE_BYTES)
    )
    if re.search(SOURCE_TEXT_PATTERN, text):
        return False
    rows = [re.split(r"[\s,;|]+", line.strip()) for line in text.splitlines() if line.strip()]
    has_numbers = ([bool(re.match(r"-?\.?\d", cell)) for cell in row] for row in rows)
    data_row_count = sum(any(row) and (len(row) > 2 or row[0]) for row in has_numbers)
    return 2 * data_row_count >= max(1, len(rows))
