"""CSV field escaping. A leading apostrophe stops a spreadsheet from evaluating `=1+1`."""

import re

FORMULA_PATTERN = re.compile(r"'*\s*(?![-+]?\d+(\.\d+)?\Z)[-+=@＝＋－＠]|'*[\t\r]")
QUOTING_PATTERN = re.compile(r'[",;\t\r\n]|\A\s|\s\Z')


def escape_formula(text: str) -> str:
    return f"'{text}" if FORMULA_PATTERN.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA_PATTERN.match(text) else text


def format_csv_field(text: str) -> str:
    """Escape a formula in `text`, and quote a field with a delimiter, quote or outer space."""
    text = escape_formula(text)
    return '"' + text.replace('"', '""') + '"' if QUOTING_PATTERN.search(text) else text
