"""The parser table cache is optional: a missing or corrupt cache must not change results."""

import os
from pathlib import Path

import lark
import pytest

from mdpl.frontends.mdp.lark_parser import GRAMMAR, NewlineFilter, get_lark_parser


def is_parser_functional():
    return get_lark_parser.__wrapped__().parse("gamma 1", "statement").keyword == "gamma"


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "mdpl"


def test_parser_tables_are_loaded_from_cache(cache_directory, monkeypatch):
    assert is_parser_functional()
    assert [path.suffix for path in cache_directory.iterdir()] == [".pickle"]
    monkeypatch.setattr(lark.lark, "load_grammar", None)
    assert is_parser_functional()


def test_corrupt_cache_is_rebuilt(cache_directory, capfd):
    is_parser_functional()
    (cache_file,) = cache_directory.iterdir()
    cache_file.write_bytes(cache_file.read_bytes()[:500])
    assert is_parser_functional()
    assert capfd.readouterr().err == ""


def test_parser_works_without_writable_cache_directory(cache_directory):
    cache_directory.touch()
    assert is_parser_functional()


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="os.getuid is unavailable on this platform")
def test_cache_directory_of_another_user_is_not_used(cache_directory, monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: cache_directory.stat().st_uid + 1)
    assert is_parser_functional()
    assert list(cache_directory.iterdir()) == []


def test_grammar_has_no_conflicts_and_parses_complete_file(caplog):
    class NewlinePassthrough(NewlineFilter):
        def process(self, stream):
            return stream

    with caplog.at_level("WARNING", logger="lark"):
        parser = lark.Lark(GRAMMAR, parser="lalr", postlex=NewlinePassthrough(), debug=True)
    assert caplog.records == []
    student_source = Path(__file__).parents[3] / "examples/student.mdp"
    assert (
        len(list(parser.parse(student_source.read_text(encoding="utf-8")).find_data("state"))) == 4
    )
