"""The paths that the greedy policies of several learners take, on one board."""

from dataclasses import replace

from mdpl.core.learned import Learned
from mdpl.core.model import Model
from mdpl.figures.canvas import Canvas, LegendEntry, LineStyle, create_figure, create_line_styles
from mdpl.figures.figure import Figure
from mdpl.figures.frame_data import FrameData
from mdpl.figures.grid import terrain
from mdpl.figures.grid.axes import draw_axes
from mdpl.figures.grid.board import Board, build_boards
from mdpl.figures.grid.board_canvas import BoardCanvas
from mdpl.figures.grid.layout import select_layout
from mdpl.figures.grid.legend import Legend
from mdpl.figures.grid.panels import draw_panel
from mdpl.figures.grid.paths import draw_path
from mdpl.figures.grid.styles import GridStyles
from mdpl.figures.options import FigureOptions
from mdpl.reports.learning_labels import format_entry, format_settings
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option
from mdpl.support.pluralization import format_count

MAX_PATH_SPREAD = 0.44  # between the first and the last path, in cells


def find_path_board(model: Model, options: FigureOptions) -> Board:
    """Return the only board of `model`; raise OptionError if it lacks moves or a start state."""
    error = OptionError(
        t"{Option('view', 'paths')} requires a grid model with a single board, directional actions"
        t" and a `start` state"
    )
    try:
        board, *other_boards = build_boards(model, options)
    except OptionError:
        raise error from None
    if other_boards or not board.has_moves or model.start_probabilities is None:
        raise error
    return board


def build_greedy_paths(learning: Learned, options: FigureOptions) -> Figure:
    options = replace(options, show="rewards", states=None)
    board = find_path_board(learning.model, options)
    methods = list(learning)
    frame_data = FrameData([learning], options, board.states)
    styles = GridStyles(frame_data, [board], select_layout(frame_data, [board]))
    legend = Legend(styles)
    [(_, panel, box)] = styles.layout.placements
    spacing = min(0.2, MAX_PATH_SPREAD / max(1, len(methods) - 1))

    def draw_content(canvas: Canvas) -> None:
        board_canvas, entries = BoardCanvas(canvas, board, box), []
        draw_panel(board_canvas, panel, styles, 0)
        terrain.draw_terrain(board_canvas)
        terrain.draw_letters(board_canvas, legend.tiles, has_terminal_values=False)
        draw_axes(board_canvas, "")
        for index, line_style in enumerate(create_line_styles(options.colors, len(methods))):
            path = _follow_policy(methods[index])
            shift = spacing * (index - (len(methods) - 1) / 2)
            draw_path(board_canvas, path, line_style, complex(shift, shift - 0.22))
            entries.append(_create_entry(methods[index], methods, path, line_style))
        canvas.draw_legend([*entries, *legend.entries])

    title = "Greedy paths"
    subtitle = f"{learning.objective}: {format_settings(*methods)}"
    if model_title := learning.model.annotations.title:
        title, subtitle = model_title, f"{title}, {subtitle}"
    return create_figure(title, subtitle, options, draw_content)


def _follow_policy(learning_result: Learned) -> list[int]:
    """Return the most probable path under `learning_result.policy`, up to its end or a cycle."""
    mdp = learning_result.model.tensors
    path = [int(learning_result.model.initial_distribution.argmax())]
    visited_states = set()
    while (choices := mdp.get_choices(path[-1])) and path[-1] not in visited_states:
        visited_states.add(path[-1])
        choice = choices[int(learning_result.policy[choices.start : choices.stop].argmax())]
        successors, probabilities = mdp.get_distribution(choice)
        path.append(int(successors[probabilities.argmax()]))
    return path


def _create_entry(
    learning_result: Learned, methods: list[Learned], path: list[int], line_style: LineStyle
) -> LegendEntry:
    is_complete = learning_result.model.tensors.terminal_mask[path[-1]]
    length_text = format_count(len(path) - 1, "step")
    description = length_text if is_complete else f"loops after {length_text}"
    term = f"{format_entry(learning_result, methods)}:"
    return LegendEntry(description, line_style.color, line_style=line_style, term=term)
