"""`python -m docs.gallery` regenerates docs/gallery.md, its images and the README's image."""

import shutil
import tempfile
from pathlib import Path

from PIL import Image, ImageOps

from docs.lecture import LECTURE, get_output_stem, run_command
from mdpl import draw as draw_model
from mdpl import loads
from mdpl.api.examples import list_example_names, read_example_summary

DOCS_DIRECTORY = Path(__file__).resolve().parent
IMAGE_WIDTH, IMAGE_HEIGHT = 960, 540
TILE_SIZE = 640, 360  # of each slide in a montage
PALETTE_SIZE = 128

INTRODUCTION = """\
# Gallery

Every image is the output of the commands above it, scaled down and otherwise unedited. The options
are in [figures](figures.md) and [steps](steps.md), and the extra input files in `docs/inputs/`.

From the repository's root, `python -m docs.gallery` regenerates this page, and
`python -m docs.lecture DIRECTORY` writes the figures of the lecture as TikZ and compiles them with
Beamer into `lecture.pdf`, which needs pdflatex.
"""

ADDITIONAL_FIGURES = {
    "The Bellman backup of one state": [
        "mdpl draw examples/student.mdp --policy uniform --view backup --around group -o backup.png"
    ],
    "Policy iteration": [
        "mdpl steps examples/student.mdp --method policy-iteration -o improvement.pdf"
    ],
    "The table of Q-learning fills backward from the goal": [
        "mdpl steps examples/robot_grid.mdp --method q-learning --alpha 1 --epsilon 1"
        " --by episode --at 1,2,3,50 -o episodes.pdf"
    ],
    "The reward decides the policy": [
        "mdpl sweep examples/four_by_three.mdp --over living=-2..0 --plot living.png"
    ],
}

# All other examples are drawn with no options.
EXAMPLE_FLAGS = {
    "tic_tac_toe": "--set symmetric=false --view backup ",
    "pig": "--set goal=3 --view graph --around 'play(0, 0, 0, 0)' --depth 1 ",
}


def build_sections() -> dict[str, dict[str, list[str]]]:
    examples = {
        read_example_summary(name): [
            f"mdpl draw examples/{name}.mdp {EXAMPLE_FLAGS.get(name, '')}-o {name}.png"
        ]
        for name in list_example_names()
    }
    return {
        "An introductory lecture": LECTURE,
        "More figures": ADDITIONAL_FIGURES,
        "Every example": examples,
    }


def get_image_path(commands: list[str]) -> str:
    return f"gallery/{get_output_stem(commands[0])}.png"


def render_page() -> str:
    parts = [INTRODUCTION]
    for section, entries in build_sections().items():
        parts.append(f"## {section}\n")
        for title, commands in entries.items():
            script, image = "\n".join(commands), f"![{title}]({get_image_path(commands)})"
            parts.append(f"### {title}\n\n```sh\n{script}\n```\n\n{image}\n")
    return "\n".join(parts)


def render_slides(command: str) -> list[Image.Image]:
    with tempfile.TemporaryDirectory() as directory:
        run_command(command, Path(directory, "slide.png"))
        return [Image.open(path).convert("RGBA") for path in sorted(Path(directory).glob("*.png"))]


def render_commands(commands: list[str]) -> Image.Image:
    """Run `commands` with PNG output, and tile multiple slides in two columns."""
    slides = [slide for command in commands for slide in render_slides(command)]
    column_count = min(len(slides), 2)
    width, height = (IMAGE_WIDTH, IMAGE_HEIGHT) if column_count == 1 else TILE_SIZE
    tiles = [ImageOps.contain(slide, (width, height), Image.Resampling.BOX) for slide in slides]
    row_height, row_count = max(tile.height for tile in tiles), -(-len(tiles) // column_count)
    montage = Image.new("RGB", (width * column_count, row_height * row_count), "white")
    for index, tile in enumerate(tiles):
        row_index, column_index = divmod(index, column_count)
        montage.paste(tile, (column_index * width, row_index * row_height), tile)
    return montage.quantize(PALETTE_SIZE, Image.Quantize.MEDIANCUT)


def render_readme_image() -> None:
    source = (DOCS_DIRECTORY.parent / "README.md").read_text(encoding="utf-8").split("```")[1]
    model = loads(source.removeprefix("mdp"))
    draw_model(model, gamma=0.9).save(DOCS_DIRECTORY / "racing.png")


def main() -> None:
    render_readme_image()
    entries = [commands for section in build_sections().values() for commands in section.values()]
    images = {get_image_path(commands): render_commands(commands) for commands in entries}
    shutil.rmtree(DOCS_DIRECTORY / "gallery", ignore_errors=True)
    (DOCS_DIRECTORY / "gallery").mkdir()
    for name, image in images.items():
        image.save(DOCS_DIRECTORY / name, optimize=True)
    (DOCS_DIRECTORY / "gallery.md").write_text(render_page(), encoding="utf-8")


if __name__ == "__main__":
    main()
