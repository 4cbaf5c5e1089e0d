import json
import re
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from pygments.token import Comment, Keyword, Name, Number, Operator, String, Text

from mdpl.frontends.mdp.highlighting import MdpLexer
from mdpl.frontends.mdp.lark_parser import get_lark_parser
from mdpl.frontends.mdp.scanner import STRING
from mdpl.frontends.mdp.scopes import DISTRIBUTION_ARITIES, FUNCTION_ARITIES
from mdpl.frontends.mdp.statements import (
    CONTEXTUAL_USAGE,
    KEYWORD_ALIASES,
    RESERVED_WORDS,
    STATEMENT_USAGE,
)

REPOSITORY_ROOT = Path(__file__).parents[3]
KEYWORDS = {
    terminal.pattern.value
    for terminal in get_lark_parser().terminals
    if terminal.pattern.type == "str" and terminal.pattern.value.isalpha()
}


def tokenize_text(line):
    return [(text, token_type) for token_type, text in MdpLexer().get_tokens(line) if text.strip()]


def test_textmate_grammar_lists_exactly_the_keywords_and_builtins():
    rules = json.loads((REPOSITORY_ROOT / "grammar/mdp.tmLanguage.json").read_bytes())["patterns"]
    patterns = " ".join(re.sub(r"\\u\w{4}|\\.|\?i|eE", " ", rule["match"]) for rule in rules)
    assert set(re.findall("[a-zγ]+(?:_[a-z]+)?", patterns)) == {
        *KEYWORDS,
        *CONTEXTUAL_USAGE,
        *FUNCTION_ARITIES,
        *DISTRIBUTION_ARITIES,
    }


def test_usage_strings_and_docs_cover_every_statement():
    parser = get_lark_parser()
    initial_tokens = parser.parse_interactive("", "statement").accepts()
    words = {parser.get_terminal(name).pattern.value for name in initial_tokens} & KEYWORDS
    assert words - {"not", "true", "false"} == {*STATEMENT_USAGE, *KEYWORD_ALIASES} - {"->", "|"}
    assert RESERVED_WORDS < KEYWORDS
    assert parser.get_terminal("STRING").pattern.value == STRING.replace(r"\n", "\n")
    reference = (REPOSITORY_ROOT / "docs/language.md").read_text(encoding="utf-8")
    assert {*KEYWORDS, *FUNCTION_ARITIES, *DISTRIBUTION_ARITIES} <= set(
        re.findall(r"\w+", reference)
    )


def test_keyword_used_as_name_is_highlighted_as_name():
    assert tokenize_text("  action draw -> start cost slip * 0.5  # why") == [
        ("action", Keyword),
        ("draw", Name.Function),
        ("->", Operator),
        ("start", Name.Class),
        ("cost", Keyword),
        ("slip", Name),
        ("*", Operator),
        ("0.5", Number),
        ("# why", Comment.Single),
    ]


def test_wall_in_grid_row_is_not_highlighted_as_comment():
    assert tokenize_text("  | . # G | # top") == [("| . # G |", String), ("# top", Comment.Single)]


@pytest.mark.parametrize(
    "path", sorted(REPOSITORY_ROOT.glob("examples/*.mdp")), ids=lambda path: path.stem
)
def test_lexer_round_trips_and_classifies_every_token_of_example(path):
    text = path.read_text(encoding="utf-8")
    assert "".join(token_text for _, token_text in MdpLexer().get_tokens(text)) == text
    assert [
        token_text for token_text, token_type in tokenize_text(text) if token_type is Text
    ] == []


def test_pygments_entry_point_and_vscode_manifest_resolve():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text(encoding="utf-8"))[
        "project"
    ]
    target = project["entry-points"]["pygments.lexers"]["mdp"]
    assert EntryPoint("mdp", target, "pygments.lexers").load() is MdpLexer
    contributions = json.loads((REPOSITORY_ROOT / "grammar/package.json").read_bytes())[
        "contributes"
    ]
    (language,), (grammar,) = contributions["languages"], contributions["grammars"]
    rules = json.loads((REPOSITORY_ROOT / "grammar" / grammar["path"]).read_bytes())
    assert (grammar["language"], grammar["scopeName"]) == (language["id"], rules["scopeName"])
    assert json.loads((REPOSITORY_ROOT / "grammar" / language["configuration"]).read_bytes())[
        "comments"
    ]
