"""The GIF writer: a looping animation that pauses on the last slide."""

from dataclasses import replace
from io import BytesIO

from PIL import Image

from mdpl.figures.decks.slides import SlideDeck
from mdpl.figures.scene.items import Scene
from mdpl.figures.scene.png import render_image

FRAME_ZOOM = 2 / 3  # so that the default frame has 1280 × 720 pixels
FRAME_DURATION_MS, LAST_FRAME_DURATION_MS = 1_000, 3_000


def render_deck(deck: SlideDeck) -> bytes:
    frames = [_render_frame(scene, deck.background) for scene in deck.iter_scenes()]
    buffer = BytesIO()
    durations = [FRAME_DURATION_MS] * (len(frames) - 1) + [LAST_FRAME_DURATION_MS]
    frames[0].save(buffer, "GIF", append_images=frames[1:], duration=durations, loop=0)
    return buffer.getvalue()


def _render_frame(scene: Scene, background: str) -> Image.Image:
    """Render `scene` as a palette image on `background`, since GIF has no partial transparency."""
    zoom = FRAME_ZOOM if scene.zoom == 1 else scene.zoom
    image = render_image(replace(scene, background=background, zoom=zoom))
    return image.quantize(method=Image.Quantize.FASTOCTREE)
