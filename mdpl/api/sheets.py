"""The public function `sheet`, and the `Handouts` that it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mdpl.analysis.classroom.instances import Assignment, Instance
from mdpl.analysis.policies import PolicyLike
from mdpl.api.assignments import QuestionsLike, check_questions, create_assignment, parse_questions
from mdpl.api.figures import compute_figure_values, draw_valuation
from mdpl.core import validators
from mdpl.core.exercises import Exercise, Question
from mdpl.core.model import Model
from mdpl.core.students import Student
from mdpl.core.transforms import count_transitions
from mdpl.figures.handouts.documents import DOCUMENT_FORMATS
from mdpl.figures.options import FigureOptions
from mdpl.figures.scene.items import Scene
from mdpl.formats.classroom.roster import RosterLike, read_roster
from mdpl.formats.classroom.submissions import read_file
from mdpl.linalg.arrays import Number
from mdpl.reports import exercises as texts
from mdpl.reports.answer_forms import format_class_form, format_student_form
from mdpl.reports.document import Block
from mdpl.support import files, limits
from mdpl.support.errors import Diagnostic, MdplError, NoAnswerError, create_unknown_value_error
from mdpl.support.messages import Option
from mdpl.support.parallel import map_parallel
from mdpl.support.pluralization import format_count

DEFAULT_QUESTIONS = tuple(map(Question, ("v", "q", "policy")))
MIN_PARALLEL_EXERCISES = 16  # below this count, the start-up of workers dominates
MAX_DRAWN_TRANSITIONS = 36  # a larger graph is not legible on a page


@dataclass(frozen=True, eq=False, repr=False)
class Handouts:
    """A problem sheet, a worked solution and an answer form for each student."""

    exercises: Mapping[Student, Exercise]
    seed: int
    digits: int | None
    notes: Sequence[Diagnostic] = ()

    @property
    def models(self) -> dict[str, Model]:
        """The instance of each student, by id."""
        return {student.id: exercise.model for student, exercise in self.exercises.items()}

    def save(self, directory: files.PathLike, format: str = "html") -> list[Path]:
        """Write `sheets/`, `solutions/`, `forms/` and `form.csv` in `directory`; return the paths.

        `format` is html, latex or markdown. A form that has answers is never overwritten.
        """
        if str(format) not in DOCUMENT_FORMATS:
            raise create_unknown_value_error("format", str(format), DOCUMENT_FORMATS)
        output_directory = Path(directory)
        forms = {
            output_directory / "forms" / f"{student.file_stem}.txt": format_student_form(
                student, exercise
            )
            for student, exercise in self.exercises.items()
        }
        forms[output_directory / "form.csv"] = format_class_form(self.exercises)
        for path in forms:
            _reject_completed_form(path)
        contents = self._render_documents(output_directory, format) | forms
        for parent in dict.fromkeys(path.parent for path in contents):
            files.create_directory(parent)
        for path, text in contents.items():
            files.write_text(path, [text])
        return list(contents)

    def _render_documents(self, output_directory: Path, format: str) -> dict[Path, str]:
        distinct_exercises = list(dict.fromkeys(self.exercises.values()))
        rendered_bodies = map_parallel(
            partial(_render_bodies, format=format, digits=self.digits),
            distinct_exercises,
            description="Drawing",
            use_workers=len(distinct_exercises) >= MIN_PARALLEL_EXERCISES,
        )
        bodies = dict(zip(distinct_exercises, rendered_bodies, strict=True))
        suffix, _, _, assemble_document = DOCUMENT_FORMATS[format]
        contents = {}
        for student, exercise in self.exercises.items():
            title = exercise.model.annotations.title or "Problem sheet"
            subtitle = f"{student.name} ({student.id})" if student.name else student.id
            file_name = student.file_stem + suffix
            problem_body, solution_body = bodies[exercise]
            contents[output_directory / "sheets" / file_name] = assemble_document(
                title, subtitle, problem_body
            )
            if exercise.model.random_constants:
                subtitle += f", --seed {student.compute_seed(self.seed)}"
            title += ": solution"
            contents[output_directory / "solutions" / file_name] = assemble_document(
                title, subtitle, solution_body
            )
        return contents

    def __repr__(self) -> str:
        instance_count_text = format_count(len(set(self.exercises.values())), "distinct instance")
        return f"<Handouts: {format_count(len(self.exercises), 'student')}, {instance_count_text}>"


def sheet(
    model: Model,
    students: RosterLike,
    *,
    ask: QuestionsLike | None = None,
    policy: PolicyLike | None = None,
    states: str | None = None,
    gamma: Number | None = None,
    horizon: float | None = None,
    average: bool = False,
    seed: int | None = None,
    digits: int | None = None,
) -> Handouts:
    """Return `Handouts` with the questions `ask` for `students`, whose ids seed the constants.

    `students` is a roster's path, a DataFrame, a list of ids, or a mapping from id to name.
    """
    validators.validate_digits(digits)
    assignment = create_assignment(model, policy, states, gamma, horizon, average, seed)
    _check_transition_count(model)
    questions = _select_default_questions(assignment) if ask is None else parse_questions(ask)
    check_questions(assignment, questions)
    roster = read_roster(students)
    exercises: dict[Student, Exercise] = {}
    exercise_of_instance: dict[Instance, Exercise] = {}
    for student in roster.students:
        try:
            instance = assignment.get_instance(student)
            if instance not in exercise_of_instance:
                _check_transition_count(instance.model)
                exercise_of_instance[instance] = instance.create_exercise(questions)
        except MdplError as error:
            if model.random_constants is None:
                raise
            seed = student.compute_seed(assignment.seed)
            message = t"in the instance of student `{student.id}`, from {Option('seed', seed)}"
            raise type(error)(*error.diagnostics, Diagnostic(message, severity="warning")) from None
        exercises[student] = exercise_of_instance[instance]
    notes = list(roster.notes)
    if len(exercise_of_instance) < len(exercises):
        instance_count_text = format_count(len(exercise_of_instance), "instance")
        warning_message = f"{len(exercises):,} students share {instance_count_text}"
        hint = "random constants, such as `const price in 2..9`, generate distinct instances"
        notes.append(Diagnostic(warning_message, hint=hint, severity="warning"))
    return Handouts(exercises, assignment.seed, digits, notes)


def _select_default_questions(assignment: Assignment) -> list[Question]:
    instance = assignment.default_instance
    v_question, q_question, policy_question = DEFAULT_QUESTIONS
    optional_questions = (
        [policy_question] if instance.objective.is_average else [q_question, policy_question]
    )
    return [v_question, *filter(instance.list_indices, optional_questions)]


def _check_transition_count(model: Model) -> None:
    if (transition_count := count_transitions(model.tensors)) > limits.MAX_SHEET_TRANSITIONS:
        raise NoAnswerError(
            f"a sheet lists every transition: the model has {transition_count:,} transitions,"
            f" and the limit is {limits.MAX_SHEET_TRANSITIONS:,}"
        )


def _reject_completed_form(path: Path) -> None:
    for submission in read_file(path) if path.exists() else ():
        if submission.error or any(
            entry.text and entry.label not in ("id", "name") for entry in submission.entries
        ):
            message = f"`{path}` is not a blank form, so it is not overwritten"
            raise MdplError(message, hint="move it, or choose another directory")


def _render_bodies(exercise: Exercise, format: str, digits: int | None) -> tuple[str, str]:
    """Render the problem sheet and the solution of `exercise` as bodies in `format`."""
    document_format, model_blocks = (
        DOCUMENT_FORMATS[format],
        list(texts.build_model_blocks(exercise)),
    )

    def render_body(blocks: Iterable[Block], is_blank: bool) -> str:
        scene = _build_scene(exercise, is_blank) if document_format.render_figure else None
        return document_format.render_body(scene, [*model_blocks, *blocks])

    problem_body = render_body(texts.build_question_blocks(exercise, digits), is_blank=True)
    return problem_body, render_body(texts.build_solution_blocks(exercise, digits), is_blank=False)


def _build_scene(exercise: Exercise, is_blank: bool) -> Scene | None:
    """Return the scene of `exercise`; None on error, or for a graph over MAX_DRAWN_TRANSITIONS."""
    questions = [item for item in exercise.questions if item.question in DEFAULT_QUESTIONS]
    figure_parts = ["rewards", "probabilities", *(item.question.kind for item in questions)]
    view = "grid" if exercise.model.annotations.grid else "graph"
    options = FigureOptions(view=view, show=figure_parts, blank=is_blank, bare=True)
    if view == "graph" and count_transitions(exercise.model.tensors) > MAX_DRAWN_TRANSITIONS:
        return None
    try:
        valuation = questions[0].valuation if questions else None
        valuation = valuation or compute_figure_values(exercise.model, options)
        return draw_valuation(valuation, options).build_scene()
    except MdplError:
        return None
