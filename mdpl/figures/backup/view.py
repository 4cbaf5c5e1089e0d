"""The backup view, which arranges the state and action nodes of the graph view as a tree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mdpl.core.model import Model
from mdpl.core.results import Frame, Result, Valuation
from mdpl.core.sparse_mdp import NO_CHOICE
from mdpl.figures.backup.root import Root, resolve_root
from mdpl.figures.backup.symbolic import build_symbolic_slide
from mdpl.figures.backup.tree import Node, generate_trees
from mdpl.figures.backup.tree_layout import TreeLayout
from mdpl.figures.explanation import (
    abbreviate_state,
    create_bellman_equations,
    format_numeric_steps,
    format_symbolic_step,
    get_successor_frame,
    is_last_stage,
)
from mdpl.figures.figure import GRAPH_FORMATS
from mdpl.figures.graph.diagram import Choice
from mdpl.figures.graph.legend import build_slide, compute_viewport
from mdpl.figures.graph.notation import (
    BLANK_TEXT,
    HIDDEN_TEXT,
    Notation,
    create_notations,
    get_requested_parts,
)
from mdpl.figures.graph.styles import FrameStyler, create_sizing_stylers, create_stylers
from mdpl.figures.graph.transition_labels import DetailLevel
from mdpl.figures.options import FigureOptions
from mdpl.figures.scene.text import Line
from mdpl.figures.slide import (
    Slide,
    SlideBuilder,
    count_update_lines,
    format_note,
    format_update_notes,
)
from mdpl.reports.equations import BellmanEquations
from mdpl.reports.frames import get_update
from mdpl.reports.notation import Equation
from mdpl.reports.numbers import typeset_number
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

FORMATS = GRAPH_FORMATS
OPTIONS = frozenset({"highlight", "hide", "reveal", "symbolic", "around", "action", "depth"})
MAX_DEPTH = 2  # also the default
MIN_LEGIBLE_SCALE = 0.72  # the tree is pruned until it fits at this scale
MAX_NOTE_LENGTH = 115  # in characters


def validate_options(model: Model, options: FigureOptions) -> None:
    if (options.depth or MAX_DEPTH) > MAX_DEPTH:
        raise OptionError(
            t"the depth of a backup diagram must be 1 or 2, got {Option('depth', options.depth)}"
        )
    if options.symbolic and (options.highlight or options.reveal):
        other_option = Option("highlight" if options.highlight else "reveal")
        raise OptionError(
            t"a backup diagram with {Option('symbolic', True)} does not support {other_option}"
        )
    resolve_root(model, options)


def create_slides(frames: Sequence[Valuation], options: FigureOptions) -> list[SlideBuilder]:
    if options.symbolic:
        depth = options.depth or MAX_DEPTH
        return [partial(build_symbolic_slide, frame, options, depth) for frame in frames]
    root = resolve_root(frames[0].model, options)
    updates = list(map(get_update, frames))
    if options.around is not None or options.action is not None or not any(updates):
        return _create_tree_slides(frames, root, options)

    def build_update_slide(index: int) -> Slide:
        """Build the backup slide of frame `index`, rooted at the entry that is updated next."""
        update = next(filter(None, updates[index:]), None)
        pair = frames[max(index - 1, 0) : index + 1]
        update_root = (update.state, update.choice) if update else root
        return _create_tree_slides(pair, update_root, options)[-1]()

    return [partial(build_update_slide, index) for index in range(len(frames))]


def _create_tree_slides(
    frames: Sequence[Valuation], root: Root, options: FigureOptions
) -> list[SlideBuilder]:
    model, (state, choice) = frames[0].model, root
    if choice is not None and model.get_action_name(choice) is None:
        choice = None  # a chance state has no action node
    choices = np.arange(model.tensors.choice_count)
    # Pruning by action value would reveal the solution in a blank figure.
    scores = -choices if options.blank else frames[-1].compute_action_scores(choices)
    depth = 1 if choice is not None and is_last_stage(frames[0]) else options.depth or MAX_DEPTH
    detail = DetailLevel(get_requested_parts(frames, options))
    successor_frames = list(map(get_successor_frame, frames))
    viewport = compute_viewport(options, max(2, count_update_lines(frames, options.blank)))
    for tree in generate_trees(model, state, choice, depth, scores):
        diagram = tree.to_diagram()
        notations = create_notations(frames, np.array(diagram.states), options, successor_frames)
        stylers = create_stylers(diagram, detail, notations)
        layout = TreeLayout(tree, create_sizing_stylers(stylers), viewport)
        if layout.scale >= MIN_LEGIBLE_SCALE:
            break
    successor_notations = [
        replace(notation, frame=_advance_update(frame))
        for notation, frame in zip(notations, successor_frames, strict=True)
    ]

    def build_frame_slide(styler: FrameStyler, successor_styler: FrameStyler) -> Slide:
        frame = styler.notation.frame
        has_given_leaves = options.blank and isinstance(frame, Result)

        def get_styler(node: Node) -> FrameStyler:
            node_styler = successor_styler if node.is_next_step else styler
            is_answer = node.item == tree.item and frame is successor_styler.notation.frame
            if node.children or is_answer or not has_given_leaves:
                return node_styler
            input_notation = replace(node_styler.notation, has_given_values=True, has_given_q=True)
            return replace(node_styler, notation=input_notation, previous_notation=input_notation)

        notes = _format_notes(tree, state, styler.notation)
        return build_slide(styler, layout.draw_tree(get_styler), notes, options)

    pairs = zip(stylers, create_stylers(diagram, detail, successor_notations), strict=True)
    return [partial(build_frame_slide, *pair) for pair in pairs]


def _advance_update(frame: Valuation) -> Valuation:
    """Return `frame` with its update shifted from (S, A) to S′ and the action of the target."""
    if not isinstance(frame, Frame) or (update := frame.update) is None:
        return frame
    choices = update.next_choice, update.greedy_choice, NO_CHOICE
    choice = next(candidate for candidate in choices if candidate is not None)
    return replace(frame, update=replace(update, state=update.next_state, taken_choice=choice))


def _format_notes(tree: Node, state: int, notation: Notation) -> list[Line]:
    """Return note lines with the Bellman equation of `tree`, in symbols and in numbers.

    If `notation.frame` is not a `Result`, return the notes of its learner update instead.
    """
    frame = notation.frame
    if not isinstance(frame, Result):
        return format_update_notes(frame, notation.theme, notation.is_blank)
    name = abbreviate_state(frame.model, state)
    bellman_equations = create_bellman_equations(frame, notation.value_format.digits, name)
    equations = _derive_equations(tree, state, bellman_equations)
    derivations = map(format_numeric_steps, equations)
    result_text = typeset_number(equations[0].steps[-1].text)
    derivation_text = next(
        (text for text in derivations if len(text) <= MAX_NOTE_LENGTH), result_text
    )
    if notation.is_blank or notation.focus.hidden_states or notation.focus.unrevealed_parts:
        derivation_text = BLANK_TEXT if notation.is_blank else HIDDEN_TEXT
    generic_equation = _derive_equations(tree, state, replace(bellman_equations, state_name="s"))[0]
    notes = (
        f"{equations[0].left.text} = {format_symbolic_step(generic_equation)}",
        f"= {derivation_text}",
    )
    return [format_note(note, notation.theme.text) for note in notes]


def _derive_equations(tree: Node, state: int, bellman: BellmanEquations) -> list[Equation]:
    """Return the Bellman equations of `tree`: two-level if it has grandchildren, then one-level."""
    if isinstance(tree.item, Choice):
        derive_full_equation = partial(bellman.derive_q_from_q, tree.item.index)
        one_step_equation = bellman.derive_q_from_v(tree.item.index)
    else:
        derive_full_equation = partial(bellman.derive_v_from_v, state)
        one_step_equation = (
            derive_full_equation() if tree.choice else bellman.derive_v_from_q(state)
        )
    if any(child.children for child in tree.children):
        return [derive_full_equation(), one_step_equation]
    return [one_step_equation]
