"""The chain view: validates its options and builds a slide per learner update."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mdpl.core.model import Model
from mdpl.core.results import Frame, Valuation
from mdpl.figures import figure
from mdpl.figures.chain.episode import Chain
from mdpl.figures.chain.layout import ChainLayout
from mdpl.figures.graph.legend import compute_viewport, format_headings
from mdpl.figures.graph.notation import create_notations
from mdpl.figures.options import FigureOptions
from mdpl.figures.scene.transforms import move_item
from mdpl.figures.slide import (
    Slide,
    SlideBuilder,
    count_update_lines,
    format_update_notes,
    shorten_caption,
)
from mdpl.support.errors import OptionError
from mdpl.support.messages import Option

FORMATS = figure.FORMATS
OPTIONS = frozenset[str]()
MAX_SCALE = 1.3


def validate_options(model: Model, options: FigureOptions) -> None:
    """Accept any `model` and `options`, because the chain view has no restrictions."""


def create_slides(frames: Sequence[Valuation], options: FigureOptions) -> list[SlideBuilder]:
    update_frames = [frame for frame in frames if isinstance(frame, Frame) and frame.update]
    if not update_frames:
        raise OptionError(
            t"{Option('view', 'chain')} requires frames with a learner's update, got 0",
            hint=t"use `update_frames` with a learner, such as {Option('method', 'sarsa')},"
            t" and {Option('by', 'update')}",
        )
    [notation] = create_notations(
        update_frames[:1], np.array(update_frames[0].path[:1], dtype=int), options
    )
    chains = {frame: Chain.from_frame(frame, update_frames, notation) for frame in update_frames}
    layout = ChainLayout(list(chains.values()))
    viewport = compute_viewport(options, count_update_lines(update_frames, options.blank))
    scale = min(MAX_SCALE, viewport.width / layout.size.real, viewport.height / layout.size.imag)
    offset = viewport.center - scale * (layout.size / 2 - 1j * layout.headroom)

    def build_slide(index: int) -> Slide:
        frame = frames[index]
        if isinstance(frame, Frame) and frame.update:
            items = list(layout.draw_chain(chains[frame]))
        else:  # before the first update, the agent is in its first state
            items = list(layout.draw_first_state(chains[update_frames[0]])) if index == 0 else []
        return Slide(
            *format_headings(frame),
            [move_item(item, offset, scale) for item in items],
            notes=format_update_notes(frame, options.colors, options.blank),
            caption=shorten_caption(frame.caption),
        )

    return [partial(build_slide, index) for index in range(len(frames))]
