"""An evaluation's results, and their JSON form."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from rsa_caption.errors import InputError, check_choice, check_version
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

    def to_markdown(self, all_scores: bool = False) -> str:
        """The main scores in 80 columns, or else all of them, with each row's signature."""
        return tables.full_markdown(self) if all_scores else tables.short_markdown(self)

    def to_latex(self, all_scores: bool = False) -> str:
        """The main scores, or all, for the booktabs package. The signatures are comments."""
        return tables.latex(self, all_scores)

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw true against found, to a .png, .pdf or .svg. Without labels, `cost` stands in."""
        from rsa_caption.evaluation.plot import as_file  # matplotlib is slow to import

        file_type = Path(path).suffix[1:].lower()
        check_choice("a plot's file type", file_type, ("png", "pdf", "svg"))
        if not self.listeners:
            raise InputError("a plot needs a listener")
        save(Path(path), as_file(self, file_type), "evaluation")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write every score to results.json, results.md and results.tex, and plot results.png.

        A file of one of these names that is not as we wrote it is kept as NAME.old.
        """
        rows = [
            vars(row) | {"scores": _named(row.scores), "changes": _named(row.changes)}
            for row in self.rows
        ]
        fields = {"version": VERSION, **vars(self), "rows": rows}
        texts = {
            JSON: json.dumps(fields, indent=1, default=str),
            MARKDOWN: self.to_markdown(all_scores=True),
            LATEX: self.to_latex(all_scores=True),
        }
        for name, text in texts.items():
            save(Path(folder, name), text.encode(errors="replace"), "evaluation")
        if self.listeners:
            self.plot(Path(folder, PLOT))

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


def _named(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {
        metric: {key: value for key, value in estimate._asdict().items() if value is not None}
        for metric, estimate in estimates.items()
    }
