"""The roles that column titles, array names and JSON keys denote."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache

from mdpl.support.errors import ModelError, format_list

_STATE = "(?:state|s|obs|observations?|node)"
_SOURCE = "(?:from|source|src|current|curr?|start|starting|initial|old|origin|prev|previous)"
_TARGET = "(?:next|to|new|target|dest|destination|dst|end|ending|succ|successor|result|resulting)"

# Each role has two patterns for a normalized title. The second applies only if no column matches
# the first, so that `state` takes precedence over `start`.
ROLE_PATTERNS = {
    "state": (
        "state|s|from|fromstate|source|currentstate|st",
        f"{_SOURCE}{_STATE}?|{_STATE}(?:from|t|0|1|before)?|states",
    ),
    "action": ("action|a|at", "actions|act|actiont|actiontaken|decision|choice|control|move|u"),
    "next_state": (
        "nextstate|s'|state'|s2|next|to|tostate|target|newstate|st1",
        f"{_TARGET}{_STATE}?|{_STATE}(?:'|to|next|new|prime|p|1|2|t1|tp1|after)|ns|nextstates",
    ),
    "probability": (
        "probability|p|prob|probabilities",
        "(?:trans|transition)(?:p|prob|probs|probability|probabilities)|probs|proba|pr|chance",
    ),
    "reward": (
        "reward|r|rewards|rt1",
        "(?:immediate|expected|mean|step)reward|rew|rt|payoff|profit|revenue|income|utility|gain",
    ),
    "cost": ("cost|costs", "(?:immediate|expected|mean|step|stage)cost|loss|expense"),
    "done": (
        "done|terminated",
        "(?:is)?(?:done|terminal|terminated|finished|ended)|dones|terminals|terminates|terminate",
    ),
    "next_action": ("nextaction|a'|action'|a2|at1", "ap|aprime"),
    "episode": ("episodes?|ep|episodenumber|episodeid|trial|trajectory", "run|traj|rollout"),
    "step": ("step|t|time|timestep", "period|timestamp"),
    "truncated": ("truncated", "istruncated|timeout|timeouts|truncation"),
    "count": ("count", "n|counts|freq|frequency|samples|visits"),
}
COMMENT_PATTERN = "notes?|comments?|descriptions?|remarks?|readme|info|about"
# Amounts that have no conventional sign, or that may be either income or expenditure.
AMBIGUOUS_AMOUNT_PATTERN = re.compile(
    r"penal|punish|\b(?:fees?|fines?|loss(?:es)?|prices?|risks?|co[uû]ts?|c[ou]st[eo]s?)\b"
    "|expen[sd]|spend|damage|regret|disutil|delay|duration|distance|kosten|kosz?t"
)
_IDENTIFIER_AFFIXES = "(?:id)?(?:{})(?:id|idx|index|name|no|number)?"


def assign_roles(
    titles: Sequence[str], roles: Collection[str], assigned_indices: Mapping[str, int] | None = None
) -> dict[str, int]:
    """Return `assigned_indices`, extended by the index in `titles` of each of `roles`."""
    index_of_role = dict(assigned_indices or {})
    for pattern_index in 0, 1:
        for role in roles:
            if role in index_of_role:
                continue
            indices = [
                index
                for index, title in enumerate(titles)
                if index not in index_of_role.values() and _match_title(title, role, pattern_index)
            ]
            if len(indices) > 1 and pattern_index == 0:
                duplicates = format_list(titles[index] for index in indices)
                raise ModelError(f"the table has duplicate columns for `{role}`: {duplicates}")
            if len(indices) == 1:
                index_of_role[role] = indices[0]
    return index_of_role


@lru_cache(maxsize=1024)
def find_role(title: str) -> str | None:
    """Return the role whose pattern matches the column `title`, or None."""
    matches = (
        role
        for pattern_index in (0, 1)
        for role in ROLE_PATTERNS
        if _match_title(title, role, pattern_index)
    )
    return next(matches, None)


def find_amount_role(name: str) -> str | None:
    """Return "reward" or "cost" for the amounts in the column, sheet or file `name`.

    Return "ambiguous" if `name` allows both, and None if `name` matches neither.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\d]", " ", name).casefold()
    if "reward" in words:
        return "reward"
    if re.search(r"costs?\b", words):
        return "cost"
    return "ambiguous" if AMBIGUOUS_AMOUNT_PATTERN.search(words) else None


def is_comment_title(title: str) -> bool:
    return bool(re.fullmatch(COMMENT_PATTERN, normalize_title(title)))


def normalize_title(title: str) -> str:
    """Casefold `title` and remove its punctuation and bracketed suffix; `s_` becomes `s'`."""
    normalized_title = re.sub(r"[’′]|_$", "'", title[:200].casefold())
    return re.sub(r"[(\[].*|[^\w']|_", "", normalized_title)


def _match_title(title: str, role: str, pattern_index: int) -> bool:
    return bool(_compile_pattern(role, pattern_index).fullmatch(normalize_title(title)))


@cache
def _compile_pattern(role: str, pattern_index: int) -> re.Pattern[str]:
    patterns = ROLE_PATTERNS[role]
    return re.compile(
        _IDENTIFIER_AFFIXES.format("|".join(patterns)) if pattern_index else patterns[0]
    )
