"""Parser for locale-formatted numbers in cells: `0,5`, `1/3`, `80%`, `−1 000`, `($5)`."""

import math
import re
import unicodedata
from collections.abc import Iterable

# Maps typographic and full-width characters to ASCII, and deletes currency symbols.
NORMALIZATION_TABLE = str.maketrans("−–⁄－．０１２３４５６７８９", "--/-.0123456789", "$€£¥")
INTEGER_TEMPLATE = r"[0-9]*|[1-9][0-9]{0,2}(?:[ \xa0\u202f'’%s][0-9]{3})+"  # %s: digit grouping
NUMBER_PATTERNS = {
    separator: re.compile(
        rf"([-+]?)\s*+({INTEGER_TEMPLATE % grouping})"
        rf"(?:[{separator}]([0-9]*))?([eE][-+]?[0-9]+)?\s*(%?)"
    )
    for separator, grouping in (".,", ",.")
}
UNAMBIGUOUS_NUMBER_PATTERN = re.compile(
    r"-?(?![1-9]\d{0,2}[.,]\d{3}$)\d{1,200}+(?:[.,]\d{0,200}+)?+(?:e[-+]?\d\d?)?", re.ASCII
)
INFINITY_PATTERN = re.compile(r"([-+]?) ?(?:inf|infinity|∞)", re.IGNORECASE)
MIXED_NUMBER_PATTERN = re.compile(r"([-+]?)([0-9]{1,15})\s+([1-9][0-9]{0,14})/([0-9]{1,15})")
VULGAR_FRACTION_PATTERN = re.compile("[¼-¾⅐-⅞]")
DATE_PATTERN = re.compile(r"\d+[-/.]\d+[-/.]\d+.*|\d+(-|\. )[^\W\d]{3}.*|[^\W\d]{3}[- ]\d+")


def detect_decimal_separators(cells: Iterable[str]) -> set[str]:
    """Return the set of decimal separators, `.` or `,`, that `cells` use unambiguously."""
    separators: set[str] = set()
    cells = list(cells)
    for separator, other_separator in (".,", ",."):
        texts = (cell.translate(NORMALIZATION_TABLE).strip() for cell in cells if separator in cell)
        if any(
            _match_decimal(text, other_separator) is None
            and _match_decimal(text, separator) is not None
            for text in texts
        ):
            separators.add(separator)
    return separators


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with either decimal separator."""
    try:
        parse_cell_number(cell, {"."})
    except ValueError:
        return False
    return True


def parse_cell_number(cell: str, decimal_separators: set[str]) -> float:
    """Parse `cell`, using the file's `decimal_separators` to resolve ambiguity.

    Raise ValueError, whose message is a hint, if `cell` is invalid or remains ambiguous.
    """
    text = VULGAR_FRACTION_PATTERN.sub(lambda m: f" {unicodedata.normalize('NFKC', m[0])}", cell)
    text = text.translate(NORMALIZATION_TABLE).strip()
    if match := INFINITY_PATTERN.fullmatch(text):
        return float(f"{match[1]}inf")
    if DATE_PATTERN.fullmatch(text) and all(_match_decimal(text, s) is None for s in ".,"):
        raise ValueError("a spreadsheet may have converted a fraction to a date: enter it as =1/3")
    if text.startswith("(") and text.endswith(")"):  # accounting notation for a negative number
        text = f"-{text[1:-1]}"
    if match := MIXED_NUMBER_PATTERN.fullmatch(text):
        text = _convert_mixed_number(match)
    numerator, slash, denominator = text.removeprefix("=").partition("/")
    divisor = _parse_decimal(denominator.strip(), decimal_separators) if slash else 1
    if divisor == 0:
        raise ValueError("the denominator is 0")
    return _parse_decimal(numerator.strip(), decimal_separators) / divisor


def _convert_mixed_number(match: re.Match[str]) -> str:
    """Format the mixed number in `match`, such as `1 1/2`, as an improper fraction."""
    sign, (integer, numerator, denominator) = match[1], map(int, match.groups()[1:])
    improper_fraction = f"{sign}{integer * denominator + numerator}/{denominator}"
    if len(match[3]) == 3 and len(match[2]) <= 3:  # the space may group digits instead
        grouped_fraction = f"{sign}{integer}{numerator}/{denominator}"
        if numerator >= denominator:
            return grouped_fraction
        raise ValueError(
            f"`{match[0]}` is ambiguous: write {improper_fraction} or {grouped_fraction}"
        )
    return improper_fraction


def _parse_decimal(text: str, decimal_separators: set[str]) -> float:
    candidates = {s: number for s in ".," if (number := _match_decimal(text, s)) is not None}
    if len(set(candidates.values())) == 2:  # 1,250 is 1.25 or 1250, depending on the locale
        if len(decimal_separators) != 1:
            min_value, max_value = sorted(candidates.values())
            raise ValueError(
                f"`{text}` is ambiguous between {min_value:g} and {max_value:g}:"
                f" write {text}0 or {max_value:g}"
            )
        return candidates[min(decimal_separators)]
    if not candidates:
        raise ValueError("write a number such as 0.25, 1/4 or 25%")
    number = candidates.popitem()[1]
    if number == 0 and re.match(r"[^eE]*[1-9]", text):
        raise ValueError(
            f"the number is nonzero, and below the smallest float64, {math.ulp(0):.0e}"
        )
    return number


def _match_decimal(text: str, decimal_separator: str) -> float | None:
    match = NUMBER_PATTERNS[decimal_separator].fullmatch(text)
    if not match or not (match[2] or match[3]):
        return None
    sign, integer_part, fractional_part, exponent, percent_sign = match.groups("")
    digits = re.sub("[^0-9]", "", integer_part).zfill(3)
    point_index = len(digits) - 2 * len(percent_sign)  # dividing by 100 would round a second time
    return float(f"{sign}{digits[:point_index]}.{digits[point_index:]}{fractional_part}{exponent}")
