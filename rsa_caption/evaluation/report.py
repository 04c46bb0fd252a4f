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
from rsa_caption.io.files import parse_json, read_text, write_atomically

VERSION = 1
FILES = ("results.json", "results.md", "results.tex", "results.png")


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
        """Write results.json, results.md, results.tex and, given a listener, results.png."""
        rows = [
            vars(row) | {part: _named(getattr(row, part)) for part in ("scores", "changes")}
            for row in self.rows
        ]
        text = json.dumps({"version": VERSION, **vars(self), "rows": rows}, indent=1, default=str)
        contents = [
            part.encode(errors="replace") for part in (text, self.to_markdown(), self.to_latex())
        ]
        if self.listeners:
            from rsa_caption.evaluation.plot import plot_tradeoff  # matplotlib is slow to import

            contents.append(plot_tradeoff(self))
        for name, content in zip(FILES, contents, strict=False):
            write_atomically(Path(folder, name), content)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """Read a results.json, or the folder that holds one."""
        path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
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
