"""The default objective of a PRISM model, which `solve` uses without a property."""

import re
from collections.abc import Sequence
from fractions import Fraction

from mdpl.core.objective import DEFAULT_REWARD_NAME, Direction, PartialObjective
from mdpl.support.errors import Diagnostic
from mdpl.support.messages import Option, compose_message

# The comment in which `formats.prism` stores what the language cannot express.
OBJECTIVE_COMMENT = re.compile(
    r"^// mdpl objective:(?: gamma=([0-9]{1,99}(?:/[1-9][0-9]{0,99})?))?(?: horizon=([0-9]{1,9}))?"
    r"( average)?( negated)?\s*$",
    re.MULTILINE,
)
COST_NAME = "cost"  # a first reward structure of this name is minimized
CRITERION_HINT = compose_message(
    t"pass {Option('property', 'Pmax=? [ F x=1 ]')}; or, for the reward structure,"
    t" {Option('gamma')}, {Option('horizon')} or {Option('average', True)}"
)


def read_default_objective(text: str, reward_names: Sequence[str]) -> PartialObjective:
    """Return the objective in the `// mdpl objective:` comment of `text`, or a default.

    The objective uses the first reward structure of `reward_names`.
    """
    name = reward_names[0] if reward_names else DEFAULT_REWARD_NAME
    direction = Direction.MINIMIZE if name == COST_NAME else Direction.MAXIMIZE
    objective = PartialObjective(
        direction=direction, reward_name=name, criterion_hint=CRITERION_HINT
    )
    if not (match := OBJECTIVE_COMMENT.search(text)) or not any(match.groups()[:3]):
        return objective
    gamma = Fraction(match[1]) if match[1] else None
    horizon = int(match[2]) if match[2] else None
    return objective.resolve(gamma, horizon, bool(match[3])).to_partial()


def has_negated_rewards(text: str) -> bool:
    """Return whether the objective comment in `text` marks the rewards as negated."""
    return bool((match := OBJECTIVE_COMMENT.search(text)) and match[4])


def diagnose_unused_rewards(reward_names: Sequence[str]) -> tuple[Diagnostic, ...]:
    if len(reward_names) < 2:
        return ()
    first_name, second_name, *_ = reward_names
    message = (
        f"the rewards are those of `{first_name}`, the first of {len(reward_names)} structures"
    )
    hint = t'{Option("property")} selects a structure, as in `R{{"{second_name}"}}max=? [ C<=10 ]`'
    return (Diagnostic(message, hint=hint, severity="warning"),)
