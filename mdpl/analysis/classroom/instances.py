"""Per-student model instances, and the solutions of their questions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mdpl.analysis.classroom.matching import AnswerMatcher
from mdpl.analysis.frames.solver_source import SolverFrameSource
from mdpl.analysis.policies import PolicyLike, resolve_policy
from mdpl.analysis.values import compute_optimal_result, compute_policy_result
from mdpl.core.derived_sources import replace_objective
from mdpl.core.exercises import MODEL_QUESTION, Exercise, Question, WorkedQuestion
from mdpl.core.frame_pair import FramePair
from mdpl.core.model import Model
from mdpl.core.objective import Objective
from mdpl.core.random_constants import create_seed_override
from mdpl.core.results import Result, Valuation
from mdpl.core.students import Student
from mdpl.linalg.arrays import Mask, Number
from mdpl.solvers.task import Task
from mdpl.support import limits
from mdpl.support.errors import NoAnswerError, OptionError
from mdpl.support.messages import Option

SOLVER_TOLERANCE = 1e-9
MAX_SOLUTION_SWEEPS = 5


@dataclass(frozen=True, eq=False)
class Instance:
    model: Model
    policy: PolicyLike | None
    states: str | None

    @cached_property
    def objective(self) -> Objective:
        return self.model.default_objective.resolve()

    @cached_property
    def result(self) -> Result:
        return self.compute_result()

    @cached_property
    def state_mask(self) -> Mask:
        """The mask of the nonterminal states that match `states`, which the questions cover."""
        mdp = self.model.tensors
        mask = ~mdp.terminal_mask & (self.states is None or self.model.match_states(self.states))
        if (choice_count := int(mask[mdp.state_of_choice].sum())) > limits.MAX_ASKED_CHOICES:
            raise OptionError(
                f"the questions cover {choice_count:,} state-action pairs,"
                f" and the limit is {limits.MAX_ASKED_CHOICES:,}",
                hint=t"select some states with {Option('states')}",
            )
        return mask

    @cached_property
    def matcher(self) -> AnswerMatcher:
        return AnswerMatcher(self.model, self.state_mask)

    def replace_objective(self, objective: Objective) -> Instance:
        return replace(self, model=replace_objective(self.model, objective.to_partial()))

    def compute_result(self, stage: int | None = None) -> Result:
        task = Task.from_model(self.model, self.objective, SOLVER_TOLERANCE)
        if self.policy is None:
            return compute_optimal_result(task, stage)
        return compute_policy_result(task, self.policy, stage=stage)

    def compute_sweeps(self, steps: Sequence[int], method: str | None = None) -> list[FramePair]:
        """Return the frames of `method` at `steps`; the default method sweeps synchronously."""
        if self.objective.horizon is not None and steps[-1] > self.objective.horizon:
            raise NoAnswerError(
                f"sweep {steps[-1]} is beyond the horizon, {self.objective.horizon}"
            )
        source = SolverFrameSource(
            model=self.model,
            objective=self.objective,
            method=method or ("value-iteration" if self.policy is None else "policy-evaluation"),
            policy=self.policy,
            epsilon=0,
            initial_values=None,
            sweeps=None,
        )
        return source.select_frames(steps).frame_pairs

    def compute_valuation(self, question: Question) -> Valuation:
        """Return the valuation that contains the expected answers to `question`."""
        if question.kind == "sweep":
            return self.compute_sweeps([question.sweep])[0].frame
        return self.result

    def list_indices(self, question: Question) -> list[int]:
        """Return the state indices of `question`, or the choice indices if its kind is `q`."""
        if question == MODEL_QUESTION:
            return []
        mdp, mask = self.model.tensors, self.state_mask
        if question.kind == "q":
            mask = (mask & self.model.decision_mask)[mdp.state_of_choice]
        elif question.kind == "policy":
            mask = mask & (np.diff(mdp.choice_offsets) > 1)
        return list(np.flatnonzero(mask).tolist())

    def check_question(self, question: Question) -> None:
        """Raise OptionError if the objective does not define the answers to `question`."""
        if question == MODEL_QUESTION:
            return
        if self.objective.is_average and question.kind in ("q", "sweep"):
            raise OptionError(
                t"{Option('ask', str(question))} does not support the average criterion",
                hint=t"ask for {Option('ask', 'v,policy')}, or pass {Option('gamma')}",
            )
        horizon, step_count = self.objective.horizon, max(question.sweep, 1)
        if horizon is not None and horizon < step_count:
            raise OptionError(
                t"{Option('ask', str(question))} needs a horizon of at least {step_count},"
                t" got {horizon}"
            )

    def solve_question(self, question: Question) -> WorkedQuestion:
        self.check_question(question)
        if question == MODEL_QUESTION:
            return WorkedQuestion(question)
        indices = self.list_indices(question)
        if question.kind == "sweep":
            frame_pairs = self.compute_sweeps(range(1, question.sweep + 1)[-MAX_SOLUTION_SWEEPS:])
            return WorkedQuestion(question, indices, frame_pairs[-1].frame, sweeps=frame_pairs)
        successor_result = None if self.objective.horizon is None else self.compute_result(stage=1)
        return WorkedQuestion(question, indices, self.result, successor_result)

    def create_exercise(self, questions: Sequence[Question]) -> Exercise:
        model, objective = self.model, self.objective
        policy = None
        if self.policy is not None:
            policy = resolve_policy(model, self.policy, objective=objective)
        return Exercise(model, objective, policy, list(map(self.solve_question, questions)))


@dataclass(eq=False, kw_only=True)
class Assignment:
    """A model with the options that `sheet` and `grade` must share."""

    model: Model
    seed: int
    policy: PolicyLike | None
    states: str | None
    gamma: Number | None
    horizon: float | None
    average: bool
    _instance_of_constants: dict[str, Instance] = field(default_factory=dict, init=False)
    _instance_of_key: dict[str, Instance] = field(default_factory=dict, init=False)

    @cached_property
    def default_instance(self) -> Instance:
        return self._create_instance(self.model)

    def get_instance(self, student: Student) -> Instance:
        """Return the instance of `student`, cached by the values of its random constants."""
        if self.model.random_constants is None:
            return self.default_instance
        if student.key not in self._instance_of_key:
            model = self.model.source.rebuild(create_seed_override(student.compute_seed(self.seed)))
            constants = repr(model.random_constants and model.random_constants.values)
            self._instance_of_key[student.key] = self._instance_of_constants.setdefault(
                constants, self._create_instance(model)
            )
        return self._instance_of_key[student.key]

    def _create_instance(self, model: Model) -> Instance:
        instance = Instance(model, self.policy, self.states)
        if self.gamma is None and self.horizon is None and not self.average:
            return instance
        objective = model.default_objective.resolve(self.gamma, self.horizon, self.average)
        return instance.replace_objective(objective)
