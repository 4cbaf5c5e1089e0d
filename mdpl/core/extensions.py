"""Extensions of the standard MDP, and the error for an operation that does not support one."""

from typing import Literal, NamedTuple

from mdpl.linalg.arrays import Numbers, Vector
from mdpl.support.errors import OptionError
from mdpl.support.messages import Text

type Extension = Literal["metric", "stage", "minimize", "constraint"]

DESCRIPTIONS: dict[Extension, str] = {
    "stage": "a model that uses `stage`",
    "minimize": "a game (`minimize`)",
    "constraint": "a model with a `constraint`",
    "metric": "a model with a `metric`",
}


class Constraint(NamedTuple):
    """A bound on the expected total of `metric` under the initial distribution."""

    metric: str
    relation: Literal["<=", ">="]
    bound: float

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:.12g}"


class BoundedValues(NamedTuple):
    values: Numbers  # per state
    errors: Vector


def create_unsupported_error(operation: Text, extension: Extension) -> OptionError:
    return OptionError(
        t"{operation} does not support {DESCRIPTIONS[extension]}",
        hint="docs/modeling.md lists the supported combinations",
    )
