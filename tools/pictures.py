"""Redraws the manual's pictures by running its own code blocks: python -m tools.pictures."""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = 128  # A palette keeps each file to a few tens of kilobytes.


def run_blocks(page: Path) -> None:
    """Runs a page's Python blocks in order, in one namespace."""
    names = {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), names)


def pictures(page: Path) -> list[str]:
    """The file names of the pictures that a page shows from `pictures/`, which its blocks must write."""
    return re.findall(r"\]\(pictures/([^)]+)\)", page.read_text(encoding="utf-8"))


def main() -> None:
    matplotlib.use("Agg")
    matplotlib.rcParams.update({"figure.figsize": (6.4, 3.4), "savefig.dpi": 125, "savefig.bbox": "tight"})
    for page in filter(pictures, sorted(DOCS.glob("*.md"))):
        with TemporaryDirectory() as folder, chdir(folder):
            run_blocks(page)
            for name in pictures(page):
                with Image.open(name) as drawn:
                    small = drawn.convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
                small.save(DOCS / "pictures" / name, optimize=True)


if __name__ == "__main__":
    main()
