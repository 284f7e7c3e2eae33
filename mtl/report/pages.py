"""Filling the templates. Every value is escaped, so users' text stays text."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from mtl.core.numbers import in_words
from mtl.core.scores import as_text
from mtl.errors import printable
from mtl.files import write_text
from mtl.report import figures
from mtl.version import VERSION


def write_run_page(data: dict[str, Any], path: Path) -> None:
    """Write the HTML report of one run to `path`, from the run's report data."""
    _write("run.html", path, data=data)


def write_comparison_page(summary: dict[str, Any], data: dict[str, Any], path: Path) -> None:
    """Write the HTML report of a comparison to `path`, from its `summary`.

    `data` is the report data of one run that had the config as it was given.
    """
    _write("comparison.html", path, data=data, summary=summary)


def _write(template: str, path: Path, **content: Any) -> None:
    write_text(path, _environment().get_template(template).render(content))


@cache
def _environment() -> jinja2.Environment:
    """Return the one environment of this process, which compiles each template once."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mtl.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"figures": figures, "version": VERSION}
    environment.filters |= {
        "at_backticks": re.compile("`([^`]+)`").split,
        "percent": "{:.1%}".format,
        "thousands": "{:,}".format,
        "points": _points,
        "score": as_text,
        "number": in_words,
    }
    return environment


def _points(share: float) -> str:
    """Return a difference of shares in percentage points, with its sign, such as "+1.2"."""
    points = round(100 * share, 1) + 0.0  # adding zero turns -0.0 into 0.0
    return f"{points:+.1f}".replace("-", "−")


def _shown(value: Any) -> Any:
    """Return a value for the page, with control characters other than line breaks spelled out."""
    if type(value) is not str:  # markup is a subclass of str, and has been through this already
        return value
    return "\n".join(map(printable, value.splitlines()))
