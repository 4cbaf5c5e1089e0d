"""Renders scenes as PowerPoint slides: a picture under editable titles and equations."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from io import BytesIO
from typing import Any

from mdpl.figures.scene.items import BASELINE_OFFSET, POINTS_PER_PIXEL, Scene, Text
from mdpl.figures.scene.png import render_png
from mdpl.figures.scene.text import measure_height, measure_width
from mdpl.support.errors import replace_control_characters
from mdpl.support.extras import require_extra

with require_extra("pptx", "python-pptx"):
    from pptx import Presentation
    from pptx.dml.color import RGBColor
    from pptx.enum.text import MSO_ANCHOR, MSO_AUTO_SIZE, PP_ALIGN
    from pptx.opc.constants import RELATIONSHIP_TYPE
    from pptx.oxml import parse_xml
    from pptx.oxml.ns import nsdecls
    from pptx.util import Inches, Pt

TITLE_ONLY_LAYOUT_INDEX, BLANK_LAYOUT_INDEX = 5, 6  # in the template of python-pptx
FONT = "Verdana"  # installed with Office, and has the glyph widths of DejaVu Sans
SUBSCRIPT_BASELINE = "-25000"  # in thousandths of a percent


def render_pptx(title: str, slides: Iterable[tuple[Scene, Sequence[str]]]) -> bytes:
    """Return a presentation of `slides`, each a scene and the lines of its speaker notes."""
    presentation, buffer = Presentation(), BytesIO()
    presentation.element.sldSz.attrib.pop("type")  # the template's is 4:3
    properties = presentation.core_properties
    properties.title = replace_control_characters(title)[:255]
    properties.last_modified_by = properties.comments = ""
    for scene, notes in slides:
        page = _add_slide(presentation, scene, ". ".join(filter(None, [title, scene.caption])))
        text = "\n".join(map(replace_control_characters, notes))
        page.notes_slide.notes_text_frame.text = text
    _declare_notes_master(presentation)
    presentation.save(buffer)
    return buffer.getvalue()


def _add_slide(presentation: Any, scene: Scene, alt_text: str) -> Any:
    texts = [item for item in scene.items if isinstance(item, Text) and item.role]
    picture_items = [item for item in scene.items if not (isinstance(item, Text) and item.role)]
    has_title = any(text.role == "title" for text in texts)
    layout = presentation.slide_layouts[
        TITLE_ONLY_LAYOUT_INDEX if has_title else BLANK_LAYOUT_INDEX
    ]
    page = presentation.slides.add_slide(layout)
    slide_size = [Pt(side * POINTS_PER_PIXEL) for side in scene.pixel_size]
    presentation.slide_width, presentation.slide_height = (
        max(side, Inches(1)) for side in slide_size
    )
    png = BytesIO(render_png(replace(scene, items=picture_items)))
    picture = page.shapes.add_picture(png, 0, 0, *slide_size).element
    picture.nvPicPr.cNvPr.set("descr", replace_control_characters(alt_text))
    if has_title:
        page.shapes.title.element.addprevious(picture)  # behind the title
    for text in texts:
        shape = page.shapes.title if text.role == "title" else page.shapes.add_textbox(0, 0, 0, 0)
        _fill_text_shape(shape, text, POINTS_PER_PIXEL * scene.zoom)
    return page


def _fill_text_shape(shape: Any, text: Text, points_per_pixel: float) -> None:
    width, height = measure_width(text.line), measure_height(text.line)
    bounds = text.start.real, text.start.imag - BASELINE_OFFSET * height, width, height
    shape.left, shape.top, shape.width, shape.height = (Pt(x * points_per_pixel) for x in bounds)
    frame = shape.text_frame
    frame.margin_left = frame.margin_top = frame.margin_right = frame.margin_bottom = 0
    frame.word_wrap, frame.auto_size = False, MSO_AUTO_SIZE.NONE
    frame.vertical_anchor = MSO_ANCHOR.TOP
    [paragraph] = frame.paragraphs
    paragraph.alignment = PP_ALIGN.LEFT
    for span in text.line:
        run = paragraph.add_run()
        run.text, font = span.text, run.font
        font.name = FONT
        font.size = Pt(max(1, span.size * points_per_pixel))
        font.bold, font.italic = span.is_bold, span.is_italic
        font.color.rgb = RGBColor(*bytes.fromhex(span.color[1:7]))  # type: ignore[no-untyped-call]
        if span.is_subscript:
            font._element.set("baseline", SUBSCRIPT_BASELINE)


def _declare_notes_master(presentation: Any) -> None:
    """List the notes master in presentation.xml. python-pptx omits it, and Keynote requires it."""
    part = presentation.part
    relationship_id = part.relate_to(part.notes_master_part, RELATIONSHIP_TYPE.NOTES_MASTER)
    master_list = parse_xml(
        f"<p:notesMasterIdLst {nsdecls('p', 'r')}>"
        f'<p:notesMasterId r:id="{relationship_id}"/></p:notesMasterIdLst>'
    )
    presentation.element.sldMasterIdLst.addnext(master_list)
