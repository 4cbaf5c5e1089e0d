"""Renders scenes as the pages of a PDF, with matplotlib's PDF renderer."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from io import BytesIO
from typing import Any, override

from mdpl.figures.matplotlib_settings import use_default_settings
from mdpl.figures.scene.items import DOTS_PER_INCH, Scene
from mdpl.figures.scene.matplotlib_renderer import SceneRenderer, import_backend

backend_pdf = import_backend("pdf")


def render_pdf(scenes: Iterable[Scene]) -> bytes:
    """Return a PDF with one page for each of `scenes`. The pages share their embedded fonts."""
    output = BytesIO()
    with use_default_settings():
        document = CachingPdfFile(output)
        for scene in scenes:
            width, height = (side / DOTS_PER_INCH for side in scene.pixel_size)
            document.newPage(width, height)
            renderer = backend_pdf.RendererPdf(document, DOTS_PER_INCH, height, width)
            PdfSceneRenderer(renderer, scene, document).draw_scene()
            renderer.finalize()
        document.finalize()
        document.close()
    return output.getvalue()


class CachingPdfFile(backend_pdf.PdfFile):  # type: ignore[misc, name-defined]
    """A PDF file that repeats recorded operators, since text layout dominates a deck's time."""

    def __init__(self, output: BytesIO) -> None:
        self._cached_operators: dict[Hashable, bytes] = {}
        self._recording: list[bytes] | None = None
        super().__init__(output, metadata={"CreationDate": None})  # the output is reproducible

    def write(self, data: bytes) -> None:
        if self._recording is None:
            super().write(data)
        else:
            self._recording.append(data)

    def write_cached_operators(
        self, key: Hashable, draw: Callable[[], None], offset: complex
    ) -> None:
        """Write the output of `draw`, translated by `offset`. `draw` runs once per `key`."""
        if key not in self._cached_operators:
            self._recording = []
            draw()
            self._cached_operators[key] = b"".join(self._recording)
            self._recording = None
        operators = self._cached_operators[key]
        self.write(b"q 1 0 0 1 %.3f %.3f cm %b Q\n" % (offset.real, offset.imag, operators))


class PdfSceneRenderer(SceneRenderer):
    def __init__(self, renderer: Any, scene: Scene, document: CachingPdfFile) -> None:
        super().__init__(renderer, scene)
        self._document = document

    @override
    def _draw_string(
        self, context: Any, origin: complex, text: str, font: Any, angle: float
    ) -> None:
        self._renderer.check_gc(context, context.get_rgb())  # keeps the color out of the cache
        draw = partial(super()._draw_string, context, 0, text, font, angle)
        self._document.write_cached_operators((text, font, angle), draw, origin)
