"""An evaluation's results, and their JSON form."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rsa_caption.errors import InputError, check_version
from rsa_caption.evaluation import tables
from rsa_caption.evaluation.rows import Results
from rsa_caption.evaluation.statistics import Estimate
from rsa_caption.io.files import parse_json, read_text
from rsa_caption.io.ownership import save

VERSION = 1
JSON = "results.json"
MARKDOWN = "results.md"
LATEX = "results.tex"
PLOT = "results.png"
FILES = (JSON, MARKDOWN, LATEX, PLOT)


@dataclass(frozen=True)
class Report(Results):
    """What `evaluate` gives: the fields of `Results`, and ways to print and store them."""

    def to_markdown(self) -> str:
        """A table, with each row's signature below it."""
        return tables.markdown(self)

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package, with the signatures as comments."""
        return tables.latex(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write results.json, results.md, results.tex and, given a listener, results.png.

        A file of one of these names that is not as we wrote it is kept as NAME.old.
        """
        folder = Path(folder)
        contents = _texts(self)
        if self.listeners:
            from rsa_caption.evaluation.plot import plot_tradeoff  # matplotlib is slow to import

            contents[PLOT] = plot_tradeoff(self)
        for name, content in contents.items():
            save(folder / name, content, "evaluation")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """Read a results.json, or the folder that holds one."""
        path = Path(path, JSON) if Path(path).is_dir() else Path(path)
        data = parse_json(read_text(path), str(path))
        check_version(str(path), data.get("version") if isinstance(data, dict) else None, VERSION)
        try:
            return TypeAdapter(cls).validate_python(data)
        except ValidationError:
            raise InputError(f"{path} does not hold an evaluation's results") from None


def _texts(report: Report) -> dict[str, bytes]:
    """By file name."""
    rows = [
        vars(row) | {"scores": _named(row.scores), "changes": _named(row.changes)}
        for row in report.rows
    ]
    fields = {"version": VERSION, **vars(report), "rows": rows}
    texts = {
        JSON: json.dumps(fields, indent=1, default=str),
        MARKDOWN: report.to_markdown(),
        LATEX: report.to_latex(),
    }
    return {name: text.encode(errors="replace") for name, text in texts.items()}


def _named(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {
        metric: {key: value for key, value in estimate._asdict().items() if value is not None}
        for metric, estimate in estimates.items()
    }
