"""Detects a number written with thousands separators, which would parse as several numbers."""

import re

from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.scanner import mask_strings_and_comments

_GROUP = re.compile(r",[0-9]{3}")
_GROUPED_NUMBER = re.compile(
    r"(?<![\w.])(?<![0-9],)[1-9][0-9]{0,2}(?:,[0-9]{3})++(?!\w|,[0-9])"
    r"|(?<![\w.])[1-9][0-9]{0,2},0[0-9]{2}(?!\w)"  # within a list that has no spaces
)
_DELIMITER = re.compile(r"[][(){}]|, +(?=\S)")


def find_digit_group_error(text: str) -> ParseError | None:
    """Return an error for a number such as `1,000` in the statement `text`, or None.

    `[100,200,300]` is an ordinary list. Commas are taken for thousands separators only if a group
    starts with 0, or if the list also separates items by a comma and a space.
    """
    if not _GROUP.search(text):
        return None
    masked_text = mask_strings_and_comments(text)
    if not (matches := list(_GROUPED_NUMBER.finditer(masked_text))):
        return None
    # A bracket is identified by its offset.
    open_brackets, spaced_brackets, bracket_of_match = [-1], set(), {}
    for token in sorted([*matches, *_DELIMITER.finditer(masked_text)], key=re.Match.start):
        if token.re is _GROUPED_NUMBER:
            bracket_of_match[token] = open_brackets[-1]
        elif token[0] in "[({":
            open_brackets.append(token.start())
        elif token[0].startswith(","):
            spaced_brackets.add(open_brackets[-1])
        elif len(open_brackets) > 1:
            open_brackets.pop()
    for match, bracket in bracket_of_match.items():
        if ",0" in match[0] or bracket in spaced_brackets:
            groups = match[0].split(",")
            list_text = ", ".join(str(int(group)) for group in groups)
            return ParseError(
                f"`{match[0]}` is ambiguous: a comma separates items, not thousands",
                match.span(),
                f"write `{'_'.join(groups)}` for one number, or `{list_text}` for {len(groups)}",
            )
    return None
