"""The public function `learn`, and the validation of learner options."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mdpl.analysis.experiments.problem import Changes, LearningProblem
from mdpl.analysis.experiments.results import run_learners
from mdpl.analysis.experiments.setup import LearningSetup
from mdpl.analysis.policies import PolicyLike
from mdpl.api.arguments import create_missing_horizon_error, resolve_objective, validate_integer
from mdpl.core import validators
from mdpl.core.learned import Learned
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.learning.algorithms.user_defined import adapt_learner
from mdpl.learning.configurations import Method, expand_configurations
from mdpl.learning.experiment import UNLIMITED
from mdpl.learning.learner import Learner
from mdpl.learning.registry import LEARNERS, SIMULATOR
from mdpl.linalg.arrays import Number
from mdpl.support import limits
from mdpl.support.errors import OptionError, create_unknown_value_error
from mdpl.support.messages import Option
lazy from mdpl.formats.episodes.reader import EpisodeSource

type ChangesLike = str | Sequence[str] | Mapping[int, Mapping[str, object]]

CHANGE_PATTERN = re.compile(r"\s*(\d[\d_]*)\s*:\s*([^=\s]+)\s*=\s*(\S.*)")


def learn(
    model: Model,
    method: object = "q-learning",
    *,
    policy: PolicyLike | None = None,
    episodes: int | None = None,
    runs: int = 1,
    max_steps: int | None = None,
    given: EpisodeSource | None = None,
    change: ChangesLike | None = None,
    evaluate_every: int | None = None,
    seed: int = 0,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    stage: int = 0,
    scheduler: str | None = None,
    **hyperparameters: Any,
) -> Learned:
    """Learn from sampled episodes, or from the recorded episodes `given` (`--from` in the CLI).

    `method` is a name, a user-defined learner, or a list of them. The hyperparameters are `alpha`,
    `epsilon`, `initial`, `explore`, `ucb_c`, `temperature`, `n`, `lambda_`, `trace`, `behavior`,
    `importance`, `planning_steps`, `kappa`, `theta`, `beta`, `baseline`, `batch` and
    `improve_every`. Each takes a value or a list. With `evaluate_every`, `result.greedy_curve` has
    the true value of the greedy policy at that interval of time steps.

    The result is that of the first configuration. `result.methods` holds every configuration, and
    `result[1]` or `result["q-learning"]` selects one by index or name.
    """
    methods = _split_methods(method)
    objective = resolve_learning_objective(model, methods, gamma, horizon, average)
    model.reject_extensions("`learn`", "metric")
    run_count = validate_integer("runs", runs, 1, limits.scale_limit(limits.MAX_RUNS))
    if objective.horizon is None and stage != 0:
        raise create_missing_horizon_error(stage)
    stage = validate_integer("stage", stage, 0, (objective.horizon or 1) - 1)
    if evaluate_every is not None:
        evaluate_every = validate_integer("evaluate_every", evaluate_every, 1, UNLIMITED)
    setups = create_learning_setups(
        model,
        objective,
        methods,
        policy=policy,
        episodes=episodes,
        max_steps=max_steps,
        given=given,
        change=change,
        seed=seed,
        **hyperparameters,
    )
    return run_learners(
        setups,
        run_count=run_count,
        stage=stage,
        evaluation_interval=evaluate_every,
        scheduler=scheduler,
    )


def resolve_learning_objective(
    model: Model, methods: list[object], gamma: Number | None, horizon: float | None, average: bool
) -> Objective:
    """Return the objective for `methods` from `gamma`, `horizon`, `average` and `model`.

    Without `gamma` and `horizon`, the criterion is average reward if all `methods` require it.
    """
    if gamma is None and horizon is None:
        learners = (LEARNERS.get(method) if isinstance(method, str) else None for method in methods)
        average = average or all(learner and learner.is_average for learner in learners)
    return resolve_objective(model, gamma, horizon, average)


def create_learning_setups(
    model: Model,
    objective: Objective,
    methods: Sequence[object],
    *,
    policy: PolicyLike | None = None,
    episodes: int | None = None,
    max_steps: int | None = None,
    given: EpisodeSource | None = None,
    change: ChangesLike | None = None,
    seed: int = 0,
    is_length_known: bool = True,
    **hyperparameters: object,
) -> list[LearningSetup]:
    """Validate the learner options, and return a setup per configuration of `methods`."""
    if episodes is not None:
        episode_limit = limits.scale_limit(limits.MAX_EPISODES)
        episodes = validate_integer("episodes", episodes, 1, episode_limit)
    if max_steps is not None:
        step_limit = limits.scale_limit(limits.MAX_EPISODE_STEPS)
        max_steps = validate_integer("max_steps", max_steps, 1, step_limit)
    changes, seed = _parse_changes(change), validate_integer("seed", seed, 0)
    for name, value in ("max_steps", max_steps), ("change", changes):
        if given is not None and value:
            raise OptionError(
                t"{Option(name)} does not apply to the recorded episodes of {Option('given')}"
            )
    if changes and not model.source.can_rebuild:
        raise OptionError(t"this model has no constants, so {Option('change')} does not apply")
    problem = LearningProblem(model, objective, given, changes)
    configurations = expand_configurations(
        _resolve_methods(methods, problem, has_policy=policy is not None),
        hyperparameters,
        is_sampled=given is None,
        is_length_known=is_length_known,
    )
    options: dict[str, Any] = {"episode_count": episodes, "max_steps": max_steps, "seed": seed}
    return [
        LearningSetup(problem=problem, configuration=configuration, policy=policy, **options)
        for configuration in configurations
    ]


def _split_methods(method: object) -> list[object]:
    if isinstance(method, str):
        method = method.split(",")
    methods = method if isinstance(method, Iterable) and not hasattr(method, "update") else [method]
    return [item.strip() if isinstance(item, str) else item for item in methods] or [""]


def _resolve_methods(
    methods: Sequence[object], problem: LearningProblem, has_policy: bool
) -> list[Method]:
    """Return the learner of each of `methods`, after checking that it supports `problem`."""
    if methods[0] is SIMULATOR:
        return [("simulate", SIMULATOR)]
    learner_of_name: dict[str, Learner[Any]] = {}
    for method in methods:
        if not isinstance(method, str):
            learner = adapt_learner(method)
            suffix = f" {len(learner_of_name) + 1}" if learner.title in learner_of_name else ""
            learner_of_name[learner.title + suffix] = learner
        elif method in LEARNERS:
            learner_of_name[method] = LEARNERS[method]
        else:
            raise create_unknown_value_error("learning method", method, LEARNERS)
    for name, learner in learner_of_name.items():
        if problem.objective.is_average and not learner.is_average:
            raise OptionError(
                f"the method {name} does not support the average criterion",
                hint=t"pass a discount factor, such as {Option('gamma', 0.99)},"
                t" or {Option('method', 'differential-sarsa')}",
            )
        if learner.is_average and not problem.objective.is_average:
            raise OptionError(
                f"the method {name} requires the average criterion, but the objective is"
                f" {problem.objective}",
                hint=t"run it alone, without {Option('gamma')} and {Option('horizon')}",
            )
    if has_policy and not any(learner.is_prediction for learner in learner_of_name.values()):
        prediction_names = ", ".join(
            name for name, learner in LEARNERS.items() if learner.is_prediction
        )
        raise OptionError(
            t"{next(iter(learner_of_name))} is a control method,"
            t" so it does not take {Option('policy')}",
            hint=f"to estimate the values of a policy, use one of {prediction_names}",
        )
    return list(learner_of_name.items())


def _parse_changes(change: ChangesLike | None) -> Changes:
    """Parse `change`: STEP:NAME=VALUE strings, or a mapping such as `{1000: {"gap": 0}}`."""
    constants_of_step: dict[int, dict[str, object]] = {}
    if isinstance(change, Mapping):
        for step, constants in change.items():
            validators.validate_argument_type(
                constants, Mapping, "each value of `change`", "a mapping"
            )
            constants_of_step[validate_integer("change", step, 0)] = dict(constants)
    elif change is not None:
        for text in change if isinstance(change, list | tuple) else [change]:
            if not (match := CHANGE_PATTERN.fullmatch(str(text))):
                raise OptionError(t"{Option('change')} must be STEP:NAME=VALUE, got `{text}`")
            step, name = int(match[1].replace("_", "")[:30]), match[2]
            if name in constants_of_step.setdefault(step, {}):
                raise OptionError(t"{Option('change')} sets `{name}` twice at step {step:,}")
            constants_of_step[step][name] = match[3]
    return tuple((step, values) for step, values in sorted(constants_of_step.items()) if values)
