from pathlib import Path

from docs.gallery import render_page

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def test_gallery_page_matches_script_output():
    assert (DOCS_DIRECTORY / "gallery.md").read_text(encoding="utf-8") == render_page()


def test_gallery_images_total_under_size_limit():
    byte_counts = [path.stat().st_size for path in (DOCS_DIRECTORY / "gallery").iterdir()]
    assert 0 < sum(byte_counts) < 1_500_000
