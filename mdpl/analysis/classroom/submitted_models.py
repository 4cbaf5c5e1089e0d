"""Compares a submitted `.mdp` file with a student's instance, in a worker process."""

from mdpl.analysis.equivalence.comparison import compare_models
from mdpl.core.model import Model
from mdpl.core.random_constants import create_seed_override
from mdpl.frontends.mdp.loader import compile_text


def find_difference(reference: Model, text: str, file_name: str, seed: int) -> str | None:
    """Describe how the model `text` differs from `reference`; None if they are equivalent.

    The description never quotes the source of `reference`.
    """
    submitted_model = compile_text(text, file_name, create_seed_override(seed))
    submitted_model.reject_extensions("`grade`", "metric")
    comparison = compare_models(reference, submitted_model, ("the solution", file_name))
    if comparison.is_equivalent:
        return None
    location = comparison.locations[1]
    steps = [" / ".join(filter(None, step[2:])) for step in comparison.path]
    details = [f"line {location.line}"] if location else []
    if len(steps) > 1:
        details.append(f"reached by {' → '.join(steps)}")
    return f"{comparison.difference} ({', '.join(details)})" if details else comparison.difference
