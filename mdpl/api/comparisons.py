"""The public function `diff`, which tests two models for bisimilarity."""

from mdpl.analysis.equivalence.comparison import compare_models
from mdpl.core import validators
from mdpl.core.model import Model
from mdpl.core.model_comparison import ModelComparison


def diff(first: Model, second: Model, *, names: tuple[str, str] = ("A", "B")) -> ModelComparison:
    """Return whether `first` and `second` are the same MDP, up to probabilistic bisimulation.

    Otherwise the result has a counterexample path. `names` identifies the models in messages.
    """
    for model in (first, second):
        validators.validate_model(model).reject_extensions("`diff`")
    return compare_models(first, second, names)
