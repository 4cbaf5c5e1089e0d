"""A figure that can be rendered in several file formats."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from mdpl.figures.scene.items import Scene
from mdpl.support.errors import OptionError
from mdpl.support.files import PathLike, open_atomic
lazy from mdpl.figures.scene.dot import render_dot
lazy from mdpl.figures.scene.pdf import render_pdf
lazy from mdpl.figures.scene.png import render_png
lazy from mdpl.figures.scene.pptx import render_pptx
lazy from mdpl.figures.scene.svg import render_svg
lazy from mdpl.figures.scene.tikz import render_tikz

# The lambdas defer each lazy import until its format is requested.
RENDERERS: dict[str, Callable[[Scene], bytes]] = {
    "svg": lambda scene: render_svg(scene),
    "png": lambda scene: render_png(scene),
    "pdf": lambda scene: render_pdf([scene]),
    "tex": lambda scene: render_tikz(scene),
    "pptx": lambda scene: render_pptx(scene.title, [(scene, ())]),
    "dot": lambda scene: render_dot(scene),
}
GRAPH_FORMATS = tuple(RENDERERS)  # of a figure that consists of nodes and edges
FORMATS = tuple(format for format in RENDERERS if format != "dot")


@dataclass(frozen=True, eq=False, repr=False)
class Figure:
    """A figure that is rendered on demand, by `render` or `save`."""

    build_scene: Callable[[], Scene]
    formats: tuple[str, ...] = FORMATS

    def render(self, format: str) -> bytes:
        """Return the file content in `format`, such as "svg"."""
        return RENDERERS[validate_format(format, self.formats)](self.build_scene())

    def save(self, path: PathLike) -> None:
        """Write the figure to `path`, in the format of its extension."""
        content = self.render(Path(path).suffix)
        with open_atomic(path) as stream:
            stream.write(content)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"image/svg+xml": self.render("svg").decode()}

    def __repr__(self) -> str:
        return f"<Figure formats: {', '.join(self.formats)}>"


def validate_format(extension: str, supported_formats: Iterable[str]) -> str:
    """Return the format for `extension`. Raise OptionError if it is not in `supported_formats`."""
    format = extension.removeprefix(".").lower()
    if format not in supported_formats:
        raise OptionError(
            f"unsupported output extension: the figure cannot be written as `.{format}`"
            if format
            else "the output file name has no extension, so the figure format is unknown",
            hint=f"end the name with one of {', '.join(f'.{name}' for name in supported_formats)}",
        )
    return format
