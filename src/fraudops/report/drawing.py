"""Filling in the pages' templates. Whatever isn't a chart is escaped."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from fraudops.config.layout import replacing

BODY = "details.html"  # the part of a training report that `evaluate` writes


def write_page(template: str, path: Path, **content: Any) -> None:
    """Render a template to a file, which appears whole or not at all.

    Besides the `content`, the template gets the time at which it is `written`.
    """
    written = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    page = _templates().get_template(template).render(written=written, **content)
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader("fraudops.report", ""), autoescape=True)
