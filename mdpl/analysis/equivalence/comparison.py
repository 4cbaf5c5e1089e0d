"""Compares two models by their criteria, and then by probabilistic bisimulation."""

from mdpl.analysis.equivalence.counterexample import CounterexampleSearch
from mdpl.analysis.equivalence.union import ModelUnion
from mdpl.core.model import Model
from mdpl.core.model_comparison import ModelComparison
from mdpl.support import progress


def compare_models(
    first_model: Model, second_model: Model, names: tuple[str, str]
) -> ModelComparison:
    """Return whether `first_model` and `second_model` are bisimilar; `names` label the models."""
    settings = zip(_describe_settings(first_model), _describe_settings(second_model), strict=True)
    for first_text, second_text in settings:
        if first_text != second_text:
            return ModelComparison(names, f"{names[0]} {first_text}, and {names[1]} {second_text}")
    union = ModelUnion(first_model, second_model)
    refinement = union.create_refinement(first_model.default_objective.horizon is not None)
    while refinement.split_blocks():
        progress.report_progress("Comparing", len(refinement.history))
        if refinement.blocks[union.roots[0]] != refinement.blocks[union.roots[1]]:
            return CounterexampleSearch(union, refinement, names).find_difference()
    return ModelComparison(names)


def _describe_settings(model: Model) -> list[str]:
    objective = model.default_objective
    has_horizon = objective.horizon is not None
    gamma = 1 if objective.gamma is None and has_horizon else objective.gamma
    return [
        "uses the average reward" if objective.is_average else "does not use the average reward",
        f"has horizon {objective.horizon}" if has_horizon else "has no horizon",
        "has no gamma" if gamma is None else f"has gamma {float(gamma):.15g}",
        "has no start" if model.start_probabilities is None else "has a start",
    ]
