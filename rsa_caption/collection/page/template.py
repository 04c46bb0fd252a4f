"""The page's HTML, with its style and scripts inside it."""

from collections.abc import Mapping
from typing import Any

import jinja2

from rsa_caption.io.records import as_utf8


def render(
    name: str, settings: Mapping[str, Any], report: Mapping[str, Any] | None = None
) -> bytes:
    """With a report's items and thumbnails, the page stands alone. Without, it asks its server."""
    loader = jinja2.PackageLoader("rsa_caption.collection.page", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.get_template("page.html").render(
        is_served=report is None,
        data={"maxCharacters": settings.get("max_characters"), "report": report},
        name=name,
        settings={key: value for key, value in settings.items() if value not in (None, "", {})},
    )
    return as_utf8(page)
