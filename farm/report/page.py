"""One HTML page that holds everything it shows, made of sections."""

import io
from base64 import b64encode
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from farm.files import AnyPath, write_file
from farm.report.console import printable
from farm.report.tables import Rows, cells

# Larger images are shown reduced, so that a page stays small enough to send.
LARGEST_PICTURE = 1024


@dataclass(frozen=True)
class Facts:
    """A few headline figures: each label with its value."""

    title: str
    values: Mapping[str, str]
    note: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    rows: Rows
    note: str = ""


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Figure
    note: str = ""


@dataclass(frozen=True)
class Pictures:
    """Images side by side, by caption. Each is a Pillow image or an array of uint8."""

    title: str
    images: Mapping[str, Image.Image | np.ndarray]
    note: str = ""


@dataclass(frozen=True)
class Swatches:
    title: str
    palette: np.ndarray
    note: str = ""


Section = Facts | Table | Plot | Pictures | Swatches


def write_page(path: AnyPath, title: str, sections: Iterable[Section], lead: str = "") -> None:
    write_file(path, render_page(title, sections, lead))


def render_page(title: str, sections: Iterable[Section], lead: str = "", whole: bool = True) -> str:
    """The sections under a title and a leading sentence. All text stays text.

    Unless it is `whole`, the page has no head and no style, so that a notebook can show it.
    """
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=printable
    )
    environment.filters |= {"cells": cells, "svg": _svg, "png": _png, "hex": _hex}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    kinds = ((type(section).__name__, section) for section in sections)
    return template.render(title=title, lead=lead, sections=kinds, whole=whole)


def _svg(figure: Figure) -> str:
    stream = io.BytesIO()
    if layout := figure.get_layout_engine():  # Left to savefig, it would draw everything twice.
        layout.execute(figure)
        figure.set_layout_engine(None)
    # A fixed salt and no date make the same page the same bytes.
    with matplotlib.rc_context({"svg.hashsalt": "farm", "svg.fonttype": "none"}):
        figure.savefig(stream, format="svg", dpi=160, metadata={"Date": None})
    return _data_address("image/svg+xml", stream)


def _png(image: Image.Image | np.ndarray) -> str:
    picture = Image.fromarray(image) if isinstance(image, np.ndarray) else image.copy()
    # Blending would show colours that a quantized image does not have.
    picture.thumbnail((LARGEST_PICTURE, LARGEST_PICTURE), Image.Resampling.NEAREST, None)
    stream = io.BytesIO()
    picture.save(stream, "png", compress_level=3)
    return _data_address("image/png", stream)


def _hex(color: Any) -> str:
    return "#" + bytes(map(int, color)).hex()


def _data_address(media_type: str, stream: io.BytesIO) -> str:
    return f"data:{media_type};base64,{b64encode(stream.getvalue()).decode()}"
