"""Regular expressions that recognize common syntax errors, each with a message and a hint."""

import re
from typing import NamedTuple

from mdpl.frontends.mdp.diagnostics import ParseError
from mdpl.frontends.mdp.scanner import ARROW, mask_strings_and_comments

ERROR_MARKER = "¦"
MAX_STATEMENT_LENGTH = 250  # matching time is superlinear in the length
NO_ARROW_PATTERN = rf"(?:(?!{ARROW}).)*"
WORD = r"[\w\u0300-\u1dff]+"
NAME_PREFIX_PATTERN = rf"(?:^\s*(?:state|action|policy|start|terminal|in)\s|\btake\s|{ARROW})\s*"
NAME_SUFFIX_PATTERN = rf"(?=\s*(?:$|[(,]|:\s*$|{ARROW})|\s+(?:if|reward|cost|take)\b)"
ASSIGNMENT_HINT = (
    "bind a new name with `let`, or pass the value to the successor: `-> stock(n + 1)`"
)
OUTCOME_HINT = "write each outcome on a separate line: `0.5 -> STATE`"


class ErrorPattern(NamedTuple):
    """A recognizer for one syntax error.

    In `pattern`, `¦` marks the offset at which parsing failed. The last matched group is the
    error's span, and replaces `{0}` in `message` and `hint`.
    """

    pattern: str
    message: str
    hint: str


NUMBER_PATTERNS = [
    ErrorPattern(
        rf"([\d.]+\s*¦?%)\s*(?:¦|$|[,}}]|{ARROW}|any\b)",
        "percentage `{0}` is not a valid number",
        "for 50%, write `0.5` or `1/2`; `%` is the modulo operator",
    ),
    ErrorPattern(
        r"(?<![\w.])(\d+¦,\d+)(?![^(]*\))|:\s*(\d+,\d+)\s*¦",
        "number `{0}` contains a comma",
        "use a decimal point (`0.5`) and no thousands separator (`1000`)",
    ),
]
OPERATOR_PATTERNS = [
    ErrorPattern(r"¦(\^)", "unknown operator `^`", "the exponentiation operator is `**`"),
    ErrorPattern(r"¦(&&?)", "unknown operator `{0}`", "write `and`"),
    ErrorPattern(r"\S\s*¦(\|\|)", "unknown operator `||`", "write `or`"),
    ErrorPattern(r"¦(!)(?!=)", "unknown operator `!`", "write `not`"),
    ErrorPattern(r"(<¦>)", "unknown operator `<>`", "write `!=`"),
    ErrorPattern(r"¦(=<)", "unknown operator `=<`", "write `<=`"),
    ErrorPattern(r"¦(mod)\b", "unknown operator `mod`", "the modulo operator is `%`"),
    ErrorPattern(
        r"\w\s+¦(\|[^|]+\|)", "`{0}` is not valid syntax for an absolute value", "write `abs(...)`"
    ),
    ErrorPattern(
        r"^\s*\w+\s*([-+*]¦=)",
        "operator `{0}` is not supported: variables are immutable",
        ASSIGNMENT_HINT,
    ),
    ErrorPattern(
        r"\b((?:math|np)¦\.)", "unexpected module prefix `{0}`", "write `sqrt(x)`, `exp(x)`, ..."
    ),
    ErrorPattern(r"¦(\?)", "unknown operator `?`", "write `A if CONDITION else B`"),
    ErrorPattern(
        r"(¦=>|¦?-¦?-¦?>|¦?-\s+¦?>)", "`{0}` is not an arrow", "write `->`, or `>=` to compare"
    ),
    ErrorPattern(
        r"\bin\b.*¦(\.\.\.+|…|to\b)", "`{0}` is not the range operator", "use `..`, as in `0..10`"
    ),
]
FOREIGN_SYNTAX_PATTERNS = [
    ErrorPattern(
        r"^\s*¦(//|/\*|[%;])", "`{0}` is not a comment marker", "a comment starts with `#`"
    ),
    ErrorPattern(
        r"¦(;)", "unexpected `;`", "write one statement per line; a comment starts with `#`"
    ),
    ErrorPattern(
        r"^\s*(if|elif|else|case)\b",
        "a statement cannot start with `{0}`",
        "cases are written `when CONDITION`, and the last may be `otherwise`",
    ),
    ErrorPattern(
        r"^\s*(?:(end\w*)\s*¦|¦(\})\s*)$|^\s*(?:state|action|grid|policy)\b[^(]*¦(\{)",
        "unexpected block delimiter `{0}`",
        "a block ends where the next one starts",
    ),
    ErrorPattern(
        r"^\s*(states|actions|transitions|rewards)\b",
        "unknown statement keyword `{0}`",
        "write `state NAME` for each state, with `action NAME -> STATE reward R` lines under it",
    ),
    ErrorPattern(
        r"\b(?:reward|cost|slip|label|state|action)\s*¦([=:])",
        "unexpected `{0}` after the keyword",
        "use a space, as in `reward 5` and `state home`",
    ),
    ErrorPattern(
        rf"^\s*({WORD})\s*¦=.*\b\1\b",
        "cannot reassign `{0}`: variables are immutable",
        ASSIGNMENT_HINT,
    ),
    ErrorPattern(
        rf"^\s*(?!(?:const|let|def|draw)\b)({WORD})\s*¦=(?!=)",
        "definition of `{0}` requires `const` or `let`",
        "write `const {0} = ...` at the top level, or `let {0} = ...` in a state or action",
    ),
    ErrorPattern(
        r"^\s*draw\s+\w+\s*¦(=|from\b)",
        "unexpected `{0}` in `draw`",
        "write `draw x ~ poisson(2)`, or `draw x in 1..6`",
    ),
    ErrorPattern(
        r"^\s*(?:state|action)\s+\w+\s*\((?:[^()]*,)?\s*(?:(\w+)\s*¦[,)=:]|¦(\d+))",
        "parameter `{0}` must have the form `NAME in DOMAIN`",
        "one statement declares all members of a family, as in `state stock(n in 0..10)`",
    ),
    ErrorPattern(r"\b(?:if|when)\b.*¦(=)", "`=` is not a comparison operator", "write `==`"),
    ErrorPattern(
        r"^\s*(?:title|label)[\s=:]*¦([^\s_\"“”„].*)", "string `{0}` must be quoted", 'write "{0}"'
    ),
    ErrorPattern(r"¦([\"“”„].*)", "unterminated string", 'end it with `"` on the same line'),
]
GRID_PATTERNS = [
    ErrorPattern(r"^\s*¦(\|.*)", "grid row has no closing `|`", "a row starts and ends with `|`"),
    ErrorPattern(
        r"^_+\s*¦(.*\|)",
        "grid row has more than two `|`",
        "write all tiles between one pair: `| . . G |`",
    ),
    ErrorPattern(
        r"^\s*(?=.*\.)((?:¦?[\w.]\s+){2,}¦?[\w.])$",
        "grid row must be delimited by `|`",
        "write `| {0} |`",
    ),
    ErrorPattern(
        r"^\s*(tile)\s*¦$",
        "`tile` requires a grid character",
        "a wall, `#`, is not a tile: `bump reward R` sets the reward for hitting one",
    ),
    ErrorPattern(
        r"^\s*tile\b.*¦(terminal)\b",
        "`terminal` must precede the reward",
        "for example, `tile G terminal reward 1`",
    ),
    ErrorPattern(
        r"^\s*terminal\s+\w+\s+¦(reward|cost)\b",
        "a terminal state cannot have a `{0}`",
        "put it on the incoming transition: `-> STATE {0} 1`, or `tile G terminal {0} 1`",
    ),
    ErrorPattern(
        r"^\s*tile\s+¦(\w\w+)",
        "tile `{0}` must be a single character",
        "for example, `tile G terminal reward 1`",
    ),
]
CLAUSE_ORDER_PATTERNS = [
    ErrorPattern(
        rf"{ARROW}\s*\w+(?:\(.*\))?\s*¦((?:[,:]\s*)?0?\.\d+|\d+/\d+|with\b|prob\w*)",
        "the probability must precede the arrow",
        OUTCOME_HINT,
    ),
    ErrorPattern(
        rf"^\s*(?:action|when|otherwise)\b.*¦(\d*\.\d+|\d+/\d+)\s*{ARROW}",
        "outcome with probability `{0}` must be on a separate line",
        "start a new line before `{0}`",
    ),
    ErrorPattern(
        rf"{ARROW}.*¦(,)\s*(?:reward|cost)\b", "unexpected `,` after the state", "use a space"
    ),
    ErrorPattern(
        rf"{ARROW}[^(]*¦(,|{ARROW})",
        "unexpected `{0}`: an outcome has one successor state",
        OUTCOME_HINT,
    ),
    ErrorPattern(
        rf"^\s*(?:when|otherwise|[\d.(]){NO_ARROW_PATTERN}¦(reward|cost)\b"
        rf"|^\s*(reward|cost)\s+-?[\w.]+\s*¦{ARROW}",
        "`{0}` cannot precede the arrow",
        "put it after the state (`-> STATE {0} 5`), or on a separate line",
    ),
    ErrorPattern(
        rf"{ARROW}.*¦(if|when)\b",
        "the `{0}` condition must precede the arrow",
        "write `action NAME if CONDITION -> STATE`, or `when CONDITION -> STATE`",
    ),
    ErrorPattern(
        rf"^\s*(?:action|state)\b{NO_ARROW_PATTERN}¦(when)\b|^\s*terminal\s+(when)\s+¦",
        "expected `if`, found `{0}`",
        "write `if`, or start a new line for a case",
    ),
    ErrorPattern(
        r"^\s*state\b.*¦(terminal|reward|cost|label|action)\b",
        "`{0}` must be on a separate line",
        "start a new line before it",
    ),
    ErrorPattern(
        r"^\s*(?!in\b)\w.*¦(take)\b",
        "a policy rule must start with `in`",
        "write `in STATE take ACTION`",
    ),
    ErrorPattern(
        r"^\s*start\b[^(]*¦(,)",
        "`start` takes a single state",
        "for an initial distribution, write `start` alone, then outcomes such as `0.5 -> STATE`",
    ),
    ErrorPattern(
        r"^\s*(state|action)\s+\w+\s*¦,",
        "each `{0}` must be declared on a separate line",
        "or declare a family: `{0} NAME(x in {{a, b}})`",
    ),
    ErrorPattern(
        rf"^\s*terminal\s+({WORD}\s+¦\w[\w ]*)$",
        "missing comma or quotes in `{0}`",
        'separate states with commas, or write "{0}" if it is one name',
    ),
    ErrorPattern(
        rf"{ARROW}\s*{WORD}(?:\(.*\))?\s+¦([-+−–][\d.]+|\d+\.\d+|(?<=\)\s)\d+)$",
        "missing keyword `reward` before `{0}`",
        "write `reward {0}`",
    ),
    ErrorPattern(
        rf"{NAME_PREFIX_PATTERN}{WORD}\s*¦(\[)",
        "arguments must be enclosed in parentheses",
        "for example, `stock(n)`",
    ),
    ErrorPattern(
        rf"(?!\s*in\b(?!.*\btake\b)){NAME_PREFIX_PATTERN}({WORD}\s*¦[^\s,(=:][^(,=]{{0,80}}?){NAME_SUFFIX_PATTERN}",
        "name `{0}` is not an identifier, so it must be quoted",
        'write "{0}"',
    ),
]
EXPRESSION_PATTERNS = [
    ErrorPattern(
        rf"(?:reward|cost|=).*\b(if)\b(?!.*\belse\b).*¦(?:$|{ARROW}|[])}}])",
        "conditional expression has no `else`",
        "write `A if CONDITION else B`",
    ),
    ErrorPattern(
        r"(?<![\w.])([\d.]+¦(?:[^\W\d]\w*|\())",
        "missing multiplication operator `*`",
        "for example, `2 * x`",
    ),
    ErrorPattern(
        r"[\w\]]\[[^][(){}]*¦(,)", "a subscript takes a single index", "write `table[i][j]`"
    ),
    ErrorPattern(
        r"\([^][(){}]*¦(,)",
        "unexpected `,` in a parenthesized expression",
        "a list is written `[a, b]`",
    ),
    ErrorPattern(
        r"\{.*¦(for)\b",
        "`for` is not supported in a table or set literal",
        "write `[VALUE for x in DOMAIN]`, or `draw x in DOMAIN weight VALUE`",
    ),
]
ERROR_PATTERNS = (  # in order of priority
    *NUMBER_PATTERNS,
    *OPERATOR_PATTERNS,
    *FOREIGN_SYNTAX_PATTERNS,
    *GRID_PATTERNS,
    *CLAUSE_ORDER_PATTERNS,
    *EXPRESSION_PATTERNS,
)


def match_error_pattern(text: str, offset: int) -> ParseError | None:
    """Return the error of the first pattern that matches `text`, given the error `offset`."""
    if len(text) > MAX_STATEMENT_LENGTH:
        return None
    is_tile = re.match(r"(?i)\s*tile\b", text)  # its character is not masked
    code = text.partition("#")[0] if is_tile else mask_strings_and_comments(text)
    code = code.replace(ERROR_MARKER, "$").replace("\n", " ").rstrip()
    marked_code = code[:offset] + ERROR_MARKER + code[offset:]
    for pattern, message, hint in ERROR_PATTERNS:
        if match := re.search(pattern, marked_code, re.IGNORECASE):
            start, stop = (end - (end > offset) for end in match.span(match.lastindex or 0))
            excerpt = text[start:stop]
            return ParseError(message.format(excerpt), (start, stop), hint.format(excerpt))
    return None
