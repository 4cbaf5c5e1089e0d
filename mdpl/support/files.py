"""Size-limited reads and atomic writes, with OS errors converted to diagnostics."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
lazy import shutil

import webencodings

from mdpl.support import limits
from mdpl.support.errors import Diagnostic, MdplError, ModelError, SourceLocation
lazy from mdpl.support.termination import unwind_on_termination

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    try:
        with Path(path).open("rb") as stream:
            return read_stream(stream, str(path))
    except IsADirectoryError:
        raise ModelError(f"`{path}` is a directory, not a file") from None
    except FileNotFoundError:
        raise ModelError(f"file `{path}` does not exist") from None
    except OSError as error:
        raise ModelError(f"cannot read `{path}`: {error.strerror}") from None


def read_stream(stream: BinaryIO, name: str) -> bytes:
    """Read all of `stream`, or raise ModelError if it exceeds `limits.MAX_FILE_BYTES`."""
    max_bytes = limits.scale_limit(limits.MAX_FILE_BYTES)
    content = stream.read(max_bytes + 1)
    if len(content) > max_bytes:
        message = f"`{name}` is larger than {max_bytes:,} bytes"
        raise ModelError(message, hint=limits.SIZE_FACTOR_HINT)
    return content


def decode_text(content: bytes, name: str) -> str:
    """Decode the `content` of file `name` by its byte-order mark, or else as UTF-8."""
    hint = "if it is a text file, save it with UTF-8 encoding"
    try:
        text: str = webencodings.decode(content, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        location = SourceLocation(name, content.count(b"\n", 0, error.start) + 1)
        raise ModelError(Diagnostic(f"`{name}` is not UTF-8 text", location, hint)) from None
    if "\0" in text:
        raise ModelError(f"`{name}` is not UTF-8 text: it contains NUL characters", hint=hint)
    return text


def convert_to_utf8(content: bytes, name: str) -> bytes:
    """Return the UTF-8 bytes of `decode_text(content, name)`, without copying ASCII."""
    is_unchanged = content.isascii() and b"\0" not in content
    return content if is_unchanged else decode_text(content, name).encode()


def decode_prefix(content: bytes, byte_count: int) -> str:
    """Decode the first `byte_count` bytes of `content`, replacing invalid byte sequences."""
    text: str = webencodings.decode(content[:byte_count], webencodings.UTF8)[0]
    return text


def read_text(path: PathLike) -> str:
    return decode_text(read_bytes(path), str(path))


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` if the block succeeds.

    A pipe or device cannot be replaced, so it is written directly.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            with Path(path).open("wb") as stream:
                yield stream
        else:
            with unwind_on_termination(), _open_replacement(Path(os.path.realpath(path))) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MdplError(f"cannot write `{path}`: {error.strerror or error}") from None


@contextmanager
def _open_replacement(target_path: Path) -> Iterator[BinaryIO]:
    if target_path.exists() and not os.access(target_path, os.W_OK):  # a rename ignores the mode
        raise PermissionError("the file is read-only")
    temporary_path = target_path.with_name(f".mdpl-{os.urandom(6).hex()}.tmp")
    try:
        with temporary_path.open("xb") as stream:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            yield stream
        temporary_path.replace(target_path)
    finally:
        with suppress(OSError):  # it was renamed, or was never created
            temporary_path.unlink()


def create_directory(path: PathLike) -> None:
    """Create `path` and its parents, unless they exist."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MdplError(f"cannot create the directory `{path}`: {error.strerror}") from None


def write_text(path: PathLike, chunks: Iterable[str]) -> None:
    """Write `chunks` to `path` atomically, in UTF-8."""
    with open_atomic(path) as stream:
        stream.writelines(chunk.encode() for chunk in chunks)
