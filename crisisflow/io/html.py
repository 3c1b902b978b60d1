"""Render templates. Images are embedded as data URIs, so a page loads no external resource."""

import hashlib
import io
from base64 import b64encode
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from markupsafe import Markup
from PIL import Image

from crisisflow.io.images import ImageError, decode_image
from crisisflow.io.redaction import redact_text
from crisisflow.types import ImageSource

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_THUMBNAIL_SIZE = 224
_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_environment = Environment(
    loader=FileSystemLoader(_TEMPLATE_DIRECTORY),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters |= {
    "redact": redact_text,
    "count": "{:,}".format,
    "score": "{:.3f}".format,
    "signed": "{:+.3f}".format,
    "percent": "{:.1%}".format,
    "words": lambda name: redact_text(name.replace("_", " ")),
}


class InlineScript(NamedTuple):
    """A script, and the hash by which a Content Security Policy allows it and no other."""

    source: Markup
    csp_hash: str


def load_script(name: str) -> InlineScript:
    source = (_TEMPLATE_DIRECTORY / name).read_text(encoding="utf-8")
    digest = hashlib.sha256(source.encode()).digest()
    return InlineScript(Markup(source), f"sha256-{b64encode(digest).decode()}")


def render_template(template_name: str, **context: object) -> str:
    return _environment.get_template(template_name).render(context)


def encode_figure(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return _build_data_uri(buffer.getvalue(), "image/png")


def encode_thumbnail(source: ImageSource) -> str | None:
    """Return a data URI, or None if `source` cannot be decoded.

    Only the pixels are encoded, so metadata such as the location or the owner is dropped.
    """
    try:
        return encode_image(Image.fromarray(decode_image(source, _THUMBNAIL_SIZE)))
    except ImageError:
        return None


def encode_image(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=80)
    return _build_data_uri(buffer.getvalue(), "image/jpeg")


def _build_data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
